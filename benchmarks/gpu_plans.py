"""Count what GpuAcc would launch on a large GPU. Nothing is run, so any OpenCL device serves."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from armpy.backends.opencl.choice import chosen_device
from armpy.backends.opencl.schedule import Schedule, Step
from armpy.backends.opencl.tiles import Capacity
from armpy.backends.opencl.tuning import default_group, launch_sizes
from armpy.optimizer.optimize import Optimize
from armpy.prediction.formats import load
from report import print_markdown

_FEW_ITEMS = 4096


def work_items(step: Step) -> int:
    return math.prod(launch_sizes(step, default_group(step))[0])


def cells(path: Path) -> list[str]:
    optimized, _ = Optimize(load(path).parse(None).network, ["GpuAcc", "CpuAcc", "CpuRef"])
    plans = [planner.latest.plan for planner in optimized.program.planners if planner.latest]
    compiled = [getattr(layer.descriptor, "m_Compiled", None) for plan in plans for _, layer in plan.placed_layers]
    steps = [step for each in compiled if isinstance(each, Schedule) for step in each.steps]
    small = sum(step.multiply_adds for step in steps if work_items(step) < _FEW_ITEMS)
    share = small / max(sum(step.multiply_adds for step in steps), 1)
    others = Counter(record.type for record in optimized.GetPlacement() if record.backend != "GpuAcc")
    elsewhere = ", ".join(f"{count} {kind}" for kind, count in others.items())
    return [path.stem, elsewhere or "none", str(len(steps)), f"{share:.1%}"]


@click.command(context_settings={"show_default": True})
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--compute-units", type=click.IntRange(1), default=132)
def main(paths: Sequence[Path], compute_units: int) -> None:
    """Plan models, at their recorded shapes, for a GPU with 48 KiB of local memory."""
    chosen_device().capacity = Capacity(compute_units, is_gpu=True, local_bytes=48 << 10, has_local_memory=True)
    headers = ["Model", "Layers elsewhere", "Launches", f"Multiply-adds in launches of under {_FEW_ITEMS:,} work-items"]
    print_markdown(headers, [cells(path) for path in paths], words=2)


if __name__ == "__main__":
    main()
