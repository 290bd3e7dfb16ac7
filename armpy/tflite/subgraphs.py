"""A TFLite model's subgraphs as networks, and its operators that have no translation."""

from __future__ import annotations

from collections.abc import Sequence

import armpy.tflite.operators  # noqa: F401 - it registers the translations
from armpy.frontend.networks import Networks
from armpy.network.network import INetwork
from armpy.tflite.reader import Model, Subgraph
from armpy.tflite.registry import TRANSLATIONS


class TfLiteNetworks(Networks):
    model: Model
    translations = TRANSLATIONS

    def whole(self, subgraph: Subgraph) -> INetwork:
        """A new network with the subgraph's own inputs and outputs, and the sizes that it leaves open."""
        network = self.build(subgraph, subgraph.inputs, subgraph.outputs)
        signatures = map(subgraph.shape_signature, subgraph.inputs)
        network.input_signatures = {position: shape for position, shape in enumerate(signatures) if -1 in shape}
        return network

    def describe_unsupported(self) -> str:
        return describe_unsupported(unsupported_operators(self.model))


def unsupported_operators(model: Model) -> list[str]:
    """The codes with no translation, in every subgraph but those that only validate the model."""
    subgraphs = map(model.subgraph, range(model.subgraph_count))
    run = [subgraph for subgraph in subgraphs if not (subgraph.number and subgraph.name.startswith("VALIDATION:"))]
    return sorted({op.code for subgraph in run for op in subgraph.operators}.difference(TRANSLATIONS))


def describe_unsupported(codes: Sequence[str]) -> str:
    listed = ", ".join(code if code.isidentifier() else repr(code) for code in codes)
    flex = any(code.startswith("Flex") for code in codes)
    advice = ". Flex operators need TensorFlow; convert the model with builtin operators only" if flex else ""
    return f"the model has operators that armpy does not support: {listed}{advice}"
