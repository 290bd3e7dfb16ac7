"""What each format's comparison takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from armpy.prediction.model import Engine
from armpy.value import Array, Value

Other: TypeAlias = Engine | Callable[[Any], Array | None]
"""Other backends, or a look-up of the tensors in a peer's run. That gives None for one that it does not show."""


class Compared(NamedTuple):
    """One result of one operator."""

    layer: str
    backends: list[str]
    value: Value
    got: Array
    want: Array
    has_quantized_weights: bool
