"""Operators that combine the rows which belong to each segment."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case


@case(function=["SUM", "PROD", "MAX", "MIN"], type=["float32", "int32"], id_rank=[1, 2], accelerated="CpuAcc")
def unsorted_segment(m: ModelBuilder, function: str, type: str, id_rank: int) -> None:
    data = m.input(m.shape(id_rank + int(m.rng.integers(3)), 3), type)
    ids = m.input(data.shape[:id_rank], "int32", low=-1, high=2)
    if function in ("MAX", "MIN"):
        m.tolerance = "exact"  # An empty segment's huge value would otherwise excuse any error.
    m.op(f"UNSORTED_SEGMENT_{function}", [data, ids, m.input(3, later=[5])])


@case(function=["SUM", "MAX"], type=["float32", "int32"], accelerated="CpuAcc")
def gathered_rows_in_segments(m: ModelBuilder, function: str, type: str) -> None:
    rows = m.op("GATHER", [m.input((6, 5), type), m.input((20,), "int32", low=0, high=5)])
    m.op(f"UNSORTED_SEGMENT_{function}", [rows, m.input((20,), "int32", low=-1, high=3), 4])


@case(type=["float32", "int32"], rank=[1, 3], accelerated="CpuAcc")
def segment_sum(m: ModelBuilder, type: str, rank: int) -> None:
    ids = m.input([0, 0, 1, 2, 2], later=[[0, 0, 0, 0, 0], [0, 1, 2, 3, 4]])
    m.op("SEGMENT_SUM", [m.input((5, *m.shape(rank - 1)), type), ids])


@case(combiner=["SUM", "MEAN", "SQRTN"], rank=[1, 2, 3])
def embedding_lookup_sparse(m: ModelBuilder, combiner: str, rank: int) -> None:
    dense = m.shape(rank, 3)
    coordinates = np.argwhere(m.rng.random(dense) < (0.9 if rank == 1 else 0.3)).astype(np.int32)
    ids = m.input((len(coordinates),), "int32", low=0, high=5)
    weights, table = m.input(ids.shape, low=0.5), m.constant((6, *m.shape(int(m.rng.integers(1, 3)))))
    m.op("EMBEDDING_LOOKUP_SPARSE", [ids, m.input(coordinates), dense, weights, table], "float32", combiner=combiner)
