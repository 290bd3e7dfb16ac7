"""Translate modules to C, for the build: translate_cython.py SOURCE... OUTPUT...

Cython takes longer to start than to translate most modules, so a few processes share them all. An output that is
up to date keeps its time, and is not compiled again. The first output's .dep file lists what any of them depends on.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from Cython.Build.Dependencies import create_dependency_tree
from Cython.Compiler import Main
from Cython.Utils import write_depfile

_COMMON = {"language_level": 3, "initializedcheck": False, "binding": False, "auto_pickle": False}
_DIRECTIVES = {
    ".pyx": {"boundscheck": False, "wraparound": False, "cdivision": True},
    ".py": {"annotation_typing": False},  # it must behave as it does in Python
}


def _options(source: Path, output: Path) -> Any:
    return Main.CompilationOptions(
        include_path=[str(Path(__file__).resolve().parents[1]), str(output.resolve().parent)],
        compiler_directives=_COMMON | _DIRECTIVES[source.suffix],
        output_file=str(output),
    )


def _count_errors(source: Path, output: Path) -> int:
    return int(Main.compile([str(source)], _options(source, output)).num_errors)


def translate(modules: dict[Path, Path]) -> bool:
    """From each source to its output. Returns whether all were free of errors."""
    first_source, first_output = next(iter(modules.items()))
    tree = create_dependency_tree(Main.Context.from_options(_options(first_source, first_output)))
    needs = {source: {*tree.all_dependencies(str(source)), __file__, Main.__file__} for source in modules}
    write_depfile(str(first_output), str(first_source), set().union(*needs.values()))
    stale = {
        source: output
        for source, output in modules.items()
        if not output.exists() or output.stat().st_mtime <= max(map(os.path.getmtime, needs[source]))
    }
    with ProcessPoolExecutor(min(len(stale), os.cpu_count() or 1) or 1) as pool:
        return not sum(pool.map(_count_errors, stale, stale.values()))


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:]))
    half = len(paths) // 2
    sys.exit(not translate(dict(zip(paths[:half], paths[half:], strict=True))))
