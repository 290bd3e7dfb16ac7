"""Make the model and the picture that `armpy run` uses when it is given none. It needs the `test` extra.

It draws digits from strokes, trains a small convolutional network on them with NumPy, and quantizes that to int8.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from armpy.conformance.builder import ModelBuilder
from armpy.value import Array

FOLDER = Path(__file__).parents[1] / "armpy" / "cli" / "data"
SIDE = 28
SAMPLES, HELD_OUT, BATCH, EPOCHS = 24_000, 1_000, 50, 6
FILTERS = [(12, 5, 5, 1), (24, 3, 3, 12), (32, 3, 3, 24), (10, 2, 2, 32)]
"""Each has stride 2 and no padding: 28, 12, 5, 2 and then 1 pixels a side."""

# Each way to write a digit is one stroke through points xy on a grid of 10 by 10, with y downwards.
STROKES = {
    0: ["50 31 24 27 49 69 87 83 71 50", "60 32 26 38 59 77 83 70 50"],
    1: ["50 59", "32 50 59", "32 50 59 39 79"],
    2: ["22 40 60 82 74 29 89", "31 50 71 73 48 29 17 47 89"],
    3: ["21 50 71 73 44 75 87 69 49 28", "20 70 44 75 77 59 28"],
    4: ["30 15 85 75 70 79", "69 60 16 86", "20 24 45 74 70 69"],
    5: ["80 30 24 54 86 78 49 28", "90 41 34 65 77 59 28"],
    6: ["70 42 25 28 49 78 86 65 36", "60 34 37 59 77 75 55 37"],
    7: ["10 80 49", "22 20 80 55 49", "20 80 65 35 85 65 59"],
    8: ["50 21 33 76 78 59 28 26 73 71 50", "70 40 32 66 68 49 27 45 81"],
    9: ["71 50 21 23 45 74 71 69", "71 50 21 23 45 74 71 87 59 28"],
}


def draw(rng: np.random.Generator, stroke: str, sloppiness: float = 1.0) -> Array:
    """Light ink on a dark ground, in 0 to 1."""
    points = np.array([[int(x), int(y)] for x, y in stroke.split()]) - 4.5
    points += sloppiness * rng.normal(0, 0.55, points.shape)
    if rng.random() < 0.5 * sloppiness:  # round the corners
        halves = np.stack([0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1)
        points = np.concatenate([points[:1], *halves, points[-1:]])
    skew = np.eye(2) + sloppiness * rng.normal(0, [[0.18, 0.14], [0.25, 0.08]])
    points = 2 * points @ skew + (SIDE - 1) / 2 + sloppiness * rng.normal(0, 1.3, 2)
    starts, spans = points[:-1] @ [1, 1j], np.diff(points, axis=0) @ [1, 1j]
    offsets = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None])[..., None] - starts
    distance = np.abs(offsets - (offsets / spans).real.clip(0, 1) * spans).min(axis=-1)
    return np.asarray((1.7 + sloppiness * rng.uniform(-0.6, 0.7) - distance).clip(0, 1))


def dataset(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Half of the pictures are dark on light."""
    digits = rng.integers(10, size=count)
    pictures = np.stack([draw(rng, rng.choice(STROKES[digit])) for digit in digits])
    pictures[::2] = 1 - pictures[::2]
    return pictures[..., None].astype(np.float32), digits


def patches(x: Array, size: int) -> Array:
    """[batch, y, x, size, size, channels]"""
    return np.moveaxis(sliding_window_view(x, (size, size), (1, 2))[:, ::2, ::2], 3, -1)


def forward(parameters: list[Array], x: Array) -> list[Array]:
    """The input, and each layer's result. All but the last go through ReLU."""
    results = [x]
    for weights, bias in zip(parameters[::2], parameters[1::2], strict=True):
        sums = np.tensordot(patches(results[-1], weights.shape[1]), weights, ([3, 4, 5], [1, 2, 3])) + bias
        results.append(sums if len(results) == len(FILTERS) else sums.clip(0))
    return results


def gradients(parameters: list[Array], x: Array, digits: Array) -> list[Array]:
    """Of the mean cross-entropy."""
    *inputs, logits = forward(parameters, x)
    error = np.exp(logits - logits.max(axis=-1, keepdims=True))
    error /= error.sum(axis=-1, keepdims=True)
    error[np.arange(len(x)), 0, 0, digits] -= 1
    error /= len(x)
    found: list[Array] = []
    for given, weights in zip(inputs[::-1], parameters[-2::-2], strict=True):
        size, reach = weights.shape[1], 2 * error.shape[1]
        found = [np.tensordot(error, patches(given, size), ([0, 1, 2], [0, 1, 2])), error.sum(axis=(0, 1, 2)), *found]
        if given is not x:
            spread = np.zeros_like(given)
            for row, column in np.ndindex(size, size):
                spread[:, row : row + reach : 2, column : column + reach : 2] += error @ weights[:, row, column]
            error = spread * (given > 0)
    return found


def train(rng: np.random.Generator, pictures: Array, digits: Array) -> list[Array]:
    """Adam, with a rate that falls to zero."""
    parameters = []
    for shape in FILTERS:
        weights = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        parameters += [weights.astype(np.float32), np.zeros(shape[0], np.float32)]
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    batches = np.concatenate([rng.permutation(len(digits)) for _ in range(EPOCHS)]).reshape(-1, BATCH)
    for step, batch in enumerate(batches):
        rate = 0.005 * (1 - step / len(batches))
        found = gradients(parameters, pictures[batch], digits[batch])
        for parameter, mean, square, gradient in zip(parameters, means, squares, found, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
    return parameters


def quantized_model(parameters: list[Array], calibration: Array) -> bytes:
    model = ModelBuilder()
    x = model.input((1, SIDE, SIDE, 1), "int8", scale=1 / 255, zero_point=-128, name="picture")
    results = forward(parameters, calibration)[1:]
    for weights, bias, result in zip(parameters[::2], parameters[1::2], results, strict=True):
        scales = np.abs(weights).max(axis=(1, 2, 3)) / 127
        filters = model.constant(np.rint(weights / scales[:, None, None, None]), "int8", scale=scales, axis=0)
        offsets = model.constant(np.rint(bias / (x.scale * scales)), "int32", scale=x.scale * scales, axis=0)
        scale = float(np.ptp(result)) / 255
        y = model.tensor("int8", (1, *result.shape[1:]), scale=scale, zero_point=-128 - round(result.min() / scale))
        activation = "NONE" if result is results[-1] else "RELU"
        options = {"padding": "VALID", "stride_h": 2, "stride_w": 2, "fused_activation_function": activation}
        x = model.op("CONV_2D", [x, filters, offsets], y, **options)
    logits = model.op("RESHAPE", [x, [1, 10]], x.like((1, 10)))
    model.op("SOFTMAX", [logits], model.tensor("int8", (1, 10), scale=1 / 256, zero_point=-128, name="digit"), beta=1.0)
    return model.build()


def main() -> None:
    rng = np.random.default_rng(0)
    parameters = train(rng, *dataset(rng, SAMPLES))
    pictures, digits = dataset(rng, HELD_OUT)
    right = forward(parameters, pictures)[-1].argmax(axis=-1).ravel() == digits
    print(f"The float network reads {right.mean():.1%} of {HELD_OUT} new drawings.")
    (FOLDER / "digits.tflite").write_bytes(quantized_model(parameters, pictures))
    Image.fromarray(np.uint8(255 * draw(rng, STROKES[7][0], 0.5))).save(FOLDER / "seven.png")


if __name__ == "__main__":
    main()
