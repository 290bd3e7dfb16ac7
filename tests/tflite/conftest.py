import warnings

import pytest

from armpy import tflite
from armpy.conformance.compare import KERNEL_SETS, litert


@pytest.fixture
def both():
    """Opens a model in armpy and in LiteRT."""

    def open_both(content, allocate=True, **options):
        with warnings.catch_warnings(action="ignore"):
            pair = [
                module.Interpreter(
                    model_content=bytes(bytearray(content)),  # LiteRT writes to constants in place
                    experimental_op_resolver_type=KERNEL_SETS["builtin"],
                    **options,
                )
                for module in (tflite, litert)
            ]
        for interpreter in pair if allocate else ():
            interpreter.allocate_tensors()
        return pair

    return open_both
