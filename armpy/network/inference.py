"""Output shapes of a layer that is not yet part of a whole network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from armpy.errors import LayerValidationException
from armpy.network.graph import AnyLayer
from armpy.quantization import Quantization
from armpy.rewrites.specialize import specialize_layer
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Shape, Value

_MIXED_GUESSES = 3


def output_shapes(
    make_layer: Callable[[list[Value], list[Value]], AnyLayer], inputs: Sequence[Value], declared: list[Value]
) -> list[Shape]:
    """A layer's rule checks types along with shapes, so an input of unknown type is given any that the layer takes.

    The declared output shapes count only for a layer that cannot do without them, such as Fill.
    """
    errors = []
    shapeless = [value.like(UNKNOWN_SHAPE) for value in declared]
    for typed, outputs in ((t, o) for o in (shapeless, declared) for t in _with_guessed_types(inputs)):
        layer = make_layer(typed, outputs)
        try:
            return [output.shape for output in specialize_layer(layer, layer.inputs)[1]]
        except LayerValidationException as error:
            errors.append(error)
    raise errors[0]


def accepts(layer: AnyLayer, inputs: Sequence[Value]) -> bool:
    """Whether the layer is valid with these inputs, and makes something of them."""
    try:
        return all(output.size for output in specialize_layer(layer, inputs)[1])
    except LayerValidationException:
        return False


def _with_guessed_types(inputs: Sequence[Value]) -> Iterator[list[Value]]:
    types = [Value((), dtype) for dtype in (np.float32, np.int32, np.bool_)]
    types += [Value((), dtype, Quantization(1.0)) for dtype in (np.int8, np.uint8, np.int16)]
    unknown = [value for value in inputs if value.dtype == UNKNOWN_TYPE]
    for guesses in itertools.product(types, repeat=min(len(unknown), _MIXED_GUESSES)):
        chosen = dict(zip(unknown, itertools.cycle(guesses), strict=False))
        yield [chosen[value].like(value.shape) if value in chosen else value for value in inputs]
