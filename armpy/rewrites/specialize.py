"""From a generic graph to a concrete one: describe, infer, validate and fold each layer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence

from armpy._kernels.sizes import as_integers, is_fixed
from armpy.errors import InvalidArgumentException, LayerValidationException
from armpy.layers.base import require
from armpy.layers.conversion import Cast
from armpy.layers.descriptor import LateDescriptor
from armpy.layers.macro import Macro
from armpy.layers.shape import Reshape
from armpy.limits import MAX_INLINED_OPERATORS, MAX_RANK, MAX_TENSOR_BYTES
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.folding import fold
from armpy.rewrites.layout import channels_last, is_channels_first, layout_note
from armpy.rewrites.real_sizes import fold_real_sizes
from armpy.rewrites.rescaling import rescaled
from armpy.rewrites.saturation import saturated
from armpy.rewrites.size_arithmetic import Listings, fold_sizes, may_hold_sizes
from armpy.value import UNKNOWN_SHAPE, UNKNOWN_TYPE, Shape, Value, all_constant, fits, is_concrete

# What arithmetic on a damaged model's parameters ends in, before a rule of the layer's own can object.
_TOO_MANY_LAYERS = f"it would take over {MAX_INLINED_OPERATORS} layers"
_MALFORMED = (LayerValidationException, InvalidArgumentException, ValueError, TypeError, LookupError, ArithmeticError)


def specialize(graph: Graph, inputs: Sequence[Value], folds_all: bool = True) -> Graph:
    """The concrete graph for these inputs, which may be constants. What can be computed now becomes a constant.

    Without `folds_all`, real numbers that follow from the inputs' shapes are left for the run, unless a parameter needs
    them. A plan with symbolic sizes has to leave them, and all plans must give the same bits.
    """
    concrete = dict(zip(graph.inputs, inputs, strict=True))
    known = {declared for declared, value in concrete.items() if value.is_constant}
    wanted = parameter_sources(graph)
    layers: list[AnyLayer] = []
    listings = Listings()
    for generic in graph.layers:
        operands = [concrete.get(value, value) for value in generic.inputs]
        folds: Callable[[AnyLayer], bool] = fold
        if derived := not (generic.reads_data and known.isdisjoint(generic.inputs)):
            needed = folds_all or not wanted.isdisjoint(generic.outputs) or isinstance(generic, Reshape)
            folds = functools.partial(_fold_derived, operands=operands, needed=needed)
        if isinstance(generic, Macro):
            needed = folds_all or not wanted.isdisjoint(generic.outputs)
            made, outputs = _Expansion(generic, needed).of(operands)
            derived = True
        else:
            made, outputs = specialize_layer(generic, operands, folds)
        for layer in made:
            if derived:
                layer.inputs = listings.listed(layer.inputs, layers)
            layers.append(layer)
        for declared, value in zip(generic.outputs, outputs, strict=True):
            concrete[declared] = value
            if value.is_constant:
                known.add(declared)
    return Graph(layers, inputs, [concrete.get(value, value) for value in graph.outputs]).pruned()


def parameters_of(layer: AnyLayer) -> list[Value]:
    """The inputs of a generic layer whose contents its descriptor needs."""
    if isinstance(layer, Macro):
        return [layer.inputs[position] for position in layer.descriptor.m_Reads]
    late = layer.descriptor
    return layer.inputs[len(layer.inputs) - late.reads :] if isinstance(late, LateDescriptor) else []


def parameter_sources(graph: Graph) -> set[Value]:
    """The values of a generic graph whose contents some descriptor depends on."""
    wanted: set[Value] = set()
    for layer in reversed(graph.layers):
        if layer.reads_data and not wanted.isdisjoint(layer.outputs):
            wanted.update(layer.inputs)
        wanted.update(parameters_of(layer))
    return wanted


def _fold_derived(layer: AnyLayer, operands: Sequence[Value], needed: bool) -> bool:
    """For a layer that follows from shapes or parameters. `operands` are those of its generic layer."""
    if not (needed or all(map(may_hold_sizes, layer.outputs))):
        return False
    if any(value.holds_sizes or not is_fixed(value.shape) for value in operands):
        return fold_sizes(layer) or (needed and _fold_pinned(layer))
    return fold(layer)


def _fold_pinned(layer: AnyLayer) -> bool:
    for value in layer.outputs:
        value.shape = tuple(map(int, value.shape))
    return fold(layer)


def specialize_layer(
    generic: AnyLayer, inputs: Sequence[Value], folds: Callable[[AnyLayer], bool] = fold
) -> tuple[list[AnyLayer], list[Value]]:
    """The concrete layers that do one generic layer's work, and its outputs."""
    if isinstance(generic, Macro):
        return _Expansion(generic, must_fold=True).of(inputs)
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
        for part in _parts(layer, generic.rescales):
            part.guid = generic.guid if not outputs or part.output is outputs[0] else 0
            part.backend_hint, part.backend_promise = generic.backend_hint, generic.backend_promise
            _infer(part)
            if (part.reads_data and not all_constant(part.inputs)) or not folds(part):
                unfolded.append(part)
    except _MALFORMED as error:
        layer.inputs = list(inputs)
        raise LayerValidationException(f"{layer}: {error}{layout_note(generic)}") from error
    return unfolded, outputs


