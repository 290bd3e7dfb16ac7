"""Operators that join tensors into one, or split one into several."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.shape import TYPES, copies, exact
from armpy.value import Shape

_NUMBERS = [type for type in TYPES if type != "bool"]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


@copies(type=[*TYPES, "float16", "uint32"], axis=[0, 2, -1])
def concatenation(m: ModelBuilder, type: str, axis: int) -> None:
    first = m.input(m.shape(4), type)
    rest = [m.input(_resized(first.shape, axis, size), first) for size in m.shape(int(m.rng.integers(3)))]
    m.op("CONCATENATION", [first, *rest, m.constant(first.shape, first)], axis=axis)


@case(seeds=4, accelerated=True)
def concatenation_rescales_uint8(m: ModelBuilder) -> None:
    parts = [m.input((3, size, 7), "quint8", low=-reach, high=3 - reach) for size, reach in ((9, 1), (5, 2), (4, 0))]
    m.op("CONCATENATION", parts, parts[0], axis=1)


@copies()
def concatenation_copies_int16_whatever_its_scale(m: ModelBuilder) -> None:
    m.op("CONCATENATION", [m.input((2, 3), "qint16", scale=0.5), m.input((1, 3), "qint16", scale=0.1)])


@copies()
def concatenation_with_empty_repeated_and_resized_inputs(m: ModelBuilder) -> None:
    x = m.input((2, 3), later=[(2, 1)])
    m.op("CONCATENATION", [x, m.input((2, 0), later=[(2, 4)]), x], axis=1)


@copies()
def concatenation_of_scalars(m: ModelBuilder) -> None:
    m.op("RESHAPE", [m.input((6,)), m.op("CONCATENATION", [3, 2])])


@copies(type=[*_NUMBERS, "uint32"], axis=[0, 1, -1])
def pack(m: ModelBuilder, type: str, axis: int) -> None:
    first, count = m.input(m.shape(3), type), int(m.rng.integers(1, 5))
    m.op("PACK", [first, *[m.input(first.shape, first) for _ in range(count - 1)]], axis=axis, values_count=count)


@copies(type=["float32", "qint8", "quint8", "qint16", "int32", "bool"], axis=[0, 1, -1])
def unpack(m: ModelBuilder, type: str, axis: int) -> None:
    x = m.input(m.shape(3), type)
    m.op("UNPACK", [x], [x] * x.shape[axis], axis=axis, num=x.shape[axis])


@copies()
def unpack_to_scalars_and_pack_them(m: ModelBuilder) -> None:
    x = m.input((3,))
    a, b, c = m.op("UNPACK", [x], [x] * 3, num=3)
    m.output(b, m.op("PACK", [c, a], values_count=2))


@copies(type=_NUMBERS, axis=[0, 2, -1])
def split(m: ModelBuilder, type: str, axis: int) -> None:
    count, size = m.shape(2, 1, 4)
    x = m.input(_resized(m.shape(4), axis, count * size), type)
    m.op("SPLIT", [axis, x], [x] * count, num_splits=count)


@copies(type=_NUMBERS, sizes=[[1, 4, 2], [2, -1, 0, 1]])
def split_by_sizes(m: ModelBuilder, type: str, sizes: list[int]) -> None:
    axis = int(m.rng.integers(-3, 3))
    x = m.input(_resized(m.shape(3), axis, 7), type)
    listed = m.constant(sizes, "int64" if -1 in sizes else "int32")
    m.op("SPLIT_V", [x, listed, axis], [x] * len(sizes), num_splits=len(sizes))


@exact()
def split_by_computed_sizes(m: ModelBuilder) -> None:
    x = m.input((4, 6))
    m.op("SPLIT_V", [x, m.input([1, 3], later=[[-1, 2]]), m.input(0, later=[1])], [x, x], num_splits=2)


@case(accelerated=True)
def concatenation_applies_its_fused_activation(m: ModelBuilder) -> None:
    """LiteRT's own kernel refuses one."""
    m.oracle = lambda *parts: np.concatenate(parts).clip(-1, 1)
    m.op("CONCATENATION", [m.input((2, 3)), m.input((4, 3))], fused_activation_function="RELU_N1_TO_1")
