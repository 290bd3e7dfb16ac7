"""Layers that copy, look up or search, as operators."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.errors import UnimplementedException
from armpy.export.target import need_one_scale
from armpy.layers import (
    blocks,
    construction,
    detection,
    gather,
    joining,
    padding,
    scatter,
    search,
    shape,
    signal,
    slicing,
)
from armpy.layers.permutation import Transpose
from armpy.layers.regions import Progression, stored_scalar
from armpy.network.graph import AnyLayer
from armpy.tflite.exporter.registry import TFLITE, Operator, need_rank, need_types, operator
from armpy.value import Shape, Value

_BYTES = "float32 qint8 quint8 int8 uint8 int32 int64"
_NUMBERS = f"{_BYTES} qint16 int16"
_ELEMENTS = f"{_NUMBERS} bool"


def _copying(
    layer: AnyLayer, types: str, most_rank: int, code: str, *inputs: object, **options: object
) -> list[Operator]:
    need_one_scale(layer)
    need_types([Value((), layer.output.dtype)], types)
    need_rank([layer.input, *layer.outputs], most_rank)
    return operator(layer, code, *inputs, **options)


@TFLITE.writes(shape.Reshape)
def reshape(layer: shape.Reshape) -> list[Operator]:
    return operator(layer, "RESHAPE", layer.input, layer.output.shape)


@TFLITE.writes(Transpose)
def transpose(layer: Transpose) -> list[Operator]:
    return _copying(layer, f"{_ELEMENTS} float16", 6, "TRANSPOSE", layer.input, layer.order)


def _axis_of_run(origins: Sequence[Sequence[int]], sizes: Sequence[Shape], whole: Shape) -> int:
    """The axis along which boxes lie end to end, in this order, and fill the whole."""
    for axis in range(len(whole)):
        *starts, end = itertools.accumulate((size[axis] for size in sizes), initial=0)
        fill = all(size == (*whole[:axis], size[axis], *whole[axis + 1 :]) for size in sizes)
        if fill and end == whole[axis] and starts == [origin[axis] for origin in origins]:
            return axis
    raise UnimplementedException("its parts do not lie end to end")


@TFLITE.writes(joining.Concat)
def concat(layer: joining.Concat) -> list[Operator]:
    need(all(value.rank for value in layer.inputs), "it joins a scalar")
    boxes = sorted(
        zip(layer.descriptor.m_ViewOrigins, layer.inputs, strict=True), key=lambda box: (box[0], box[1].size)
    )
    origins, inputs = zip(*boxes, strict=True)
    axis = _axis_of_run(origins, [value.shape for value in inputs], layer.output.shape)
    if layer.rescaled_inputs and layer.output.dtype == np.uint8:
        return operator(layer, "CONCATENATION", *inputs, axis=axis)
    need_types(layer.outputs, _ELEMENTS)
    return _copying(layer, _ELEMENTS, 8, "CONCATENATION", *inputs, axis=axis)


@TFLITE.writes(joining.Splitter)
def splitter(layer: joining.Splitter) -> list[Operator]:
    d, x, count = layer.descriptor, layer.input, len(layer.outputs)
    sizes = list(map(tuple, d.m_ViewSizes))
    axis = _axis_of_run(d.m_ViewOrigins, sizes, x.shape)
    if d.m_DropAxis:
        need(count == x.shape[d.GetAxis()], "it leaves a part out")
        return _copying(layer, "float32 int8 uint8 int16 int32 bool", 8, "UNPACK", num=count, axis=d.GetAxis())
    if len(set(sizes)) == 1:
        return _copying(layer, _NUMBERS, 8, "SPLIT", axis, x, num_splits=count)
    return _copying(layer, _NUMBERS, 8, "SPLIT_V", x, [size[axis] for size in sizes], axis, num_splits=count)


@TFLITE.writes(joining.Stack)
def stack(layer: joining.Stack) -> list[Operator]:
    return _copying(layer, _NUMBERS, 8, "PACK", values_count=len(layer.inputs), axis=layer.descriptor.m_Axis)


@TFLITE.writes(padding.Pad)
def pad(layer: padding.Pad) -> list[Operator]:
    d, x = layer.descriptor, layer.input
    amounts = np.reshape(d.m_PadList, (x.rank, 2))
    if d.m_PaddingMode != padding.PaddingMode.Constant:
        mode = padding.PaddingMode(d.m_PaddingMode).name
        return _copying(layer, _NUMBERS, 5, "MIRROR_PAD", x, amounts, mode=mode)
    need_types([x], _ELEMENTS)
    filler = layer.inputs[1] if d.m_ValueFromInput else x.like((), stored_scalar(d.m_PadValue, x.dtype))
    if filler.is_constant and filler.data.item() == x.zero_point:
        return _copying(layer, _ELEMENTS, 5, "PAD", x, amounts)
    return _copying(layer, _ELEMENTS, 5, "PADV2", x, amounts, filler)


@TFLITE.writes(slicing.Slice)
def plain_slice(layer: slicing.Slice) -> list[Operator]:
    return _copying(layer, f"{_ELEMENTS} object", 5, "SLICE", layer.input, layer.descriptor.m_Begin, layer.output.shape)


@TFLITE.writes(slicing.StridedSlice)
def strided_slice(layer: slicing.StridedSlice) -> list[Operator]:
    """Each of the input's axes gets an entry, and a reshape adds any new ones."""
    x, items = layer.input, [item for item in layer.subscript() if item is not None]
    need(x.rank and layer.output.size, "it takes nothing")
    axes = [item if isinstance(item, Progression) else Progression(item, item + 1, 1) for item in items]
    dropped = sum(1 << axis for axis, item in enumerate(items) if not isinstance(item, Progression))
    kept = tuple(item.length for item in items if isinstance(item, Progression))
    ends = [axis.stop if axis.stop >= 0 else -size - 1 for axis, size in zip(axes, x.shape, strict=True)]
    bounds = [axis.start for axis in axes], ends, [axis.step for axis in axes]
    (sliced,) = _copying(layer, f"{_ELEMENTS} object", 5, "STRIDED_SLICE", x, *bounds, shrink_axis_mask=dropped)
    if kept == layer.output.shape:
        return [sliced]
    result = layer.output.like(kept)
    return [sliced._replace(outputs=[result]), *operator(layer, "RESHAPE", result, layer.output.shape)]


