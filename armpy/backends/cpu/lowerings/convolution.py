"""Convolutions and fully connected layers with constant weights, on the direct kernel."""

from __future__ import annotations

import functools
import math
from typing import TypeAlias

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Result
from armpy._kernels.signatures.gemm import Gemm
from armpy._kernels.sizes import example, is_fixed, minimum
from armpy.backends.compiler.weights import Filtered, centered_filters, real_bias, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue, padded
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry, form_of
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings import sparse, weighted, winograd
from armpy.backends.cpu.lowerings.dynamic_range import quantized_rows
from armpy.backends.cpu.machine import Variant
from armpy.layers.convolution import Convolution2d
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer
from armpy.value import Array, is_bytes

_DIRECT, _SPARSE = 0, 1
_Algorithm: TypeAlias = int | winograd.Patch
_FEWEST_PATCHED, _SHORT_SEQUENCE, _LONG_SEQUENCE = 8, 64, 1024  # pixels
_FEW_ROWS = 2
_FEWEST_QUANTIZED_CHANNELS = 16  # so that a picture itself keeps its precision
_FEWEST_ROUNDED_INPUTS = 32  # with fewer, rounding them costs what it saves
_WORTH_QUANTIZING = 1 << 14  # multiply-adds, below which floats are as fast and more exact


@lowers(Convolution2d, FullyConnected)
def lower_convolution(layer: AnyLayer) -> Lowered:
    epilogue: Epilogue[Filtered] = Epilogue(layer)
    weighted.check_weighted(epilogue.core)
    if not isinstance(epilogue.core, FullyConnected):
        weighted.check_window(epilogue.core)
    return functools.partial(emit_convolution, epilogue=epilogue)


def emit_convolution(builder: Builder, epilogue: Epilogue[Filtered]) -> None:
    layer = epilogue.core
    if isinstance(layer, FullyConnected):
        geometry, groups = Geometry.pointwise(layer.rows, layer.depth), 1
    else:
        geometry, groups = Geometry.of(layer.input, layer.output, layer.window), layer.groups
    is_direct = groups > 1 or layer.output.dtype == np.int32 or _quantizes_images(layer, geometry, builder.variant)
    choices: dict[_Algorithm, int] = {_DIRECT: 1} if is_direct else _algorithms(builder, epilogue, geometry)
    unpacked = 0
    for algorithm, is_chosen in choices.items():
        if not (example(is_chosen) or (not is_fixed(is_chosen) and _is_packed(builder, layer, algorithm))):
            unpacked |= is_chosen
            continue
        with builder.when(is_chosen):
            if isinstance(algorithm, winograd.Patch):
                winograd.emit_winograd(builder, epilogue, geometry, algorithm)
            elif algorithm == _SPARSE:
                sparse.emit_sparse(builder, epilogue, geometry)
            else:
                _Direct(builder, epilogue, geometry, groups).emit()
        if not is_fixed(is_chosen):
            builder.shared(layer.weights.stored, ("packed for", algorithm), tuple)
    bool(unpacked)  # a guard: sizes that choose another get a new plan, which has that one as well


def _quantizes_images(layer: Filtered, geometry: Geometry, variant: Variant) -> bool:
    """Whether a dynamic-range window takes int8 dot products. Inexact ones lose to Winograd in floats."""
    if layer.is_quantized or layer.weights.dtype != np.int8 or geometry.is_pointwise or not variant.exact_dot_i8:
        return False
    scaling = layer.weight_quantization  # with one scale, LiteRT rounds the input in another way, and may come nearer
    if scaling.per_tensor or scaling.block_size or scaling.zero_points.any() or weighted.is_zero_filled(layer):
        return False
    return layer.filters.shape[-1] == geometry.channels >= _FEWEST_QUANTIZED_CHANNELS and layer.depth < 1 << 15


def _rounds_to_bfloat16(builder: Builder, layer: Filtered, geometry: Geometry, groups: int) -> bool:
    """A word must not reach past its run, where a zero weight would pass on a NaN."""
    if not builder.rounds_to_bfloat16 or layer.is_quantized or weighted.is_zero_filled(layer):
        return False
    return layer.depth >= _FEWEST_ROUNDED_INPUTS and layer.depth // geometry.runs(groups) % 2 == 0


def _is_packed(builder: Builder, layer: Filtered, algorithm: _Algorithm) -> bool:
    return builder.has_shared(layer.weights.stored, ("packed for", algorithm))