class _Expansion:
    """A Macro's layers. All that follows from fixed sizes is folded.

    So that every plan gives the same bits, a network with macros has `sizes_vary`.
    """

    def __init__(self, macro: Macro, must_fold: bool) -> None:
        self.layers: list[AnyLayer] = []
        self.name, self.must_fold = macro.name, must_fold
        self._macro, self._count = macro, 0

    def of(self, inputs: Sequence[Value]) -> tuple[list[AnyLayer], list[Value]]:
        macro, d = self._macro, self._macro.descriptor
        assert d.m_Expand
        try:
            require(all_constant([inputs[position] for position in d.m_Reads]), "one of its parameters is too large")
            outputs = list(d.m_Expand(self, inputs))
        except (*_MALFORMED, AttributeError) as error:  # the last is for an absent input
            shown = ", ".join(map(repr, inputs)) or "none"
            raise LayerValidationException(f"operator {self.name} with inputs {shown}: {error}") from error
        for layer in self.layers:
            for declared, output in zip(macro.outputs, outputs, strict=True):
                if output in layer.outputs:
                    layer.guid, output.name = macro.guid, declared.name
        return self.layers, outputs

    def add(self, layer: AnyLayer) -> None:
        self._count += 1
        require(self._count <= MAX_INLINED_OPERATORS, _TOO_MANY_LAYERS)
        for part in _parts(layer, rescales=False):
            _infer(part)
            if (part.reads_data and not all_constant(part.inputs)) or not self._folds(part):
                self.layers.append(part)

    def _folds(self, layer: AnyLayer) -> bool:
        values = [*layer.inputs, *layer.outputs]
        shapes = [value.shape for value in values]
        if is_fixed(shapes, *layer.descriptor.fields().values()) and not any(value.holds_sizes for value in values):
            return fold(layer)
        return fold_sizes(layer) or (self.must_fold and (fold_real_sizes(layer) or _fold_pinned(layer)))


def _parts(layer: AnyLayer, rescales: bool) -> Iterable[AnyLayer]:
    """Each must be inferred before the next is made."""
    if not (rescales or isinstance(layer, Cast) or is_channels_first(layer)):
        return (layer,)
    wholes = rescaled(layer) if rescales else [layer]
    return (part for whole in wholes for each in saturated(whole) for part in channels_last(each))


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
        if output.dtype is default.dtype:
            continue
        if output.dtype == UNKNOWN_TYPE:
            output.dtype, output.quantization = default.dtype, default.quantization
        elif output.dtype != default.dtype and not layer.converts:
            raise LayerValidationException(f"output {index} is declared {output.dtype}, and must be {default.dtype}")
    for index, (output, shape) in enumerate(zip(layer.outputs, layer.infer(), strict=True)):
        declared, output.shape = output.shape, as_integers(shape)
        if not layer.dynamic:
            check_size(output)
            if declared is UNKNOWN_SHAPE:
                continue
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
