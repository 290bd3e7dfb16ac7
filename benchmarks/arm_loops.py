"""Estimate the kernels' inner loops on Arm cores that are not at hand, with llvm-mca."""

import collections
import functools
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from report import print_markdown

_ITERATIONS = 100
_MULTIPLIES = re.compile(r"(fml[as]|smlal2?|smull2?|sdot)\s")
_BRANCH = re.compile(r"(?:b\.\w+|b|[ct]bn?z)\s.*?([0-9a-f]+) <")
_CORES = {  # llvm-mca's options, and the variant that the core runs
    "Cortex-A53": ("-mcpu=cortex-a53", "neon"),
    "Cortex-A76": ("-mcpu=cortex-a76", "dotprod"),
    "Neoverse N1": ("-mcpu=neoverse-n1", "dotprod"),
    "N1, 4 wide": ("-mcpu=neoverse-n1 -dispatch=4", "dotprod"),
}


class Kernel(NamedTuple):
    label: str
    module: str
    function: str  # a pattern. Cython numbers a tile's arithmetic, vectors and rows from 0.
    multiplies: int = 0  # in one turn, where the function has several loops. Otherwise the densest is taken.
    variants: Sequence[str] = ("neon", "dotprod")
    holds: str = ""  # a pattern for one of the loop's instructions, where two have as many multiplies


_KERNELS = [
    Kernel("GEMM float32", "tiles", r"fuse_0_3_4_.*multiply_shape", 80, holds=r"\[3\]"),
    Kernel("GEMM float32, words apart", "tiles", r"fuse_0_3_4_.*multiply_shape", 80, holds="ld1"),
    Kernel("GEMM int16", "tiles", r"fuse_1_3_4_.*multiply_shape", 80),
    Kernel("GEMM int8", "tiles", r"fuse_2_3_4_.*multiply_shape", 80, ["dotprod"], r"\[3\]"),
    Kernel("GEMM int8, words apart", "tiles", r"fuse_2_3_4_.*multiply_shape", 80, ["dotprod"], "ld1"),
    Kernel("GEMM of 2 rows, float16 weights", "tiles", r"fuse_3_3_1_.*multiply_shape", 32),
    Kernel("GEMM of 2 rows, int16 by int8", "tiles", r"fuse_4_3_1_.*multiply_shape", 64),
    Kernel("GEMM int4", "narrow", r"fuse_[37].*multiply_bytes"),
    Kernel("Depthwise 3x3, float32", "depthwise", r"sweep_floats_3$", 36),
    Kernel("Depthwise 3x3, int16", "depthwise", r"sweep_integers", 12),
    Kernel("Depthwise 3x3, int8", "strips", r"sweep_3$", 12, ["dotprod"]),
    Kernel("Attention, softmax", "attention", r"attend_in_tiles"),
    Kernel("Attention, decoding", "attention", r"add_product"),
]


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def functions_in(library: Path) -> dict[str, dict[int, str]]:
    """Each one's instructions, by their addresses."""
    listing = output_of("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", library)
    parts = re.split(r"(?m)^\w+ <([^>.]+)[^>]*>:$", listing)[1:]
    return {
        name: {int(address, 16): text for address, text in re.findall(r"(?m)^ *(\w+):\t(.*?)(?:\s*//.*)?$", body)}
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def successors(address: int, text: str) -> list[int]:
    taken = [int(found[1], 16)] if (found := _BRANCH.match(text)) else []
    return taken if re.match(r"(b|br|ret)(\s|$)", text) else [*taken, address + 4]


def shortest_loop(function: dict[int, str], start: int) -> list[int]:
    """The addresses on the shortest way from an instruction back to it, which leaves out the rare branches."""
    paths, seen = collections.deque([[start]]), set()
    while paths:
        path = paths.popleft()
        for address in successors(path[-1], function[path[-1]]):
            if address == start:
                return path
            if address in function and address not in seen:
                seen.add(address)
                paths.append([*path, address])
    return []


def loops_in(function: dict[int, str]) -> Iterator[list[str]]:
    """Those that multiply."""
    seen: set[int] = set()
    for address, text in function.items():
        if address not in seen and _MULTIPLIES.match(text) and (loop := shortest_loop(function, address)):
            seen.update(loop)
            yield [re.sub(r"\w+ <.*>", ".", function[each]) for each in loop]


def multiplies(loop: list[str]) -> list[str]:
    return list(filter(_MULTIPLIES.match, loop))


def hot_loop(folder: Path, kernel: Kernel, variant: str) -> list[str]:
    (library,) = folder.glob(f"{kernel.module}_{variant}.*.so")
    named = [function for name, function in functions_in(library).items() if re.search(kernel.function, name)]
    loops = [loop for each in named for loop in loops_in(each) if kernel.multiplies in (0, len(multiplies(loop)))]
    loops = [loop for loop in loops if re.search(kernel.holds, "\n".join(loop))]
    if not loops:
        raise click.ClickException(f"{library.name} has no loop for {kernel.label}")
    return max(loops, key=lambda loop: len(multiplies(loop)) / len(loop))


def share_of_limit(mca: str, core: str, loop: list[str]) -> float:
    """The limit is the time that the core's pipes need for the loop's multiplies alone."""

    def figure(name: str, instructions: list[str]) -> float:
        options = ["-mtriple=aarch64", *core.split(), f"-iterations={_ITERATIONS}", "-all-views=0", "-summary-view"]
        summary = output_of(mca, *options, given="\n".join(instructions))
        return float(summary.split(f"{name}:")[1].split()[0])

    return figure("Block RThroughput", multiplies(loop)) * _ITERATIONS / figure("Total Cycles", loop)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path), default="build/ci/arm/armpy/_kernels")
@click.option("--mca", default="llvm-mca-22", show_default=True, help="LLVM 17 is the first to model the Neoverse N1.")
@click.option("--listing", is_flag=True, help="Also print each loop.")
def main(folder: Path, mca: str, listing: bool) -> None:
    rows = []
    for kernel in _KERNELS:
        loops = {variant: hot_loop(folder, kernel, variant) for variant in kernel.variants}
        for variant, loop in loops.items() if listing else ():
            click.echo("\n    ".join([f"{kernel.label}, {variant}:", *loop]))
        shares = (f"{share_of_limit(mca, c, loops[v]):.0%}" if v in loops else "" for c, v in _CORES.values())
        rows.append([kernel.label, *shares])
    print_markdown(["Inner loop", *_CORES], rows)


if __name__ == "__main__":
    main()
