"""Every kind of layer and descriptor by name, gathered from the definitions."""

from __future__ import annotations

import importlib
import pkgutil
from enum import StrEnum
from typing import Any

import armpy.layers
from armpy.layers.base import Layer
from armpy.layers.descriptor import Descriptor

_MODULES = [listed.name for listed in pkgutil.iter_modules(armpy.layers.__path__, "armpy.layers.")]
_CLASSES = {
    name: found
    for module in _MODULES
    if module != __name__
    for name, found in vars(importlib.import_module(module)).items()
    if isinstance(found, type) and not name.startswith("_")
}
KINDS: dict[str, type[Layer[Any]]] = {name: c for name, c in sorted(_CLASSES.items()) if issubclass(c, Layer)}
LayerType: Any = StrEnum("LayerType", {name: name for name in KINDS})  # type: ignore[misc]
"""Members are strings, so `layer.GetType() == "Softmax"` holds too."""


def default_descriptor(kind: type[Layer[Any]]) -> Descriptor:
    descriptor: Descriptor = _CLASSES.get(f"{kind.__name__}Descriptor", Descriptor)()
    return descriptor
