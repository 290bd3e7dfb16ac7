"""From a network to the concrete graph that a file will hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armpy.errors import InvalidArgumentException
from armpy.export.edges import with_edges_channels_last
from armpy.export.target import NotExpressible, Refusal, Target
from armpy.layers.base import HostLayer
from armpy.layers.boundary import Input, Output
from armpy.layers.control_flow import Case
from armpy.layers.shape import Reshape, ReshapeDescriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.network.network import INetwork
from armpy.network.verify import snapshot
from armpy.rewrites.affine import affine_into_weights
from armpy.rewrites.driver import rewrite
from armpy.rewrites.gelu import with_gelus
from armpy.rewrites.integer_layers import with_integer_layers
from armpy.rewrites.padding import pad_into_convolution
from armpy.rewrites.regions import with_fewer_transposes
from armpy.rewrites.reshapes import epilogue_before_reshape
from armpy.rewrites.specialize import check_size, parameters_of, specialize
from armpy.value import UNKNOWN_SHAPE, Shape, Value, all_constant, is_concrete

Shapes: TypeAlias = Mapping[Any, Sequence[int]] | None
"""Input shapes, by name or by position."""


class Binding(NamedTuple):
    id: int
    name: str


class Bound(NamedTuple):
    """A graph, and how a user names each of its inputs and outputs."""

    graph: Graph
    inputs: list[Binding]
    outputs: list[Binding]
    moved: Collection[int] = ()
    """The positions, among the inputs and then the outputs, of those that became channels-last."""


class Written(NamedTuple):
    content: bytes
    moved: Collection[int]


def bound_graph(network: INetwork) -> Bound:
    """The generic graph."""
    graph, input_ids, output_ids = snapshot(network)
    inputs, outputs = ([layer.name for layer in network.layers if layer.kind is kind] for kind in (Input, Output))
    return Bound(graph, list(map(Binding, input_ids, inputs)), list(map(Binding, output_ids, outputs)))


@np.errstate(all="ignore")  # a model's scales and weights may overflow
def concrete(
    network: INetwork,
    target: Target[Any],
    shapes: Shapes,
    channels_last: bool,
    prepare: Callable[[Graph], Graph] = Graph.pruned,
) -> Bound:
    """A graph of layers that the target has. It raises NotExpressible with all those that have no such form.

    `prepare` has the rewrites that only this target gains by.
    """
    generic, inputs, outputs, _ = bound_graph(network)
    given = by_position(shapes, [binding.name for binding in inputs])
    fed = []
    for position, (value, binding) in enumerate(zip(generic.inputs, inputs, strict=True)):
        shape = given.get(position, network.input_signatures.get(binding.id, value.shape))
        fed.append(value.like(_fixed(shape, binding.name or str(position))))
        check_size(fed[-1])
    is_resized = any(shape != generic.inputs[position].shape for position, shape in given.items())
    walk = _Specialization(network.declared_shapes_bind and not is_resized)
    results = walk.results(generic.pruned(), fed)
    graph = Graph(walk.layers, fed, [value for value in results if value is not None])
    if walk.refusals:
        raise NotExpressible(target.suffix, walk.refusals + target.refusals(graph))
    graph = with_gelus(with_integer_layers(graph.pruned(), lambda layer: True))
    graph, moved = with_edges_channels_last(graph) if channels_last else (with_fewer_transposes(graph), ())
    graph = target.simplified(prepare(rewrite(graph, [pad_into_convolution])))
    # The parts of a batch norm, or of a linear function, may now join the layer before them.
    graph = target.simplified(rewrite(graph, [affine_into_weights, epilogue_before_reshape]))
    return Bound(graph, inputs, outputs, moved)


def by_position(shapes: Shapes, names: Sequence[str]) -> dict[int, Shape]:
    found = {}
    for key, shape in (shapes or {}).items():
        if key not in (names if isinstance(key, str) else range(len(names))):
            raise InvalidArgumentException(f"the network has no input {key!r}; it has {list(names)}")
        found[names.index(key) if isinstance(key, str) else key] = tuple(map(int, shape))
    return found


def _fixed(shape: Shape, name: str) -> Shape:
    """An open first dimension is the batch, and becomes 1."""
    fixed = (1, *shape[1:]) if shape[:1] == (-1,) else shape
    if not is_concrete(fixed):
        shown = "any shape" if shape == UNKNOWN_SHAPE else f"the shape {list(shape)}"
        raise InvalidArgumentException(f"input {name!r} has {shown}; give its sizes, with `shapes` or --shape")
    return fixed


class _Specialization:
    """It goes on past a layer that needs data, so that one error can list them all. What follows from one is None."""

    def __init__(self, declared_shapes_bind: bool) -> None:
        self.layers: list[AnyLayer] = []
        self.refusals: list[Refusal] = []
        self._declared_shapes_bind = declared_shapes_bind

    def results(self, graph: Graph, inputs: Sequence[Value | None]) -> list[Value | None]:
        known: dict[Value, Value | None] = dict(zip(graph.inputs, inputs, strict=True))
        for layer in graph.layers:
            outputs = self._outputs(layer, [known.get(value, value) for value in layer.inputs])
            known.update(zip(layer.outputs, outputs or [None] * len(layer.outputs), strict=True))
        return [known.get(value, value) for value in graph.outputs]

    def _outputs(self, layer: AnyLayer, operands: list[Any]) -> Sequence[Value | None] | None:
        if isinstance(layer, Case) and operands[0] is not None and operands[0].is_constant:
            branch = snapshot(layer.descriptor.m_Branches[layer.choose(operands[0].data)]).graph.pruned()
            results = self.results(branch, list(map(self._as_declared, operands[1:], branch.inputs)))
            return list(map(self._as_declared, results, layer.outputs))
        if layer.dynamic:
            reason = "it has state or control flow" if isinstance(layer, HostLayer) else "its shape depends on data"
            self.refusals.append(Refusal(layer, reason))
        elif None not in operands:
            if all_constant(operands[layer.inputs.index(value)] for value in parameters_of(layer)):
                return self._specialized(layer, operands)
            self.refusals.append(Refusal(layer, "its parameters are computed when it runs"))
        return None

    def _as_declared(self, value: Value | None, declared: Value) -> Value | None:
        """Stored values pass to and from a subgraph, whatever scale each side gives them."""
        if value is None or value.dtype != declared.dtype or value.quantization == declared.quantization:
            return value
        self.layers.append(Reshape(ReshapeDescriptor(value.shape), [value], [declared.like(value.shape)], value.name))
        return self.layers[-1].output

    def _specialized(self, layer: AnyLayer, operands: list[Value]) -> list[Value]:
        if not self._declared_shapes_bind and layer.has_reference and layer.reads_data:
            for output in layer.outputs:
                output.shape = UNKNOWN_SHAPE
        graph = specialize(Graph([layer], layer.inputs, layer.outputs), operands)
        for made in graph.layers:
            self.layers.append(made)
            for index, output in enumerate(made.outputs):
                if output.shape == (1,) and not made.infer()[index]:  # Arm NN declares a scalar as [1]
                    made.outputs[index] = output.like(())
                    self.layers.append(Reshape(ReshapeDescriptor((1,)), [made.outputs[index]], [output], made.name))
        return graph.outputs
