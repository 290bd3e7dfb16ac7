"""Matrix products."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.gemm_operands import ACTIVATIONS, SCHEMES, operands
from armpy.value import Shape

_MAIN = ("float32", "uint8", "int8_per_channel", "16x8", "dynamic_per_channel")


@case(scheme=SCHEMES, bias=(False, True), keep_num_dims=(False, True))
def fully_connected(model: ModelBuilder, scheme: str, bias: bool, keep_num_dims: bool) -> None:
    inputs, outputs = model.shape(2, 2, 70)
    given = operands(model, scheme, (*model.shape(2), inputs), (outputs, inputs))
    options: dict[str, Any] = {
        "keep_num_dims": keep_num_dims,
        "fused_activation_function": model.rng.choice(ACTIVATIONS),
    }
    model.op("FULLY_CONNECTED", [*given[:2], given.bias if bias else None], given.output, **options, **given.options)


@case(scheme=_MAIN, x=((24,), (2, 3, 4), (2, 2, 3, 8), (37, 24), (0, 24)), accelerated="CpuAcc")
def fully_connected_reads_any_shape_as_rows(model: ModelBuilder, scheme: str, x: Shape) -> None:
    given = operands(model, scheme, x, (19, 24))
    model.op("FULLY_CONNECTED", given[:3], given.output)


@case(scheme=("float32", "uint8", "int8", "int8_per_channel", "16x8"), runs=2)
def fully_connected_with_weights_given_at_run_time(model: ModelBuilder, scheme: str) -> None:
    given = operands(model, scheme, (3, 21), (10, 21), constant=False)
    model.op("FULLY_CONNECTED", [given.x, given.weights, model.input((10,), given.bias, low=-1, high=1)], given.output)


@case(
    spec=("cint2_fp32_int4_e8m0_drq", "int2_fp32_int4_e8m0_drq"),
    dilation=(0, 1.5),
    x=((1, 512), (2, 5, 512), (4, 256), (0, 512)),
    accelerated="CpuAcc",
)
def fully_connected_with_a_quant_spec(model: ModelBuilder, spec: str, dilation: float, x: Shape) -> None:
    source, weights = model.input(x), model.constant((70, 512), "qint2", axis=0)
    options: dict[str, Any] = {
        "quant_spec": flexbuffers.Dumps({"spec": spec, "act_dilation": dilation}),
        "keep_num_dims": len(x) == 3,
        "fused_activation_function": "RELU" if dilation else "NONE",
    }
    model.op("FULLY_CONNECTED", [source, weights, model.constant((70,)) if dilation else None], **options)


@case(accelerated="CpuAcc")
def a_quant_spec_scales_each_block_apart(model: ModelBuilder) -> None:
    """Loud and quiet blocks alternate, and only the quiet ones have weights. Some steps are ties."""
    x = model.rng.integers(-17, 18, (6, 4, 2, 32)) * np.array([[2.0**-4], [2.0**9]])
    weights = model.random((300, 4, 2, 32), "qint2") * np.array([[1], [0]])
    inputs = [model.input(x.reshape(6, -1), "float32"), model.constant(weights.reshape(300, -1), "qint2", axis=0), None]
    model.op(
        "FULLY_CONNECTED",
        inputs,
        quant_spec=flexbuffers.Dumps({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 1.5}),
    )


@case(type=("int8", "uint8"), depth=(258, 259, 4099), accelerated=True)
def largest_sums_do_not_saturate(model: ModelBuilder, type: str, depth: int) -> None:
    limits = np.iinfo(type)
    extremes = np.array([[limits.min + (type == "int8")], [limits.max]], type).repeat(depth, axis=1)
    x = model.input(extremes, scale=1, zero_point=limits.min)
    weights = model.constant(extremes, scale=1, zero_point=0)
    model.op("FULLY_CONNECTED", [x, weights, None], model.tensor(type, scale=depth * 300, zero_point=0))


@case(accelerated="CpuAcc")
def output_steps_finer_than_the_products_need_no_bias(model: ModelBuilder) -> None:
    x, weights = (
        make((3, 8), "qint8", scale=1, zero_point=0, low=-2, high=2) for make in (model.input, model.constant)
    )
    model.op("FULLY_CONNECTED", [x, weights, None], model.tensor("qint8", scale=0.25, zero_point=0))


@case(asymmetric=(False, True), accelerated=True)
def dynamic_range_applies_a_fused_tanh(model: ModelBuilder, asymmetric: bool) -> None:
    x, weights, *_ = operands(model, "dynamic", (3, 16), (9, 16))
    model.oracle = lambda x: np.tanh(x @ weights.value.decode(np.asarray(weights.data)).T)
    options: dict[str, Any] = {"fused_activation_function": "TANH", "asymmetric_quantize_inputs": asymmetric}
    model.op("FULLY_CONNECTED", [x, weights, None], **options)


@case(tolerance="dynamic-range", accelerated=True)
def dynamic_range_weights_labelled_uint8_are_signed(model: ModelBuilder) -> None:
    signed = model.random((5, 16), "int8")
    weights = model.constant(signed.view(np.uint8), scale=0.02, zero_point=0)
    model.oracle = lambda x: x @ (signed.T * np.float32(0.02))
    model.op("FULLY_CONNECTED", [model.input((3, 16)), weights, None])


@case(block_size=(32, 64), rows=(1, 7), tolerance="dynamic-range", accelerated=True)
def blockwise_weights(model: ModelBuilder, block_size: int, rows: int) -> None:
    weights = model.constant((12, 128), "qint4", block_size=block_size)
    model.op("FULLY_CONNECTED", [model.input((rows, 128)), weights, model.constant((12,))])


@case(rows=(1, 4), shuffled=(False, True), accelerated="CpuAcc")
def uint8_to_int16(model: ModelBuilder, rows: int, shuffled: bool) -> None:
    x = model.input((rows, 32), "uint8", scale=1 / 128, zero_point=128)
    weights = model.constant((8, 32), "uint8", scale=1 / 128, zero_point=128, low=-0.99, high=0.99)
    outputs = [model.tensor("int16", scale=1 / 4096), model.tensor("uint8", (rows, 32))][: 1 + shuffled]
    model.op("FULLY_CONNECTED", [x, weights, model.bias(x, weights, 8)], outputs, weights_format=int(shuffled))
    model.output(outputs[0])


def _operand_shapes(model: ModelBuilder, batches: tuple[Shape, Shape], adj_x: bool, adj_y: bool) -> tuple[Shape, Shape]:
    rows, depth, columns = model.shape(3, 2, 36)
    x, y = (rows, depth), (depth, columns)
    return batches[0] + (x[::-1] if adj_x else x), batches[1] + (y[::-1] if adj_y else y)


@case(
    types=(("float32", "float32"), ("qint8", "qint8"), ("qint16", "qint16"), ("qint16", "qint8")),
    adj_x=(False, True),
    adj_y=(False, True),
    constant=(False, True),
    accelerated=True,
)
def batch_matmul(model: ModelBuilder, types: tuple[str, str], adj_x: bool, adj_y: bool, constant: bool) -> None:
    batch = model.shape(2, 1, 3)
    x_shape, y_shape = _operand_shapes(model, (batch, batch), adj_x, adj_y)
    y = (model.constant if constant else model.input)(y_shape, types[1], symmetric=types[0] == "qint16")
    output = model.tensor(types[0], low=-12, high=12)
    model.op("BATCH_MATMUL", [model.input(x_shape, types[0]), y], output, adj_x=adj_x, adj_y=adj_y)


@case(
    type=("float32", "qint8"),
    batches=(((), ()), ((3,), ()), ((), (2, 2)), ((2, 1, 3), (4, 1)), ((1,), (3,))),
    accelerated=True,
)
def batch_matmul_broadcasts(model: ModelBuilder, type: str, batches: tuple[Shape, Shape]) -> None:
    x, y = (model.input(shape, type) for shape in _operand_shapes(model, batches, False, False))
    model.op("BATCH_MATMUL", [x, y], model.tensor(type, low=-12, high=12))


@case(adj_y=(False, True), batch=((), (2,)), tolerance="dynamic-range")
def batch_matmul_with_dynamic_range(model: ModelBuilder, adj_y: bool, batch: Shape) -> None:
    x, y = _operand_shapes(model, ((2,), batch), False, adj_y)
    model.op("BATCH_MATMUL", [model.input(x), model.constant(y, "qint8", symmetric=True)], adj_y=adj_y)


@case(type=("int8", "qint8"))
def batch_matmul_into_int32(model: ModelBuilder, type: str) -> None:
    x, y = (model.input(shape, type, symmetric=True) for shape in ((2, 3, 9), (2, 9, 4)))
    model.op("BATCH_MATMUL", [x, y], "int32")
