"""Operators that trade blocks of space for batches or channels."""

from armpy.frontend.view import OperatorView
from armpy.layers.blocks import (
    BatchToSpaceNd,
    BatchToSpaceNdDescriptor,
    DepthToSpace,
    SpaceToBatchNd,
    SpaceToBatchNdDescriptor,
    SpaceToDepth,
    SpaceToDepthDescriptor,
)
from armpy.layers.descriptor import DataLayout
from armpy.tflite.registry import describes
from armpy.value import Array, Value


@describes(SpaceToBatchNd, "SPACE_TO_BATCH_ND", reads=[1, 2])
def space_to_batch(op: OperatorView, x: Value, block: Array, padding: Array) -> SpaceToBatchNdDescriptor:
    return SpaceToBatchNdDescriptor(block.tolist(), padding.tolist(), DataLayout.NHWC)


@describes(BatchToSpaceNd, "BATCH_TO_SPACE_ND", reads=[1, 2])
def batch_to_space(op: OperatorView, x: Value, block: Array, crops: Array) -> BatchToSpaceNdDescriptor:
    return BatchToSpaceNdDescriptor(block.tolist(), crops.tolist(), DataLayout.NHWC)


@describes(SpaceToDepth, "SPACE_TO_DEPTH")
@describes(DepthToSpace, "DEPTH_TO_SPACE")
def square_blocks(op: OperatorView, x: Value) -> SpaceToDepthDescriptor:
    return SpaceToDepthDescriptor(op.options["block_size"])
