"""Run a model one operator at a time, each on the inputs that it had in another run."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from armpy.cli.display import progress
from armpy.frontend.networks import Networks
from armpy.frontend.view import OperatorView, TensorView
from armpy.optimizer.placement import Preferences
from armpy.prediction.formats.tflite import TfLiteFile
from armpy.prediction.model import Engine, Model
from armpy.runtime.session import Session
from armpy.tflite.subgraphs import TfLiteNetworks
from armpy.value import Array, Value

SLICED_FORMATS = ("TFLite", "ONNX")
Other: TypeAlias = Engine | Callable[[TensorView], Array | None]
"""Other backends, or a look-up of the tensors in a peer's run. That gives None for one that it does not show."""

# TFLite's operators are in capitals, and the others are ONNX's.
_UNPACKING = ("DEQUANTIZE", "DENSIFY", "CAST", "DequantizeLinear", "Cast")
_RANDOM = ("RANDOM_", "MULTINOMIAL", "Random", "Multinomial", "Bernoulli")
_REQUANTIZING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")
_DYNAMIC_RANGE = ("MatMulNBits", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


class Compared(NamedTuple):
    """One result of one operator. `is_quantized` says that its integers are rounded real numbers."""

    layer: str
    backends: list[str]
    value: Value
    got: Array
    want: Array
    is_quantized: bool
    has_quantized_weights: bool = False


def compare_operators(model: Model, arrays: Sequence[Array], other: Other) -> Iterator[Compared]:
    ours = _Slices(model, model.engine)
    theirs = _Slices(model, other) if isinstance(other, Engine) else other
    tensors = dict(zip(ours.subgraph.inputs, arrays, strict=True))
    for op in progress(ours.operators, "Comparing"):
        results, backends = ours.run(op, tensors)
        wanted = theirs.run(op, tensors)[0] if isinstance(theirs, _Slices) else list(map(theirs, op.outputs))
        kind = op.code.rpartition(".")[2]
        weights = kind in _DYNAMIC_RANGE or any(
            t and t.value.is_constant and t.value.quantization for t in op.inputs[1:]
        )
        for tensor, got, want in zip(op.outputs, results, wanted, strict=True):
            tensors[tensor.number] = got if want is None else want
            if want is not None and not kind.startswith(_RANDOM) and not tensor.value.dtype.metadata:
                quantized = bool(tensor.value.quantization) or (
                    kind.startswith(_REQUANTIZING) and got.dtype.kind != "f"
                )
                yield Compared(str(op), backends, tensor.value, got, want, quantized, weights)


def _main_graph(model: Model) -> tuple[Networks, Any]:
    file: Any = model.file
    if isinstance(file, TfLiteFile):
        return TfLiteNetworks(file.model), file.subgraph(model.signature)
    from armpy.onnx.networks import OnnxNetworks  # it is an extra

    return OnnxNetworks(file.model), file.model.subgraph(0)


def _with_operators(subgraph: Any, operators: list[OperatorView], outputs: list[int]) -> Any:
    if hasattr(subgraph, "_replace"):
        return subgraph._replace(operators=operators)
    part = copy.copy(subgraph)
    part.operators, part.outputs = operators, outputs
    return part


class _Slices:
    """`operators` leaves out those that only unpack weights. Each runs with its reader, to which weights are constant.

    The operators share their state, so run each once, in order.
    """

    def __init__(self, model: Model, engine: Engine) -> None:
        self._networks, self.subgraph = _main_graph(model)
        self.operators: list[OperatorView] = []
        self._preferences = Preferences(engine.backends, engine.by_backend())
        self._state: dict[Hashable, Any] = {}
        self._unpacked: dict[int, list[OperatorView]] = {}
        for op in self.subgraph.operators:
            if (
                op.code in _UNPACKING
                and not self._fed(op)
                and not any(t.number in self.subgraph.outputs for t in op.outputs)
            ):
                self._unpacked.update({tensor.number: self._with_unpacking(op) for tensor in op.outputs})
            else:
                self.operators.append(op)

    def run(self, op: OperatorView, tensors: Mapping[int, Array]) -> tuple[list[Array], list[str]]:
        """The results, and the backends that made them. `tensors` has the operator's inputs by number."""
        fed, made = self._fed(op), [tensor.number for tensor in op.outputs]
        part = _with_operators(self.subgraph, self._with_unpacking(op), made)
        program = self._networks.program(part, fed, made, self._preferences)
        results = Session(program, self._state).run([tensors[number] for number in fed])
        return results, sorted({record.backend for record in program.placement() if record.backend})

    def _fed(self, op: OperatorView) -> list[int]:
        computed = [t.number for t in op.inputs if t and not t.value.is_constant and not t.is_variable]
        return [number for number in dict.fromkeys(computed) if number not in self._unpacked]

    def _with_unpacking(self, op: OperatorView) -> list[OperatorView]:
        return [*(earlier for t in op.inputs if t for earlier in self._unpacked.get(t.number, ())), op]
