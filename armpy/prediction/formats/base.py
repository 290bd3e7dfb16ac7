"""What each format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armpy.network.network import INetwork
from armpy.prediction.errors import OptionError
from armpy.prediction.metadata import Metadata
from armpy.value import Value


class Parsed(NamedTuple):
    """A new network, and names for its inputs and outputs in the order of their layers."""

    network: INetwork
    inputs: Sequence[str]
    outputs: Sequence[str]


class Contents(NamedTuple):
    """What a file records, which can be shown even if it does not load. `operators` has a name for each one."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    operators: Sequence[str]
    constant_bytes: int
    subgraphs: int = 1


class ModelFile(ABC):
    """A `signature` is one of `signatures`, or None for the main graph."""

    format: str
    signatures: Mapping[str, Mapping[str, list[str]]] = {}
    """The names of each one's "inputs" and "outputs"."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = data

    @abstractmethod
    def parse(self, signature: str | None) -> Parsed: ...

    @abstractmethod
    def contents(self, signature: str | None) -> Contents: ...

    def metadata(self, signature: str | None) -> Metadata:
        return Metadata()

    def properties(self) -> dict[str, str]:
        """The metadata that the format keeps as keys and text."""
        return {}

    def standalone(self) -> bytes:
        """Bytes from which `load` gives the same model on another machine."""
        return bytes(self.data)

    def check_signature(self, signature: str | None) -> None:
        if signature is not None and signature not in self.signatures:
            listed = ", ".join(map(repr, self.signatures)) or "none"
            raise OptionError(f"the model has no signature {signature!r}; it has {listed}")