@TFLITE.writes(slicing.ReverseV2)
def reverse(layer: slicing.ReverseV2) -> list[Operator]:
    """The kernel takes only neighbouring axes, so each gets an operator."""
    x, axes = layer.inputs
    need(axes.is_constant and axes.size, "its axes are computed, or none")
    operators = []
    for axis in sorted({axis % x.rank for axis in axes.data.ravel().tolist()}):
        (reversal,) = _copying(layer, _ELEMENTS, 8, "REVERSE_V2", x, [axis])
        operators.append(reversal._replace(outputs=[x := x.like()]))
    return [*operators[:-1], operators[-1]._replace(outputs=layer.outputs)]


@TFLITE.writes(slicing.ReverseSequence)
def reverse_sequence(layer: slicing.ReverseSequence) -> list[Operator]:
    d, rank = layer.descriptor, layer.input.rank
    axes = {"seq_dim": d.m_SequenceAxis % rank, "batch_dim": d.m_BatchAxis % rank}
    return _copying(layer, "float32 uint8 int16 int32 int64", 8, "REVERSE_SEQUENCE", **axes)


@TFLITE.writes(shape.Tile)
def tile(layer: shape.Tile) -> list[Operator]:
    return _copying(layer, f"{_BYTES} bool object", 8, "TILE", layer.input, layer.descriptor.m_Multiples)


@TFLITE.writes(shape.BroadcastTo)
def broadcast_to(layer: shape.BroadcastTo) -> list[Operator]:
    return _copying(layer, _ELEMENTS, 8, "BROADCAST_TO", layer.input, layer.output.shape)


@TFLITE.writes(blocks.SpaceToBatchNd, blocks.BatchToSpaceNd)
def batch_blocks(layer: AnyLayer) -> list[Operator]:
    d, x, pads = layer.descriptor, layer.input, isinstance(layer, blocks.SpaceToBatchNd)
    need(x.rank == len(d.m_BlockShape) + 2 >= 3, "the operator needs a batch, the block's axes and channels")
    need_types([x], _NUMBERS)
    code, margins = ("SPACE_TO_BATCH_ND", d.m_PadList) if pads else ("BATCH_TO_SPACE_ND", d.m_Crops)
    return _copying(layer, _NUMBERS, 4, code, x, d.m_BlockShape, margins)


@TFLITE.writes(blocks.SpaceToDepth, blocks.DepthToSpace)
def square_blocks(layer: AnyLayer) -> list[Operator]:
    code = "SPACE_TO_DEPTH" if isinstance(layer, blocks.SpaceToDepth) else "DEPTH_TO_SPACE"
    return _copying(layer, _BYTES, 4, code, block_size=layer.descriptor.m_BlockSize)


