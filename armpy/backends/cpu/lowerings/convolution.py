"""Convolutions and fully connected layers with constant weights: the choice of their algorithm."""

from __future__ import annotations

import functools
from typing import TypeAlias

import numpy as np

from armpy._kernels.sizes import example, is_fixed, minimum
from armpy.backends.compiler.weights import Filtered
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.epilogue import Epilogue
from armpy.backends.cpu.geometry import Geometry
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings import paired, sparse, weighted, winograd
from armpy.backends.cpu.lowerings.direct import DirectGemm, rounds_to_bfloat16
from armpy.backends.cpu.lowerings.dynamic_range import quantizes_images
from armpy.backends.cpu.lowerings.inner_products import emit_inner_products, suits_inner_products
from armpy.layers.convolution import Convolution2d
from armpy.layers.matmul import FullyConnected
from armpy.network.graph import AnyLayer

_DIRECT, _SPARSE, _PAIRED = range(3)
_Algorithm: TypeAlias = int | winograd.Patch
_FEWEST_PATCHED, _SHORT_SEQUENCE, _LONG_SEQUENCE = 8, 64, 1024  # pixels


@lowers(Convolution2d, FullyConnected)
def lower_convolution(layer: AnyLayer) -> Lowered:
    epilogue: Epilogue[Filtered] = Epilogue(layer)
    weighted.check_weighted(epilogue.core)
    if not isinstance(epilogue.core, FullyConnected):
        weighted.check_window(epilogue.core)
    return functools.partial(emit_convolution, epilogue=epilogue)


def emit_convolution(builder: Builder, epilogue: Epilogue[Filtered]) -> None:
    layer, groups = epilogue.core, epilogue.core.groups
    if isinstance(layer, FullyConnected):
        geometry = Geometry.pointwise(layer.rows, layer.depth)
    else:
        geometry = Geometry.of(layer.input, layer.output, layer.window)
    if suits_inner_products(layer, geometry, groups, builder.variant):
        emit_inner_products(builder, epilogue, geometry, groups)
        return
    integer = layer.is_quantized or quantizes_images(layer, geometry, builder.variant)
    choices = _algorithms(builder, epilogue, geometry, integer)
    unpacked = 0
    for algorithm, is_chosen in choices.items():
        if not (example(is_chosen) or (not is_fixed(is_chosen) and _is_packed(builder, layer, algorithm))):
            unpacked |= is_chosen
            continue
        with builder.when(is_chosen):
            if isinstance(algorithm, winograd.Patch):
                winograd.emit_winograd(builder, epilogue, geometry, algorithm, integer)
            elif algorithm == _SPARSE:
                sparse.emit_sparse(builder, epilogue, geometry)
            elif algorithm == _PAIRED:
                paired.emit_paired(builder, epilogue, geometry)
            else:
                DirectGemm(builder, epilogue, geometry, groups).emit()
        if not is_fixed(is_chosen):
            builder.shared(layer.weights.stored, ("packed for", algorithm), tuple)
    bool(unpacked)  # a guard: sizes that choose another get a new plan, which has that one as well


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


def _algorithms(
    builder: Builder, epilogue: Epilogue[Filtered], geometry: Geometry, integer: bool
) -> dict[_Algorithm, int]:
    """For each that applies, whether it is the one with the lowest estimate. That depends on the sizes alone."""
    layer, variant = epilogue.core, builder.variant
    if layer.output.dtype == np.int32:
        return {_DIRECT: 1}
    usual = _as_estimated(builder, layer, geometry)
    direct, costs = winograd.estimates(epilogue, usual, variant, integer)
    if not integer and rounds_to_bfloat16(builder, layer, geometry, layer.groups):
        skipping, pairing, direct = 100, 100, direct // 2
    elif layer.groups > 1:
        skipping = pairing = 100
    else:
        skipping = 100 if weighted.is_zero_filled(layer) else sparse.sparse_percent(builder, layer, usual)
        pairing = 100 if is_fixed(skipping) and skipping < 100 else paired.paired_percent(builder, layer, usual)
    share = minimum(skipping, pairing)
    if costs and geometry.window.size[0] == 1 and geometry.pixels < _FEWEST_PATCHED:
        costs = {}  # reading the weights is all the work, and Winograd has more of them
    if (not costs and is_fixed(share) and share == 100) or weighted.has_outlying_weights(builder, layer):
        return {_DIRECT: 1}
    choices: dict[_Algorithm, int] = {}
    is_plain, lowest = 1, direct * share // 100
    for patch, cost in costs.items():
        if is_fixed(cost, lowest) and cost >= lowest:
            continue
        if not integer or winograd.is_exact(builder, layer, patch):
            wins, lowest = cost < lowest, minimum(cost, lowest)
            choices = {other: chosen & (1 - wins) for other, chosen in choices.items()} | {patch: wins}
            is_plain &= 1 - wins
    choices[_SPARSE], choices[_PAIRED] = is_plain & (skipping < 100), is_plain & (skipping == 100) & (share < 100)
    return choices | {_DIRECT: is_plain & (share == 100)}
