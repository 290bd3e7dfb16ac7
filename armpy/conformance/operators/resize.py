"""Resizing."""

from typing import Any

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.tensors import Tensor
from armpy.value import Shape

_CODES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
_TYPES = ("float32", "qint8", "quint8", "qint16")
_ALIGNMENTS: dict[str, dict[str, Any]] = {
    "origin": {},
    "corners": {"align_corners": True},
    "centres": {"half_pixel_centers": True},
    "both": {"align_corners": True, "half_pixel_centers": True},
}


def _resize(model: ModelBuilder, code: str, x: Tensor, size: Shape, alignment: str) -> None:
    """LiteRT's reference kernel drifts on bilinear int8. Its default one does not, and needs the output's shape."""
    if (code, x.type) == ("RESIZE_BILINEAR", "qint8"):
        model.kernels = "xnnpack"
    model.op(code, [x, size], x.like((x.shape[0], *size, x.shape[3])), **_ALIGNMENTS[alignment])


@case(code=_CODES, type=_TYPES, alignment=("origin", "corners", "centres"), seeds=3, accelerated=True)
@case(code=_CODES[1:], type=["float32"], alignment=["both"], seeds=3, accelerated=True)
def resize(model: ModelBuilder, code: str, type: str, alignment: str) -> None:
    model.tolerance = "approximated" if code == "RESIZE_BILINEAR" else "exact"
    x = model.input((*model.shape(1, 1, 2), *model.shape(2, 1, 12), *model.shape(1, 1, 35)), type)
    _resize(model, code, x, model.shape(2, 1, 25), alignment)


@case(
    code=_CODES,
    type=_TYPES[:2],
    alignment=("origin", "corners", "centres"),
    size=((1, 1), (9, 6), (18, 12), (65, 97)),
    accelerated=True,
)
def resize_to(model: ModelBuilder, code: str, type: str, alignment: str, size: Shape) -> None:
    _resize(model, code, model.input((1, 9, 6, 3), type), size, alignment)


@case(type=_TYPES[1:3], alignment=("origin", "corners", "centres"), accelerated=True)
def bilinear_bytes_do_not_drift_along_a_row(model: ModelBuilder, type: str, alignment: str) -> None:
    _resize(model, "RESIZE_BILINEAR", model.input((1, 2, 200, 3), type), (6, 600), alignment)


@case(code=_CODES)
def size_given_at_run_time(model: ModelBuilder, code: str) -> None:
    model.op(code, [model.input((1, 4, 5, 2)), model.input([7, 3], later=[[2, 11], [7, 3]])])


@case(code=_CODES, accelerated=True)
def another_output_scale_only_relabels(model: ModelBuilder, code: str) -> None:
    model.op(code, [model.input((1, 4, 5, 2), "qint8"), [8, 7]], model.tensor("qint8", low=-1, high=9))
