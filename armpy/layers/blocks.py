"""Layers that trade blocks of space for batches or channels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from armpy._kernels.sizes import holds
from armpy.layers.base import Movement, require, wrap_axis
from armpy.layers.descriptor import DataLayout, Descriptor
from armpy.layers.regions import Moves, integers, margins, region, stored_scalar
from armpy.value import Array, Shape, Value, is_concrete


class SpaceToBatchNdDescriptor(Descriptor):
    m_BlockShape: Sequence[int] = [1, 1]
    m_PadList: Sequence[Sequence[int]] = [(0, 0), (0, 0)]
    m_DataLayout: DataLayout = DataLayout.NCHW


class BatchToSpaceNdDescriptor(Descriptor):
    m_BlockShape: Sequence[int] = [1, 1]
    m_Crops: Sequence[Sequence[int]] = [(0, 0), (0, 0)]
    m_DataLayout: DataLayout = DataLayout.NCHW


class SpaceToBatchNd(Movement[SpaceToBatchNdDescriptor]):
    """Pad the spatial axes with real zeros, and make a batch of each position within a block."""

    layout_inputs = (0,)

    def infer(self) -> list[Shape]:
        block, shape = _checked_block(self.descriptor.m_BlockShape, self.input), self.input.shape
        pads = margins(self.descriptor.m_PadList, len(block), "padding")
        padded = [size + sum(pair) for size, pair in zip(shape[1:], pads, strict=False)]
        spatial = [divmod(size, step) for size, step in zip(padded, block, strict=True)]
        require(not any(rest for _, rest in spatial), f"padded sizes {padded} do not divide into blocks {list(block)}")
        stored_scalar(self.output.zero_point, self.output.dtype)  # It refuses what the type cannot hold.
        return [(shape[0] * math.prod(block), *[size for size, _ in spatial], *shape[1 + len(block) :])]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        if not holds(sum(map(sum, self.descriptor.m_PadList)) == 0):
            yield outputs[0], stored_scalar(self.output.zero_point, self.output.dtype)
        yield from _phases(outputs[0], inputs[0], self.descriptor.m_BlockShape, self.descriptor.m_PadList)


class BatchToSpaceNd(Movement[BatchToSpaceNdDescriptor]):
    """The inverse of SpaceToBatchNd, which crops where that pads."""

    layout_inputs = (0,)

    def infer(self) -> list[Shape]:
        block, shape = _checked_block(self.descriptor.m_BlockShape, self.input), self.input.shape
        crops = margins(self.descriptor.m_Crops, len(block), "crops")
        batch, rest = divmod(shape[0], math.prod(block))
        require(not rest, f"a batch of {shape[0]} does not divide into blocks {list(block)}")
        spatial = [size * step - sum(pair) for size, step, pair in zip(shape[1:], block, crops, strict=False)]
        require(is_concrete(tuple(spatial)), f"crops {crops} remove more than there is")
        return [(batch, *spatial, *shape[1 + len(block) :])]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        for batch, space in _phases(inputs[0], outputs[0], self.descriptor.m_BlockShape, self.descriptor.m_Crops):
            yield space, batch


def _checked_block(block_shape: Sequence[int], x: Value) -> Shape:
    block = integers(block_shape, "the block shape")
    require(0 < len(block) < x.rank, f"block shape {list(block)} needs a batch and {len(block) or 1} spatial axes")
    require(min(block) > 0, f"block shape {list(block)} must be positive")
    return block


def _phases(batches: Array, space: Array, block: Sequence[int], borders: Sequence[Sequence[int]]) -> Moves:
    """For each position within a block: its part of `batches`, and the same elements in `space`."""
    if not space.size:
        return
    by_phase = batches.reshape(*block, space.shape[0], *batches.shape[1:])
    for firsts in itertools.product(*map(range, map(min, block, space.shape[1:]))):
        lattice = space[(slice(None), *[slice(first, None, step) for first, step in zip(firsts, block, strict=True)])]
        places = [divmod(first + before, step) for first, (before, _), step in zip(firsts, borders, block, strict=True)]
        origin, phase = zip(*places, strict=True)
        yield region(by_phase[phase], (0, *origin), lattice.shape[: 1 + len(block)]), lattice


class SpaceToDepthDescriptor(Descriptor):
    m_BlockSize: int = 1
    m_DataLayout: DataLayout = DataLayout.NHWC


DepthToSpaceDescriptor = SpaceToDepthDescriptor


class _SquareBlocks(Movement[SpaceToDepthDescriptor]):
    layout_inputs = (0,)

    def checked_size(self) -> int:
        (block,) = integers([self.descriptor.m_BlockSize], "the block size")
        require(self.input.rank == 4, "the input must have rank 4")
        require(block > 0, f"block size {block} must be positive")
        return block

    def aligned(self, deep: Array, spatial: Array) -> tuple[Array, Array]:
        """Views of both sides with axes (batch, row, row in block, column, column in block and channel)."""
        (batch, rows, columns, depth), block = deep.shape, self.descriptor.m_BlockSize
        deep = deep.reshape(batch, rows, columns, block, depth // block).swapaxes(2, 3)
        return deep, spatial.reshape(deep.shape)


class SpaceToDepth(_SquareBlocks):
    """Each square block of pixels becomes one pixel, with their channels one after another."""

    def infer(self) -> list[Shape]:
        block = self.checked_size()
        batch, height, width, channels = self.input.shape
        require(height % block == width % block == 0, f"the height and width must divide by block size {block}")
        return [(batch, height // block, width // block, channels * block**2)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        yield self.aligned(outputs[0], inputs[0])


class DepthToSpace(_SquareBlocks):
    """The inverse of SpaceToDepth."""

    def infer(self) -> list[Shape]:
        block = self.checked_size()
        batch, height, width, channels = self.input.shape
        require(channels % block**2 == 0, f"the channels must divide by the square of block size {block}")
        return [(batch, height * block, width * block, channels // block**2)]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        deep, spatial = self.aligned(inputs[0], outputs[0])
        yield spatial, deep


class ChannelShuffleDescriptor(Descriptor):
    m_NumGroups: int = 0
    m_Axis: int = 0


class ChannelShuffle(Movement[ChannelShuffleDescriptor]):
    """Cut an axis into groups, and deal from them in turn."""

    def infer(self) -> list[Shape]:
        (groups,) = integers([self.descriptor.m_NumGroups], "the number of groups")
        channels = self.input.shape[wrap_axis(self.descriptor.m_Axis, self.input.rank)]
        require(groups > 0 and channels % groups == 0, f"{channels} channels do not divide into {groups} groups")
        return [self.input.shape]

    def moves(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Moves:
        shape, groups = self.input.shape, self.descriptor.m_NumGroups
        axis = self.descriptor.m_Axis % len(shape)
        grouped = inputs[0].reshape(
            math.prod(shape[:axis]), groups, shape[axis] // groups, math.prod(shape[axis + 1 :])
        )
        dealt = grouped.swapaxes(1, 2)
        yield outputs[0].reshape(dealt.shape), dealt
