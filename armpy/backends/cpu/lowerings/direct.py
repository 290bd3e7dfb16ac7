"""A convolution or a fully connected layer as one GEMM on the register tiles."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic, Result
from armpy._kernels.signatures.gemm import Gemm
from armpy._kernels.sizes import is_fixed
from armpy.backends.compiler.weights import Filtered, centered_filters, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry, form_of
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.dynamic_range import (
    quantized_rows,
    quantizes_images,
    quantizes_rows,
    terms_of_columns,
)
from armpy.value import Array

FEW_ROWS = 2
_FEWEST_ROUNDED_INPUTS = 32  # with fewer, rounding them costs what it saves


def rounds_to_bfloat16(builder: Builder, layer: Filtered, geometry: Geometry, groups: int) -> bool:
    """A word must not reach past its run, where a zero weight would pass on a NaN."""
    if not builder.rounds_to_bfloat16 or layer.is_quantized or weighted.is_zero_filled(layer):
        return False
    return layer.depth >= _FEWEST_ROUNDED_INPUTS and layer.depth // geometry.runs(groups) % 2 == 0


def _bundled(geometry: Geometry, size: int) -> Geometry:
    if size == 1:
        return geometry
    window = geometry.window
    bundle_size = (window.size[0], window.size[1] + (size - 1) * window.stride[1])
    window = window._replace(size=bundle_size, stride=(window.stride[0], size * window.stride[1]))
    return geometry._replace(columns=geometry.columns // size, window=window)


class DirectGemm:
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
        self.few_rows = is_fixed(pixels) and pixels <= FEW_ROWS
        self.by_image = quantizes_images(self.layer, geometry, self.variant)
        dynamic = self.by_image or (groups == 1 and quantizes_rows(self.layer, geometry))
        self.result = Result.REQUANTIZED if self.layer.is_quantized else Result.DEQUANTIZED if dynamic else Result.REAL
        if self.layer.output.dtype == np.int32:  # the sums are stored as they are
            self.result = Result.REAL
        self.rounds = self.result == Result.REAL and rounds_to_bfloat16(builder, self.layer, geometry, groups)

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
        store = self.builder.allocator
        if self.result == Result.REAL and not self.layer.is_quantized:
            filters = real_filters(self.layer).reshape(self.channels, self.runs, self.run)
            narrow = filters.dtype == np.float16 and self.few_rows
            arithmetic = Arithmetic.FMA_F16_WEIGHTS if narrow else Arithmetic.FMA_F32
            arithmetic = Arithmetic.DOT_BF16 if self.rounds else arithmetic
        else:
            filters, int16_inputs = self._integer_filters(), self.layer.input.dtype == np.int16
            may_pair = not (int16_inputs or self.few_rows or self.groups > 1)
            if may_pair and (packed := panels.pack_pairs(filters, self.variant, store, self.builder.threads)):
                return Arithmetic.DOT_PAIRED_I16, packed
            arithmetic = panels.integer_arithmetic(filters, self.few_rows, self.variant, int16_inputs, self.groups == 1)
        is_wide = arithmetic == Arithmetic.FMA_F16_WEIGHTS  # which only few rows read
        widths = panels.panel_widths(self.channels // self.groups, self.variant, is_wide) * self.groups
        table = panels.panel_table(widths)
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
        bias, scales, terms = terms_of_columns(builder, layer, zero, self.result == Result.DEQUANTIZED)
        if scales is not None and self.bundle > 1:
            bias, scales = np.tile(bias, self.bundle), np.tile(scales, self.bundle)
        if packed.pair_terms is not None:
            bias = bias + packed.pair_terms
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
            lowest_weight=packed.lowest_weight,
            word_length=panels.word_length(arithmetic, variant),
            word_count=len(packed.word_indices),
            target_pitch=self.channels * layer.output.dtype.itemsize,
        )
        if arithmetic == Arithmetic.DOT_MIXED:
            kernel.widened_form = form_of(source, Arithmetic.DOT_I16, variant)[0]
        if self.by_image or weighted.is_zero_filled(layer):
            weighted.add_plain_filters(builder, kernel, layer, 1 if self.by_image else self.runs)
        if self.by_image:
            kernel.real_source = layer.input
        builder.add(
            labelled("GEMM", arithmetic),
            kernel,
            rows=self.unbundled.rows_of(source, layer.output),
            multiply_adds=layer.output.size * layer.depth,
            arithmetic=arithmetic,
        )
