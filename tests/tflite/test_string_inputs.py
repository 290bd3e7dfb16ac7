"""Every way of giving strings to an Interpreter stores the same bytes."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.tflite import Interpreter

WORDS = [["née", ""], ["a\0b", "word"]]
ENCODED = [[word.encode() for word in row] for row in WORDS]
FORMS = {
    "str": np.array(WORDS),
    "bytes": np.array(ENCODED),
    "bytes by column": np.array(ENCODED, order="F"),
    "str objects": np.array(WORDS, object),
    "bytes objects": np.array(ENCODED, object),
    "mixed objects": np.array([WORDS[0], list(map(np.bytes_, ENCODED[1]))], object),
}


@pytest.fixture
def interpreter():
    model = ModelBuilder(0)
    model.op("RESHAPE", [model.input((2, 2), "string"), [4]])
    interpreter = Interpreter(model_content=model.build())
    interpreter.allocate_tensors()
    return interpreter


@pytest.mark.parametrize("form", FORMS)
def test_strings_arrive_as_bytes(interpreter, form):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], FORMS[form])
    interpreter.invoke()
    result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()
    assert result == [*ENCODED[0], *ENCODED[1]]
    assert set(map(type, result)) == {bytes}


def test_other_objects_are_refused(interpreter):
    with pytest.raises(ValueError, match="takes only str and bytes"):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.array([[b"a", 1], ["b", "c"]], object))
