"""A recipe adds an operator to a model, in the type and at the size that it is given."""

import re
from collections.abc import Callable
from typing import Any

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.tensors import Tensor
from armpy.value import Shape

_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


class Sample:
    def __init__(self, model: ModelBuilder, code: str, type: str, side: int, channels: int) -> None:
        self.model, self.code, self.side, self.channels = model, code, side, channels
        names = re.sub(r"[fiuc](?=\d)", lambda letter: _KINDS[letter[0]], type).split("/")
        self.type, self.weights = names[0], names[-1]
        self.rows = side * side
        self.image: Shape = (1, side, side, channels)
        self.matrix: Shape = (self.rows, channels)

    def input(self, shape: Shape | None = None, **traits: Any) -> Tensor:
        """By default an image. Strings, which are far dearer than numbers, get one channel."""
        shape = self.image if shape is None else shape
        return self.model.input((*shape[:-1], 1) if self.type == "string" else shape, self.type, **traits)

    def indices(self, shape: Shape, count: int) -> Tensor:
        return self.model.input(shape, "int32", low=0, high=count - 1)

    def op(self, inputs: Any, outputs: Any = None, **options: Any) -> Any:
        return self.model.op(self.code, inputs, outputs, **options)


Recipe = Callable[[Sample], object]
RECIPES: dict[str, Recipe] = {}


def recipe(codes: str) -> Callable[[Recipe], Recipe]:
    """Register a function for each of the operators, whose names are parted by spaces."""

    def register(function: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(codes.split(), function))
        return function

    return register
