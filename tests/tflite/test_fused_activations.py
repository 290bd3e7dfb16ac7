"""The interpreter leaves out a fused clamp only where it can change no stored value."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.tflite import ITfLiteParser


@pytest.mark.parametrize(
    ("activation", "scale", "zero_point", "is_needed"),
    [
        ("RELU", 0.1, -128, False),
        ("RELU", 0.1, -127, True),
        ("RELU6", 6 / 255, -128, False),
        ("RELU6", 6 / 254.4, -128, True),
        ("RELU_N1_TO_1", 1 / 128, 0, False),
        ("RELU_N1_TO_1", 1 / 127, 0, True),
    ],
)
def test_a_clamp_is_kept_where_it_narrows_the_range(both, activation, scale, zero_point, is_needed):
    m = ModelBuilder()
    x = m.input((256,), "qint8", scale=8 * scale, zero_point=0)
    m.op("ADD", [x, x], m.tensor("qint8", scale=scale, zero_point=zero_point), fused_activation_function=activation)
    content, results = m.build(), []
    for interpreter in (pair := both(content)):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.arange(-128, 128, dtype=np.int8))
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    np.testing.assert_array_equal(*results)
    assert ("Activation" in [record.type for record in pair[0].placement()]) == is_needed
    assert "Activation" in [layer.type for layer in ITfLiteParser().CreateNetworkFromBinary(content).layers]
