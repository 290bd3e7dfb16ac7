"""The determinant."""

from __future__ import annotations

import numpy as np

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, require_kind
from armpy.value import Array, Shape


class Determinant(Layer[Descriptor]):
    """Of the matrices on the last two axes."""

    def infer(self) -> list[Shape]:
        require_kind(self.inputs, [FLOAT])
        require(self.input.rank >= 2 and self.input.shape[-1] == self.input.shape[-2], "it takes square matrices")
        return [self.input.shape[:-2]]

    def reference(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(x.astype(np.float64)))
