"""What differs between systems stays in one place."""

import re
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "armpy"
SYSTEM_CALLS = re.compile(r"at_?fork|sys\.platform|fcntl|madvise|sched_[gs]et|sysconf|getauxval|\"/?(proc|sys)/")


def test_only_the_platform_layer_asks_the_system_about_forks_locks_pages_and_cpus():
    sources = [path for path in PACKAGE.rglob("*") if path.suffix in {".py", ".pyx", ".pxi", ".pxd"}]
    assert [path for path in sources if SYSTEM_CALLS.search(path.read_text())] == [PACKAGE / "system.py"]
