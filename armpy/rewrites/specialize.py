"""From a generic graph to a concrete one: describe, infer, validate and fold each layer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers.base import require
from armpy.layers.descriptor import LateDescriptor
from armpy.limits import FOLDING_ALLOWANCE, MAX_RANK, MAX_TENSOR_BYTES
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.layout import channels_last, layout_note
from armpy.rewrites.rescaling import rescaled
from armpy.rewrites.saturation import saturated
from armpy.value import UNKNOWN_TYPE, Shape, Value, all_constant, fits, is_concrete

# What arithmetic on a damaged model's parameters ends in, before a rule of the layer's own can object.
_MALFORMED = (LayerValidationException, InvalidArgumentException, ValueError, TypeError, LookupError, ArithmeticError)
_WIDENING = ("Dequantize", "Cast")


def specialize(graph: Graph, inputs: Sequence[Value]) -> Graph:
    """The concrete graph for these inputs, which may be constants. What can be computed now becomes a constant."""
    concrete = dict(zip(graph.inputs, inputs, strict=True))
    layers = []
    for generic in graph.layers:
        made, outputs = specialize_layer(generic, [concrete.get(value, value) for value in generic.inputs])
        layers += made
        concrete.update(zip(generic.outputs, outputs, strict=True))
    return Graph(layers, inputs, [concrete.get(value, value) for value in graph.outputs]).pruned()


def specialize_layer(generic: AnyLayer, inputs: Sequence[Value]) -> tuple[list[AnyLayer], list[Value]]:
    """The concrete layers that do one generic layer's work, and its outputs."""
    outputs = [value.like() for value in generic.outputs]
    layer = type(generic)(generic.descriptor, inputs, outputs, generic.name)
    try:
        if isinstance(late := generic.descriptor, LateDescriptor):
            parameters = inputs[len(inputs) - late.reads :]
            require(all_constant(parameters), "one of its parameters is too large")
            layer.descriptor = late.describe(inputs)
            del layer.inputs[len(inputs) - late.reads :]
        if generic.adapt:
            generic.adapt(layer)
        unfolded = []
        # A late descriptor is a TFLite operator's, and LiteRT copies stored values whatever their scales.
        wholes = [layer] if isinstance(late, LateDescriptor) else rescaled(layer)
        for part in (part for whole in wholes for each in saturated(whole) for part in channels_last(each)):
            part.guid = generic.guid if not outputs or part.output is outputs[0] else 0
            part.backend_hint, part.backend_promise = generic.backend_hint, generic.backend_promise
            _infer(part)
            if not _fold(part):
                unfolded.append(part)
    except _MALFORMED as error:
        layer.inputs = list(inputs)
        raise LayerValidationException(f"{layer}: {error}{layout_note(generic)}") from error
    return unfolded, outputs


def check_slots(layer: AnyLayer) -> None:
    most_inputs, output_count = layer.slot_counts(layer.descriptor)
    present = layer.inputs[: layer.required_inputs]
    if len(present) != layer.required_inputs or not all(present):
        raise LayerValidationException(f"it needs {layer.required_inputs} inputs")
    if any(layer.inputs[most_inputs:]):
        raise LayerValidationException(f"it takes at most {most_inputs} inputs")
    if len(layer.outputs) != output_count:
        raise LayerValidationException(f"it has {output_count} outputs, not {len(layer.outputs)}")
    del layer.inputs[most_inputs:]


def _infer(layer: AnyLayer) -> None:
    check_slots(layer)
    for index, output in enumerate(layer.outputs):
        default = layer.default_output(index)
        if output.dtype == UNKNOWN_TYPE:
            output.dtype, output.quantization = default.dtype, default.quantization
        elif output.dtype != default.dtype and not layer.converts:
            raise LayerValidationException(f"output {index} is declared {output.dtype}, and must be {default.dtype}")
    for index, (output, shape) in enumerate(zip(layer.outputs, layer.infer(), strict=True)):
        declared, output.shape = output.shape, tuple(map(int, shape))
        if not layer.dynamic:
            check_size(output)
            if not _agrees(declared, output.shape):
                raise LayerValidationException(
                    f"output {index} is declared with shape {list(declared)}, and comes out as {list(shape)}"
                )
            if is_concrete(declared):
                output.shape = declared


def _agrees(declared: Shape, inferred: Shape) -> bool:
    return (inferred, declared) == ((), (1,)) or fits(inferred, declared)  # Arm NN writes a scalar as [1]


def check_size(value: Value) -> None:
    if not is_concrete(value.shape):
        raise LayerValidationException(f"{value} has a negative dimension")
    if value.rank > MAX_RANK or value.nbytes > MAX_TENSOR_BYTES:
        raise LayerValidationException(f"{value} is past the limit of rank {MAX_RANK} and {MAX_TENSOR_BYTES} bytes")


def _bytes(values: Sequence[Value]) -> int:
    return sum(value.nbytes for value in values)


def _fold(layer: AnyLayer) -> bool:
    """Turn the outputs into constants, if they can be known now."""
    if not layer.reads_data:
        arrays = [np.broadcast_to(np.zeros((), value.dtype), value.shape) for value in layer.inputs]
    elif not all_constant(layer.inputs) or not layer.has_reference:
        return False
    elif layer.type in _WIDENING and (layer.input.dtype, layer.output.dtype) == (np.float16, np.float32):
        layer.output.stored = layer.input.stored
        return True
    elif not layer.dynamic and _bytes(layer.outputs) > 16 * _bytes(layer.inputs) + FOLDING_ALLOWANCE:
        return False
    else:
        arrays = [value.data for value in layer.inputs]
    for output, result in zip(layer.outputs, layer.compute(arrays), strict=True):
        output.stored = result if layer.dynamic else result.reshape(output.shape)
        output.shape = output.stored.shape
    return True
