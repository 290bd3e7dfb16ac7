"""The four LSTM layers, against the equations in real numbers, one cell at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armpy import ConstTensor, LstmDescriptor, LstmInputParams, QLstmDescriptor, QuantizedLstmInputParams
from armpy.conformance.calls import Call, Rng, encoded, layer_case, real, sample, tensor
from armpy.value import Array

BATCH, STEPS, FEATURES, UNITS, PROJECTED = 2, 3, 5, 7, 4
GATES = ("Input", "Forget", "Cell", "Output")
BIASES = dict(zip(GATES, ("m_InputGateBias", "m_ForgetGateBias", "m_CellBias", "m_OutputGateBias"), strict=True))
VARIANTS = ["plain", "Cifg", "Peephole", "Projection", "LayerNorm", "Cifg+Peephole+Projection+LayerNorm+clip"]
ACTIVATIONS: dict[int, Callable[[float], float]] = {
    0: lambda x: x,
    1: lambda x: max(x, 0),
    3: lambda x: min(max(x, 0), 6),
    4: math.tanh,
    6: lambda x: 1 / (1 + math.exp(-x)),
}
HIDDEN_SCALE = 1 / 120
INTEGER_STEPS = 3
"""Integer layers round at each stage, and the oracle only between steps."""


def describe(variant: str, **fields: Any) -> LstmDescriptor:
    flags = {f"m_{name}Enabled": name in variant for name in ("Cifg", "Peephole", "Projection", "LayerNorm")}
    clips = {"m_ClippingThresCell": 0.5, "m_ClippingThresProj": 0.25} if "clip" in variant else {}
    return LstmDescriptor(m_ActivationFunc=4).replace(**flags, **clips, **fields)


def describe_int8(variant: str, **fields: Any) -> LstmDescriptor:
    scales = {f"m_{gate}IntermediateScale": 2e-4 + 5e-5 * index for index, gate in enumerate(GATES)}
    return describe(variant, m_HiddenStateScale=HIDDEN_SCALE, m_HiddenStateZeroPoint=-3, **scales, **fields)


def output_size(d: LstmDescriptor) -> int:
    return PROJECTED if d.m_ProjectionEnabled else UNITS


def draw_params(rng: Rng, d: LstmDescriptor, matrices: str, peepholes: str, rest: str) -> LstmInputParams:
    """Every tensor, of these types, whether or not the descriptor enables it."""
    kinds = {"m_ProjectionWeights": ((output_size(d), UNITS), matrices), "m_ProjectionBias": ((output_size(d),), rest)}
    for gate in GATES:
        kinds[f"m_InputTo{gate}Weights"] = (UNITS, FEATURES), matrices
        kinds[f"m_RecurrentTo{gate}Weights"] = (UNITS, output_size(d)), matrices
        kinds[f"m_CellTo{gate}Weights"] = (UNITS,), peepholes
        kinds[f"m_{gate}LayerNormWeights"] = kinds[BIASES[gate]] = (UNITS,), rest
    del kinds["m_CellToCellWeights"]
    drawn = {name: sample(rng, *kind, -0.5, 0.5, symmetric=True, constant=True) for name, kind in kinds.items()}
    return LstmInputParams(**drawn)


def draw_bias(rng: Rng, count: int, scale: float) -> ConstTensor:
    return tensor((rng.uniform(-0.5, 0.5, count) / scale).astype(np.int32), scale)


def oracle_step(d: LstmDescriptor, w: dict[str, Array], x: Array, h: Array, c: Array) -> tuple[list[float], ...]:
    """One step for one row of the batch."""
    sigmoid, activation = ACTIVATIONS[6], ACTIVATIONS[d.m_ActivationFunc]

    def gate(name: str, cell: Any, function: Callable[[float], float]) -> list[float]:
        sums = [w[f"m_InputTo{name}Weights"][u] @ x + w[f"m_RecurrentTo{name}Weights"][u] @ h for u in range(UNITS)]
        if d.m_PeepholeEnabled and name != "Cell":
            sums = [sums[u] + w[f"m_CellTo{name}Weights"][u] * cell[u] for u in range(UNITS)]
        if d.m_LayerNormEnabled:
            deviation = np.std(sums) or 1
            sums = [(sums[u] - np.mean(sums)) / deviation * w[f"m_{name}LayerNormWeights"][u] for u in range(UNITS)]
        return [function(sums[u] + w[BIASES[name]][u]) for u in range(UNITS)]

    def clipped(values: list[float], limit: float) -> list[float]:
        return [min(max(value, -limit), limit) if limit else value for value in values]

    f, g = gate("Forget", c, sigmoid), gate("Cell", c, activation)
    i = [1 - each for each in f] if d.m_CifgEnabled else gate("Input", c, sigmoid)
    new_c = clipped([f[u] * c[u] + i[u] * g[u] for u in range(UNITS)], d.m_ClippingThresCell)
    o = gate("Output", new_c, sigmoid)
    new_h = [o[u] * (activation(new_c[u]) if d.m_ActivationFunc else g[u]) for u in range(UNITS)]
    if d.m_ProjectionEnabled:
        bias = w.get("m_ProjectionBias", np.zeros(PROJECTED))
        new_h = clipped(
            [w["m_ProjectionWeights"][n] @ new_h + bias[n] for n in range(PROJECTED)], d.m_ClippingThresProj
        )
    return new_h, new_c


def oracle(d: LstmDescriptor, params: QuantizedLstmInputParams, inputs: list[ConstTensor]) -> list[ConstTensor]:
    """The output state, the cell state and the result."""
    w = {name: real(value) for name, value in params.fields().items() if value is not None}
    x, h, c = map(real, inputs)
    result = np.empty((*x.shape[:-1], h.shape[1]))
    for row in range(BATCH):
        for step in range(STEPS if x.ndim == 3 else 1):
            place = (row,) if x.ndim == 2 else (step, row) if d.m_TimeMajor else (row, step)
            h[row], c[row] = oracle_step(d, w, x[place], h[row], c[row])
            result[place] = h[row]
    return [encoded(h, inputs[1]), encoded(c, inputs[2]), encoded(result, inputs[1])]


def input_shape(d: LstmDescriptor, sequence: bool) -> tuple[int, ...]:
    return (
        (BATCH, FEATURES) if not sequence else (STEPS, BATCH, FEATURES) if d.m_TimeMajor else (BATCH, STEPS, FEATURES)
    )


def draw_inputs(rng: Rng, d: LstmDescriptor, type: str, sequence: bool) -> list[ConstTensor]:
    shapes = (input_shape(d, sequence), (BATCH, output_size(d)), (BATCH, UNITS))
    return [sample(rng, shape, type) for shape in shapes]


def draw_int8(rng: Rng, d: LstmDescriptor, sequence: bool) -> tuple[LstmInputParams, list[ConstTensor]]:
    # A clipped projection is compared with its stored value, so it needs a zero point of 0.
    space = (1 / 100, 0 if d.m_ClippingThresProj else 5) if d.m_ProjectionEnabled else (HIDDEN_SCALE, -3)
    x = sample(rng, input_shape(d, sequence), "int8")
    h = tensor(rng.integers(-100, 100, (BATCH, output_size(d)), np.int8), *space)
    c = tensor(rng.integers(-500, 500, (BATCH, UNITS), np.int16), 2.0**-9)
    params = draw_params(rng, d, "int8", "int16", "int16")
    scales = {name: value.GetInfo().GetQuantizationScale() for name, value in params.fields().items()}
    for gate in GATES:
        product_scale = x.GetInfo().GetQuantizationScale() * scales[f"m_InputTo{gate}Weights"]
        scale = scales[f"m_{gate}LayerNormWeights"] / 1024 if d.m_LayerNormEnabled else product_scale
        setattr(params, BIASES[gate], draw_bias(rng, UNITS, scale))
    params.m_ProjectionBias = draw_bias(rng, output_size(d), scales["m_ProjectionWeights"] * HIDDEN_SCALE)
    return params, [x, h, c]


@layer_case(variant=VARIANTS, activation=[4], type=["float32"])
@layer_case(variant=["plain"], activation=[0, 1, 3, 6], type=["float32"])
@layer_case(variant=["plain", VARIANTS[-1]], activation=[4], type=["float16", "int16"])
def lstm(rng: Rng, variant: str, activation: int, type: str) -> Call:
    d = describe(variant, m_ActivationFunc=activation)
    params, inputs = draw_params(rng, d, type, type, type), draw_inputs(rng, d, type, sequence=False)
    if "clip" in variant:
        params.m_ProjectionBias = None
    scratch = encoded(np.zeros((BATCH, UNITS * (3 if d.m_CifgEnabled else 4))), inputs[1])
    return Call("AddLstmLayer", d, params, inputs=inputs, expected=[scratch, *oracle(d, params, inputs)])


@layer_case(variant=VARIANTS, time_major=[False, True], weights=["float32"], accelerated="CpuAcc")
@layer_case(variant=["plain", VARIANTS[-1]], time_major=[False], weights=["int8"], accelerated="CpuAcc")
def sequence_lstm(rng: Rng, variant: str, time_major: bool, weights: str) -> Call:
    d = describe(variant, m_TimeMajor=time_major)
    params, inputs = draw_params(rng, d, weights, weights, "float32"), draw_inputs(rng, d, "float32", sequence=True)
    return Call("AddUnidirectionalSequenceLstmLayer", d, params, inputs=inputs, expected=oracle(d, params, inputs))


@layer_case(variant=["plain", VARIANTS[-1]], time_major=[False, True], accelerated="CpuAcc")
def int8_sequence_lstm(rng: Rng, variant: str, time_major: bool) -> Call:
    d = describe_int8(variant, m_TimeMajor=time_major)
    params, inputs = draw_int8(rng, d, sequence=True)
    expected = oracle(d, params, inputs)
    return Call("AddUnidirectionalSequenceLstmLayer", d, params, inputs=inputs, expected=expected, steps=INTEGER_STEPS)


@layer_case(variant=VARIANTS, accelerated="CpuAcc")
def qlstm(rng: Rng, variant: str) -> Call:
    d = describe_int8(variant)
    params, inputs = draw_int8(rng, d, sequence=False)
    shared = {name: value for name, value in d.fields().items() if name in QLstmDescriptor().fields()}
    descriptor = QLstmDescriptor(d.m_ClippingThresCell, d.m_ClippingThresProj, **shared)
    expected = oracle(d, params, inputs)
    return Call("AddQLstmLayer", descriptor, params, inputs=inputs, expected=expected, steps=INTEGER_STEPS)


@layer_case(seeds=2, accelerated="CpuAcc")
def quantized_lstm(rng: Rng) -> Call:
    def draw(shape: tuple[int, int], scale: float, zero_point: int) -> ConstTensor:
        return tensor(rng.integers(0, 256, shape, np.uint8), scale, zero_point)

    matrices = [draw((UNITS, columns), 0.004, 110) for columns in (FEATURES, UNITS) for _ in GATES]
    params = QuantizedLstmInputParams(*matrices, *(draw_bias(rng, UNITS, 0.004 / 128) for _ in GATES))
    x, h = draw((BATCH, FEATURES), 1 / 128, 128), draw((BATCH, UNITS), 1 / 128, 128)
    c = tensor(rng.integers(-3000, 3000, (BATCH, UNITS), np.int16), 2.0**-11)
    new_h, new_c, _ = oracle(describe("plain"), params, [x, h, c])
    return Call("AddQuantizedLstmLayer", params, inputs=[x, c, h], expected=[new_c, new_h], steps=INTEGER_STEPS)
