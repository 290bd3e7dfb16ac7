"""Run models in LiteRT with armpy's delegate, and make sure that it is the delegate that runs them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ai_edge_litert.interpreter import load_delegate

from armpy.conformance.compare import unallocated_litert
from armpy.tflite.delegate import delegate_path, invocation_counts

NO_FALLBACK = {"disable-tflite-runtime-fallback": "true"}


def open_with_delegate(
    content: bytes, options: Mapping[str, Any], kernels: str = "builtin", allocate: bool = True, **arguments: Any
) -> Any:
    """A LiteRT interpreter. `kernels` is the set that gets the nodes which the delegate declines."""
    delegates = [load_delegate(delegate_path(), options)]
    interpreter = unallocated_litert(content, kernels, experimental_delegates=delegates, **arguments)
    if allocate:
        interpreter.allocate_tensors()
    return interpreter


@contextlib.contextmanager
def delegate_runs(natively: bool = False) -> Iterator[None]:
    """Assert that a partition runs inside the block, and with `natively` that none needs Python."""
    before = invocation_counts()
    yield
    after = invocation_counts()
    assert after != before, "the delegate did not run"
    assert not natively or after.in_python == before.in_python, "a partition ran in Python"
