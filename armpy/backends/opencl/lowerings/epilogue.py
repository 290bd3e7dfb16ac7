"""What the GEMM and depthwise kernels do to their sums before they store them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from armpy.backends.compiler.lowering import need
from armpy.backends.opencl.abi import OP, Finish
from armpy.backends.opencl.lowerings.elementwise import activation_link
from armpy.backends.opencl.schedule import Builder
from armpy.layers.elementwise import ElementwiseBinary
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Lookup, WithEpilogue
from armpy.rewrites.tables import clamp_of
from armpy.value import ABSENT, Array, Value, is_bytes

_LIGHT = {OP[name] for name in ("BoundedReLu", "LeakyReLu", "HardSwish", "Sigmoid", "Swish", "Gelu", "GeluTanh")}


def _stored_range(value: Value) -> tuple[int, int]:
    limits = np.iinfo(value.dtype)
    return limits.min, limits.max


class Epilogue:
    """A layer with or without an epilogue. It refuses one that the kernels cannot finish with."""

    def __init__(self, layer: AnyLayer) -> None:
        parts = layer.parts if isinstance(layer, WithEpilogue) else [layer]
        self.core: Any = parts[0]
        self.output, self._residual = layer.output, ABSENT
        self._finish, self._table = Finish(), np.empty(0)
        if is_bytes(sums := self.core.output):
            low, high = _stored_range(sums)
            self._finish = Finish(zero=sums.zero_point, low=low, high=high)
        for before, part in itertools.pairwise(parts):
            self._finish = self._finish._replace(**self._take(part, before.output))

    def _take(self, part: Any, result: Value) -> dict[str, Any]:
        """The fields of Finish that stand for one more layer."""
        if isinstance(part, ElementwiseBinary):
            self._residual, self._total = part.inputs[part.inputs[0] is result], part.output
            if not is_bytes(result):
                return {}
            ratio, (low, high) = result.scale / part.output.scale, _stored_range(part.output)
            need(max(result.scale, self._residual.scale) < part.output.scale * 4096, "the sum's scale is too fine")
            return {"a": ratio, "b": -ratio * result.zero_point, "sum_low": low, "sum_high": high}
        if not isinstance(part, Lookup):
            link = activation_link(part)
            need(link.op in _LIGHT, "the function is too heavy for an epilogue")
            return {"function": link.op, "a": link.a, "b": link.b}
        if bounds := clamp_of(part):
            return dict(zip(("sum_low", "sum_high") if self._residual else ("low", "high"), bounds, strict=True))
        need(not self._residual, "a table cannot follow the residual")
        self._table = part.table
        return {"has_table": 1}

    def arguments(self, builder: Builder, biases: Array, scales: Array, target: Value | None = None) -> list[Any]:
        """A kernel's EPILOGUE arguments. `biases` and `scales` are [groups, channels], and each group is padded."""
        groups, channels = biases.shape
        terms = np.zeros((2, groups, channels + -channels % 4), np.int32)
        terms[0, :, :channels], terms[1, :, :channels] = biases.view(np.int32), np.float32(scales).view(np.int32)
        result, residual = builder.real(target or self.output), builder.real(self._residual)
        if self._residual and is_bytes(self.output):  # the kernel adds in steps of the total
            residual = residual._replace(scale=residual.scale / self._total.scale)
            result = result._replace(zero=self._total.zero_point)
        table = builder.table(self._table, np.int16) if self._table.size else None
        return [result, residual, builder.table(terms.reshape(2, -1, 4).swapaxes(0, 1)), table, self._finish]
