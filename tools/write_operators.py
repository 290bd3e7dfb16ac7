"""Write docs/operators.md: which backend runs each layer and operator in each type.

It plans every conformance case, and asks each backend's lowerings about the layers that come out. Lowerings do not
look at the machine, so the page is the same on any CPU and without a GPU.
"""

import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import armpy as ann
from armpy.backends.compiler.lowering import Lowerings
from armpy.backends.interface import Support
from armpy.backends.ref import RefBackend
from armpy.conformance import compare, routes
from armpy.conformance.calls import layer_cases
from armpy.conformance.cases import operator_cases
from armpy.errors import UnimplementedException
from armpy.layers.base import HostLayer
from armpy.layers.catalog import KINDS
from armpy.layers.random import MultinomialDraw, UniformDraw
from armpy.network.graph import AnyLayer
from armpy.tflite import Interpreter
from armpy.tflite.options import BUILTINS
from armpy.tflite.registry import TRANSLATIONS
from armpy.value import Value

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
BACKENDS = {"CpuAcc": "armpy.backends.cpu", "GpuAcc": "armpy.backends.opencl"}
HEAD = """\
# Layers and operators

<!-- Written by tools/write_operators.py. Do not edit. -->

CpuRef runs every layer. "Types" are those that the conformance cases check, and the other columns say which of them an
accelerated backend takes. A layer that it refuses falls back to CpuRef, and `placement()` gives the reason.
[What CpuAcc leaves to CpuRef](#what-cpuacc-leaves-to-cpuref) lists its reasons.

- A type is that of the data: `f32` is float32, `i8` int8, `u8` uint8 and `c64` complex64. `q` marks a quantized one,
  and `f32/qi8` has weights of another type. Weights of 4 and 2 bits count as `qi8`.
- "Some" means that it depends on the options, the shapes, or whether the weights are constant.
- "The runtime" is control flow, state and n-grams, which run between the backends' work. "No backend" means that the
  result is known when the network is planned, or is the work of other layers.
- A layer with no input data is folded when the network is planned, unless its result is large or its size changes.
"""


FALLBACKS = """\
Strings have kernels for copying, gathering, looking up and comparing, and no others. A layer with an empty input takes
no time on any backend. The rest are:
"""
_WIDE_WEIGHTS = "16-bit weights, whose sums need 64 bits. Converters write them only for FullyConnected."
_FALLING_BETA = "A beta of 0 or less. The kernel's shift by the highest logit needs a positive one."
REASONS = {
    "BatchMatMul": "Adjoints and channels-last matrices, which only the builder can ask for",
    **dict.fromkeys(("Convolution2d", "Convolution3d", "DepthwiseConvolution2d"), _WIDE_WEIGHTS),
    "LogSoftmax": _FALLING_BETA,
    "Lstm": "The builder's quantized form. Quantized models use QLstm or UnidirectionalSequenceLstm.",
    "NumericVerify": "It is for debugging a quantizer",
    "Pooling2d": "A window that holds only padding, which SAME and VALID never give",
    "ReverseV2": "Axes that are computed, since a copy's strides are planned",
    "Rnn": "The activation SignBit, which has no gradient to train with",
    "Softmax": _FALLING_BETA,
    "TransposeConvolution2d": _WIDE_WEIGHTS,
    "UnidirectionalSequenceLstm": "Computed weights, since the cell packs its own once, and the rare 8x8_8 arithmetic",
}
"""What CpuAcc refuses of a layer, and why. Any other refusal is listed in the lowering's own words."""
ONNX_LAYERS = """ChangeCase ClassSuppression CountNgrams DecisionTrees Determinant FindKeys FormatNumbers Gru JoinList
JoinStrings ListOfOne MatchPattern OnlyItem PairwiseCoupling ParseNumbers SplitStrings SplitToList UniqueSlices UnzipMap
WeightedGather ZipRows"""
"""No conformance case makes these. The tests of the ONNX operators hold them."""
_SHORT_NAMES = {"float": "f", "uint": "u", "int": "i", "complex": "c"}


