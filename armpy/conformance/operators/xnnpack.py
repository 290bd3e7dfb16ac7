"""Custom operators that LiteRT runs through XNNPACK, which needs every tensor's shape recorded."""

import struct
from typing import Any

from flatbuffers import flexbuffers

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.value import divide_up

SAME, VALID = 1, 2


def pool_options(padding: int, height: int, width: int) -> bytes:
    return struct.pack("<5i20x", padding, width, height, width, height)


@case(
    window=[(2, 2), (2, 3), (4, 3)],
    padding=[SAME, VALID],
    seeds=2,
    kernels="xnnpack",
    tolerance="exact",
    accelerated="CpuAcc",
)
def pool_and_unpool(m: ModelBuilder, window: tuple[int, int], padding: int) -> None:
    image = m.shape(2, 4, 9)
    rows, columns = (divide_up(n, k) if padding == SAME else n // k for n, k in zip(image, window, strict=True))
    pooled = [m.tensor("float32", (2, rows, columns, 3)) for _ in range(2)]
    m.op("MaxPoolingWithArgmax2D", [m.input((2, *image, 3))], pooled, custom_options=pool_options(padding, *window))
    restored = m.tensor("float32", (2, rows * window[0], columns * window[1], 3))
    m.output(*pooled, m.op("MaxUnpooling2D", pooled, restored, custom_options=pool_options(VALID, *window)))


@case(groups=[1, 2, 4], masked=[False, True], scaled=[False, True], kernels="xnnpack", accelerated=True)
def attention(m: ModelBuilder, groups: int, masked: bool, scaled: bool) -> None:
    inputs = [m.input((1, 3, 4, 8)), m.input((1, 5, groups, 8)), m.input((1, 5, groups, 8))]
    mask = [m.input((1, 1, 3, 5))] if masked else []
    options: Any = flexbuffers.Dumps({"scale": 0.5, "logit_cap": 2.0} if scaled else {})
    m.op("odml.scaled_dot_product_attention", inputs + mask, m.tensor("float32", (1, 3, 4, 8)), custom_options=options)
