"""A model of each TFLite operator, in any of its types, at a tiny and a realistic size."""

import re
import zlib
from pathlib import Path

from armpy.conformance.builder import ModelBuilder
from operator_models import elementwise, indexing, movement, runtime, weighted, windows  # noqa: F401
from operator_models.recipes import RECIPES, Sample

SIZES = {"tiny": (4, 8), "realistic": (32, 64)}
"""An image's side and its channels. Every other size follows from these."""

UNTIMED = {
    "AveragePool3D": "LiteRT's wheel does not register it",
    "MaxPool3D": "LiteRT's wheel does not register it",
    "CALL_ONCE": "it runs on the first call only",
    "HASHTABLE_IMPORT": "it runs on the first call only",
    "DENSIFY": "it runs when the model is loaded",
    "HASHTABLE": "it only names a table, and is timed with HASHTABLE_FIND",
    "VAR_HANDLE": "it only names a variable, and is timed with READ_VARIABLE",
    "NumericVerify": "it is for debugging a quantizer",
}

_PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def operator_types() -> dict[str, list[str]]:
    """Each timed operator's types, from the page. Control flow and folded operators have no row, and take f32."""
    table = _PAGE.read_text().partition("## TFLite operators")[2]
    heads, _, *rows = ([cell.strip(" `") for cell in line.split("|")] for line in re.findall(r"(?m)^\|(.*)", table))
    listed = {row[0]: row[heads.index("Types")].split() for row in rows}
    listed |= {code: ["string"] for code in ("HASHTABLE_FIND", "HASHTABLE_SIZE", "SKIP_GRAM")}  # the runtime's
    return {code: listed.get(code, ["f32"]) for code in sorted(RECIPES)}


def operator_model(code: str, type: str, size: str) -> ModelBuilder:
    """`type` is as the page names it. The same arguments give the same model."""
    model = ModelBuilder(zlib.crc32(f"{code} {type} {size}".encode()))
    model.patterns, model.tolerance = (), "approximated"
    RECIPES[code](Sample(model, code, type, *SIZES[size]))
    return model
