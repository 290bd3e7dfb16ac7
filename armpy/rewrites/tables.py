"""Turn every chain of elementwise functions of one 8-bit tensor into a single table."""

from __future__ import annotations

import functools

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import ElementwiseBinary, ElementwiseUnary
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.fused import Lookup
from armpy.value import Array, Value, is_bytes

_ELEMENTWISE = (Activation, ElementwiseUnary, ElementwiseBinary, Cast, Quantize, Dequantize)
EVERY_BYTE = np.arange(256, dtype=np.uint8)


def with_tables(graph: Graph) -> Graph:
    """The tables come from the layers' references, so they keep every intermediate rounding."""
    functions: dict[Value, tuple[Value, Array]] = {}
    layers = []
    for layer in graph.layers:
        if isinstance(layer, _ELEMENTWISE) and (function := _tabulate(layer, functions)):
            source, table = functions[layer.output] = function
            if is_bytes(layer.output):
                layer = Lookup(table, source, layer.output, layer.name)
        layers.append(layer)
    return Graph(layers, graph.inputs, graph.outputs).pruned() if functions else graph


def _tabulate(layer: AnyLayer, functions: dict[Value, tuple[Value, Array]]) -> tuple[Value, Array] | None:
    """The one 8-bit tensor that the layer's output depends on, and the output for each of its bytes."""
    sources, arguments = set(), []
    for value in layer.inputs:
        if value.is_constant and value.size == 1:
            arguments.append(value.data.reshape(1))
        elif value in functions or (is_bytes(value) and not value.is_constant):
            source, table = functions.get(value) or (value, EVERY_BYTE.view(value.dtype))
            sources.add(source)
            arguments.append(table)
        else:
            return None
    if len(sources) != 1 or source.size != layer.output.size:
        return None
    if any(v.quantization and not v.quantization.per_tensor for v in (*layer.inputs, layer.output)):
        return None
    try:
        return source, np.ascontiguousarray(layer.compute(arguments)[0])
    except InvalidArgumentException:  # some byte divides by zero, which only a run may report
        return None


def clamp_of(lookup: Lookup) -> tuple[int, int] | None:
    """The lowest and highest stored value, if the table does nothing but clamp."""
    dtype = lookup.input.dtype
    return _clamp_in(lookup.table.tobytes(), dtype.char) if dtype == lookup.output.dtype else None


@functools.lru_cache(64)  # most of a network's clamps are the same
def _clamp_in(table: bytes, type_code: str) -> tuple[int, int] | None:
    results = np.frombuffer(table, type_code)
    low, high = results.item(results.argmin()), results.item(results.argmax())
    return (low, high) if np.minimum(np.maximum(EVERY_BYTE.view(type_code), low), high).tobytes() == table else None
