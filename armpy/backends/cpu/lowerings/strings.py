"""Layers on strings. Kernels see a string as a pointer, so those that only copy need no lowerings of their own."""

from __future__ import annotations

import numpy as np

from armpy._kernels.operations import HashIndex
from armpy._kernels.signatures.rare import HashLookup, StringEquality
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.elementwise import Comparison, ComparisonOperation
from armpy.layers.strings import FindKeys
from armpy.value import object_array


@lowers(Comparison, when=lambda layer: layer.input.dtype.hasobject)
def lower_string_equality(layer: Comparison) -> Lowered:
    target, (x, y) = layer.output, layer.inputs
    kernel = StringEquality(
        target=target,
        source=x,
        other=y,
        walk=walk(*merge_axes(target.shape, [broadcast_strides(value, target.shape) for value in (target, x, y)])),
        is_negated=layer.operation == ComparisonOperation.NotEqual,
    )
    return Recipe(layer).step("compare strings", kernel, Fault("a string must be an object of type bytes"))


@lowers(FindKeys)
def lower_find_keys(layer: FindKeys) -> Lowered:
    recipe, d, has_strings = Recipe(layer), layer.descriptor, layer.input.dtype.hasobject
    need(has_strings or layer.input.dtype.kind == "i", "it takes strings or signed integers")
    need(layer.output.dtype == np.int64, "it gives int64")
    need(set(map(type, d.m_Numbers)) <= {bytes if has_strings else int}, "a key has another type than the input")
    need(has_strings or max(d.m_Numbers, default=0) < 1 << 63, "a key is past int64")
    source = layer.input if has_strings else recipe.cast(layer.input, np.int64)

    def emit(builder: Builder) -> None:
        index = HashIndex(dict(d.m_Numbers), has_strings, False)
        bits, seed = index.layout
        kernel = HashLookup(
            target=layer.output,
            source=source,
            entries=index.entries,
            strings=object_array(list(d.m_Numbers)) if has_strings else None,
            count=source.size,
            bits=bits,
            seed=seed,
            missing=d.m_Default,
        )
        builder.add("hash lookup", kernel)

    recipe.append(emit)
    return recipe
