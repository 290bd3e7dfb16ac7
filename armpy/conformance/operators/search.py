"""Operators that find where values are."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.shape import exact


@exact(type=["bool", "float32", "int8", "uint8", "int32", "uint32", "int64"], rank=[1, 3])
def where(m: ModelBuilder, type: str, rank: int) -> None:
    shape = m.shape(rank, 2)
    m.op("WHERE", [m.input(m.rng.integers(2, size=shape), type, later=[np.zeros(shape), np.ones(shape)])], "int64")


@exact(runs=4)
def gather_where_true(m: ModelBuilder) -> None:
    m.op("GATHER_ND", [m.input((3, 4, 2)), m.op("WHERE", [m.input((3, 4), "bool")], "int64")])


@exact(type=["float32", "int8", "uint8", "int16", "int32", "int64"], index=["int32", "int64"], accelerated="CpuAcc")
def unique(m: ModelBuilder, type: str, index: str) -> None:
    x = m.input(m.rng.integers(9, size=12), type, later=[[4, 4, 4]])
    m.op("UNIQUE", [x], [x, index], idx_out_type=index)


@exact(type=["float32", "qint8", "quint8", "int16", "int32", "int64"], k=[1, 7, 20])
def top_k(m: ModelBuilder, type: str, k: int) -> None:
    x = m.input((*m.shape(int(m.rng.integers(3))), 20), type, low=-3, high=3)
    m.op("TOPK_V2", [x, k], [x, "int32"])


@exact(accelerated="CpuAcc")
def top_k_with_a_computed_k_and_short_indices(m: ModelBuilder) -> None:
    x = m.input((3, 6))
    m.op("TOPK_V2", [x, m.input(2, "int16", later=[0, 6])], [x, "int16"])


@exact(k=[2, 5])
def top_k_at_the_extremes(m: ModelBuilder, k: int) -> None:
    floats, whole = (
        m.input([np.nan, -np.inf, 0.0, np.nan, -0.0, np.inf]),
        m.input([-(2**63), 2**63 - 1, 0] * 2, "int64"),
    )
    m.op("TOPK_V2", [floats, k], [floats, "int32"])
    m.op("TOPK_V2", [whole, k], [whole, "int32"])


@exact(type=["float32", "float64", "int32", "int64"])
def bucketize(m: ModelBuilder, type: str) -> None:
    x = m.input(m.rng.integers(-8, 9, (5, 6)) / 2, type)
    m.op("BUCKETIZE", [x], "int32", boundaries=[-2.0, -0.5, 1.0, 1.0, 2.6])
