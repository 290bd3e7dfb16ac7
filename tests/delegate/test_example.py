import subprocess
import sys


def test_the_example_compares_litert_with_and_without_the_delegate(pytestconfig):
    command = [sys.executable, pytestconfig.rootpath / "examples" / "delegate.py"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["LiteRT alone", "with armpy", "delegated partitions ran"]
    assert all(line.endswith("top class 7") for line in lines[:2])
    assert int(lines[2].split()[-2]) > 0
