"""Operators that build a tensor from a pattern."""

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.operators.shape import copies, exact


@copies(type=["int32", "int64", "float32"], bounds=[(0, 5, 1), (7, -4, -3), (2, 2, 1)])
@copies(type=["float32"], bounds=[(0, 1, 0.1), (0.3, 900, 0.7)])
@copies(type=["int64"], bounds=[(2**60, 2**60 + 9, 2)])
def progression(m: ModelBuilder, type: str, bounds: tuple[float, float, float]) -> None:
    m.op("RANGE", [np.array(bound, type) for bound in bounds])


@exact()
def progression_to_a_computed_limit(m: ModelBuilder) -> None:
    m.op("RANGE", [1, m.input(4, later=[9, 1]), 2])


@exact(type=["float32", "int8", "uint8", "int32", "int64", "bool"], axis=[-1, 0, 1], accelerated="CpuAcc")
def one_hot(m: ModelBuilder, type: str, axis: int) -> None:
    indices = m.input(m.shape(2), "int32" if axis else "int64", low=-1, high=4)
    m.op("ONE_HOT", [indices, 4, m.input(1, type), m.constant(0 if type == "bool" else 7, type)], type, axis=axis)


@exact(accelerated="CpuAcc")
def one_hot_of_a_scalar_with_a_computed_depth(m: ModelBuilder) -> None:
    m.op("ONE_HOT", [m.input(2), m.input(3, later=[0, 5]), 1.0, -1.0], "float32", axis=-1)


@copies(type=["float32", "qint8", "quint8", "int16", "int32", "int64"], rank=[1, 3])
def matrix_diag(m: ModelBuilder, type: str, rank: int) -> None:
    m.op("MATRIX_DIAG", [m.input(m.shape(rank), type)])


@copies(type=["float32", "qint8", "int64"], shape=[(3, 3), (2, 2, 5), (2, 3, 4, 2)])
def matrix_set_diag(m: ModelBuilder, type: str, shape: tuple[int, ...]) -> None:
    x = m.input(shape, type)
    m.op("MATRIX_SET_DIAG", [x, m.input((*shape[:-2], min(shape[-2:])), x)])
