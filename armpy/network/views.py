"""Show a network's layers: as text, to Graphviz, or to a visitor."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum
from typing import TextIO

from armpy.errors import FileNotFoundException
from armpy.network.slots import IConnectableLayer, IOutputSlot, IStrategy
from armpy.terminal import printable

_LONGEST_VALUE = 80


class LayerList:
    layers: list[IConnectableLayer]

    def PrintGraph(self) -> None:
        """Print a line for each layer."""
        for layer in self.layers:
            sources = ", ".join(f"#{s.source.owner.guid}" if s.source else "none" for s in layer.input_slots)
            outputs = ", ".join(map(_shape, layer.output_slots))
            backend = f" on {layer.backend_promise}" if layer.backend_promise else ""
            print(f"#{layer.guid} {layer.type} {layer.name!r} ({sources}){outputs and ' -> '}{outputs}{backend}")

    def ExecuteStrategy(self, strategy: IStrategy) -> None:
        for layer in self.layers:
            layer.ExecuteStrategy(strategy)
        if hasattr(strategy, "FinishStrategy"):
            strategy.FinishStrategy()

    def SerializeToDot(self, fileName: str | os.PathLike[str] | TextIO) -> None:
        """Write the graph for Graphviz, to a path or a text stream. Nodes show parameters, and edges shapes."""
        text = "\n".join(["digraph Network {", '  node [shape="box"];', *_statements(self.layers), "}\n"])
        if not isinstance(fileName, (str, os.PathLike)):
            fileName.write(text)
            return
        try:
            with open(fileName, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise FileNotFoundException(f"cannot write {os.fspath(fileName)!r}: {error.strerror}") from error


def _statements(layers: list[IConnectableLayer]) -> Iterator[str]:
    node = {layer: number for number, layer in enumerate(layers)}
    for layer in layers:
        lines = [layer.type, layer.name, layer.backend_promise or ""]
        lines += [f"{name[2:]}: {_shown(value)}" for name, value in layer.GetParameters().fields().items()]
        yield f"  {node[layer]} [label={_label(lines)}];"
        for slot in layer.input_slots:
            if slot.source and slot.source.owner in node:
                yield f"  {node[slot.source.owner]} -> {node[layer]} [label={_label([_shape(slot.source)])}];"


def _shape(slot: IOutputSlot) -> str:
    return repr(slot.declared).replace("[-2]", "[?]") if slot.IsTensorInfoSet() else "?"


def _shown(value: object) -> str:
    text = value.name if isinstance(value, Enum) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def _label(lines: list[str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(printable(line).translate(escapes) + "\\l" for line in lines if line) + '"'
