"""Recurrent operators. Integer forms must equal LiteRT's, because an error in one step feeds into the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.tensors import Tensor

VARIANTS = [
    "plain",
    "cifg",
    "peephole",
    "projection",
    "norm",
    "cifg+peephole+projection+norm+clip",
    "projection+bias+clip",
]
ACTIVATIONS = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"]
CODES = {"step": "LSTM", "time-major": "UNIDIRECTIONAL_SEQUENCE_LSTM", "batch-major": "UNIDIRECTIONAL_SEQUENCE_LSTM"}
STATEFUL: dict[str, Any] = {"tolerance": "recurrent", "runs": 3}
EXACT: dict[str, Any] = STATEFUL | {"steps": 0}
HYBRID: dict[str, Any] = {"tolerance": "dynamic-range", "runs": 3}


class Sizes(NamedTuple):
    steps: int
    batch: int
    features: int
    units: int
    outputs: int

    def sequence(self, order: str) -> tuple[int, ...]:
        leading = {"step": (), "time-major": (self.steps,)}
        shape = (*leading[order], self.batch) if order in leading else (self.batch, self.steps)
        return (*shape, self.features)


def draw_sizes(m: ModelBuilder, variant: str = "") -> Sizes:
    features, units = m.shape(2, 6, 40)
    outputs = m.shape(1, 2, units - 1)[0] if "projection" in variant else units
    return Sizes(m.shape(1, 2, 5)[0], m.shape(1, 1, 3)[0], features, units, outputs)


def matrix(m: ModelBuilder, shape: tuple[int, ...], type: str) -> Tensor:
    """Weights that keep a gate's sum within the steep part of its activation."""
    reach = 1.5 / shape[-1] ** 0.5
    return m.constant(shape, type, low=-reach, high=reach, symmetric=True)


def cell_tensors(m: ModelBuilder, sizes: Sizes, variant: str, type: str, integer: bool = False) -> list[Tensor | None]:
    """The 17 tensors of an LSTM cell, in TFLite's order. `variant` names its features, joined by +."""
    features = variant.split("+")
    _, _, inputs, units, outputs = sizes

    def per_gate(make: Any, count: int = 4) -> list[Tensor | None]:
        return [None if "cifg" in features else make(), *(make() for _ in range(count - 1))]

    def bias(count: int) -> Tensor:
        return m.constant((count,), "int32", low=-3000, high=3000) if integer else matrix(m, (count,), "float32")

    def recurrent() -> Tensor:
        return matrix(m, (units,), "float32") if "diagonal" in features else matrix(m, (units, outputs), type)

    def peephole() -> Tensor | None:
        return matrix(m, (units,), "qint16" if integer else type) if "peephole" in features else None

    return [
        *per_gate(lambda: matrix(m, (units, inputs), type)),
        *per_gate(recurrent),
        *per_gate(peephole, 3),
        *per_gate(lambda: bias(units)),
        matrix(m, (outputs, units), type) if "projection" in features else None,
        bias(outputs) if "bias" in features else None,
    ]


def norm_tensors(m: ModelBuilder, sizes: Sizes, variant: str, type: str) -> list[Tensor | None]:
    absent = range(4 if "norm" not in variant else "cifg" in variant)
    return [None if gate in absent else m.constant((sizes.units,), type, low=-1, high=1) for gate in range(4)]


def float_states(m: ModelBuilder, sizes: Sizes) -> list[Tensor]:
    return [m.variable((sizes.batch, sizes.outputs)), m.variable((sizes.batch, sizes.units))]


def lstm_options(order: str, variant: str, activation: str = "TANH") -> dict[str, Any]:
    clips = {"cell_clip": 0.6, "proj_clip": 0.2} if "clip" in variant else {}
    layout = {} if order == "step" else {"time_major": order == "time-major"}
    return {"fused_activation_function": activation, **clips, **layout}


def add_lstm(
    m: ModelBuilder, x: Tensor, sizes: Sizes, order: str, variant: str, type: str = "float32", **options: Any
) -> Tensor:
    tensors = [
        *cell_tensors(m, sizes, variant, type),
        *float_states(m, sizes),
        *norm_tensors(m, sizes, variant, "float32"),
    ]
    result: Tensor = m.op(CODES[order], [x, *tensors], **lstm_options(order, variant) | options)
    return result


