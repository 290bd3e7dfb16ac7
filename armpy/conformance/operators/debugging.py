"""The quantization debugger's operator."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case


@case(type=["qint8", "quint8", "qint16", "float16"])
def numeric_verify_gives_differences(m: ModelBuilder, type: str) -> None:
    m.op("NumericVerify", [m.input((2, 5), type), m.input((2, 5))], "float32", tolerance=5.0, log_if_failed=False)


@case()
def numeric_verify_within_its_tolerance(m: ModelBuilder) -> None:
    stored = m.input([-3, 0, 7], "int8", scale=0.5, zero_point=1)
    m.op("NumericVerify", [stored, m.input([-2.2, -0.5, 3.4])], "float32", tolerance=1.0, log_if_failed=True)
