"""Time every TFLite operator against LiteRT, in each of its types, at a tiny and a realistic size."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

import click

from layer_timing import RefusedError, measure, print_summary, print_worst, sweep_options
from operator_models import SIZES, operator_model, operator_types
from report import print_markdown, save_json, with_progress


@click.command(context_settings={"show_default": True})
@click.option("--only", "patterns", multiple=True, help="An operator, or a pattern like 'REDUCE_*'. By default, all.")
@click.option("--type", "types", multiple=True, help="As docs/operators.md names it, such as qi8. By default, all.")
@click.option("--size", "sizes", type=click.Choice(list(SIZES)), multiple=True, help="By default, both.")
@sweep_options
def main(
    patterns: Sequence[str],
    types: Sequence[str],
    sizes: Sequence[str],
    threads: int,
    seconds: float,
    worst: int,
    above: float,
    json_path: Path | None,
) -> None:
    """Time `invoke` on each operator and type of docs/operators.md against LiteRT with XNNPACK, worst first.

    An answer that differs from LiteRT's is not timed, and fails the run. What LiteRT refuses is named at the end.
    """
    chosen = [
        (code, type, size)
        for code, taken in operator_types().items()
        if any(fnmatch.fnmatch(code.upper(), pattern.upper()) for pattern in patterns or "*")
        for type in taken
        if not types or type in types
        for size in sizes or SIZES
    ]
    if not chosen:
        raise click.UsageError("no operator of the sweep has such a name and type")
    results, wrong = [], []
    refused: dict[str, dict[str, None]] = {}
    for code, type, size in with_progress(chosen, "Operators"):
        model = operator_model(code, type, size)
        inputs = ", ".join("x".join(map(str, x.shape)) or "scalar" for x in model.inputs)
        labels = {"operator": code, "type": type, "size": size, "inputs": inputs}
        try:
            results.append(measure(model, labels, threads, seconds, check=True))
        except RefusedError:
            refused.setdefault(code, {})[type] = None
        except AssertionError as error:
            wrong.append(f"{code}, {type}, {size}: {' '.join(str(error).split())[:240]}")
    results.sort(key=lambda result: result.speed)
    if results:
        print_worst(results, worst, above)
        print_summary(results, "size")
    if refused:
        print_markdown(["Refused by LiteRT", "Types"], ([code, " ".join(each)] for code, each in refused.items()), 2)
    save_json(json_path, [{**result.record(), "threads": threads} for result in results])
    if wrong:
        raise click.ClickException("\n".join(["these answers differ from LiteRT's:", *wrong]))


if __name__ == "__main__":
    main()