@case(order=CODES, variant=VARIANTS, **STATEFUL, accelerated="CpuAcc")
@case(
    order=["time-major", "batch-major"],
    variant=["diagonal", "diagonal+cifg+peephole"],
    **STATEFUL,
    accelerated="CpuAcc",
)
def lstm(m: ModelBuilder, order: str, variant: str) -> None:
    sizes = draw_sizes(m, variant)
    add_lstm(m, m.input(sizes.sequence(order)), sizes, order, variant)


@case(activation=ACTIVATIONS, **STATEFUL, accelerated="CpuAcc")
def lstm_activations(m: ModelBuilder, activation: str) -> None:
    if activation == "NONE":  # on a step of zeros, LiteRT then leaves the recurrent product out of the cell gate
        m.patterns = ("tone", "ramp", "constant")
    sizes = draw_sizes(m)
    add_lstm(m, m.input(sizes.sequence("time-major")), sizes, "time-major", "", fused_activation_function=activation)


@case(
    order=CODES,
    variant=["plain", "cifg+peephole+projection+norm+clip"],
    asymmetric=[False, True],
    **HYBRID,
    accelerated="CpuAcc",
)
@case(order=["batch-major"], variant=["diagonal"], asymmetric=[False], **HYBRID, accelerated="CpuAcc")
def lstm_dynamic_range(m: ModelBuilder, order: str, variant: str, asymmetric: bool) -> None:
    sizes = draw_sizes(m, variant)
    add_lstm(m, m.input(sizes.sequence(order)), sizes, order, variant, "qint8", asymmetric_quantize_inputs=asymmetric)


@case(**STATEFUL, accelerated="CpuAcc")
def lstm_with_twenty_inputs(m: ModelBuilder) -> None:
    sizes = draw_sizes(m)
    tensors = [*cell_tensors(m, sizes, "", "float32"), *float_states(m, sizes)]
    m.op("LSTM", [m.input(sizes.sequence("step")), *tensors], fused_activation_function="TANH")


@case(**STATEFUL)
def lstm_with_weights_given_at_run_time(m: ModelBuilder) -> None:
    sizes = draw_sizes(m, "projection")
    constants = cell_tensors(m, sizes, "peephole+projection+bias", "float32")
    tensors = [m.input(tensor.shape, low=-0.3, high=0.3) for tensor in constants if tensor]
    m.op("LSTM", [m.input(sizes.sequence("step")), *tensors, *float_states(m, sizes)], fused_activation_function="TANH")


@case(order=["time-major", "batch-major"], accelerated="CpuAcc")
def stacked_lstms_with_a_changing_length(m: ModelBuilder, order: str) -> None:
    first = draw_sizes(m)
    second = first._replace(features=first.outputs, units=7, outputs=7)
    x = m.input(first.sequence(order), later=[first._replace(steps=steps).sequence(order) for steps in (9, 9, 1)])
    add_lstm(m, add_lstm(m, x, first, order, ""), second, order, "cifg")


def add_integer_lstm(
    m: ModelBuilder,
    order: str,
    variant: str,
    sizes: Sizes,
    cell_exponent: int,
    output: Tensor,
    spaces: Sequence[Tensor],
) -> None:
    h = m.variable((sizes.batch, sizes.outputs), "qint8", scale=output.scale, zero_point=output.zero_point)
    c = m.variable((sizes.batch, sizes.units), "qint16", scale=2.0**cell_exponent)
    tensors = [
        *cell_tensors(m, sizes, variant, "qint8", integer=True),
        h,
        c,
        *norm_tensors(m, sizes, variant, "qint16"),
    ]
    x = m.input(sizes.sequence(order), "qint8")
    m.op(CODES[order], [x, *tensors], h, intermediates=spaces, **lstm_options(order, variant))


