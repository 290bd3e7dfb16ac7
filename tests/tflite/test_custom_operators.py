import re
from pathlib import Path

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.errors import InvalidArgumentException
from armpy.tflite import Interpreter, register_custom_operator

X = np.array([1, -2, 3], np.float32)


def call(model, *inputs, backend="CpuRef"):
    interpreter = Interpreter(model_content=model.build(), backends=[backend, "CpuRef"])
    interpreter.allocate_tensors()
    return [result.tolist() for result in run(interpreter, inputs)]


def model_of(code="Mine", outputs="float32", **options):
    m = ModelBuilder()
    m.op(code, [m.input(X)], outputs, **options)
    return m


def test_the_documented_example_runs(backend):
    page = (Path(__file__).parents[2] / "docs" / "custom-operators.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    m = ModelBuilder()
    m.op("NEG", [m.op("Roll", [m.op("ABS", [m.input(X)])], shift=1)])
    assert call(m, X, backend=backend) == [[-3, -1, -2]]


def test_a_function_gets_absent_inputs_and_raw_options_and_gives_outputs_of_any_shape():
    register_custom_operator("Mine", lambda op, x, absent: (x[x > 0], [op.custom_options], absent is None))
    m = ModelBuilder()
    m.op("Mine", [m.input(X), None], ["float32", "string", "bool"], custom_options=b"raw")
    assert call(m, X) == [[1, 3], [b"raw"], True]


def test_strings_keep_their_trailing_zero_bytes():
    register_custom_operator("Mine", lambda op, x: b"end\0")
    assert call(model_of(outputs="string"), X) == [b"end\0"]


def test_a_function_replaces_armpys_own_custom_operator_and_never_a_builtin():
    for name in ("Mfcc", "NEG"):
        register_custom_operator(name, lambda op, x: 2 * x)
    assert call(model_of("Mfcc"), X) == [[2, -4, 6]]
    assert call(model_of("NEG"), X) == [[-1, 2, -3]]


@pytest.mark.parametrize(
    ("function", "output", "error", "problem"),
    [
        (lambda op, x: (x, x), "float32", InvalidArgumentException, "Mine #0.*returned 2 arrays, not 1"),
        (lambda op, x: None, "float32", InvalidArgumentException, "returned 0 arrays"),
        (lambda op, x: x, "int32", InvalidArgumentException, "returned float32 for an output of int32"),
        (lambda op, x: "text", "string", InvalidArgumentException, "for an output of bytes"),
        (lambda op, x: x.fill(0), "float32", ValueError, "read-only"),
        (lambda op, x: op.options["missing"], "float32", KeyError, "missing"),
    ],
)
def test_a_faulty_function_raises(function, output, error, problem):
    register_custom_operator("Mine", function)
    with pytest.raises(error, match=problem):
        call(model_of(outputs=output), X)


def test_registration_needs_a_name_and_a_function():
    with pytest.raises(InvalidArgumentException, match="a name, and then a function"):
        register_custom_operator(abs, "Mine")


def test_an_operator_that_is_not_registered_is_named():
    with pytest.raises(RuntimeError, match="Mine"):
        call(model_of(), X)
