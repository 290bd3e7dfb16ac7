"""The first pass: ask the backends about each node of a subgraph."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from armpy._kernels.arena import Arena
from armpy.backends.compiler import memory
from armpy.errors import ArmnnException, LayerValidationException, UnimplementedException
from armpy.flatbuffer.reader import MALFORMED
from armpy.frontend.networks import dismantle
from armpy.frontend.view import OperatorView, TensorView
from armpy.layers.base import HostLayer
from armpy.layers.descriptor import LateDescriptor
from armpy.log import LogSeverity, log
from armpy.network.graph import AnyLayer, Graph
from armpy.network.network import Source
from armpy.network.verify import snapshot
from armpy.network.views import printable
from armpy.rewrites.specialize import specialize_layer
from armpy.tflite.delegate.network import NodeNetwork
from armpy.tflite.delegate.nodes import Decoder, Node
from armpy.tflite.delegate.settings import Settings
from armpy.tflite.registry import TRANSLATIONS
from armpy.value import Value, is_concrete

if TYPE_CHECKING:
    from armpy.tflite.delegate._plugin import Subgraph


_LISTED_REASONS = 5  # LiteRT cuts a long message short


class _Unplannable(Exception):
    """No backend can be asked about a node before it runs."""


class Selection:
    """`taken` has the operator for each node that the delegate claims, and `declined` the reason for each other one.

    What a node computes from constants alone is computed here, once. In `taken` its readers see a constant, wherever
    LiteRT puts the node.
    """

    def __init__(self, subgraph: Subgraph, settings: Settings) -> None:
        self.subgraph, self.settings = subgraph, settings
        self.preferences = settings.preferences(subgraph.threads)
        self.decoder = Decoder(subgraph)
        self.arena = Arena(memory.allocate)
        """For all of the subgraph's partitions, which run one at a time."""
        self.taken: dict[int, OperatorView] = {}
        self.declined: dict[int, str] = {}
        self.constants: dict[int, TensorView] = {}
        self.source: Source = functools.partial(dict.values, self.taken)
        self._folded: set[int] = set()
        self._inferred: dict[int, Value] = {}
        self._provisional = {tensor.number for tensor in self.decoder.tensors if -1 in tensor.signature}
        """The tensors whose shapes may be others when the model runs."""
        self._takes_anything = "CpuRef" in settings.backends
        for node in self.decoder.nodes:
            try:
                self.taken[node.number] = self._consider(node)
            except (ArmnnException, *MALFORMED) as refusal:
                self.declined[node.number] = str(refusal)
            if not self._provisional.isdisjoint(node.inputs) or not self._inferred.keys() >= set(node.outputs):
                self._provisional.update(node.outputs)
        self._leave_constants_to_their_readers()
        # As one partition, the nodes put out just what the subgraph does.
        needed = set().union(*subgraph.partition_outputs([node.number for node in self.decoder.nodes]))
        self.private = {n for node in self.decoder.nodes if self.is_folded(node.number) for n in node.outputs} - needed
        """The constants that only the delegate reads. They pass between its partitions without LiteRT's memory."""
        self._report()

    def is_folded(self, node_number: int) -> bool:
        return node_number in self._folded

    def _consider(self, node: Node) -> OperatorView:
        if node.code not in TRANSLATIONS:
            raise UnimplementedException("armpy has no such operator")
        op = self.decoder.operator(node)
        op = op._replace(inputs=[tensor and self.constants.get(tensor.number, tensor) for tensor in op.inputs])
        translated = NodeNetwork([op], op.outputs)
        graph = snapshot(translated.network).graph
        dismantle(translated.network)
        try:
            layers, results = _specialized(graph, [self._inferred.get(t.number, t.value) for t in translated.inputs])
        except _Unplannable as obstacle:
            if not self._takes_anything:
                raise UnimplementedException(
                    f"{obstacle}, so it is taken only if the backends include CpuRef"
                ) from None
            return op
        except LayerValidationException:
            # Shapes that stand in for unknown ones need not fit together.
            if not self._takes_anything or self._provisional.isdisjoint(node.inputs):
                raise
            return op
        self._inferred.update(zip(node.outputs, results, strict=False))
        for placement in map(self.preferences.place, layers):
            if placement.backend not in self.settings.backends:
                raise UnimplementedException("; ".join(map(": ".join, placement.refusals.items())))
        if not translated.inputs and results and all(value.is_constant for value in results):
            self._folded.add(node.number)
            self.constants.update({t.number: t._replace(value=v) for t, v in zip(op.outputs, results, strict=True)})
        return op

    def _leave_constants_to_their_readers(self) -> None:
        """LiteRT's own kernels pack weights once only if they can see where those come from."""
        read_by_litert: set[int] = set()
        for node in reversed(self.decoder.nodes):
            if self.is_folded(node.number) and not read_by_litert.isdisjoint(node.outputs):
                del self.taken[node.number]
                self.declined[node.number] = "it makes a constant for a node that stays with LiteRT"
            if node.number in self.declined:
                read_by_litert.update(node.inputs)

    def _report(self) -> None:
        nodes = self.decoder.nodes
        reasons = [printable(f"{node}: {self.declined[node.number]}") for node in nodes if node.number in self.declined]
        if reasons and not self.settings.fallback:
            raise UnimplementedException(
                f"disable-tflite-runtime-fallback is set, and {len(reasons)} of {len(nodes)} nodes are declined: "
                + "; ".join(reasons[:_LISTED_REASONS])
            )
        for reason in reasons:
            log(LogSeverity.Warning, f"the delegate declines {reason}")
        log(LogSeverity.Info, f"the delegate takes {len(self.taken)} of {len(nodes)} nodes")


def _specialized(graph: Graph, inputs: list[Value]) -> tuple[list[AnyLayer], list[Value]]:
    """The concrete layers of one node, and its outputs."""
    concrete = dict(zip(graph.inputs, inputs, strict=True))
    layers: list[AnyLayer] = []
    for generic in graph.layers:
        given, late = [concrete.get(value, value) for value in generic.inputs], generic.descriptor
        if isinstance(generic, HostLayer):
            raise _Unplannable("it runs in Python")
        if isinstance(late, LateDescriptor) and not all(v.is_constant for v in given[len(given) - late.reads :]):
            raise _Unplannable("its parameters are computed at run time")
        made, outputs = specialize_layer(generic, given)
        if not all(is_concrete(value.shape) for value in outputs):
            raise _Unplannable("its shapes depend on data")
        layers += made
        concrete.update(zip(generic.outputs, outputs, strict=True))
    return layers, [concrete.get(value, value) for value in graph.outputs]