@TFLITE.writes(gather.Gather)
def gather_slices(layer: gather.Gather) -> list[Operator]:
    need_types(layer.inputs[1:], "int16 int32 int64")
    return _copying(layer, f"{_ELEMENTS} object", 16, "GATHER", axis=layer.axis, batch_dims=layer.batch_dims)


@TFLITE.writes(gather.GatherNd)
def gather_nd(layer: gather.GatherNd) -> list[Operator]:
    need_types(layer.inputs[1:], "int16 int32 int64")
    return _copying(layer, f"{_ELEMENTS} object", 16, "GATHER_ND")


@TFLITE.writes(gather.EmbeddingLookup)
def embedding_lookup(layer: gather.EmbeddingLookup) -> list[Operator]:
    table, indices = layer.inputs
    need(table.dtype == np.int8 and table.quantization and not table.quantization.block_size, "its table is not int8")
    need_types([indices, layer.output], "int32 float32")
    return operator(layer, "EMBEDDING_LOOKUP", indices, table)


@TFLITE.writes(scatter.ScatterNd)
def scatter_nd(layer: scatter.ScatterNd) -> list[Operator]:
    d, (_, indices, updates) = layer.descriptor, layer.inputs
    need(d.m_Function == scatter.ScatterNdFunction.Add and not d.m_InputEnabled, "the operator only adds to zeros")
    need_types([updates, layer.output], "float32 int8 uint8 int32 int64 bool")
    need_types([indices], "int32")
    need(updates.rank == indices.rank - 1 + layer.output.rank - indices.shape[-1] > 0, "its updates are a scalar")
    return operator(layer, "SCATTER_ND", indices, updates, layer.output.shape)


@TFLITE.writes(scatter.DynamicUpdateSlice)
def dynamic_update_slice(layer: scatter.DynamicUpdateSlice) -> list[Operator]:
    return _copying(layer, "float32 int8 int32 int64 bool", 8, "DYNAMIC_UPDATE_SLICE")


@TFLITE.writes(construction.OneHot)
def one_hot(layer: construction.OneHot) -> list[Operator]:
    (indices, *values), d = layer.inputs, layer.descriptor
    need_types(values, "float32 int32 int64 bool")
    need_types([indices], "int32 int64")
    return operator(layer, "ONE_HOT", indices, d.m_Depth, *values, axis=d.m_Axis % layer.output.rank)


@TFLITE.writes(shape.Bitcast)
def bitcast(layer: shape.Bitcast) -> list[Operator]:
    return operator(layer, "BITCAST")


@TFLITE.writes(search.TopK)
def top_k(layer: search.TopK) -> list[Operator]:
    need_types(layer.outputs[1:], "int16 int32")
    need_types(layer.inputs, _NUMBERS)
    return operator(layer, "TOPK_V2", layer.input, layer.descriptor.m_K)


@TFLITE.writes(signal.Rfft2d)
def rfft2d(layer: signal.Rfft2d) -> list[Operator]:
    lengths = layer.descriptor.m_Height, layer.descriptor.m_Width
    need(all(length.bit_count() == 1 for length in lengths), "the operator takes only powers of two")
    return operator(layer, "RFFT2D", layer.input, lengths)


@TFLITE.writes(detection.NonMaxSuppression)
def non_max_suppression(layer: detection.NonMaxSuppression) -> list[Operator]:
    d, (boxes, scores, *thresholds) = layer.descriptor, layer.inputs
    need(not any(value.rank for value in thresholds), "its thresholds are not scalars")
    return operator(
        layer, f"NON_MAX_SUPPRESSION_V{5 if d.m_Soft else 4}", boxes, scores, d.m_MaxOutputSize, *thresholds
    )


@TFLITE.writes(detection.DetectionPostProcess)
def detection_post_process(layer: detection.DetectionPostProcess) -> list[Operator]:
    """It is the one custom operator that is written. LiteRT and TFLite Micro have it built in."""
    d = layer.descriptor
    need_types(layer.inputs, "quint8" if layer.input.dtype == np.uint8 else "float32")
    return operator(
        layer,
        "TFLite_Detection_PostProcess",
        max_detections=int(d.m_MaxDetections),
        max_classes_per_detection=int(d.m_MaxClassesPerDetection),
        detections_per_class=int(d.m_DetectionsPerClass),
        nms_score_threshold=float(d.m_NmsScoreThreshold),
        nms_iou_threshold=float(d.m_NmsIouThreshold),
        num_classes=int(d.m_NumClasses),
        use_regular_nms=bool(d.m_UseRegularNms),
        **{f"{axis}_scale": float(getattr(d, f"m_Scale{axis.upper()}")) for axis in "xywh"},
    )
