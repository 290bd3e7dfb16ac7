"""Operators that read a table at positions which a tensor gives."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.shape import TYPES, copies, exact


@copies(type=[*TYPES, "float16"], axis=[0, 1, -1], index=["int32"])
@copies(type=["float32"], axis=[0, -2], index=["int16", "int64"])
def gather(m: ModelBuilder, type: str, axis: int, index: str) -> None:
    table = (m.input if m.rng.random() < 0.5 else m.constant)(m.shape(3), type)
    indices = m.input(m.shape(int(m.rng.integers(3))), index, low=0, high=table.shape[axis] - 1)
    m.op("GATHER", [table, indices], axis=axis)


@copies(axes=[(1, 1), (2, 1), (3, 2), (2, -1), (-1, 3)])
def gather_in_batches(m: ModelBuilder, axes: tuple[int, int]) -> None:
    table, (axis, batch_dims) = m.input(m.shape(4, 2)), axes
    shape = (*table.shape[:batch_dims], 2, 3)[:3] if batch_dims > 0 else (*table.shape[:2], 3)
    m.op(
        "GATHER", [table, m.input(shape, "int32", low=0, high=table.shape[axis] - 1)], axis=axis, batch_dims=batch_dims
    )


@copies(indices=[1, [3, 0, 3], []])
def gather_at_constant_indices(m: ModelBuilder, indices: Any) -> None:
    m.op("GATHER", [m.input((2, 4, 3)), indices], axis=1)


@exact()
def gather_strings(m: ModelBuilder) -> None:
    table = m.constant((6,), "string")
    m.op("GATHER", [table, m.input((2, 3), "int32", low=0, high=5)])
    m.op("GATHER_ND", [table, m.input((4, 1), "int32", low=0, high=5)])


@copies(type=TYPES, depth=[1, 3], index=["int32"])
@copies(type=["float32"], depth=[2], index=["int16", "int64"])
def gather_nd(m: ModelBuilder, type: str, depth: int, index: str) -> None:
    table = m.input(m.shape(3), type)
    coordinates = m.rng.integers(table.shape[:depth], size=(*m.shape(int(m.rng.integers(3))), depth))
    m.op("GATHER_ND", [table, m.input(coordinates.astype(index))])


@exact()
def gather_nd_with_no_rows(m: ModelBuilder) -> None:
    m.op("GATHER_ND", [m.input((2, 3)), m.input(np.zeros((0, 2), np.int32))])


@copies(type=["float32", "qint8", "int32"], rank=[2, 3])
def embedding_lookup(m: ModelBuilder, type: str, rank: int) -> None:
    table = m.constant(m.shape(rank, 2), type)
    m.op("EMBEDDING_LOOKUP", [m.input((7,), "int32", low=0, high=table.shape[0] - 1), table], table)


@case(type=["qint8", "qint4", "qint2"], scales=["table", "row"], output=["float32", "float16"], accelerated="CpuAcc")
@case(type=["qint4", "qint2"], scales=["block"], output=["float32", "float16"], accelerated="CpuAcc")
@case(type=["quint8"], scales=["table"], output=["float32"], accelerated="CpuAcc")
def embedding_lookup_dequantizes(m: ModelBuilder, type: str, scales: str, output: str) -> None:
    traits: dict[str, Any] = {"table": {"zero_point": 0}, "row": {"axis": 0}, "block": {"block_size": 32}}
    table = m.constant((9, 64) if scales == "block" else (9, 3, 4), type, **traits[scales])
    m.op("EMBEDDING_LOOKUP", [m.input((5,), "int32", low=0, high=8), table], output)