def _as_estimated(builder: Builder, layer: Filtered, geometry: Geometry) -> Geometry:
    """A sequence of free length keeps one algorithm, since another would cost a plan.

    Wide layers of three taps are those of text encoders, whose sequences are short.
    """
    if not (builder.sizes_vary and is_fixed(geometry.rows) and geometry.rows == 1) or is_fixed(layer.input.shape[1:-1]):
        return geometry
    is_wide = geometry.window.size[1] == 3 and layer.weights.nbytes > builder.variant.l2_bytes
    return geometry._replace(images=1, columns=_SHORT_SEQUENCE if is_wide else _LONG_SEQUENCE)


def _algorithms(builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry) -> dict[_Algorithm, int]:
    """For each that applies, whether it is the one with the lowest estimate. That depends on the sizes alone."""
    layer, variant = epilogue.core, builder.variant
    usual = _as_estimated(builder, layer, geometry)
    share = 100 if weighted.is_zero_filled(layer) else sparse.sparse_percent(builder, layer, usual)
    direct, costs = winograd.estimates(epilogue, usual, variant)
    if _rounds_to_bfloat16(builder, layer, geometry, 1):
        share, direct = 100, direct // 2
    if costs and geometry.window.size[0] == 1 and geometry.pixels < _FEWEST_PATCHED:
        costs = {}  # reading the weights is all the work, and Winograd has more of them
    if (not costs and is_fixed(share) and share == 100) or weighted.has_outlying_weights(builder, layer):
        return {_DIRECT: 1}
    choices: dict[_Algorithm, int] = {}
    is_plain, lowest = 1, direct * share // 100
    for patch, cost in costs.items():
        if is_fixed(cost, lowest) and cost >= lowest:
            continue
        if winograd.is_exact(builder, layer, patch):
            wins, lowest = cost < lowest, minimum(cost, lowest)
            choices = {other: chosen & (1 - wins) for other, chosen in choices.items()} | {patch: wins}
            is_plain &= 1 - wins
    return choices | {_SPARSE: is_plain & (share < 100), _DIRECT: is_plain & (share == 100)}


