"""Operators that combine the elements along some axes."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

_QUANTIZED = ["qint8", "quint8", "qint16"]
_NUMERIC = ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]
_SEARCHES = ["ARG_MAX", "ARG_MIN"]


def _reduce(m: ModelBuilder, code: str, type: str, shape: tuple[int, ...], axes: list[int], keep: bool) -> None:
    reach = 20 if code == "SUM" else 2
    output = m.tensor(type, low=-reach, high=reach) if code in ("MEAN", "SUM") else None
    m.op(code, [m.input(shape, type), np.array(axes, np.int32)], output, keep_dims=keep)


@case(code=_NUMERIC, type=["float32", "int32", "int64"], keep=[False, True])
@case(code=["MEAN", "REDUCE_MAX", "REDUCE_MIN"], type=_QUANTIZED, keep=[False, True])
@case(code=["SUM"], type=_QUANTIZED, keep=[False, True], kernels="builtin")  # the reference reads all as uint8
@case(code=["REDUCE_ANY", "REDUCE_ALL", "REDUCE_MAX"], type=["bool"], keep=[False, True])
def random_axes(m: ModelBuilder, code: str, type: str, keep: bool) -> None:
    if (code, type) == ("SUM", "float32"):  # a tone's sum is nothing but rounding
        m.patterns = ("silence", "ramp", "constant", "spike")
    for rank in (1, 3, 4, 6):
        axes = m.rng.integers(-rank, rank, m.rng.integers(1, 4)).tolist()
        _reduce(m, code, type, m.shape(rank, high=4), axes, keep)


@case(type=["float32", *_QUANTIZED], axes=[[1, 2], [-1], [0], [1], [0, 1, 2, 3]], keep=[False, True], accelerated=True)
def mean_of_a_feature_map(m: ModelBuilder, type: str, axes: list[int], keep: bool) -> None:
    x = m.input((2, 7, 9, 35), type, low=-1, high=5)
    m.op("MEAN", [x, axes], m.tensor(type, low=0, high=4), keep_dims=keep)


@case(code=_NUMERIC, accelerated=True)
def no_axes(m: ModelBuilder, code: str) -> None:
    _reduce(m, code, "float32", (2, 3), [], False)
    _reduce(m, code, "float32", (), [0], True)


@case(code=_NUMERIC, type=["float32", "int32"], axis=[0, 1])
def empty_input(m: ModelBuilder, code: str, type: str, axis: int) -> None:
    _reduce(m, code, type, (3, 0), [axis], False)
    if type == "float32" and code in ("REDUCE_MAX", "REDUCE_MIN"):  # LiteRT's reference stops short of infinity
        m.outputs[0].shape, m.kernels = (3 * axis,), "xnnpack"


@case(type=["qint8", "qint16"], axes=[[1], [0, 2]])
def quantized_product(m: ModelBuilder, type: str, axes: list[int]) -> None:
    m.op("REDUCE_PROD", [m.input((2, 3, 2, 30), type), axes], m.tensor(type, low=-9, high=9))


@case(code=_NUMERIC[:4])
def sixty_four_bits_stay_exact(m: ModelBuilder, code: str) -> None:
    m.op(code, [m.input(m.rng.integers(-(2**60), 2**60, (5, 3))), [1]])


@case()
def mean_of_large_integers(m: ModelBuilder) -> None:
    m.op("MEAN", [m.input((4, 9), "int32", low=2**30, high=2**31 - 1), [1]])


@case(code=["MEAN", "REDUCE_MAX", "CUMSUM"], accelerated="CpuAcc")
def resized_with_a_computed_axis(m: ModelBuilder, code: str) -> None:
    m.op(code, [m.input((2, 3, 4), later=[(5, 2, 3)]), m.input(0, later=[-1, 1])])


@case(code=_SEARCHES, type=["float32", "qint8", "quint8", "int32", "bool"], index=["int32", "int64"])
def search(m: ModelBuilder, code: str, type: str, index: str) -> None:
    x = m.input((3, 4, 37), type)
    for axis in (0, 1, -1):
        m.op(code, [x, np.array([axis], index)], index, output_type=index)


@case(code=_SEARCHES, type=["float32", "int8"], accelerated=True)
def search_takes_the_first_of_equals(m: ModelBuilder, code: str, type: str) -> None:
    m.op(code, [m.input(m.rng.integers(0, 3, (6, 40)).astype(type)), 1], "int32", output_type="int32")
    m.op(code, [m.input(np.ones(5, type)), 0], "int32", output_type="int32")


@case(type=["float32", "int32", "int64"], exclusive=[False, True], reverse=[False, True])
def cumsum(m: ModelBuilder, type: str, exclusive: bool, reverse: bool) -> None:
    x = m.input((3, 1, 4, 5), type)
    for axis in (0, 1, 2, -1):
        m.op("CUMSUM", [x, axis], exclusive=exclusive, reverse=reverse)
