"""Operators that write into a tensor at positions which another gives."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.shape import copies, exact


@case(type=["float32"], depth=[1, 2, 3], accelerated=True)
@copies(type=["qint8", "quint8", "int32", "int64", "bool"], depth=[1, 3])
def scatter_nd(m: ModelBuilder, type: str, depth: int) -> None:
    shape, rows = m.shape(3), m.shape(int(m.rng.integers(1, 3)))
    indices = m.input(m.rng.integers(shape[:depth], size=(*rows, depth), dtype=np.int32))
    small: dict[str, Any] = {"scale": 0.1, "zero_point": 110 if type == "quint8" else -18, "low": -0.3, "high": 0.3}
    updates = m.input(rows + shape[depth:], type, **small if type.startswith("q") else {})
    m.op("SCATTER_ND", [indices, updates, shape], updates)


@copies()
def quantized_scatter_nd_saturates(m: ModelBuilder) -> None:
    """LiteRT's sums wrap."""
    updates = m.input((4,), "qint8", scale=0.5, zero_point=7)
    m.oracle = lambda x: np.clip([x[:3].sum(dtype=int) - 14, 7, x[3]], -128, 127)
    m.op("SCATTER_ND", [np.array([[0], [0], [0], [2]], np.int32), updates, (3,)], updates)


@exact()
def scatter_nd_into_a_computed_shape(m: ModelBuilder) -> None:
    m.op("SCATTER_ND", [m.input([[2], [0]]), m.input((2, 3)), m.input([3, 3], later=[[5, 3]])], "float32")


@exact(type=["float32", "int8", "uint8", "int32", "int64"], rank=[1, 4], one_value=[False, True], accelerated="CpuAcc")
def sparse_to_dense(m: ModelBuilder, type: str, rank: int, one_value: bool) -> None:
    shape, index = m.shape(rank), "int64" if one_value else "int32"
    indices = m.input(m.rng.integers(shape, size=(6, rank) if rank > 1 else 6).astype(index))
    values = m.input(() if one_value else (6,), type)
    m.op("SPARSE_TO_DENSE", [indices, np.array(shape, index), values, m.input((), type)], type)


@exact()
def sparse_to_dense_with_one_index_and_a_computed_shape(m: ModelBuilder) -> None:
    m.op("SPARSE_TO_DENSE", [m.input(2), m.input([3], later=[[6]]), 1.5, -1.0], "float32")


@exact(
    type=["float32", "float16", "qint8", "int16", "int32", "int64", "bool"], rank=[1, 4], runs=3, accelerated="CpuAcc"
)
def dynamic_update_slice(m: ModelBuilder, type: str, rank: int) -> None:
    x = m.input(m.shape(rank, 3, 6), type)
    start = m.input((rank,), "int64" if rank == 1 else "int32", low=-1, high=5)
    m.op("DYNAMIC_UPDATE_SLICE", [x, m.input(m.shape(rank, 1, 3), x), start])


@copies()
def dynamic_update_slice_at_a_constant_start(m: ModelBuilder) -> None:
    m.op("DYNAMIC_UPDATE_SLICE", [m.input((4, 5, 3)), m.input((2, 2, 3)), [1, 9, -2]])
