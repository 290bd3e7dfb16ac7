"""Find and name cases. A family is one module of them."""

from __future__ import annotations

import importlib
import itertools
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any


def combinations(
    function: Callable[..., object], seeds: int, choices: Mapping[str, Iterable[Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the parameters of each of a function's cases."""
    family = function.__module__.rpartition(".")[2]
    for *values, seed in itertools.product(*choices.values(), range(seeds)):
        labels = [value.name if isinstance(value, Enum) else getattr(value, "__name__", str(value)) for value in values]
        name = "-".join([f"{family}.{function.__name__}", *labels, *([f"seed{seed}"] if seeds > 1 else [])])
        yield name.replace(" ", ""), dict(zip(choices, values, strict=True))


def import_families(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