@case(order=CODES, variant=VARIANTS, cell_exponent=[-11], **EXACT, accelerated="CpuAcc")
@case(
    order=["batch-major"],
    variant=["peephole", "norm+clip"],
    cell_exponent=[-15, -14, -13, -12, -10, -9],
    **EXACT,
    accelerated="CpuAcc",
)
def lstm_8x8_16(m: ModelBuilder, order: str, variant: str, cell_exponent: int) -> None:
    sizes = draw_sizes(m, variant)
    if "peephole" in variant and "projection" in variant and order != "batch-major":
        sizes = sizes._replace(batch=1)  # LiteRT would mix up the rows' cells
    gates = [m.tensor("qint16", low=-6, high=6) if "norm" in variant else m.tensor() for _ in range(4)]
    hidden = m.tensor("qint8", low=-0.7, high=1)
    output = m.tensor("qint8", low=-0.6, high=0.7) if "projection" in variant else hidden
    add_integer_lstm(m, order, variant, sizes, cell_exponent, output, [*gates, hidden])


@case(clip=["", "+clip"], seeds=2, **STATEFUL)  # not exact: the last bit of tanh is up to the C library
def lstm_8x8_8(m: ModelBuilder, clip: str) -> None:
    variant = "cifg+projection+bias+norm" + clip
    spaces = [m.tensor(type, low=-3, high=3) for _ in range(4) for type in ("qint16", "qint8", "qint8")]
    add_integer_lstm(m, "step", variant, draw_sizes(m, variant), -15, m.tensor("qint8", low=-0.5, high=0.5), spaces)


@case(state=["variable", "input"], type=["float32", "quint8"], seeds=2, **STATEFUL, accelerated="CpuAcc")
def basic_lstm(m: ModelBuilder, state: str, type: str) -> None:
    _, batch, features, units, _ = draw_sizes(m)
    quantized = type == "quint8"
    narrow: dict[str, Any] = {"type": type, "scale": 1 / 128, "zero_point": 128} if quantized else {}
    cell_type: dict[str, Any] = {"type": "qint16", "scale": 2.0**-11} if quantized else {}
    make = m.variable if state == "variable" else m.input
    x, h, c = m.input((batch, features), **narrow), make((batch, units), **narrow), make((batch, units), **cell_type)
    weights = m.constant((4 * units, features + units), type, low=-0.5, high=0.7)
    sums = m.tensor("qint16", scale=2.0**-12) if quantized else x
    inputs = [x, h, weights, m.bias(x, weights, 4 * units), c]
    m.op("LSTM", inputs, [h, c, x, sums], kernel_type="BASIC", fused_activation_function="TANH")


def auxiliary_input(m: ModelBuilder, sizes: Sizes, order: str, auxiliary: str) -> Tensor | None:
    """With "weighted" both directions add it to their sums. With "backward" it is that direction's own input."""
    return None if auxiliary == "none" else m.input(sizes.sequence(order))


AUXILIARY = ["none", "weighted", "backward"]
ORDERS = ["time-major", "batch-major"]


@case(
    order=ORDERS,
    auxiliary=AUXILIARY,
    merge=[False, True],
    variant=["plain"],
    type=["float32"],
    **STATEFUL,
    accelerated="CpuAcc",
)
@case(
    order=ORDERS,
    auxiliary=["weighted"],
    merge=[False],
    variant=["cifg+peephole+clip", "projection+bias+clip"],
    type=["float32"],
    **STATEFUL,
    accelerated="CpuAcc",
)
@case(
    order=ORDERS,
    auxiliary=["none", "weighted"],
    merge=[True],
    variant=["peephole"],
    type=["qint8"],
    **HYBRID,
    accelerated="CpuAcc",
)
def bidirectional_lstm(m: ModelBuilder, order: str, auxiliary: str, merge: bool, variant: str, type: str) -> None:
    sizes = draw_sizes(m, variant)
    if merge and order == "batch-major":
        sizes = sizes._replace(batch=1)  # LiteRT would write past the end of its state
    extra = sizes._replace(features=sizes.features - 2) if auxiliary == "weighted" else sizes
    extra_weights = [cell_tensors(m, extra, variant, type)[:4] if auxiliary == "weighted" else [None] * 4 for _ in "fb"]
    inputs = [
        m.input(sizes.sequence(order)),
        *(tensor for _ in "fb" for tensor in cell_tensors(m, sizes, variant, type)),
        *(tensor for _ in "fb" for tensor in float_states(m, sizes)),
        auxiliary_input(m, extra, order, auxiliary),
        *extra_weights[0],
        *extra_weights[1],
    ]
    outputs = ["float32"] * (1 if merge else 2)
    m.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, merge_outputs=merge, **lstm_options(order, variant))


