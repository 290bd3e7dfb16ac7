"""Write docs/operators.md: which backend runs each layer and operator in each type.

It plans every conformance case, and asks each backend's lowerings about the layers that come out. Lowerings do not
look at the machine, so the page is the same on any CPU and without a GPU.
"""

import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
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
- "The runtime" is control flow and state, which run between the backends' work. "No backend" means that the result is
  known when the network is planned, or is the work of other layers.
- A layer with no input data is folded when the network is planned, unless its result is large or its size changes.
"""


FALLBACKS = """\
A type that the table above leaves out has no kernel: mostly strings, and bfloat16, float64, complex and wide unsigned
arithmetic, which converters seldom write. A layer with an empty input takes no time on any backend. The rest are:
"""
NO_KERNEL = {
    "AudioSpectrogram": "its quiet bins feed a logarithm, so its window and transform need float64",
    "Mfcc": "it follows AudioSpectrogram, in float64 too",
    "BroadcastArgs": "it is folded unless its shapes are data, and then it has only a few elements",
    "EmbeddingLookupSparse": "converters write a gather and a segment sum instead",
    "HashtableLookup": "it is a hash table",
    "LshProjection": "it hashes its input's bytes",
    "NumericVerify": "it is for debugging a quantizer",
    "RngBitGenerator": "exported models seldom draw random numbers, and the reference works on whole arrays",
    "SkipGram": "it works on strings",
}
"""Why CpuAcc has no lowering for a layer."""
ONNX_LAYERS = """ChangeCase ClassSuppression CountNgrams DecisionTrees Determinant FindKeys FormatNumbers Gru JoinList
JoinStrings ListOfOne MatchPattern OnlyItem PairwiseCoupling ParseNumbers SplitStrings SplitToList UniqueSlices UnzipMap
WeightedGather ZipRows"""
"""No conformance case makes these. The tests of the ONNX operators hold them."""
_NAMES_A_TYPE = re.compile(r"(float|int|complex)\d|bool|strings")
_SHORT_NAMES = {"float": "f", "uint": "u", "int": "i", "complex": "c"}


class Survey(RefBackend):
    """CpuRef, which also keeps the layers that it is offered."""

    def __init__(self, offered: list[AnyLayer]) -> None:
        self._offered = offered

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        self._offered.append(layer)
        return Support(False, "it only looks")


def surveyed_layers() -> Iterator[tuple[str, AnyLayer]]:
    """Each concrete layer of each case, with its operator's name, or nothing for a builder call's."""
    offered: list[AnyLayer] = []
    ann.BackendRegistryInstance().Register("Survey", lambda: Survey(offered))
    for case in operator_cases():
        model = case.model()
        interpreter = Interpreter(model_content=model.build(), backends=["Survey", "CpuRef"])
        interpreter.allocate_tensors()
        if any(record.backend is None for record in interpreter.placement()):
            compare.run(interpreter, model.feeds()[0])
        yield from ((layer.name.split()[0], layer) for layer in offered)
        offered.clear()
    for call in layer_cases():
        ann.Optimize(routes.build(call.call())[0], ["Survey", "CpuRef"], ann.IRuntime().GetDeviceSpec())
        yield from (("", layer) for layer in offered)
        offered.clear()


def type_name(value: Value) -> str:
    name = re.sub("|".join(_SHORT_NAMES), lambda found: _SHORT_NAMES[found[0]], value.dtype.name)
    return "string" if value.dtype == object else "q" * bool(value.quantization) + name


def signature(layer: AnyLayer) -> str:
    if not layer.inputs:
        return type_name(layer.output)
    usual = layer.default_output(0)
    data = usual if usual in layer.inputs[1:3] and not layer.type.endswith(("Lstm", "Svdf")) else layer.input
    matrices = [value for value in layer.inputs[1:] if value.quantization and value.rank > 1]
    weights = max(matrices, key=lambda value: (value.is_constant, -value.dtype.itemsize), default=data)
    return type_name(data) + (f"/{type_name(weights)}" if type_name(weights) != type_name(data) else "")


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
    """A refusal that names a type says no more than the table of layers."""
    for name, row in sorted(layers.items()):
        reasons = [reason for reason in row.reasons("CpuAcc") if not _NAMES_A_TYPE.search(reason)]
        if reasons or name in NO_KERNEL:
            yield [f"`{name}`", NO_KERNEL.get(name) or "; ".join(reasons)]


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def listed(title: str, names: Iterable[str]) -> str:
    return f"{title}: {', '.join(f'`{name}`' for name in sorted(names))}.\n"


def page() -> str:
    layers: dict[str, Row] = defaultdict(Row)
    operators: dict[str, Row] = defaultdict(Row)
    latest, operator_type = "", ""
    for operator, layer in surveyed_layers():
        if not all(value.size for value in (*layer.inputs, *layer.outputs) if value):
            continue  # empty tensors take no time anywhere
        answers = {backend: refusal(package, layer) for backend, package in BACKENDS.items()}
        layers[layer.type].note(layer, signature(layer), answers)
        if operator:
            # An operator's further layers, such as a fused activation, count towards the type of its first.
            if layer.name != latest or layer.type != "Activation" or operators[operator].layers == {"Activation"}:
                latest, operator_type = layer.name, signature(layer)
            operators[operator].note(layer, operator_type, answers)
    bases = {base for kind in KINDS.values() for base in kind.__mro__[1:]}
    hosted = {name for name, kind in KINDS.items() if issubclass(kind, HostLayer) and kind.run is not HostLayer.run}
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
        listed("From ONNX operators, on CpuAcc in `f32`", of_onnx & with_kernels),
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
