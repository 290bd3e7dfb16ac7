"""Operators that trade blocks of space for batches or channels."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.shape import copies, exact

_TYPES = ["float32", "qint8", "quint8", "int32", "int64"]


@copies(type=[*_TYPES, "qint16"], axes=[1, 2], seeds=2)
def space_to_batch(m: ModelBuilder, type: str, axes: int) -> None:
    shape, block = m.shape(axes + 2), np.array(m.shape(axes, 1, 4), np.int32)
    padding = m.rng.integers(4, size=(axes, 2), dtype=np.int32)
    padding[:, 1] += -(padding.sum(axis=1) + shape[1:-1]) % block
    m.op("SPACE_TO_BATCH_ND", [m.input(shape, type, low=-1, high=3), block, padding])


@copies(type=[*_TYPES, "qint16"], axes=[1, 2], seeds=2)
def batch_to_space(m: ModelBuilder, type: str, axes: int) -> None:
    block, (batch, *rest) = np.array(m.shape(axes, 1, 4), np.int32), m.shape(axes + 2, 2, 4)
    crops = m.rng.integers(block[:, np.newaxis], size=(axes, 2), dtype=np.int32)
    m.op("BATCH_TO_SPACE_ND", [m.input((batch * block.prod(), *rest), type), block, crops])


@exact()
def through_batches_and_back_with_computed_blocks(m: ModelBuilder) -> None:
    block, borders = m.input([2, 3], later=[[3, 1]]), m.input([[1, 0], [1, 1]], later=[[[0, 1], [2, 0]]])
    batches = m.op("SPACE_TO_BATCH_ND", [m.input((1, 5, 4, 2)), block, borders])
    m.output(batches, m.op("BATCH_TO_SPACE_ND", [batches, block, borders]))


@copies(type=_TYPES, block=[1, 2, 3])
def space_to_depth(m: ModelBuilder, type: str, block: int) -> None:
    batch, rows, columns, channels = m.shape(4)
    m.op("SPACE_TO_DEPTH", [m.input((batch, rows * block, columns * block, channels), type)], block_size=block)


@copies(type=_TYPES, block=[1, 2, 3])
def depth_to_space(m: ModelBuilder, type: str, block: int) -> None:
    *pixels, channels = m.shape(4)
    m.op("DEPTH_TO_SPACE", [m.input((*pixels, channels * block**2), type)], block_size=block)
