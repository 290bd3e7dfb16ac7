import warnings

import pytest
from ai_edge_litert import interpreter as litert

from armpy import tflite


@pytest.fixture
def both():
    """Opens a model in armpy and in LiteRT."""

    def open_both(content, allocate=True, **options):
        with warnings.catch_warnings(action="ignore"):
            pair = [
                module.Interpreter(
                    model_content=bytes(bytearray(content)),  # LiteRT writes to constants in place
                    experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                    **options,
                )
                for module in (tflite, litert)
            ]
        for interpreter in pair if allocate else ():
            interpreter.allocate_tensors()
        return pair

    return open_both
