"""Operators that take part of a tensor, or read it backwards."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.shape import TYPES, copies, exact


@copies(type=[*TYPES, "float16", "uint32"], rank=[1, 5])
@exact(type=["string"], rank=[2])
def plain_slice(m: ModelBuilder, type: str, rank: int) -> None:
    shape = np.array(m.shape(rank, 2))
    begin = m.rng.integers(shape)
    size = np.where(m.rng.random(rank) < 0.3, -1, m.rng.integers(shape - begin) + 1)
    index = "int64" if rank == 1 else "int32"
    m.op("SLICE", [m.input(tuple(shape), type), begin.astype(index), size.astype(index)])


@exact()
def slice_at_a_computed_place(m: ModelBuilder) -> None:
    m.op("SLICE", [m.input((4, 5)), m.input([0, 1], later=[[2, 3], [4, 0]]), m.input([2, 2], later=[[1, -1], [0, 2]])])


def _mask(bits: np.ndarray) -> int:
    return sum(1 << position for position in np.flatnonzero(bits).tolist())


@copies(type=[*TYPES, "float16", "uint32"], seeds=2)
@exact(type=["string"])
def strided_slice(m: ModelBuilder, type: str) -> None:
    rank = int(m.rng.integers(1, 6))
    strides = m.rng.choice([1, 1, 2, 3, -1, -2], rank)
    low, high = m.rng.choice([0, 1, -4, -9], rank), m.rng.choice([2, 3, -1, 9], rank)
    parameters = np.array([np.where(strides > 0, low, high), np.where(strides > 0, high, low), strides], np.int32)
    begin_mask, end_mask = map(_mask, m.rng.random((2, rank)) < 0.3)
    m.op("STRIDED_SLICE", [m.input(m.shape(rank, 3, 5), type), *parameters], begin_mask=begin_mask, end_mask=end_mask)


@copies(seeds=24)
def strided_slice_that_adds_and_drops_axes(m: ModelBuilder) -> None:
    kinds = m.rng.choice(["range", "shrink_axis", "new_axis"], m.rng.integers(1, 5)).tolist()
    rank = len(kinds) - kinds.count("new_axis") + int(m.rng.integers(1, 3))
    if m.rng.random() < 0.5:
        kinds.insert(m.rng.integers(len(kinds) + 1), "ellipsis")
    masks: Any = {f"{kind}_mask": _mask(np.array(kinds) == kind) for kind in ("shrink_axis", "new_axis", "ellipsis")}
    begin = m.rng.choice([0, 1, -2], len(kinds)).tolist()
    m.op("STRIDED_SLICE", [m.input(m.shape(rank, 2, 4)), begin, [3] * len(kinds), [1] * len(kinds)], **masks)


@exact(shape=[(4,), (0,)], bounds=[(3, 1, 1), (1, 3, -1), (7, 9, 1)])
def strided_slice_of_nothing(m: ModelBuilder, shape: tuple[int], bounds: tuple[int, int, int]) -> None:
    m.op("STRIDED_SLICE", [m.input(shape), *[[bound] for bound in bounds]])


@copies()
def strided_slice_to_a_scalar(m: ModelBuilder) -> None:
    m.op("STRIDED_SLICE", [m.input((3, 4)), [-1, 2], [0, 3], [1, 1]], shrink_axis_mask=3, begin_mask=2)


@exact()
def strided_slice_with_ends_as_offsets(m: ModelBuilder) -> None:
    begin = m.input([1, 6], later=[[-4, 4]])
    m.op("STRIDED_SLICE", [m.input((6, 8)), begin, [3, -4], [2, -1]], offset=True)


@copies(type=[*TYPES, "float16"], axes=[[-1], [2, 1]])
@copies(type=["float32"], axes=[[0], [0, 1, 2, 3]])
def reverse(m: ModelBuilder, type: str, axes: list[int]) -> None:
    m.op("REVERSE_V2", [m.input(m.shape(4), type), axes])


@exact()
def reverse_computed_axes(m: ModelBuilder) -> None:
    m.op("REVERSE_V2", [m.input((2, 3, 4)), m.input([1], later=[[2], [0]])])


@exact(type=["float32", "quint8", "int16", "int32", "int64"], axes=[(0, 1), (3, 1)], accelerated="CpuAcc")
def reverse_sequence(m: ModelBuilder, type: str, axes: tuple[int, int]) -> None:
    shape, (batch, sequence) = m.shape(4, 2), axes
    lengths = m.input((shape[batch],), "int64" if batch else "int32", low=0, high=shape[sequence])
    m.op("REVERSE_SEQUENCE", [m.input(shape, type), lengths], batch_dim=batch, seq_dim=sequence)
