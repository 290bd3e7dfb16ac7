"""Users' own custom operators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import armpy.tflite.operators  # noqa: F401 - armpy's own translations come first, so that a user's replace them
from armpy.errors import InvalidArgumentException
from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.custom import PythonFunction, PythonFunctionDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.options import BUILTINS
from armpy.tflite.registry import REPLACED, translates


def register_custom_operator(name: str, function: Callable[..., Any]) -> None:
    """Run `function(op, *inputs)` for the custom operators of this name, in models that are loaded from now on.

    `op` is an OperatorView, with the operator's `options`. The function returns an array, or a tuple of them.
    """
    if not isinstance(name, str) or not callable(function):
        raise InvalidArgumentException("a custom operator needs a name, and then a function")

    REPLACED.add(name)

    @translates(f"CUSTOM {name}" if name in BUILTINS else name)
    def call(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
        descriptor = PythonFunctionDescriptor(functools.partial(function, op), len(op.inputs), len(op.outputs))
        return net.add(PythonFunction, descriptor, op.inputs, op.outputs)
