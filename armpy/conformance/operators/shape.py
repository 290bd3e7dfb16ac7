"""Operators that change, report or fill a shape."""

from functools import partial
from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

TYPES = ["float32", "qint8", "quint8", "qint16", "int32", "int64", "bool"]
"""What nearly every operator that moves data takes."""

exact = partial(case, tolerance="exact")
copies = partial(exact, accelerated=True)


@copies(type=[*TYPES, "float16", "float64", "complex64", "uint32"])
@exact(type=["string"])
def reshape(m: ModelBuilder, type: str) -> None:
    a, b, c, d = m.shape(4)
    m.op("RESHAPE", [m.input((a, b, c, d), type), [d * a, -1, b]])


@copies(option=[[4, -1], [2, 2, 6]], second=["none", "matrix", "vector"])
def reshape_by_option_unless_an_input_is_a_vector(m: ModelBuilder, option: list[int], second: str) -> None:
    extra: Any = {"none": [], "matrix": [[[24, 1]]], "vector": [[3, 8]]}[second]
    m.op("RESHAPE", [m.input((2, 3, 4)), *extra], new_shape=option)


@copies(option=[[], [0]])
def reshape_to_a_scalar_and_back(m: ModelBuilder, option: list[int]) -> None:
    scalar = m.op("RESHAPE", [m.input((1, 1))], new_shape=option)
    m.output(scalar, m.op("RESHAPE", [scalar, [1, -1, 1]]))


@exact(target=[[-1, 3], [0, -1], [2, 0, 5]])
def reshape_nothing(m: ModelBuilder, target: list[int]) -> None:
    m.op("RESHAPE", [m.input((4, 0, 3)), target])


@exact()
def reshape_to_a_computed_shape(m: ModelBuilder) -> None:
    m.op("RESHAPE", [m.input((2, 6), later=[(2, 6), (4, 6)]), m.input([3, 4], later=[[-1, 2], [-1, 2]])])


@copies()
def reshape_to_a_shape_that_follows_the_input(m: ModelBuilder) -> None:
    x = m.input((2, 3, 4), later=[(5, 2, 2)])
    batch = m.op("STRIDED_SLICE", [m.op("SHAPE", [x], "int32", out_type="int32"), [0], [1], [1]], shrink_axis_mask=1)
    m.op("RESHAPE", [x, m.op("PACK", [batch, -1], values_count=2)])


@copies(axes=[[], [0], [-1, 2], [2, 2]], type=["float32", "qint8"])
def squeeze(m: ModelBuilder, axes: list[int], type: str) -> None:
    m.op("SQUEEZE", [m.input((1, 3, 1, 2, 1), type)], squeeze_dims=axes)


@copies(axis=[0, 2, -1, -3], index=["int32", "int64"])
def expand_dims(m: ModelBuilder, axis: int, index: str) -> None:
    m.op("EXPAND_DIMS", [m.input(m.shape(2)), np.array(axis, index)])


@copies(type=TYPES, rank=[1, 3, 8])
def broadcast_to(m: ModelBuilder, type: str, rank: int) -> None:
    target = m.shape(rank, 1, 3)
    shape = tuple(size if m.rng.random() < 0.5 else 1 for size in target[m.rng.integers(rank) :])
    m.op("BROADCAST_TO", [m.input(shape, type), np.array(target, "int64" if rank == 3 else "int32")], op_version=2)


@copies(type=TYPES, rank=[1, 4])
@exact(type=["string"], rank=[2])
def tile(m: ModelBuilder, type: str, rank: int) -> None:
    m.op("TILE", [m.input(m.shape(rank), type), np.array(m.shape(rank, 1, 3), "int64" if rank == 1 else "int32")])


@exact()
def tile_a_computed_number_of_times(m: ModelBuilder) -> None:
    m.op("TILE", [m.input((2, 3)), m.input([2, 1], later=[[0, 2], [1, 3]])])


@copies(type=["float32", "float16", "qint8", "int16", "int32", "int64", "bool"], rank=[0, 3])
@exact(type=["string"], rank=[2])
def fill(m: ModelBuilder, type: str, rank: int) -> None:
    value = (m.constant if type == "string" else m.input)((), type)  # LiteRT cannot be fed one string.
    m.op("FILL", [np.array(m.shape(rank), np.int32), value], value)


@exact()
def fill_a_computed_shape(m: ModelBuilder) -> None:
    m.op("FILL", [m.input([2, 3], "int64", later=[[4, 1]]), np.int64(2**62 + 1)], "int64")


@copies(type=["int32", "int64"], rank=[0, 1, 5])
def shape_and_rank(m: ModelBuilder, type: str, rank: int) -> None:
    x = m.input(m.shape(rank), "qint8", later=[m.shape(rank)])
    m.op("SHAPE", [x], type, out_type=type)
    m.op("RANK", [x], "int32")


@copies(type=["float32", "int32", "int64"])
def zeros_like(m: ModelBuilder, type: str) -> None:
    m.op("ZEROS_LIKE", [m.input(m.shape(3), type, later=[m.shape(2)])])


@exact(type=["int32", "int64"])
def broadcast_args(m: ModelBuilder, type: str) -> None:
    m.op("BROADCAST_ARGS", [m.input([3, 1], type, later=[[0, 1], [2, 1, 1, 1]]), m.input([4, 1, 5], type)])


@exact(
    types=[
        ("float32", "int32"),
        ("int32", "uint32"),
        ("uint32", "uint8"),
        ("float32", "int16"),
        ("int16", "uint32"),
        ("int8", "int64"),
    ],
    rank=[0, 2],
)
def bitcast(m: ModelBuilder, types: tuple[str, str], rank: int) -> None:
    parts = np.dtype(types[1]).itemsize // np.dtype(types[0]).itemsize
    m.op("BITCAST", [m.input(m.shape(rank) + ((parts,) if parts > 1 else ()), types[0])], types[1])


@copies()
def stored_values_are_copied_whatever_the_output_scale(m: ModelBuilder) -> None:
    x = m.input((4, 2), "qint8")
    m.op("TILE", [x, [1, 2]], m.tensor("qint8", scale=1.0, zero_point=9))
    m.op("EMBEDDING_LOOKUP", [[3, 0], x], m.tensor("qint8", scale=1.0, zero_point=9))
