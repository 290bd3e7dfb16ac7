"""Operators that reorder axes."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case


@case(
    type=["float32", "qint8", "quint8", "qint16", "int32", "int64", "bool"],
    rank=[1, 2, 4, 6],
    tolerance="exact",
    accelerated=True,
)
def transpose(m: ModelBuilder, type: str, rank: int) -> None:
    m.op("TRANSPOSE", [m.input(m.shape(rank), type), m.rng.permutation(rank).tolist()])


@case(tolerance="exact", accelerated=True)
def transpose_with_negative_axes(m: ModelBuilder) -> None:
    m.op("TRANSPOSE", [m.input((2, 3, 4)), [-1, 0, -2]])


@case(tolerance="exact")
def transpose_resized_with_a_computed_order(m: ModelBuilder) -> None:
    m.op("TRANSPOSE", [m.input((2, 3, 4), later=[(5, 1, 2)]), m.input([2, 0, 1], later=[[1, 0, 2], [0, 2, 1]])])