def _bundled(geometry: Geometry, size: int) -> Geometry:
    if size == 1:
        return geometry
    window = geometry.window
    bundle_size = (window.size[0], window.size[1] + (size - 1) * window.stride[1])
    window = window._replace(size=bundle_size, stride=(window.stride[0], size * window.stride[1]))
    return geometry._replace(columns=geometry.columns // size, window=window)


class _Direct:
    def __init__(self, builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry, groups: int) -> None:
        self.builder, self.epilogue, self.unbundled, self.groups = builder, epilogue, geometry, groups
        self.layer = epilogue.core
        self.variant = builder.variant
        self.bundle = self._bundle_size()
        self.geometry = geometry = _bundled(geometry, self.bundle)
        self.channels: int = self.layer.output_channels * self.bundle
        size_y, size_x = geometry.window.size
        self.runs = geometry.runs(groups)
        self.run = size_y * size_x * (geometry.channels // groups) // self.runs
        pixels = geometry.rows * geometry.columns
        self.few_rows = is_fixed(pixels) and pixels <= _FEW_ROWS
        weights = self.layer.weights
        dynamic = (
            is_bytes(weights) and not self.layer.weight_quantization.block_size and groups == 1 and self.run < 1 << 15
        )
        dynamic = dynamic and not self.layer.is_quantized and geometry.is_pointwise
        dynamic = dynamic and geometry.pixels * weights.size >= _WORTH_QUANTIZING
        dynamic = dynamic and not weighted.is_zero_filled(self.layer)  # a row's scale would carry a NaN to every column
        self.by_image = _quantizes_images(self.layer, geometry, self.variant)
        dynamic = dynamic or self.by_image
        self.result = Result.REQUANTIZED if self.layer.is_quantized else Result.DEQUANTIZED if dynamic else Result.REAL
        if self.layer.output.dtype == np.int32:  # the sums are stored as they are
            self.result = Result.REAL
        self.rounds = self.result == Result.REAL and _rounds_to_bfloat16(builder, self.layer, geometry, groups)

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
            or most < 2
            or not is_fixed(self.layer.output.shape)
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
            for pixel, placed in enumerate(filters):
                placed[..., pixel * shift :][..., : own.shape[2]] = own
        return filters.reshape(self.channels, self.runs, self.run)

    def _pack(self) -> tuple[Arithmetic, panels.Panels]:
        if self.result == Result.REAL and not self.layer.is_quantized:
            filters = real_filters(self.layer).reshape(self.channels, self.runs, self.run)
            narrow = filters.dtype == np.float16 and self.few_rows
            arithmetic = Arithmetic.FMA_F16_WEIGHTS if narrow else Arithmetic.FMA_F32
            arithmetic = Arithmetic.DOT_BF16 if self.rounds else arithmetic
        else:
            filters, int16_inputs = self._integer_filters(), self.layer.input.dtype == np.int16
            arithmetic = panels.integer_arithmetic(filters, self.few_rows, self.variant, int16_inputs, self.groups == 1)
        widths = panels.panel_widths(self.channels // self.groups, self.variant) * self.groups
        table, store = panels.panel_table(widths), self.builder.allocator
        if arithmetic == Arithmetic.DOT_MIXED:
            return arithmetic, panels.pack_mixed(filters, table, self.variant, store)
        words = panels.as_words(filters, arithmetic, self.variant)
        return arithmetic, panels.pack(words, table, self.groups, self.variant, store, self.builder.threads)

    def _keeps_narrow_weights(self) -> bool:
        """Whether few rows get another arithmetic, and so other panels, than many would."""
        weights, variant = self.layer.weights, self.variant
        if self.result == Result.REAL and not self.layer.is_quantized:
            return self.few_rows and self.layer.filters.dtype == np.float16 and not self.rounds
        return self.few_rows and (
            self.layer.input.dtype == np.int16 or not variant.exact_dot_i8 or weights.dtype != np.int8
        )

    def emit(self) -> None:
        builder, layer, geometry, variant = self.builder, self.layer, self.geometry, self.variant
        key = "direct", layer.type, layer.output_axis, self.result, self.runs, self.groups, self._keeps_narrow_weights()
        types = layer.input.dtype.itemsize, layer.weights.quantization, self.bundle, self.run, self.rounds
        arithmetic, packed = builder.shared(layer.weights.stored, (key, types), self._pack)
        source, encodings = layer.input, None
        if self.result == Result.DEQUANTIZED:
            source, encodings = quantized_rows(builder, source, geometry.channels, variant.signed_dot_i8, self.by_image)
        form, zero = form_of(source, arithmetic, variant)
        terms = None
        if layer.is_quantized:
            bias, scales = weighted.integer_bias(builder, layer, zero), layer.multipliers
            if self.bundle > 1:
                bias, scales = np.tile(bias, self.bundle), np.tile(scales, self.bundle)
        elif self.result == Result.REAL:
            bias, scales = real_bias(layer), None
        else:
            sums = weighted.weight_sums(builder, layer)
            bias, scales = sums * np.int64(-zero), layer.weight_scales
            terms = padded(np.concatenate([sums, real_bias(layer).view(np.int32)]), np.int32, variant)
        kernel = Gemm(
            **weighted.weighted_fields(builder, self.epilogue, geometry, bias, scales, self.channels),
            source=source,
            weights=packed.weights,
            panels=packed.table,
            word_indices=packed.word_indices,
            row_encodings=encodings,
            column_terms=terms,
            form=form,
            outputs=self.channels,
            runs=self.runs,
            panel_count=len(packed.table),
            weight_bytes=packed.weights.nbytes,
            arithmetic=arithmetic,
            result=self.result,
            groups=self.groups,
            word_length=panels.word_length(arithmetic, variant),
            word_count=len(packed.word_indices),
            target_pitch=self.channels * layer.output.dtype.itemsize,
        )
        if arithmetic == Arithmetic.DOT_MIXED:
            kernel.widened_form = form_of(source, Arithmetic.DOT_I16, variant)[0]
        if weighted.is_zero_filled(layer):
            weighted.add_plain_filters(builder, kernel, layer, self.runs)
        if self.by_image:
            kernel.real_source = layer.input
            kernel.plain_filters = builder.shared(
                layer.weights.stored, "int8", lambda: np.ascontiguousarray(layer.filters)
            )
        rows = None if encodings else self.unbundled.rows_of(layer.input, layer.output)
        builder.add(
            labelled("GEMM", arithmetic),
            kernel,
            rows=rows,
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
        )
