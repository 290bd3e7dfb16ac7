"""Write a network as a .tflite file."""

from __future__ import annotations

import os

from armpy.export.graph import Binding, Shapes, Written, concrete
from armpy.files import save_file
from armpy.network.network import INetwork
from armpy.tflite.exporter.registry import TFLITE
from armpy.tflite.exporter.rewrites import prepared
from armpy.tflite.exporter.subgraph import GraphWriter
from armpy.tflite.writer import ModelWriter


def export(
    network: INetwork, path: str | os.PathLike[str] | None = None, *, shapes: Shapes = None, channels_last: bool = False
) -> bytes:
    """The network as a .tflite file's bytes, which also go to `path` if there is one.

    `shapes` has the inputs' shapes, by name or position, where they are open or are to change. With `channels_last`,
    axis 1 of each channels-first input and output becomes its last.
    """
    content = exported(network, shapes, channels_last).content
    if path is not None:
        save_file(path, content)
    return content


def exported(network: INetwork, shapes: Shapes, channels_last: bool) -> Written:
    model, bound = ModelWriter(), concrete(network, TFLITE, shapes, channels_last, prepared)
    inputs, outputs = _named(bound.inputs, "input"), _named(bound.outputs, "output")
    tensors = GraphWriter(model.subgraph("main")).write(bound._replace(inputs=inputs, outputs=outputs))
    sides = [
        {each.name: n for each, n in zip(*pair, strict=True)} for pair in zip((inputs, outputs), tensors, strict=True)
    ]
    if list(map(len, sides)) == list(map(len, tensors)):  # no two have one name
        model.signature("serving_default", 0, *sides)
    return Written(model.content(), bound.moved)


def _named(bindings: list[Binding], side: str) -> list[Binding]:
    return [Binding(binding.id, binding.name or f"{side}_{binding.id}") for binding in bindings]
