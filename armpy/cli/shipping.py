"""Dynamic backends as bytes, for a worker that does not share the client's disk."""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from armpy.backends.dynamic import import_backend
from armpy.backends.registry import BackendRegistryInstance

_REGISTRY_LOCK = threading.Lock()  # workers may share a process


class ShippedBackends:
    """Each backend's file, or all the files of its package. It pickles."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._entries: list[str] = []
        self._files: dict[str, bytes] = {}
        self._folder: Path | None = None
        self._modules: list[str] = []
        for path in paths:
            is_package = path.name == "__init__.py"
            root = path.parents[is_package]
            self._entries.append(str(path.relative_to(root)))
            for file in path.parent.rglob("*") if is_package else [path]:
                if file.is_file() and file.parent.name != "__pycache__":
                    self._files[str(file.relative_to(root))] = file.read_bytes()

    @contextlib.contextmanager
    def registered(self, scratch: str) -> Iterator[None]:
        """Only while a model loads, since another job may bring another backend of the same id."""
        registry, folder = BackendRegistryInstance(), Path(tempfile.mkdtemp(prefix="armpy-", dir=scratch))
        self._folder = folder
        for name, content in self._files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        with _REGISTRY_LOCK, contextlib.ExitStack() as undo:
            for entry in self._entries:
                module = import_backend(folder / entry)
                self._modules.append(module.__name__)
                undo.enter_context(registry.replaced(module.GetBackendId(), module.BackendFactory))
            yield

    def remove(self) -> None:
        for name in [name for name in list(sys.modules) if name.partition(".")[0] in self._modules]:
            del sys.modules[name]
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
