"""Einsum, as transposes and matrix products, and Det."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

from armpy.layers.base import require
from armpy.layers.determinant import Determinant
from armpy.onnx.node import Node
from armpy.onnx.operators.matmul import product
from armpy.onnx.registry import operator
from armpy.onnx.tensor import Tensor

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Operand(NamedTuple):
    """It has a label for each axis. Those of an ellipsis are numbers, which count from its end."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: list[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: list[str]) -> Tensor:
        return self.tensor.transpose(*map(self.labels.index, labels))

    def summed_but(self, kept: Collection[str]) -> "_Operand":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return _Operand(self.tensor.sum(axes), [label for label in self.labels if label in kept])


@operator("Det")
def determinant(node: Node, x: Tensor) -> Tensor:
    return x.through(Determinant, None)


@operator("Einsum")
def einsum(node: Node, *tensors: Tensor) -> Tensor:
    """The operands are taken from left to right."""
    left, arrow, right = node["equation"].replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(tensors), f"the equation has {len(terms)} operands")
    operands = [_Operand(x, _labels(term, x.rank)) for term, x in zip(terms, tensors, strict=True)]
    labels = [label for operand in operands for label in operand.labels]
    if not arrow:
        right = "..." + "".join(sorted(label for label in labels if label.isalpha() and labels.count(label) == 1))
    letters, hidden = len(right.replace(".", "")), len({label for label in labels if label.isdigit()})
    wanted = _labels(right, letters + hidden * ("." in right))
    require(
        len({*wanted}) == len(wanted) and {*wanted} <= {*labels}, "the output must name the inputs' axes, once each"
    )
    result, *others = map(_diagonals, operands)
    for position, other in enumerate(others):
        result = _contracted(
            result, other, {*wanted, *(label for later in others[position + 1 :] for label in later.labels)}
        )
    return result.summed_but(wanted).ordered(wanted)


def _labels(term: str, rank: int) -> list[str]:
    found = _TERM.fullmatch(term)
    require(found, f"{term!r} is not letters with at most one ellipsis")
    assert found
    hidden = rank - len(found[1] + found[3])
    require(hidden == 0 or (hidden > 0 and found[2]), f"{term!r} does not fit rank {rank}")
    return [*found[1], *map(str, range(hidden, 0, -1)), *found[3]]


def _diagonals(operand: _Operand) -> _Operand:
    x, labels = operand
    while twice := next((label for label in labels if labels.count(label) > 1), None):
        pair = [axis for axis, label in enumerate(labels) if label == twice][:2]
        rest, size = [axis for axis in range(x.rank) if axis not in pair], x.shape[pair[0]]
        require(x.shape[pair[1]] == size, f"the axes of {twice} differ in size")
        moved = x.transpose(*rest, *pair)
        x, labels = moved.reshape(*moved.shape[:-2], size * size)[..., :: size + 1], [*(labels[n] for n in rest), twice]
    return _Operand(x, labels)


def _contracted(a: _Operand, b: _Operand, needed: set[str]) -> _Operand:
    pairs = {label: (*a.sizes([label]), *b.sizes([label])) for label in a.labels if label in b.labels}
    require(
        all(m == n or m == 1 or n == 1 for m, n in pairs.values()), "the operands differ in an axis that they share"
    )
    # Where one side broadcasts along a summed axis, the other is summed alone.
    inner = [label for label, (m, n) in pairs.items() if label not in needed and m == n]
    a, b = a.summed_but({*needed, *inner}), b.summed_but({*needed, *inner})
    batch = [label for label in pairs if label in needed]
    rows, columns = ([label for label in each.labels if label not in pairs] for each in (a, b))
    height, depth, width = math.prod(a.sizes(rows)), math.prod(a.sizes(inner)), math.prod(b.sizes(columns))
    x = a.ordered(batch + rows + inner).reshape(*a.sizes(batch), height, depth)
    if is_transposed := bool(inner and b.labels[-1] in inner):
        y = b.ordered(batch + columns + inner).reshape(*b.sizes(batch), width, depth)
    else:
        y = b.ordered(batch + inner + columns).reshape(*b.sizes(batch), depth, width)
    result = product(x, y, y_is_transposed=is_transposed) if inner else x * y
    return _Operand(result.reshape(*result.shape[:-2], *a.sizes(rows), *b.sizes(columns)), batch + rows + columns)
