"""Operators that change a tensor's type."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

_QUANTIZED = ["qint8", "quint8", "qint16"]
_FLOATS = ["float32", "float16", "bfloat16", "float64"]
_INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
_CASTABLE = [*_FLOATS, *_INTEGERS, "bool", "complex64"]


@case(type=[*_CASTABLE, "qint8"], tolerance="exact")
def cast(m: ModelBuilder, type: str) -> None:
    x = m.input((3, 23), type, low=-300, high=300)
    for target in _CASTABLE:
        m.op("CAST", [x], target)


@case(type=_INTEGERS, accelerated="CpuAcc")
def cast_saturates(m: ModelBuilder, type: str) -> None:
    edges = [np.inf, 1e30, 2.0**63, 2.0**32, 2.0**31, 2.0**31 - 128, 65536, 255.9, 0.9, np.nan]
    m.op("CAST", [m.input(np.array([edges, np.negative(edges)], np.float32))], type)


@case(shape=[(), (0, 2)], accelerated="CpuAcc")
def scalars_and_empty_tensors(m: ModelBuilder, shape: tuple[int, ...]) -> None:
    x = m.input(shape)
    m.op("CAST", [x], "int32")
    m.op("DEQUANTIZE", [m.op("QUANTIZE", [x], "qint8")], "float32")


@case(type=["int4", "uint4", "int2"], tolerance="exact", accelerated="CpuAcc")
def cast_through_a_small_type(m: ModelBuilder, type: str) -> None:
    m.op("CAST", [m.op("CAST", [m.input((3, 15), low=-20, high=20)], type)], "float32")


@case(type=_QUANTIZED, seeds=2, accelerated=True)
def quantize(m: ModelBuilder, type: str) -> None:
    m.op("QUANTIZE", [m.input((3, 67), low=-3, high=3)], type)


@case(type=_QUANTIZED, axis=[0, 1, 2])
def quantize_per_axis(m: ModelBuilder, type: str, axis: int) -> None:
    shape = (2, 3, 18)
    zero_points = m.rng.integers(0, 1 if type == "qint16" else 100, shape[axis])
    m.op("QUANTIZE", [m.input(shape)], m.tensor(type, shape, axis=axis, zero_point=zero_points))


@case(type=["qint4", "quint4"], accelerated=True)
def quantize_to_four_bits(m: ModelBuilder, type: str) -> None:
    m.op("DEQUANTIZE", [m.op("QUANTIZE", [m.input((3, 14), low=-5, high=5)], type)], "float32")


@case(source=["qint8", "quint8"], target=_QUANTIZED[:2], seeds=2)
@case(source=["quint8"], target=["qint16"])
@case(source=["qint16"], target=["qint8", "qint16", "qint32"])
@case(source=["qint32"], target=["qint8", "qint16"])
def requantize(m: ModelBuilder, source: str, target: str) -> None:
    x = m.input((3, 67), source, low=-2, high=2, scale=1e-5 if source == "qint32" else None)
    m.op("QUANTIZE", [x], m.tensor(target, scale=1e-4 if target == "qint32" else None))


@case(tolerance="exact", accelerated=True)
def requantize_flips_the_sign_bit(m: ModelBuilder) -> None:
    x = m.input(np.arange(256), "quint8", scale=0.1, zero_point=131)
    m.op("QUANTIZE", [m.op("QUANTIZE", [x], m.tensor("qint8", scale=0.1, zero_point=3))], x)


@case(type=[*_QUANTIZED, "float16"], accelerated="CpuAcc")
def dequantize(m: ModelBuilder, type: str) -> None:
    m.op("DEQUANTIZE", [m.input((3, 67), type)], "float32")


@case(type=["qint8", "quint8"], axis=[0, 1, 2])
def dequantize_per_axis(m: ModelBuilder, type: str, axis: int) -> None:
    shape = (3, 4, 5)
    m.op("DEQUANTIZE", [m.input(shape, type, axis=axis, zero_point=m.rng.integers(0, 99, shape[axis]))], "float32")


@case(type=["qint8", "qint4", "quint4", "qint2"], axis=[None, 0], accelerated=True)
@case(type=["float16"], axis=[None], accelerated=True)
def dequantize_weights(m: ModelBuilder, type: str, axis: int | None) -> None:
    m.op("ADD", [m.input((3, 7)), m.op("DEQUANTIZE", [m.constant((3, 7), type, axis=axis)], "float32")])


@case(type=["qint8", "qint4"], accelerated=True)
def dequantize_blocks(m: ModelBuilder, type: str) -> None:
    """LiteRT reads the scales of blocks only in the operators that multiply by them."""
    weights = m.constant((3, 64), type, block_size=16)
    m.op("ADD", [m.input((3, 64)), m.op("DEQUANTIZE", [weights], "float32")])
    assert weights.data is not None and weights.quantization
    real = weights.data.reshape(3, 4, 16) * weights.quantization.scales[..., None]
    m.oracle = lambda x: x + real.reshape(3, 64)


@case(bounds=[(-6, 6), (0, 1), (-0.9, 0.37), (0.5, 2), (-3, -1)], bits=[4, 8, 16], accelerated="CpuAcc")
def fake_quant(m: ModelBuilder, bounds: tuple[float, float], bits: int) -> None:
    m.op("FAKE_QUANT", [m.input((3, 41), low=-7, high=7)], min=bounds[0], max=bounds[1], num_bits=bits)
