"""Probabilities of classes from those of pairs: the second method of Wu, Lin and Weng (2004), which libsvm uses."""

from __future__ import annotations

import math

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, require_kind
from armpy.value import Array, Shape

_MOST_SWEEPS, _TOLERANCE = 100, 0.005


class PairwiseCoupling(Layer[Descriptor]):
    """A row has the chance that i beats j, for each pair of classes i < j in order. It stops where libsvm does."""

    @property
    def classes(self) -> int:
        return math.isqrt(2 * self.input.shape[-1]) + 1

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, [FLOAT])
        require(self.input.shape[1:] == (math.comb(self.classes, 2),), "it needs a column for each pair of classes")
        return [(self.input.shape[0], self.classes)]

    def reference(self, chances: Array) -> Array:
        count, (first, second) = self.classes, np.triu_indices(self.classes, 1)
        wins = np.zeros((len(chances), count, count))
        wins[:, first, second], wins[:, second, first] = chances, 1 - chances
        form = np.eye(count) * np.square(wins).sum(1, keepdims=True) - wins * wins.swapaxes(1, 2)
        p = np.full((len(chances), count), 1 / count)

        def residuals() -> Array:
            gradient = np.einsum("nij,nj->ni", form, p)
            return np.asarray(gradient - (p * gradient).sum(1, keepdims=True))

        for _ in range(_MOST_SWEEPS):
            if not (is_open := np.abs(residuals()).max(1) >= _TOLERANCE / count).any():
                break
            for column in range(count):
                p[:, column] -= is_open * residuals()[:, column] / form[:, column, column]
                p /= p.sum(1, keepdims=True)
        return p