class Survey(RefBackend):
    """CpuRef, which also keeps the layers that it is offered."""

    def __init__(self, offered: list[AnyLayer]) -> None:
        self._offered = offered

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        self._offered.append(layer)
        return Support(False, "it only looks")


def surveyed_layers() -> Iterator[tuple[str, Collection[object], AnyLayer]]:
    """Each concrete layer of each case, after the name and the dtypes of its operator. A builder call has neither."""
    offered: list[AnyLayer] = []
    ann.BackendRegistryInstance().Register("Survey", lambda: Survey(offered))
    for case in operator_cases():
        model = case.model()
        interpreter = Interpreter(model_content=model.build(), backends=["Survey", "CpuRef"])
        interpreter.allocate_tensors()
        if any(record.backend is None for record in interpreter.placement()):
            compare.run(interpreter, model.feeds()[0])
        dtypes = defaultdict(set)
        for op in (op for graph in model.subgraphs for op in graph.operators):
            dtypes[op.code].update(tensor.dtype for tensor in (*op.inputs, *op.outputs) if tensor)
        yield from ((code := layer.name.split()[0], dtypes[code], layer) for layer in offered)
        offered.clear()
    for call in layer_cases():
        ann.Optimize(routes.build(call.call())[0], ["Survey", "CpuRef"], ann.IRuntime().GetDeviceSpec())
        yield from (("", (), layer) for layer in offered)
        offered.clear()


def type_name(value: Value) -> str:
    name = re.sub("|".join(_SHORT_NAMES), lambda found: _SHORT_NAMES[found[0]], value.dtype.name)
    return "string" if value.dtype == object else "q" * bool(value.quantization) + name


def typed_values(layer: AnyLayer) -> list[Value]:
    """Its data, and any weights."""
    if not layer.inputs:
        return [layer.output]
    if isinstance(layer, (UniformDraw, MultinomialDraw)):  # the first input is the stream
        return (layer.inputs[1:] or layer.outputs)[:1]
    usual = layer.default_output(0)
    data = usual if usual in layer.inputs[1:3] and not layer.type.endswith(("Lstm", "Svdf")) else layer.input
    matrices = [value for value in layer.inputs[1:] if value.quantization and value.rank > 1]
    return [data, max(matrices, key=lambda value: (value.is_constant, -value.dtype.itemsize), default=data)]


def signature(layer: AnyLayer) -> str:
    return "/".join(dict.fromkeys(map(type_name, typed_values(layer))))


def lowerings(package: str) -> Lowerings[Any]:
    importlib.import_module(f"{package}.lowerings")
    return importlib.import_module(f"{package}.lowering").LOWERINGS


def refusal(package: str, layer: AnyLayer) -> str:
    """Empty if the backend takes the layer."""
    try:
        list(lowerings(package).emitters(layer))
    except UnimplementedException as reason:
        return str(reason)
    return ""


def spaced(types: Iterable[str]) -> str:
    """By kind, and then by width."""
    return " ".join(sorted(types, key=lambda type: re.sub(r"\d+", lambda bits: bits[0].zfill(3), type)))


class Row:
    def __init__(self) -> None:
        self.layers: set[str] = set()
        self.refusals: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))

    def note(self, layer: AnyLayer, type: str, refusals: dict[str, str]) -> None:
        self.layers.add(layer.type)
        for backend, reason in refusals.items():
            self.refusals[type][backend].add(reason)

    def cells(self) -> list[str]:
        return [spaced(self.refusals), *map(self._taken_by, BACKENDS)]

    def reasons(self, backend: str) -> list[str]:
        return sorted({reason for found in self.refusals.values() for reason in found[backend] if reason})

    def _taken_by(self, backend: str) -> str:
        """It names the types that are taken or those that are not, whichever are fewer."""
        always = {type for type, found in self.refusals.items() if found[backend] == {""}}
        never = {type for type, found in self.refusals.items() if "" not in found[backend]}
        partly = self.refusals.keys() - always - never
        some = [f"some {spaced(partly)}"] * bool(partly)
        if not always:
            return "none" if not partly else some[0] if never else "some"
        if len(always) <= len(never):
            return ", ".join([spaced(always), *some])
        return "all but " + ", ".join([spaced(never)] * bool(never) + some) if never or partly else "all"


