"""The README's chart: each engine's speed relative to LiteRT's."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from armpy.terminal import printable

_COLOURS = {"armpy": "#0b72b9", "OpenVINO": "#b4bcc4"}
_STYLE = {
    "svg.fonttype": "none",  # text as text keeps the file small
    "svg.hashsalt": "armpy",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "ytick.left": False,
}


def draw(panels: Mapping[str, Mapping[str, Mapping[str, float]]], title: str, path: Path) -> None:
    """`panels[heading][row][engine]` is a speed. All panels have the same rows, and the last row is their mean."""
    rows = list(next(iter(panels.values())))
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(2.5 + 3.2 * len(panels), 1.4 + 0.3 * len(rows)), layout="constrained")
        grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (heading, speeds) in zip(grid, panels.items(), strict=True):
            engines = [engine for engine in _COLOURS if engine in speeds[rows[-1]]]
            for place, engine in enumerate(engines):
                height = 0.8 / len(engines)
                shown = [(y, speeds[row][engine]) for y, row in enumerate(rows) if engine in speeds[row]]
                middles = [y - 0.4 + (place + 0.5) * height for y, _ in shown]
                bars = axes.barh(middles, [speed for _, speed in shown], height, color=_COLOURS[engine], label=engine)
                if engine == "armpy":
                    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
            axes.axvline(1, color="#333333", linewidth=0.8, linestyle="--", label="LiteRT")
            axes.set(title=heading, xlabel="Speed relative to LiteRT", ylim=(len(rows) - 0.4, -0.6))
            axes.margins(x=0.12)
        grid[0].set_yticks(range(len(rows)), map(printable, rows))
        grid[0].get_yticklabels()[-1].set_fontweight("bold")
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        figure.suptitle(title)
        figure.savefig(path, metadata={"Date": None})
