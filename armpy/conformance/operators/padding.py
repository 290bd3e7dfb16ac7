"""Operators that put other elements around, or between, those of a tensor."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.shape import TYPES, copies, exact


@copies(type=[*TYPES, "float16"], rank=[1, 4, 5])
def pad(m: ModelBuilder, type: str, rank: int) -> None:
    amounts = m.rng.integers(3, size=(rank, 2)).astype("int64" if rank == 1 else "int32")
    m.op("PAD", [m.input(m.shape(rank), type, low=-1, high=3), amounts])


@copies(type=TYPES, computed=[False, True])
def pad_with_a_value(m: ModelBuilder, type: str, computed: bool) -> None:
    x = m.input(m.shape(4), type)
    m.runs = 2
    m.op("PADV2", [x, [[0, 0], [1, 2], [2, 0], [0, 0]], m.input((), x) if computed else m.constant((1,), x)])


@copies(value=[np.int64(2**62 + 1), np.float32(-np.inf), np.float32(-0.0)])
def pad_with_an_extreme_value(m: ModelBuilder, value: np.generic) -> None:
    m.op("PADV2", [m.input((2, 3), value.dtype.name), [[1, 0], [1, 1]], value])


@exact()
def pad_by_computed_amounts(m: ModelBuilder) -> None:
    m.op("PAD", [m.input((2, 3), later=[(0, 3)]), m.input([[1, 0], [0, 2]], later=[[[1, 1], [3, 0]]])])


@copies(type=["float32", "qint8", "quint8", "qint16", "int32", "int64"], mode=["REFLECT", "SYMMETRIC"], rank=[1, 4])
def mirror_pad(m: ModelBuilder, type: str, mode: str, rank: int) -> None:
    shape = m.shape(rank)
    amounts = m.rng.integers(np.array(shape)[:, np.newaxis] + (mode == "SYMMETRIC"), size=(rank, 2))
    m.op("MIRROR_PAD", [m.input(shape, type), amounts.astype("int64" if rank == 1 else "int32")], mode=mode)


@copies(type=["float32", "int8", "uint16", "int32", "int64"], rank=[1, 4])
def dilate(m: ModelBuilder, type: str, rank: int) -> None:
    x = m.input(m.shape(rank), type)
    m.op("DILATE", [x, m.shape(rank, 1, 3), m.input((), x)])
