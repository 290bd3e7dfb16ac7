"""Find GELU and hard swish, however they are written out, by running the layers on numbers of every size."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from armpy.layers.activation import Activation, ActivationDescriptor, ActivationFunction
from armpy.layers.elementwise import ElementwiseBinary, ElementwiseUnary
from armpy.network.graph import AnyLayer, Graph
from armpy.value import Array, Value, is_float32

_FEWEST_LAYERS, _MOST_LAYERS = 3, 48  # the most is for erf as a ratio of polynomials
_TOLERANCE = 4e-6  # of the input's size. The two kinds of GELU differ by a hundred times that.
_FLOAT16_TOLERANCE = 3e-5  # what rounding the root of 2 to float16 does


def with_gelus(graph: Graph) -> Graph:
    """It looks at float32 layers that are functions of a single tensor."""
    origins: dict[Value, tuple[Value, int]] = {}  # what a value is a function of, and through how many layers
    positions: dict[Value, int] = {}
    layers, found = list(graph.layers), False
    for position, layer in enumerate(graph.layers):
        if not isinstance(layer, (ElementwiseBinary, ElementwiseUnary, Activation)):
            continue
        before = [origins.get(value) or (value, 0) for value in layer.inputs if not _is_scalar(value)]
        if not before or before[0][0] is not before[-1][0] or not is_float32(*layer.inputs, layer.output):
            continue
        depth = max(before[0][1], before[-1][1]) + 1
        origins[layer.output], positions[layer.output] = (before[0][0], depth), position
        if depth < _FEWEST_LAYERS or not isinstance(layer, ElementwiseBinary):
            continue
        for source, parts in _functions_ending_in(layer, graph, positions):
            if gelu := _as_gelu(source, parts):
                layers[position], found = gelu, True
                del origins[layer.output], positions[layer.output]
                break
    return Graph(layers, graph.inputs, graph.outputs).pruned() if found else graph


def _is_scalar(value: Value) -> bool:
    return value.is_constant and value.size == 1


def _functions_ending_in(
    last: AnyLayer, graph: Graph, positions: dict[Value, int]
) -> Iterator[tuple[Value, list[AnyLayer]]]:
    """Each value at which the paths to the layer part, with the layers from there on."""
    parts: list[AnyLayer] = []
    wanted = {last.output}
    while len(parts) < _MOST_LAYERS and (known := [positions[value] for value in wanted if value in positions]):
        parts.insert(0, graph.layers[max(known)])
        forked = len(wanted) > 1
        wanted.remove(parts[0].output)
        wanted.update(value for value in parts[0].inputs if not _is_scalar(value))
        if forked and len(wanted) == 1 and len(parts) >= _FEWEST_LAYERS:
            yield next(iter(wanted)), parts


def _run(parts: list[AnyLayer], source: Value, x: Array) -> Array:
    arrays = {source: x}
    for part in parts:
        (arrays[part.output],) = part.compute([arrays[v] if v in arrays else v.data.reshape(1) for v in part.inputs])
    return arrays[parts[-1].output]


def _as_gelu(source: Value, parts: list[AnyLayer]) -> AnyLayer | None:
    last = parts[-1]
    if source.rank != last.output.rank:
        return None
    sizes = np.concatenate([np.arange(0, 8, 0.0137), 2.0 ** np.arange(-30, 40)]).astype(np.float32)
    x = np.concatenate([sizes, -sizes])
    results = _run(parts, source, x)
    stored = [value.stored for part in parts for value in part.inputs if value.stored is not None]
    tolerance = _FLOAT16_TOLERANCE if any(array.dtype == np.float16 for array in stored) else _TOLERANCE
    is_clamped = not results[(x < -3) & (x > -4)].any()
    for function in (
        (ActivationFunction.HardSwish,) if is_clamped else (ActivationFunction.GeluTanh, ActivationFunction.Gelu)
    ):
        gelu = Activation(ActivationDescriptor(function), [source], last.outputs, last.name)
        if (np.abs(results - _run([gelu], source, x)) <= tolerance * np.abs(x)).all():
            return gelu
    return None
