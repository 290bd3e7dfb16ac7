"""Resizing."""

from typing import Any

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.value import Shape

_CODES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
_TYPES = ("float32", "qint8", "quint8", "qint16")
_ALIGNMENTS: dict[str, dict[str, Any]] = {
    "origin": {},
    "corners": {"align_corners": True},
    "centres": {"half_pixel_centers": True},
    "both": {"align_corners": True, "half_pixel_centers": True},
}


@case(code=_CODES, type=_TYPES, alignment=("origin", "corners", "centres"), seeds=3, accelerated=True)
@case(code=_CODES[1:], type=["float32"], alignment=["both"], seeds=3, accelerated=True)
def resize(model: ModelBuilder, code: str, type: str, alignment: str) -> None:
    model.tolerance = "approximated" if code == "RESIZE_BILINEAR" else "exact"
    x = model.input((*model.shape(1, 1, 2), *model.shape(2, 1, 12), *model.shape(1, 1, 35)), type)
    model.op(code, [x, model.shape(2, 1, 25)], **_ALIGNMENTS[alignment])


@case(
    code=_CODES,
    type=_TYPES[:2],
    alignment=("origin", "corners", "centres"),
    size=((1, 1), (9, 6), (18, 12), (65, 97)),
    accelerated=True,
)
def resize_to(model: ModelBuilder, code: str, type: str, alignment: str, size: Shape) -> None:
    model.op(code, [model.input((1, 9, 6, 3), type), size], **_ALIGNMENTS[alignment])


@case(code=_CODES)
def size_given_at_run_time(model: ModelBuilder, code: str) -> None:
    model.op(code, [model.input((1, 4, 5, 2)), model.input([7, 3], later=[[2, 11], [7, 3]])])


@case(code=_CODES, accelerated=True)
def another_output_scale_only_relabels(model: ModelBuilder, code: str) -> None:
    model.op(code, [model.input((1, 4, 5, 2), "qint8"), [8, 7]], model.tensor("qint8", low=-1, high=9))