def left_to_reference(layers: dict[str, Row]) -> Iterator[list[str]]:
    for name, row in sorted(layers.items()):
        if reasons := [reason for reason in row.reasons("CpuAcc") if "strings" not in reason]:
            yield [f"`{name}`", REASONS.get(name) or "; ".join(reasons)]


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def listed(title: str, names: Iterable[str]) -> str:
    return f"{title}: {', '.join(f'`{name}`' for name in sorted(names))}.\n"


def page() -> str:
    layers: dict[str, Row] = defaultdict(Row)
    operators: dict[str, Row] = defaultdict(Row)
    latest, operator_type = "", ""
    for operator, dtypes, layer in surveyed_layers():
        if not all(value.size for value in (*layer.inputs, *layer.outputs) if value):
            continue  # empty tensors take no time anywhere
        answers = {backend: refusal(package, layer) for backend, package in BACKENDS.items()}
        layers[layer.type].note(layer, signature(layer), answers)
        if operator:
            # A fused activation, or a layer in a type that the operator does not have, counts towards the layer before.
            is_fused = layer.type == "Activation" and operators[operator].layers != {"Activation"}
            is_inner = any(value.dtype not in dtypes for value in typed_values(layer))
            if layer.name != latest or not (is_fused or is_inner):
                latest, operator_type = layer.name, signature(layer)
            operators[operator].note(layer, operator_type, answers)
    bases = {base for kind in KINDS.values() for base in kind.__mro__[1:]}
    hosted = {
        name
        for name, kind in KINDS.items()
        if issubclass(kind, HostLayer) and (kind.run, kind.expanded) != (HostLayer.run, HostLayer.expanded)
    }
    unplaced = {name for name, kind in KINDS.items() if kind not in bases} - layers.keys() - hosted
    of_onnx = unplaced & set(ONNX_LAYERS.split())
    unplaced, with_kernels = unplaced - of_onnx, {kind.__name__ for kind in lowerings(BACKENDS["CpuAcc"]).kinds}
    folded = {
        backend: unplaced & {kind.__name__ for kind in lowerings(package).kinds}
        for backend, package in BACKENDS.items()
    }
    columns = ["Types", *BACKENDS]
    parts = [
        HEAD,
        "## Layers\n",
        table(["Layer", *columns], ([f"`{name}`", *row.cells()] for name, row in sorted(layers.items()))),
        listed("The runtime", hosted),
        *(listed(f"Folded to a constant, or else {backend}", names) for backend, names in folded.items() if names),
        listed("From ONNX operators, on CpuAcc in `f32` (`FindKeys` on strings and integers)", of_onnx & with_kernels),
        listed("From ONNX operators, on CpuRef", of_onnx - with_kernels),
        listed("No backend, or a plug-in's", unplaced.difference(*folded.values())),
        "## What CpuAcc leaves to CpuRef\n",
        FALLBACKS,
        table(["Layer", "Reason"], left_to_reference(layers)),
        "## TFLite operators\n",
        table(
            ["Operator", "Layers", *columns],
            ([f"`{name}`", ", ".join(sorted(row.layers)), *row.cells()] for name, row in sorted(operators.items())),
        ),
        listed("The runtime, folded, or no backend", TRANSLATIONS.keys() - operators.keys()),
        listed("In the schema, but run by neither LiteRT nor armpy", set(BUILTINS) - TRANSLATIONS.keys() - {"CUSTOM"}),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page())
    elif PAGE.read_text() != page():
        sys.exit("docs/operators.md is stale; run python tools/write_operators.py")
