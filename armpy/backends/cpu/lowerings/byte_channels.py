"""8-bit arithmetic with a constant for each channel: PReLU, and a batch norm that stands as two to four layers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy._kernels.copies import aligned_zeros
from armpy._kernels.signatures.common import Bilinear
from armpy._kernels.signatures.elementwise import MOST_STAGES, ByteChannels
from armpy._kernels.sizes import holds
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, bilinear
from armpy.backends.cpu.geometry import aligned_rows
from armpy.backends.cpu.lowering import Emitter, Lowered, lowers, need
from armpy.backends.cpu.recipe import core_of
from armpy.layers.elementwise import BinaryOperation, ElementwiseBinary
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.driver import Replacement, Uses, rewrite, rule
from armpy.rewrites.fused import Composite, WithEpilogue
from armpy.value import Array, divide_up, is_bytes, is_scaled

_B = BinaryOperation
_LINEAR = _B.Add, _B.Sub, _B.Mul
_LARGEST_RESULT = 1 << 22  # that every instruction set rounds exactly
_USUAL_PERIOD = 256  # bytes of short rows that go together. The terms of more take too long to load.


class ChannelChain(Composite):
    """Such layers, each with or without a clamp, of which each takes the result of the one before."""

    def __init__(self, stages: Sequence[AnyLayer]) -> None:
        super().__init__([part for each in stages for part in (each.parts if isinstance(each, Composite) else [each])])

    @property
    def stages(self) -> list[AnyLayer]:
        starts = [index for index, part in enumerate(self.parts) if isinstance(part, ElementwiseBinary)]
        groups = [self.parts[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
        return [WithEpilogue(parts) if len(parts) > 1 else parts[0] for parts in groups]


def _is_by_channel(layer: Any, operations: tuple[BinaryOperation, ...]) -> bool:
    if not (isinstance(layer, ElementwiseBinary) and is_bytes(layer.output) and layer.operation in operations):
        return False
    source, row = layer.inputs
    fits = is_scaled(source) and row.is_constant and source.rank > 1 and row.size > 1 and row.shape[-1] == row.size
    return fits and holds(source.shape[-1] == row.size)


def _is_stage(layer: AnyLayer) -> bool:
    return _is_by_channel(core_of(layer), _LINEAR)


@rule(ElementwiseBinary, WithEpilogue)
def _channel_chain(layer: AnyLayer, uses: Uses) -> Replacement:
    maker = _is_stage(layer) and uses.private_maker(layer.input, (ElementwiseBinary, WithEpilogue, ChannelChain))
    if isinstance(maker, ChannelChain):
        return [ChannelChain([maker, layer])] if len(maker.stages) < MOST_STAGES else None
    return [ChannelChain([maker, layer])] if maker and _is_stage(maker) else None


def with_channel_chains(graph: Graph) -> Graph:
    return rewrite(graph, [_channel_chain]) if any(map(_is_stage, graph.layers)) else graph


def _line(layer: AnyLayer) -> tuple[Bilinear, Array, Array]:
    """The slope and the start, for each channel, of the unsigned result as a function of the unsigned source."""
    epilogue: Epilogue[ElementwiseBinary] = Epilogue(layer)
    need(epilogue.only_clamps, "arithmetic takes only a clamp")
    form = bilinear(epilogue.core, layer.input, layer.inputs[1], epilogue.encoding)
    row = layer.inputs[1].data.ravel() + float(form.second_flip)
    return form, form.product * row + form.first, form.second * row + (form.constant + form.encoding.zero_point + 128)


@functools.lru_cache(256)
def _lane_channels(channels: int, vector_bytes: int) -> tuple[int, Array]:
    """The bytes of the rows that go together, and the channel of each of their [vector][byte]."""
    counts = range(divide_up(vector_bytes, channels), divide_up(_USUAL_PERIOD, channels) + 1)
    period = channels * min(counts, key=lambda count: divide_up(count * channels, vector_bytes) / count)
    starts = np.minimum(np.arange(0, period, vector_bytes), period - vector_bytes)
    return period, np.add.outer(starts, np.arange(vector_bytes)) % channels


def _emitter(label: str, layer: AnyLayer, lines: list[Array], bounds: Array, zero: float | None = None) -> Emitter:
    """`lines` has each stage's slopes and then its starts. `bounds` has each channel's lowest and highest result."""
    source, target, channels = layer.input, layer.output, len(lines[0])

    def emit(builder: Builder) -> None:
        period, lanes = _lane_channels(channels, builder.variant.vector_bytes)
        terms = aligned_zeros((len(lanes), 4 * len(lines) + 2, builder.variant.lanes), np.dtype(np.float32))
        by_part = lanes.reshape(len(lanes), -1, 4).transpose(0, 2, 1)
        terms[:, 2:] = np.array(lines).take(by_part, 1).transpose(1, 0, 2, 3).reshape(terms[:, 2:].shape)
        terms.view(np.int8)[:, :2] = (bounds - 128).take(lanes, 1).transpose(1, 0, 2)
        kernel = ByteChannels(
            target=target,
            source=source,
            terms=terms,
            rows=target.size // channels,
            columns=channels,
            period=period,
            stages=len(lines) // 2,
            source_flip=128 * (source.dtype == np.int8),
            target_flip=128 * (target.dtype == np.uint8),
            rectifies=zero is not None,
            zero=zero or 0,
        )
        builder.add(label, kernel, rows=aligned_rows(target, source, 1 << 1))

    return emit


@lowers(ChannelChain)
def lower_channel_chain(layer: ChannelChain) -> Lowered:
    """Each stage is monotonic, so one clamp to the results of the extreme bytes does the work of all the clamps."""
    stages, lines = layer.stages, []
    clamped = unclamped = np.array([[0.0], [255.0]])
    for form, slopes, starts in map(_line, stages):
        lines += [slopes, starts]
        clamped = np.rint(clamped * slopes + starts).clip(form.encoding.low + 128, form.encoding.high + 128)
        unclamped = unclamped * slopes + starts
        need(np.abs(unclamped).max() < _LARGEST_RESULT, "the scales are too far apart")
    label = ", ".join(core_of(stage).operation.name.lower() for stage in stages)
    return _emitter(label, layer, lines, np.sort(clamped, 0))


@lowers(ElementwiseBinary, when=lambda layer: _is_by_channel(layer, (_B.Prelu,)))
def lower_byte_prelu(layer: AnyLayer) -> Lowered:
    (form, slopes, starts), ones = _line(layer), np.ones(layer.inputs[1].size)
    slope, zero = layer.input.scale / core_of(layer).output.scale, layer.input.zero_point + form.first_flip
    need(slope < 4096, "the output's scale is too fine")
    lines = [slopes, starts, slope * ones, (form.encoding.zero_point + 128 - slope * zero) * ones]
    return _emitter("prelu", layer, lines, np.outer([form.encoding.low + 128, form.encoding.high + 128], ones), zero)
