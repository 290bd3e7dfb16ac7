"""Files that record the wrong type for an output whose type the operator decides."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case


@case(code=["ADD", "SUB", "MAXIMUM", "FLOOR_MOD", "BITWISE_XOR", "SQUARED_DIFFERENCE", "LESS"])
def recorded_as_float(m: ModelBuilder, code: str) -> None:
    result = m.op(code, [m.input((4,), "int32"), m.input((4,), "int32", low=1)], "float32")
    m.op("EXPAND_DIMS", [result, 0], "float32")


@case()
def quantized_but_recorded_as_float(m: ModelBuilder) -> None:
    x = m.input((6,), "quint8")
    m.op("ADD", [m.op("ADD", [x, x], m.tensor("float32", scale=2 * x.scale, zero_point=128)), x], x)


@case(code=["ARG_MAX", "ARG_MIN", "SHAPE"], types=[("int32", "int64"), ("int64", "int32")])
def an_option_overrides_the_recorded_type(m: ModelBuilder, code: str, types: tuple[str, str]) -> None:
    chosen, recorded = types
    if code == "SHAPE":
        m.op(code, [m.input((3, 4))], recorded, out_type=chosen)
    else:
        m.op(code, [m.input((3, 4)), 1], recorded, output_type=chosen)
