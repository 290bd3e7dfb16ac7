"""Cast, Quantize and Dequantize, against literal values."""

import numpy as np

from armpy.conformance.calls import Call, Rng, fitted, layer_case, tensor

_QUANTIZED = ["uint8", "int8", "int16"]


@layer_case(source=["float32", "float16", "bfloat16"], target=["float32", "float16", "int32", "int64"])
def cast_from_floats(rng: Rng, source: str, target: str) -> Call:
    numbers = [-2.75, -0.5, 0, 1.5, 96]
    expected = fitted([-2, 0, 0, 1, 96] if target.startswith("int") else numbers, target)
    return Call("AddCastLayer", inputs=[fitted(numbers, source)], expected=[expected], tolerance="exact")


@layer_case(source=_QUANTIZED, target=["float32", "int32"], accelerated=True)
def cast_ignores_quantization(rng: Rng, source: str, target: str) -> Call:
    stored = np.array([0, 3, 127])
    x = tensor(stored.astype(source), 0.25, 3)
    return Call("AddCastLayer", inputs=[x], expected=[stored.astype(target)], tolerance="exact")


@layer_case(source=[*_QUANTIZED, "int32", "int64"], target=[*_QUANTIZED, "int32"])
def cast_between_integers_saturates(rng: Rng, source: str, target: str) -> Call:
    have, room = np.iinfo(source), np.iinfo(target)
    numbers = [n for n in (have.min, -40000, -129, -1, 0, 127, 128, 256, 40000, have.max) if have.min <= n <= have.max]
    x, y = np.array(numbers, source), np.array([min(max(n, room.min), room.max) for n in numbers], target)
    scaled = [tensor(each, 0.25, 3) if each.itemsize <= 2 else each for each in (x, y)]
    return Call("AddCastLayer", inputs=scaled[:1], expected=scaled[1:], tolerance="exact")


@layer_case(source=["float32", "bfloat16", "int32", "int64"])
def cast_to_float16_saturates(rng: Rng, source: str) -> Call:
    count = 4 if source.startswith("int") else 7
    x = fitted([70000, -70000, 65520, 3, np.inf, -np.inf, np.nan][:count], source)
    y = fitted([65504, -65504, 65504, 3, 65504, -65504, np.nan][:count], "float16")
    return Call("AddCastLayer", inputs=[x], expected=[y], tolerance="exact")


@layer_case(source=["float32", "float16"], target=_QUANTIZED)
def quantize_rounds_and_saturates(rng: Rng, source: str, target: str) -> Call:
    x, limits = fitted([-60000, -1.2, 0, 0.3, 7, 60000], source), np.iinfo(target)
    y = tensor(np.array([limits.min, 8, 10, 11, 24, limits.max], target), 0.5, 10)
    return Call("AddQuantizeLayer", inputs=[x], expected=[y], tolerance="exact")


@layer_case(source=_QUANTIZED, target=_QUANTIZED, accelerated=True)
def requantize(rng: Rng, source: str, target: str) -> Call:
    x, y = tensor(np.array([0, 10, 50], source), 0.5, 10), tensor(np.array([5, 25, 105], target), 0.25, 25)
    return Call("AddQuantizeLayer", inputs=[x], expected=[y], tolerance="exact")


@layer_case(source=_QUANTIZED, target=["float32", "float16"])
def dequantize(rng: Rng, source: str, target: str) -> Call:
    x = tensor(np.array([0, 10, 127], source), 0.5, 10)
    return Call("AddDequantizeLayer", inputs=[x], expected=[fitted([-5, 0, 58.5], target)], tolerance="exact")


@layer_case(method=["AddQuantizeLayer", "AddDequantizeLayer"], axis=[0, 1])
def per_axis(rng: Rng, method: str, axis: int) -> Call:
    stored = tensor(np.array([[1, -2], [3, 4]], np.int8), [0.5, 4.0], axis=axis)
    floats = tensor([[0.5, -8.0], [1.5, 16.0]] if axis else [[0.5, -1.0], [12.0, 16.0]])
    x, y = (floats, stored) if method == "AddQuantizeLayer" else (stored, floats)
    return Call(method, inputs=[x], expected=[y], tolerance="exact")
