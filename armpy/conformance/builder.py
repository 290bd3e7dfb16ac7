"""Build small TFLite models, with sample inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy.conformance.patterns import PATTERNS
from armpy.conformance.serialize import serialize
from armpy.conformance.subgraphs import GraphBuilder
from armpy.value import Array


class ModelBuilder(GraphBuilder):
    """The main subgraph, and how to judge the model. A case may set these fields itself; `case` explains them."""

    def __init__(self, seed: int | Sequence[int] = 0) -> None:
        super().__init__(np.random.default_rng(seed))
        self.subgraphs: list[GraphBuilder] = [self]
        self.tolerance = "type"
        self.steps: int | None = None
        self.runs = 1
        self.patterns: Sequence[str] = PATTERNS
        """The structured inputs that follow the random ones."""
        self.accelerated: bool | str = False
        self.kernels = "reference"
        self.oracle: Callable[..., Any] | None = None
        """For what LiteRT cannot run: a function from the input arrays to the output, or to a list of outputs."""

    def subgraph(self) -> GraphBuilder:
        self.subgraphs.append(GraphBuilder(self.rng, len(self.subgraphs)))
        return self.subgraphs[-1]

    def build(self) -> bytes:
        return serialize(self.subgraphs)

    def feeds(self) -> list[list[Array]]:
        """The input arrays for each run."""
        runs = max([self.runs, *(len(tensor.samples) for tensor in self.inputs)])
        return [
            [x.samples[min(run, len(x.samples) - 1)] if x.samples else x.random() for x in self.inputs]
            for run in range(runs)
        ]

    def structured_feeds(self) -> list[list[Array]]:
        """The input arrays for a run with each pattern. An input with given contents keeps its last ones."""
        if all(x.samples for x in self.inputs):
            return []
        return [[x.samples[-1] if x.samples else x.structured(each) for x in self.inputs] for each in self.patterns]
