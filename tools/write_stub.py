"""Write armpy/__init__.pyi, so that editors and type checkers see the names that armpy loads or derives on demand."""

import sys
from enum import Enum
from pathlib import Path

import armpy
from armpy.backends.single_layer.graph import held_tensors, kind_named
from armpy.layers.catalog import default_descriptor

STUB = Path(__file__).parents[1] / "armpy" / "__init__.pyi"
RESTATED = ("LayerType", "LayerSupportHandle", "GetILayerSupportByBackendId")
HEAD = """\
# Written by tools/write_stub.py. Do not edit.
# fmt: off
# ruff: noqa
from enum import StrEnum
from typing import Any

import armpy.backends.queries
from armpy import tflite as tflite
"""


def stub() -> str:
    names = dir(armpy)
    kinds = [name.removesuffix("QueueDescriptor") for name in names if name.endswith("QueueDescriptor")]
    kinds.remove("")
    lines = [HEAD.rstrip()]
    for module, listed in armpy._NAMES_BY_MODULE.items():
        if imported := [f"{name} as {name}" for name in listed.split() if name not in RESTATED]:
            lines.append(f"from armpy.{module} import {', '.join(imported)}")
    members = [name for name in names if isinstance(getattr(armpy, name), Enum)]
    lines += ["", *(f"{name}: {type(getattr(armpy, name)).__name__}" for name in members)]
    lines += ["", "class LayerType(StrEnum):", *(f'    {kind} = "{kind}"' for kind in kinds)]
    lines += ["", "class LayerSupportHandle(armpy.backends.queries.LayerSupportHandle):"]
    lines += [f"    def Is{kind}Supported(self, *arguments: Any) -> Support: ..." for kind in kinds]
    lines += ["", "def GetILayerSupportByBackendId(backend: str) -> LayerSupportHandle: ..."]
    for kind in kinds:
        descriptor = type(default_descriptor(kind_named(kind))).__name__
        lines.append(f"class {kind}QueueDescriptor(QueueDescriptor):")
        lines.append(f"    m_Parameters: {descriptor if descriptor in names else 'Any'} = ...")
        lines += [f"    {field}: ITensorHandle | None = ..." for field in held_tensors(kind_named(kind))]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        STUB.write_text(stub())
    elif STUB.read_text() != stub():
        sys.exit("armpy/__init__.pyi is stale; run python tools/write_stub.py")
