"""Time single layers against LiteRT, over seeded random shapes."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path

import click

from layer_timing import RefusedError, measure, print_summary, print_worst, sweep_options
from random_layers import FAMILIES, TYPES, random_layer
from report import save_json, with_progress


@click.command(context_settings={"show_default": True})
@click.option("--family", "families", type=click.Choice(list(FAMILIES)), multiple=True, help="By default, all.")
@click.option("--type", "types", type=click.Choice(TYPES), multiple=True, help="By default, all.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The first seed.")
@click.option("--count", type=click.IntRange(1), default=3, help="How many seeds, for each family and type.")
@sweep_options
def main(
    families: Sequence[str],
    types: Sequence[str],
    seed: int,
    count: int,
    threads: int,
    seconds: float,
    worst: int,
    above: float,
    json_path: Path | None,
) -> None:
    """Time `invoke` on single layers against LiteRT with XNNPACK, over seeded random shapes, and list the worst first.

    A row's family, type and seed, with `--count 1`, repeat that layer. Layers that LiteRT refuses are left out.
    """
    drawn = list(itertools.product(families or FAMILIES, types or TYPES, range(seed, seed + count)))
    results = []
    for family, type, number in with_progress(drawn, "Layers"):
        model, description = random_layer(family, type, number)
        labels = {"family": family, "type": type, "layer": description, "seed": number}
        with contextlib.suppress(RefusedError):
            results.append(measure(model, labels, threads, seconds))
    if not results:
        raise click.ClickException("LiteRT runs none of these layers")
    results.sort(key=lambda result: result.speed)
    print_worst(results, worst, above)
    print_summary(results, "family")
    save_json(json_path, [{**result.record(), "threads": threads} for result in results])


if __name__ == "__main__":
    main()