def rnn_tensors(m: ModelBuilder, sizes: Sizes, type: str) -> list[Tensor]:
    _, batch, features, units, _ = sizes
    matrices = [matrix(m, (units, features), type), matrix(m, (units, units), type)]
    return [*matrices, m.constant((units,)), m.variable((batch, units))]


@case(order=CODES, activation=["TANH", "RELU"], type=["float32"], **STATEFUL)
@case(order=["step"], activation=["NONE", "RELU_N1_TO_1", "RELU6", "SIGN_BIT"], type=["float32"], **STATEFUL)
@case(order=CODES, activation=["TANH"], type=["qint8"], **HYBRID)
def rnn(m: ModelBuilder, order: str, activation: str, type: str) -> None:
    sizes = draw_sizes(m)
    inputs = [m.input(sizes.sequence(order)), *rnn_tensors(m, sizes, type)]
    m.op(CODES[order].replace("LSTM", "RNN"), inputs, **lstm_options(order, "", activation))


@case(order=ORDERS, auxiliary=AUXILIARY, merge=[False, True], type=["float32"], **STATEFUL, accelerated="CpuAcc")
# LiteRT's time-major dynamic-range kernel runs the sequence once for each of its steps, or crashes.
@case(
    order=["batch-major"],
    auxiliary=["none", "weighted"],
    merge=[False, True],
    type=["qint8"],
    **HYBRID,
    accelerated="CpuAcc",
)
def bidirectional_rnn(m: ModelBuilder, order: str, auxiliary: str, merge: bool, type: str) -> None:
    forward = draw_sizes(m)
    both = (forward, forward._replace(units=forward.units + 3))
    inputs = [
        m.input(forward.sequence(order)),
        *(tensor for sizes in both for tensor in rnn_tensors(m, sizes, type)),
        auxiliary_input(m, forward, order, auxiliary),
        *(matrix(m, (sizes.units, sizes.features), type) if auxiliary == "weighted" else None for sizes in both),
    ]
    outputs = ["float32"] * (1 if merge else 2)
    m.op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, merge_outputs=merge, **lstm_options(order, ""))


@case(
    type=["float32"],
    rank=[1, 3],
    activation=["NONE", "RELU", "TANH"],
    tolerance="recurrent",
    runs=8,
    accelerated="CpuAcc",
)
@case(type=["qint8"], rank=[1, 2], activation=["RELU"], tolerance="dynamic-range", runs=8, accelerated="CpuAcc")
def svdf(m: ModelBuilder, type: str, rank: int, activation: str) -> None:
    memory, batch, features, units, _ = draw_sizes(m)
    weights = [matrix(m, (rank * units, features), type), matrix(m, (rank * units, memory), type)]
    bias = m.constant((units,)) if rank == 1 else None
    inputs = [m.input((batch, features)), *weights, bias, m.variable((batch, rank * units * memory))]
    m.op("SVDF", inputs, rank=rank, fused_activation_function=activation)


@case(rank=[1, 2], memory=[1, 8, 19], tolerance="recurrent", runs=21, steps=0, accelerated="CpuAcc")
def svdf_integer(m: ModelBuilder, rank: int, memory: int) -> None:
    _, batch, features, units, _ = draw_sizes(m)
    state = m.variable((batch, rank * units * memory), "qint16", low=-3, high=3)
    time_weights = m.constant((rank * units, memory), "qint16", scale=2.0**-12, low=-0.4, high=0.4)
    bias = m.constant((units,), "int32", low=-(10**7), high=10**7) if rank == 1 else None
    inputs = [
        m.input((batch, features), "qint8"),
        matrix(m, (rank * units, features), "qint8"),
        time_weights,
        bias,
        state,
    ]
    m.op("SVDF", inputs, m.tensor("qint8"), rank=rank, fused_activation_function="RELU")
