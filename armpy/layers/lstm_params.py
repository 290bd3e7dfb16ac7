"""The descriptors and weights of LSTM layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from armpy.layers.descriptor import Descriptor
from armpy.quantization import Quantization
from armpy.tensor import ConstTensor
from armpy.value import ABSENT, Value


class LstmDescriptor(Descriptor):
    """A clipping threshold of 0 means none. The scales and the zero point are for int8 layers."""

    m_ActivationFunc: int = 1
    """A `CellActivation`: 0 none, 1 ReLu, 3 ReLu6, 4 tanh, 6 sigmoid. Integer layers always use tanh."""
    m_ClippingThresCell: float = 0.0
    m_ClippingThresProj: float = 0.0
    m_CifgEnabled: bool = True
    """Whether the input gate is 1 minus the forget gate, and has no weights."""
    m_PeepholeEnabled: bool = False
    m_ProjectionEnabled: bool = False
    m_LayerNormEnabled: bool = False
    m_TimeMajor: bool = False
    m_InputIntermediateScale: float = 0.0
    """The scale of a gate's sum before layer normalization, as are the next three."""
    m_ForgetIntermediateScale: float = 0.0
    m_CellIntermediateScale: float = 0.0
    m_OutputIntermediateScale: float = 0.0
    m_HiddenStateZeroPoint: int = 0
    m_HiddenStateScale: float = 0.0
    """The scale of the cell's result before projection. With 0 and no projection, the output state's is used."""
    m_Backwards: bool = False
    m_ShortPeephole: bool = False
    """Whether only as many cells as there are outputs have a peephole, as in LiteRT's integer kernel."""
    m_NarrowIntermediates: Sequence[Quantization] = ()
    """Selects TFLite's 8x8_8 arithmetic. For each gate: its sum, its input product and its recurrent product."""


UnidirectionalSequenceLstmDescriptor = LstmDescriptor


class QLstmDescriptor(Descriptor):
    m_CellClip: float = 0.0
    m_ProjectionClip: float = 0.0
    m_CifgEnabled: bool = True
    m_PeepholeEnabled: bool = False
    m_ProjectionEnabled: bool = False
    m_LayerNormEnabled: bool = False
    m_InputIntermediateScale: float = 0.0
    m_ForgetIntermediateScale: float = 0.0
    m_CellIntermediateScale: float = 0.0
    m_OutputIntermediateScale: float = 0.0
    m_HiddenStateZeroPoint: int = 0
    m_HiddenStateScale: float = 0.0


class QuantizedLstmInputParams(Descriptor):
    """The weights that `AddQuantizedLstmLayer` takes, in the order of the layer's input slots from 3 on."""

    m_InputToInputWeights: ConstTensor | None = None
    m_InputToForgetWeights: ConstTensor | None = None
    m_InputToCellWeights: ConstTensor | None = None
    m_InputToOutputWeights: ConstTensor | None = None
    m_RecurrentToInputWeights: ConstTensor | None = None
    m_RecurrentToForgetWeights: ConstTensor | None = None
    m_RecurrentToCellWeights: ConstTensor | None = None
    m_RecurrentToOutputWeights: ConstTensor | None = None
    m_InputGateBias: ConstTensor | None = None
    m_ForgetGateBias: ConstTensor | None = None
    m_CellBias: ConstTensor | None = None
    m_OutputGateBias: ConstTensor | None = None


class LstmInputParams(QuantizedLstmInputParams):
    """The weights that the other three calls take, in the order of their input slots from 3 on."""

    m_CellToInputWeights: ConstTensor | None = None
    m_CellToForgetWeights: ConstTensor | None = None
    m_CellToOutputWeights: ConstTensor | None = None
    m_ProjectionWeights: ConstTensor | None = None
    m_ProjectionBias: ConstTensor | None = None
    m_InputLayerNormWeights: ConstTensor | None = None
    m_ForgetLayerNormWeights: ConstTensor | None = None
    m_CellLayerNormWeights: ConstTensor | None = None
    m_OutputLayerNormWeights: ConstTensor | None = None


WEIGHT_NAMES = tuple(LstmInputParams().fields())
INPUT, FORGET, CELL, OUTPUT = range(4)
GATE_NAMES = ("Input", "Forget", "Cell", "Output")


class Gate(NamedTuple):
    """One gate's tensors. Those that the descriptor does not enable are ABSENT."""

    input_weights: Value
    """[units, features]"""
    recurrent_weights: Value
    """[units, output size], or [units] for a diagonal matrix."""
    bias: Value
    """[units]. It is added after layer normalization."""
    peephole_weights: Value
    norm_weights: Value


class LstmWeights(NamedTuple):
    gates: dict[int, Gate]
    """By INPUT, FORGET, CELL and OUTPUT, in that order. A coupled input gate is left out."""
    projection_weights: Value
    """[output size, units]"""
    projection_bias: Value

    @classmethod
    def of(cls, options: LstmDescriptor, tensors: Sequence[Value]) -> LstmWeights:
        """Sort tensors that come in the order of `WEIGHT_NAMES`."""
        given = dict(zip(WEIGHT_NAMES, tensors, strict=False))
        gates = {
            gate: Gate(*(given.get(name, ABSENT) for name in names)) for gate, names in gate_fields(options).items()
        }
        projection = [given.get(name, ABSENT) if options.m_ProjectionEnabled else ABSENT for name in _PROJECTION]
        return cls(gates, *projection)


_PROJECTION = ("m_ProjectionWeights", "m_ProjectionBias")


def gate_fields(options: LstmDescriptor) -> dict[int, tuple[str, ...]]:
    """The name of each of a `Gate`'s tensors in `LstmInputParams`. It is empty where the tensor is not used."""
    return {
        gate: (
            f"m_InputTo{name}Weights",
            f"m_RecurrentTo{name}Weights",
            "m_CellBias" if gate == CELL else f"m_{name}GateBias",
            f"m_CellTo{name}Weights" if options.m_PeepholeEnabled and gate != CELL else "",
            f"m_{name}LayerNormWeights" if options.m_LayerNormEnabled else "",
        )
        for gate, name in enumerate(GATE_NAMES)
        if gate != INPUT or not options.m_CifgEnabled
    }


def needed_fields(options: LstmDescriptor) -> list[str]:
    """The names of the weights that a layer with these options cannot do without."""
    names = [name for fields in gate_fields(options).values() for name in fields if name]
    return [*names, "m_ProjectionWeights"] if options.m_ProjectionEnabled else names
