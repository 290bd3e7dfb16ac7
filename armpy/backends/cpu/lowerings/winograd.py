"""3x3, 4x4 and one-row convolutions with fewer multiplications."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from armpy._kernels.signatures.codes import Arithmetic
from armpy._kernels.signatures.gemm import Winograd, Winograd1d
from armpy._kernels.sizes import maximum
from armpy.backends.compiler.memory import temporary
from armpy.backends.compiler.weights import Filtered, centered_filters, real_filters
from armpy.backends.cpu import panels
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.formats import labelled
from armpy.backends.cpu.geometry import Geometry, form_of
from armpy.backends.cpu.lowerings import weighted
from armpy.backends.cpu.lowerings.dynamic_range import quantized_rows, terms_of_columns
from armpy.backends.cpu.machine import Variant
from armpy.value import Array, Shape, divide_up, round_up


class Patch(NamedTuple):
    """Along an axis, `size` outputs from `span` inputs."""

    size: int
    span: int

    @property
    def taps(self) -> int:
        return self.span - self.size + 1


# For each span: the points other than infinity, and the fraction that each row of the filter transform leaves out.
_POINTS = {
    6: ((0, 1, -1, 2, -2), [1 / 4, -1 / 6, -1 / 6, 1 / 24, 1 / 24, 1]),
    8: ((0, 1, -1, 2, -2, 1 / 2, -1 / 2), [1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45, 1]),
}
_SMALLEST = Patch(2, 4)
_PATCHES: dict[Shape, tuple[Patch, ...]] = {(3, 3): (_SMALLEST, Patch(4, 6)), (4, 4): (Patch(3, 6),)}  # for each window
_ROW_PATCHES = [Patch(size, 8) for size in (4, 5, 6, 7)]
_EXACT_SUM_BITS = {2: 29, 4: 25}  # what the output transform's scaling leaves of 31
_USUAL_PATCHES = 24  # in a block
_SLICE_CHANNELS = 48  # of neighbouring groups, which are transformed together
# In inputs and outputs:
_FEWEST_PAIRED = 32  # with fewer, the rows' terms cost what pairs save
_NARROWEST_GROUP = 16  # with fewer, the transforms cost what they save
# In hundredths of a cycle:
_STREAMING_A_BYTE = 19  # from memory: the transformed weights of a network rarely fit the last cache
_FETCHING_A_BYTE = 2  # what prefetching does not hide, of weights that other layers push out of L2
_TRANSFORMING = 220  # one vector at one position, in or out
_STARTING = 3_000  # the GEMM of one position


def _filter_transform(patch: Patch) -> tuple[list[list[float]], list[float]]:
    """The matrix, which is whole up to a span of 6, and the fractions."""
    if patch == _SMALLEST:
        return [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], [1 / 2] * 4
    points, fractions = _POINTS[patch.span]
    return [*([p**tap for tap in range(patch.taps)] for p in points), [*[0] * (patch.taps - 1), 1]], fractions


def _tap_groups(geometry: Geometry, patch: Patch) -> int:
    """How many short filters a one-row filter is cut into."""
    return divide_up(geometry.window.size[1], patch.taps)


def _patches(geometry: Geometry) -> tuple[Patch, ...]:
    window = geometry.window
    if window.stride != (1, 1):
        return ()
    if window.size[0] > 1 or window.size[1] < 2:
        return _PATCHES.get(window.size, ()) if window.dilation == (1, 1) else ()
    if window.size[1] == 3:
        return _PATCHES[3, 3]
    longest = min(_ROW_PATCHES, key=lambda patch: _tap_groups(geometry, patch) / patch.size)
    return (longest,) if window.size[1] == 2 else (_SMALLEST, longest)


class _Groups(NamedTuple):
    number: int
    inputs: int  # of each
    outputs: int

    @classmethod
    def of(cls, layer: Filtered) -> _Groups:
        return cls(layer.groups, layer.filters.shape[-1], layer.output_channels // layer.groups)

    @property
    def slice_size(self) -> int:
        return min(max(_SLICE_CHANNELS // self.inputs, 1), self.number)

    def may_pair(self, variant: Variant) -> bool:
        """In integers. A transformed input and a transformed weight add up to less than 2**15."""
        is_wide = self.number == 1 and min(self.inputs, self.outputs) >= _FEWEST_PAIRED
        return variant.has_paired_words and is_wide and self.inputs % 4 == 0


def estimates(
    epilogue: Epilogue[Filtered], geometry: Geometry, variant: Variant, integer: bool
) -> tuple[int, dict[Patch, int]]:
    """The direct kernel's time, and that of each patch that applies. They may be symbolic, so are integers."""
    layer, window = epilogue.core, geometry.window
    if not (choices := _patches(geometry)):
        return 0, {}
    if integer and (window.size != (3, 3) or (variant.exact_dot_i8 and variant.signed_dot_i8)):
        return 0, {}  # on Arm a dot product of int16 costs four of int8
    groups = _Groups.of(layer)
    is_narrow = min(groups.inputs, groups.outputs) < _NARROWEST_GROUP
    if groups.number > 1 and (is_narrow or groups.inputs % 2 or window.size[0] == 1):
        return 0, {}
    outputs = groups.number * divide_up(groups.outputs, variant.lanes)
    words = divide_up(groups.inputs, 2) if integer else groups.inputs
    direct_depth = divide_up(groups.inputs, 4) if integer and variant.exact_dot_i8 else words
    word_time = 64 if integer and not variant.exact_dot_i8 else 50

    def estimate(rows: int, positions: int, depth: int, overhead: int) -> int:
        weight_bytes = positions * depth * outputs * variant.vector_bytes
        streaming = geometry.images * (weight_bytes * _STREAMING_A_BYTE * (weight_bytes > variant.l2_bytes))
        products = rows * (positions * outputs * (depth + 4) * word_time)
        fetching = weight_bytes * _FETCHING_A_BYTE * (variant.l2_bytes // 4 < weight_bytes <= variant.l2_bytes)
        overheads = rows * positions * overhead + geometry.images * (positions * _STARTING + fetching)
        return maximum(products, streaming) + overheads

    costs = {}
    if not integer and clamp_magnifies_rounding(epilogue):
        choices = tuple(patch for patch in choices if patch == _SMALLEST)
    for patch in choices:
        size = patch.size
        if window.size[0] == 1:
            positions, depth, phases = patch.span, words * _tap_groups(geometry, patch), window.dilation[1]
            patches = geometry.images * geometry.rows * divide_up(geometry.columns, size * phases) * phases
        else:
            positions, depth = patch.span**2, words
            patches = geometry.images * divide_up(geometry.rows, size) * divide_up(geometry.columns, size)
        overhead = _TRANSFORMING * (divide_up(groups.number * depth, variant.lanes) + outputs) + 100
        if groups.number > 1 or _USUAL_PATCHES * positions * outputs * variant.vector_bytes > variant.l2_bytes:
            overhead *= 3  # a block's products leave L2, or its inputs are read a slice at a time
        costs[patch] = estimate(patches, positions, depth, overhead) * 11 // 10
    return estimate(geometry.pixels, 1, math.prod(window.size) * direct_depth, 0), costs


def clamp_magnifies_rounding(epilogue: Epilogue[Filtered]) -> bool:
    """Large patches err by about 1e-5 of a typical sum, which is too much beside results clamped far below that."""
    reach = max(-epilogue.low, epilogue.high)
    if reach == np.inf:
        return False
    filters = real_filters(epilogue.core)
    return bool(np.square(filters, dtype=np.float32).sum() / len(filters) > (3 * reach) ** 2)


def is_exact(builder: Builder, layer: Filtered, patch: Patch) -> bool:
    """Whether no input can make an integer sum wrap once the output transform has scaled it."""
    if 255 * 255 * layer.depth < 1 << _EXACT_SUM_BITS[patch.size]:
        return True

    def heaviest() -> int:
        filters = centered_filters(layer)
        positive = np.maximum(filters, 0, out=temporary(filters.shape, filters.dtype))
        sums = weighted.column_sums(positive, builder.variant)
        return int(max(sums.max(), (sums - weighted.weight_sums(builder, layer)).max()))

    key = "heaviest", layer.weights.quantization
    return 255 * builder.shared(layer.weights.stored, key, heaviest) < 1 << _EXACT_SUM_BITS[patch.size]


@functools.cache
def _factors(patch: Patch, integer: bool, is_1d: bool) -> Array:
    """The filter transform as [position][tap]. In two dimensions, taps go by [y][x] and positions by [x][y]."""
    whole, fractions = _filter_transform(patch)
    matrix = np.array(whole) * np.array([1] if integer else fractions)[:, np.newaxis]
    if not is_1d:
        outer = matrix[np.newaxis, :, :, np.newaxis] * matrix[:, np.newaxis, np.newaxis, :]
        matrix = outer.reshape(len(matrix) ** 2, -1)
    return np.ascontiguousarray(matrix, np.float32)


def _in_tap_groups(filters: Array, group: int, lanes: int) -> Array:
    """From [output][tap][input] to [output][tap of a group][each group's inputs, in whole vectors]."""
    outputs, taps, inputs = filters.shape
    grouped = np.zeros((outputs, group, divide_up(taps, group), round_up(inputs, lanes)), filters.dtype)
    for tap in range(taps):
        grouped[:, tap % group, tap // group, :inputs] = filters[:, tap]
    return grouped.reshape(outputs, group, -1)


def _pack(
    builder: Builder, layer: Filtered, groups: _Groups, patch: Patch, arithmetic: Arithmetic, is_1d: bool
) -> panels.Panels:
    """The word indices are byte offsets. The panels leave out the zeros that pad a group of taps."""
    integer = arithmetic == Arithmetic.DOT_I16
    variant, factors = builder.variant, _factors(patch, integer, is_1d)
    filters = centered_filters(layer) if integer else real_filters(layer)
    filters = filters.reshape(len(filters), -1, filters.shape[3])
    if is_1d:
        filters = _in_tap_groups(filters, factors.shape[1], variant.lanes)
    (words,) = panels.as_words(filters, arithmetic, variant)
    packed = panels.pack_winograd(words, factors, integer, groups.number, groups.slice_size, variant, builder.allocator)
    if integer and groups.may_pair(variant) and (2 * packed.table[:, panels.DEPTH] == filters.shape[2]).all():
        packed = panels.with_pair_terms(packed, variant)
    return packed._replace(word_indices=4 * packed.word_indices)


def emit_winograd(
    builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry, patch: Patch, integer: bool
) -> None:
    layer, channels = epilogue.core, epilogue.core.output_channels
    arithmetic = Arithmetic.DOT_I16 if integer else Arithmetic.FMA_F32
    is_1d = geometry.window.size[0] == 1
    groups = _Groups.of(layer)
    key = "winograd", layer.type, patch, integer, groups, groups.may_pair(builder.variant), layer.weights.quantization
    packed = builder.shared(layer.weights.stored, key, lambda: _pack(builder, layer, groups, patch, arithmetic, is_1d))
    if packed.pair_terms is not None:
        arithmetic = Arithmetic.DOT_PAIRED_WORDS
    is_dynamic = integer and not layer.is_quantized
    source, encodings = layer.input, None
    if is_dynamic:
        source, encodings = quantized_rows(builder, source, geometry.channels, builder.variant.signed_dot_i8, True)
    form, zero = form_of(source, arithmetic, builder.variant)
    bias, scales, terms = terms_of_columns(builder, layer, zero, is_dynamic)
    kind = (
        functools.partial(Winograd1d, span=patch.span, tap_groups=_tap_groups(geometry, patch)) if is_1d else Winograd
    )
    kernel = kind(
        **weighted.weighted_fields(builder, epilogue, geometry, bias, scales, channels),
        source=source,
        real_source=layer.input if is_dynamic else None,
        row_encodings=encodings,
        column_terms=terms,
        weights=packed.weights,
        panels=packed.table,
        offsets=packed.word_indices,
        form=form,
        outputs=channels,
        runs=geometry.runs(),
        panel_count=len(packed.table) // patch.span ** (1 if is_1d else 2),
        weight_bytes=packed.weights.nbytes,
        pair_terms=packed.pair_terms,
        arithmetic=arithmetic,
        size=patch.size,
        slice_channels=groups.slice_size * groups.inputs,
        slice_outputs=groups.slice_size * groups.outputs,
        slice_panels=groups.slice_size * len(panels.panel_widths(groups.outputs, builder.variant)),
    )
    if not layer.is_quantized:
        runs = 1 if is_dynamic else geometry.window.size[1] if is_1d else geometry.runs()
        weighted.add_plain_filters(builder, kernel, layer, runs)
    label = labelled(f"Winograd {1 if is_1d else patch.size}x{patch.size}", arithmetic)
    builder.add(label, kernel, multiply_adds=layer.output.size * layer.depth, arithmetic=arithmetic)
