"""Backends from a folder of Python files, where Arm NN has a folder of shared libraries."""

from __future__ import annotations

import importlib.util
import os
import sys
import warnings
import zlib
from pathlib import Path
from types import ModuleType

from armpy.backends.registry import PLUG_IN_FAILURES, BackendRegistryInstance, failure_text
from armpy.terminal import printable


def load_dynamic_backends(folder: str | os.PathLike[str] | None) -> dict[str, Path]:
    """Register each `*_backend.py` and each package `*_backend/`, by its `GetBackendId` and `BackendFactory`.

    As in Arm NN, a folder or a backend that does not load is a warning. Loading a folder again changes nothing.
    Returns each loaded backend's file, by id.
    """
    if not folder:
        return {}
    root, loaded = Path(folder).resolve(), {}
    if not root.is_dir():
        _warn(f"the dynamic backends path {folder} is not a folder")
    for path in sorted([*root.glob("*_backend.py"), *root.glob("*_backend/__init__.py")]):
        try:
            module = import_backend(path)
            BackendRegistryInstance().register_once(module.GetBackendId(), module.BackendFactory)
            loaded[str(module.GetBackendId())] = path
        except PLUG_IN_FAILURES as error:
            _warn(f"the backend in {path} is not loaded: {failure_text(error)}")
    return loaded


def import_backend(path: Path) -> ModuleType:
    """Under a name of its own, so that it hides no installed module and no file of another folder."""
    name = f"armpy_dynamic_backend_{zlib.crc32(bytes(path)):08x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _warn(message: str) -> None:
    warnings.warn(printable(message), RuntimeWarning, stacklevel=4)
