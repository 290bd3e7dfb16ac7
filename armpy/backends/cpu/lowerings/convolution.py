"""Convolutions and fully connected layers with constant weights, on the direct kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy._kernels.codes import Arithmetic, Result, Staging
from armpy.backends.cpu import panels
from armpy.backends.cpu.epilogue import Epilogue, padded
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.layout import Blocks, Form, Geometry
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings import weighted, winograd
from armpy.backends.cpu.lowerings.sparse import emit_sparse, sparse_cost
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.step import Operand, Step
from armpy.backends.cpu.table import Builder
from armpy.backends.places import Buffer, Place
from armpy.backends.weights import centered_filters, real_bias, real_filters
from armpy.layers.convolution import Convolution2d
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer
from armpy.value import Array, Value, divide_up, is_bytes

_FIRST_CACHE_SHARE = 24 << 10
_WRITE_BOUND = 24  # output bytes for each input byte
_FEWEST_BLOCK_PIXELS = 36
_MOST_BLOCK_PIXELS = 396
_NO_PLAIN_FILTERS = {"runs": 0, "run": 0, "zero_filled": False}
_WORTH_QUANTIZING = 1 << 14  # multiply-adds, below which floats are as fast and more exact


@lowers(Convolution2d, FullyConnected)
def lower_convolution(layer: AnyLayer) -> Lowered:
    epilogue = Epilogue(layer)
    weighted.check_weighted(epilogue.core)
    if not isinstance(epilogue.core, FullyConnected):
        weighted.check_window(epilogue.core)
    return functools.partial(emit_convolution, epilogue=epilogue)


def emit_convolution(builder: Builder, epilogue: Epilogue) -> None:
    layer = epilogue.core
    if isinstance(layer, FullyConnected):
        geometry, groups = Geometry.pointwise(layer.rows, layer.depth), 1
    else:
        geometry, groups = Geometry.of(layer), layer.groups
    plain = groups == 1 and layer.output.dtype != np.int32
    sparse = sparse_cost(builder, layer, geometry) if plain and not weighted.is_zero_filled(layer) else None
    size = plain and winograd.best_patch_size(epilogue, geometry, builder.variant, sparse or 1)
    if (size or sparse) and weighted.has_outlying_weights(builder, layer):
        size = sparse = 0
    if size:
        winograd.emit_winograd(builder, epilogue, geometry, size)
    elif sparse:
        emit_sparse(builder, epilogue, geometry)
    else:
        _Direct(builder, epilogue, geometry, groups).emit()


def _bundled(geometry: Geometry, size: int) -> Geometry:
    window = geometry.window
    wide = (window.size[0], window.size[1] + (size - 1) * window.stride[1])
    window = window._replace(size=wide, stride=(window.stride[0], size * window.stride[1]))
    return geometry._replace(columns=geometry.columns // size, window=window)


class _Direct:
    def __init__(self, builder: Builder, epilogue: Epilogue, geometry: Geometry, groups: int) -> None:
        self.builder, self.epilogue, self.unbundled, self.groups = builder, epilogue, geometry, groups
        self.layer: Any = epilogue.core
        self.variant = builder.variant
        self.bundle = self._bundle_size()
        self.geometry = geometry = _bundled(geometry, self.bundle)
        self.channels: int = self.layer.output_channels * self.bundle
        size_y, size_x = geometry.window.size
        self.runs = geometry.runs(groups)
        self.run = size_y * size_x * (geometry.channels // groups) // self.runs
        self.tile_rows = min(geometry.rows * geometry.columns, 5)
        weights = self.layer.weights
        dynamic = is_bytes(weights) and not weights.quantization.block_size and groups == 1 and self.run < 1 << 15
        dynamic = dynamic and geometry == Geometry.pointwise(geometry.pixels, geometry.channels)
        dynamic = dynamic and geometry.pixels * weights.size >= _WORTH_QUANTIZING
        dynamic = dynamic and not weighted.is_zero_filled(self.layer)  # a row's scale would carry a NaN to every column
        self.result = Result.REQUANTIZED if self.layer.is_quantized else Result.DEQUANTIZED if dynamic else Result.REAL
        if self.layer.output.dtype == np.int32:  # the sums are stored as they are
            self.result = Result.REAL

    def _bundle_size(self) -> int:
        """How many neighbouring pixels pass for one, where a pixel's outputs would leave most of a vector idle.

        Floats cannot: the zero weights between the pixels would pass on a NaN.
        """
        window, most = self.unbundled.window, self.variant.lanes // self.layer.output_channels
        if (
            not self.layer.is_quantized
            or self.groups > 1
            or window.dilation[1] > 1
            or window.stride[1] > window.size[1]
        ):
            return 1
        shape = self.layer.output.shape
        columns = math.gcd(self.unbundled.columns, shape[-2] if len(shape) > 3 and shape[-2] > 1 else 0)
        return next((size for size in range(most, 1, -1) if columns % size == 0), 1)

    def _integer_filters(self) -> Array:
        """For a bundle, each pixel's filters at its own place in the wider window."""
        filters, (size_y, size_x) = centered_filters(self.layer), self.geometry.window.size
        if self.bundle > 1:
            own = filters.reshape(len(filters), size_y, -1)
            filters = np.zeros((self.bundle, *own.shape[:2], size_x * self.geometry.channels), own.dtype)
            shift = self.geometry.window.stride[1] // self.bundle * self.geometry.channels
            for pixel, wide in enumerate(filters):
                wide[..., pixel * shift :][..., : own.shape[2]] = own
        return filters.reshape(self.channels, self.runs, self.run)

    def _pack(self) -> tuple[int, panels.Panels]:
        if self.result == Result.REAL and not self.layer.is_quantized:
            filters = real_filters(self.layer).reshape(self.channels, self.runs, self.run)
            narrow = filters.dtype == np.float16 and self.tile_rows <= 2
            arithmetic = int(Arithmetic.HALF_WEIGHTS if narrow else Arithmetic.FLOATS)
        else:
            filters, wide_inputs = self._integer_filters(), self.layer.input.dtype == np.int16
            arithmetic = panels.integer_arithmetic(filters, self.tile_rows, self.variant, wide_inputs, self.groups == 1)
        widths = panels.panel_widths(self.channels // self.groups, self.tile_rows, self.variant) * self.groups
        table, store = panels.panel_table(widths), self.builder.weights
        if arithmetic == Arithmetic.MIXED:
            return arithmetic, panels.pack_mixed(filters, table, self.variant, store)
        words = panels.as_words(filters, arithmetic, self.variant)
        return arithmetic, panels.pack(words, table, self.groups, self.variant, store)

    def emit(self) -> None:
        builder, layer, geometry, variant = self.builder, self.layer, self.geometry, self.variant
        key = "direct", layer.type, layer.output_axis, self.result, self.runs, self.groups, self.tile_rows
        types = layer.input.dtype.itemsize, layer.weights.quantization, self.bundle, self.run
        arithmetic, packed = builder.shared(layer.weights.stored, (key, types), self._pack)
        source, encodings = layer.input, None
        if self.result == Result.DEQUANTIZED:
            source, encodings = quantized_rows(builder, source, geometry.channels, variant.signed_quad_inputs)
        form, length = Form.of(source, arithmetic, variant), panels.word_length(arithmetic, variant)
        in_place = form.staging == Staging.AS_IT_IS and not geometry.reads_padding and self.run % length == 0
        mixed, target_pitch = arithmetic == Arithmetic.MIXED, self.channels * layer.output.dtype.itemsize
        pixel_bytes = (
            geometry.channels * (3 if mixed else form.itemsize) * geometry.window.stride[0] * geometry.window.stride[1]
        )
        most_pixels = block_pixels(pixel_bytes, target_pitch, packed.weights.nbytes, variant)
        blocks = Blocks(geometry, form, most_pixels, in_place and not mixed)
        offsets, widened = blocks.word_offsets(self.groups, length), None
        if mixed:
            widened = Blocks(geometry, Form.of(source, Arithmetic.PAIRS, variant), most_pixels, in_place=False)
            pairs = np.add.outer(2 * offsets, np.array([0, 4], np.int32) + blocks.staged_bytes)
            offsets = np.concatenate([offsets, pairs.ravel()])
        terms = None
        if layer.is_quantized:
            bias, scales = weighted.integer_bias(builder, layer, form.zero), layer.multipliers
            if self.bundle > 1:
                bias, scales = np.tile(bias, self.bundle), np.tile(scales, self.bundle)
        elif self.result == Result.REAL:
            bias, scales = real_bias(layer), None
        else:
            sums = weighted.weight_sums(builder, layer)
            bias, scales = sums * np.int64(-form.zero), layer.weight_scales
            terms = padded(np.concatenate([sums, real_bias(layer).view(np.int32)]), np.int32, variant)
        image_strides = source.nbytes // geometry.images, geometry.rows * geometry.columns * target_pitch, 0
        operands = [
            *weighted.finish_operands(builder, self.epilogue, builder.operand(source), packed.weights, bias, scales),
            packed.table,
            offsets.take(packed.steps),
            blocks.pixel_offsets(),
            np.arange(geometry.images)[:, np.newaxis] * image_strides,
            encodings,
            terms,
            weighted.plain_filters(builder, layer) if weighted.is_zero_filled(layer) else None,
        ]
        finish = self.epilogue.finish(self.channels, variant)
        plain = weighted.plain_shape(layer, self.runs)
        step = product_step(
            builder, blocks, packed.table, arithmetic, self.result, finish, target_pitch, operands, widened, plain
        )
        rows = weighted.rows_of(layer, self.unbundled, packed.weights.nbytes)
        by_rows = rows and rows.pixels % self.bundle == 0 and step.units == blocks.units and not encodings
        builder.add(step._replace(multiply_adds=layer.output.size * layer.depth, rows=rows if by_rows else None))


def block_pixels(input_bytes: int, output_bytes: int, weight_bytes: int, variant: Variant) -> int:
    """Where the weights fit the first cache a block does too. Otherwise it is as large as the second allows."""
    if weight_bytes <= _FIRST_CACHE_SHARE:
        pixels = _FIRST_CACHE_SHARE // (input_bytes + output_bytes)
    elif output_bytes > _WRITE_BOUND * input_bytes and weight_bytes <= variant.cache_bytes // 2:
        return 6  # each row is a stream of writes, and memory takes few at once
    else:
        pixels = variant.cache_bytes // 4 // input_bytes
    return min(max(pixels, _FEWEST_BLOCK_PIXELS), _MOST_BLOCK_PIXELS) // 12 * 12


def product_step(
    builder: Builder,
    blocks: Blocks,
    table: Array,
    arithmetic: int,
    result: int,
    finish: dict[str, Any],
    target_pitch: int,
    operands: list[Operand],
    widened: Blocks | None = None,
    plain: Mapping[str, int] = _NO_PLAIN_FILTERS,
) -> Step:
    """The call of the convolution kernel."""
    variant, pixels = builder.variant, blocks.geometry.pixels
    widths = table[:, panels.COLUMNS].tolist()
    channels, widest = sum(widths), max(widths)
    vectors = divide_up(channels, variant.lanes)
    floats = arithmetic in (Arithmetic.FLOATS, Arithmetic.HALF_WEIGHTS)
    steps = int(table[0, panels.STEPS])
    work = (pixels + 2) * vectors * (steps * (1 if floats or variant.exact_quads else 1.3) + 4)
    shares = weighted.panel_shares(builder, work, pixels, len(table), steps * vectors * variant.vector_bytes)
    element_bytes = 1 if result == Result.REQUANTIZED else 4
    chunk_columns = max(2 * _FIRST_CACHE_SHARE // (element_bytes * blocks.pixels), widest, 4 * variant.vector_bytes)
    layout = blocks.layout()
    parameters = {
        "layout": layout,
        "widened": widened.layout() if widened else layout | {"staged_bytes": 0},
        "finish": finish,
        "plain": plain,
        "result": result,
        "multiply": variant.tiles.multiplier(arithmetic),
        "channels": channels,
        "target_pitch": target_pitch,
        "panels": len(table),
        "shares": shares,
        "chunk_columns": chunk_columns,
    }
    return Step(
        f"product {Arithmetic(arithmetic).name.lower()}",
        variant.convolution.convolution(parameters),
        operands,
        shares * blocks.units,
        work,
        blocks.staged_bytes + (widened.staged_bytes if widened else 4 * channels * plain["zero_filled"]),
        most_tasks=max(pixels // blocks.pixels, 1) if shares == 1 else 1,
        arithmetic=arithmetic,
    )


def quantized_rows(builder: Builder, source: Value, depth: int, signed: bool) -> tuple[Value, Place]:
    """The input of a dynamic-range layer as bytes, and each row's scale and zero point."""
    key = "quantized rows", source, depth, signed
    if key not in builder.derived:
        rows = source.size // depth
        quantized = Value(source.shape, np.int8 if signed else np.uint8)
        encodings = Place(Buffer(8 * rows))
        kernel = builder.variant.normalization.row_quantization({"count": depth, "element": element(quantized)})
        operands = [builder.place(quantized), builder.operand(source), encodings]
        builder.add(Step("quantize rows", kernel, operands, rows, 8 * source.size / builder.variant.lanes))
        builder.derived[key] = quantized, encodings
    found: tuple[Value, Place] = builder.derived[key]
    return found
