"""Switch and Merge, each alone."""

import numpy as np

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, fitted, layer_case, real, sample


@layer_case(type=ARMNN_TYPES, condition=[False, True], condition_type=["bool", "float32", "uint8"])
def switch_sends_its_input_to_one_output(rng: Rng, type: str, condition: bool, condition_type: str) -> Call:
    x = sample(rng, (2, 3), type)
    taken = encoded(real(x), sample(rng, (2, 3), type, -4, 4))
    skipped = encoded(np.zeros((2, 3)), x)
    inputs = [x, fitted([-1.0 if condition else 0.0], condition_type)]
    return Call("AddSwitchLayer", inputs=inputs, expected=[skipped, taken] if condition else [taken, skipped])


@layer_case(type=ARMNN_TYPES)
def merge_forwards_its_first_input(rng: Rng, type: str) -> Call:
    first, second = sample(rng, (2, 3), type), sample(rng, (2, 3), type, -4, 4)
    return Call("AddMergeLayer", inputs=[first, second], expected=[encoded(real(first), second)])
