"""The list of operator cases that every backend must pass."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import check
from armpy.conformance.families import combinations, import_families
from armpy.conformance.patterns import PATTERNS

Function = TypeVar("Function", bound=Callable[..., object])


class Case(NamedTuple):
    name: str
    function: Callable[..., object]
    parameters: Mapping[str, Any]
    settings: Mapping[str, Any]

    def model(self) -> ModelBuilder:
        """The same model and inputs on every call: the name is the seed."""
        model = ModelBuilder(zlib.crc32(self.name.encode()))
        vars(model).update(self.settings)
        self.function(model, **self.parameters)
        return model

    def check(self, backend: str, **options: Any) -> bool:
        return check(self.model(), backend, **options)


_CASES: list[Case] = []


def case(
    *,
    seeds: int = 1,
    tolerance: str = "type",
    steps: int | None = None,
    runs: int = 1,
    accelerated: bool | str = False,
    kernels: str = "reference",
    skip_patterns: Collection[str] = (),
    **choices: Iterable[Any],
) -> Callable[[Function], Function]:
    """Register `function(model, **parameters)` for each combination of `choices`, `seeds` times. Decorators stack.

    tolerance: "type" is the contract for each output's type: floats to 1e-4 of the largest value, quantized
        values to one step (or `steps`), and the rest exactly. The others are:
        "exact";
        "approximated", which allows 16-bit values 16 steps;
        "dynamic-range", for float layers with quantized weights;
        "recurrent", which also compares the variable tensors, and starts each run from LiteRT's;
        "random", which compares distributions.
    runs: how many consecutive calls to compare.
    accelerated: a built-in backend must take every layer, with no fallback. A backend's id binds only that one.
    kernels: which of LiteRT's kernel sets is the oracle: "reference", "builtin" or "xnnpack".
    skip_patterns: the structured inputs to leave out, because LiteRT has no right answer for them.
    """
    patterns = [pattern for pattern in PATTERNS if pattern not in skip_patterns]
    settings: dict[str, Any] = {"tolerance": tolerance, "steps": steps, "runs": runs}
    settings |= {"accelerated": accelerated, "kernels": kernels, "patterns": patterns}

    def register(function: Function) -> Function:
        _CASES.extend(Case(name, function, chosen, settings) for name, chosen in combinations(function, seeds, choices))
        return function

    return register


def operator_cases() -> list[Case]:
    import_families("armpy.conformance.operators")
    return list(_CASES)
