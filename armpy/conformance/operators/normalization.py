"""Normalization operators."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.activation import unit_output


@case(type=["float32", "qint8", "quint8"], shape=[(7,), (3, 130), (2, 3, 4, 17)], accelerated=True)
def l2_normalization(m: ModelBuilder, type: str, shape: tuple[int, ...]) -> None:
    m.op("L2_NORMALIZATION", [m.input(shape, type)], unit_output(m, type, signed=True))


@case(type=["float32", "qint8"], accelerated=True)
def l2_normalization_of_almost_nothing(m: ModelBuilder, type: str) -> None:
    x = m.input([[0, 0, 0], [1, 0, -1]], type, scale=1e-8, zero_point=0) if type == "qint8" else m.input([0, 1e-8])
    m.op("L2_NORMALIZATION", [x], unit_output(m, type, signed=True))


@case(
    radius=[0, 2, 20], beta=[0.5, 0.75], kernels="builtin", accelerated="CpuAcc"
)  # the reference's window is one channel short
def local_response_normalization(m: ModelBuilder, radius: int, beta: float) -> None:
    m.op("LOCAL_RESPONSE_NORMALIZATION", [m.input((2, 3, 2, 11))], radius=radius, bias=1.5, alpha=0.3, beta=beta)
