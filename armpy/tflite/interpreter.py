"""LiteRT's Python interface, on armpy's engine."""

from __future__ import annotations

import copy
import enum
import functools
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import index
from typing import Any, NoReturn, SupportsIndex

import numpy as np

import armpy.backends.cpu
import armpy.backends.ref  # noqa: F401 - the default backends load with the module, not with the first model
from armpy._kernels.copies import copy_of
from armpy._kernels.engine import THREAD_LIMIT
from armpy._kernels.fast_paths import InterpreterCalls
from armpy.backends.compiler.memory import RecycledArrays
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.errors import FileNotFoundException, ParseException
from armpy.frontend.entry import EntryPoint
from armpy.frontend.files import opened, read_file, unchanging
from armpy.garbage import defers_collection
from armpy.locks import new_lock
from armpy.optimizer.placement import Placement, Preferences
from armpy.optimizer.saved import preferences_for
from armpy.options import OptionsByBackend, merged
from armpy.runtime.session import state_contents
from armpy.tflite.details import operator_details, tensor_details
from armpy.tflite.options import BUILTINS
from armpy.tflite.reader import Model, Subgraph
from armpy.tflite.subgraphs import TfLiteNetworks, describe_unsupported, unsupported_operators
from armpy.value import Array, Value

_NO_DELEGATES = "armpy runs no delegates; choose its backends with Interpreter(..., backends=[...])"
_SMALLEST_CACHE = 64 << 10  # bytes


class OpResolverType(enum.Enum):
    """LiteRT's choice of kernels. Here `backends` makes that choice."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class ModelError(ParseException, ValueError):
    """A model that cannot be loaded. It is a ValueError, as in LiteRT."""


class Interpreter(InterpreterCalls):
    """Runs a .tflite model. `backends` lists the preferred ones in order, and `backend_options` has their options.
    `fast_math` is CpuAcc's FastMathEnabled.

    A call that touches the tensors raises RuntimeError while another is under way. Details may be read at any time.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        backends: Iterable[object] | None = None,
        fast_math: bool = False,
        backend_options: OptionsByBackend = (),
    ) -> None:
        if experimental_delegates:
            raise ValueError(_NO_DELEGATES)
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise ValueError(f"Unrecognized passed in op resolver type: {experimental_op_resolver_type}")
        if num_threads is not None and not isinstance(num_threads, int):
            raise ValueError("type of num_threads should be int")
        if num_threads is not None and num_threads < 1:
            raise ValueError("num_threads should >= 1")
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        chosen = {"NumberOfThreads": min(num_threads or 0, THREAD_LIMIT), "FastMathEnabled": fast_math}
        self._options = merged({"CpuAcc": {name: each for name, each in chosen.items() if each}}, backend_options)
        self._preferences = preferences_for(DEFAULT_BACKENDS if backends is None else backends, self._options)
        self._networks = _load(model_path, model_content, self._preferences)
        self._model = self._networks.model
        self._num_threads, self._preserve_all = num_threads, experimental_preserve_all_tensors
        self._state: dict[Hashable, Any] = {}
        self._cache_memory = RecycledArrays()
        self._entries: dict[int, EntryPoint[Subgraph]] = {}
        self._planning_lock, self._signature_lock = new_lock(), new_lock()
        self._main: EntryPoint[Subgraph] = self._entry(0)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the model's bytes, the shapes, the tensors' contents and the state. It plans anew."""
        arguments = {
            "model_content": self._model.data.tobytes(),
            "num_threads": self._num_threads,
            "experimental_preserve_all_tensors": self._preserve_all,
            "backends": self._preferences.order,
            "backend_options": self._options,
        }
        with self._guard:
            entries = {number: entry.saved() for number, entry in self._entries.copy().items()}
            state = copy.deepcopy(state_contents(self._state))
        return _restored, (type(self), arguments, entries, state, self._networks.variable_ids)

    def allocate_tensors(self) -> None:
        with self._guard:
            _allocate(self._main)

    def _set_tensor(self, number: int, value: Any) -> None:
        self._main.write(number, value)

    def _get_tensor(self, number: int, subgraph_index: SupportsIndex) -> Any:
        return _copy(self._entry(subgraph_index).memory(number))

    def tensor(self, tensor_index: SupportsIndex) -> Callable[[], Array]:
        """A function that gives a view of the tensor's own memory."""
        return functools.partial(self._view, index(tensor_index))

    def _view(self, number: int) -> Array:
        with self._guard:
            view = self._main.view(number)
            (self._guard.writing if number in self._main.fed else self._guard.reading)(number)
            return view

    def resize_tensor_input(
        self, input_index: SupportsIndex, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        number, shape = index(input_index), np.array(tensor_size, np.int32)
        if shape.ndim != 1:
            raise ValueError(f"Shape should be 1D instead of {shape.ndim}.")
        with self._guard:
            if self._main.resize(number, tuple(shape.tolist()), strict):
                self._guard.writing(number)

    def reset_all_variables(self) -> None:
        """Reset the variable tensors. As in LiteRT, resource variables and tables keep their contents."""
        with self._guard:
            for number in range(self._model.subgraph_count):
                self._entry(number).reset_variables()

    def get_input_details(self) -> list[dict[str, Any]]:
        return [_details(self._main, number) for number in self._main.subgraph.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [_details(self._main, number) for number in self._main.subgraph.outputs]

    def get_tensor_details(self, subgraph_index: SupportsIndex = 0) -> list[dict[str, Any]]:
        entry = self._entry(subgraph_index)
        return [_details(entry, tensor.number) for tensor in entry.subgraph.tensors]

    def _get_tensor_details(self, tensor_index: SupportsIndex, subgraph_index: SupportsIndex) -> dict[str, Any]:
        entry = self._entry(subgraph_index)
        return _details(entry, entry.tensor(index(tensor_index)).number)

    def _get_ops_details(self) -> list[dict[str, Any]]:
        return [operator_details(op) for op in self._main.subgraph.operators]

    def _get_op_details(self, op_index: SupportsIndex) -> dict[str, Any]:
        operators = self._main.subgraph.operators
        if not 0 <= (number := index(op_index)) < len(operators):
            raise ValueError(f"Invalid node index {number}: there are {len(operators)} operators")
        return operator_details(operators[number])

    def num_subgraphs(self) -> int:
        return self._model.subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        full = self._get_full_signature_list()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in full.items()}

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        signatures = self._model.signatures.items()
        return {key: {"inputs": dict(s.inputs), "outputs": dict(s.outputs)} for key, s in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        signatures = self._model.signatures
        if signature_key is None:
            if len(signatures) != 1:
                raise ValueError(
                    f"SignatureDef signature_key is None and model has {len(signatures)} Signatures. "
                    "None is only allowed when the model has 1 SignatureDef"
                )
            (signature_key,) = signatures
        return SignatureRunner(self, signature_key)

    def placement(self) -> list[Placement]:
        """Where each layer runs, and why not on a backend that was preferred. It allocates the main subgraph."""
        with self._guard:
            _allocate(self._main)
            entries = [entry for entry in self._entries.copy().values() if entry.allocated]
            return [record for entry in entries for record in entry.session.program.placement()]

    def _entry(self, subgraph_index: SupportsIndex) -> EntryPoint[Subgraph]:
        if (number := index(subgraph_index)) not in self._entries:
            if not 0 <= number < (count := self._model.subgraph_count):
                raise ValueError(
                    f"subgraph_index is out of range: {number} for the model, which has {count} subgraphs."
                )
            subgraph = self._model.subgraph(number)
            entry = EntryPoint(
                self._networks, subgraph, self._preferences, self._state, self._planning_lock, self._preserve_all
            )
            self._entries.setdefault(number, entry)  # another thread may have been first
        return self._entries[number]


class InterpreterWithCustomOps(Interpreter):
    """The registerers add kernels to LiteRT, so they are not called. armpy has `register_custom_operator`."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)


class SignatureRunner:
    """Runs one signature on arrays given by name, resizing its inputs to fit them.

    Calls of one interpreter's signatures from several threads wait for each other.
    """

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ValueError("None interpreter provided.")
        if signature_key is None:
            raise ValueError("None signature_key provided.")
        if signature_key not in interpreter._model.signatures:
            raise ValueError(f'Invalid signature_key provided: "{signature_key}".')
        signature = interpreter._model.signatures[signature_key]
        self._interpreter, self._entry = interpreter, interpreter._entry(signature.subgraph)
        self._inputs, self._outputs = signature.inputs, signature.outputs
        self._caches = _caches(self._entry.subgraph)

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if len(inputs) != len(self._inputs):
            raise ValueError(
                "Invalid number of inputs provided for running a SignatureDef, "
                f"expected {len(self._inputs)} vs provided {len(inputs)}"
            )
        given = {}
        for name, value in inputs.items():
            if name not in self._inputs:
                raise ValueError(f"Invalid Input name ({name}) for SignatureDef")
            given[self._inputs[name]] = np.asarray(value)
        entry, guard = self._entry, self._interpreter._guard
        with self._interpreter._signature_lock, guard:
            if entry is self._interpreter._main:  # whose tensors are also those of set_tensor and get_tensor
                for number in given:
                    guard.writing(number)
                guard.running()
            for number, array in given.items():
                if entry.shape(number) != array.shape:
                    entry.resize(number, array.shape, strict=False)
            if not entry.allocated:
                _allocate(entry)
            lent = {number: given.pop(number) for number in self._caches[0] if number in given}
            for number, array in given.items():
                entry.write(number, array)
            made = entry.invoke_on(lent, self._caches[1], self._interpreter._cache_memory)
            return {name: made.pop(n) if n in made else _copy(entry.memory(n)) for name, n in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(self._entry, number) for name, number in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(self._entry, number) for name, number in self._outputs.items()}


class Delegate:
    """LiteRT's wrapper of a delegate's library. None can be made."""

    def __init__(self, library: str, options: object = None) -> None:
        load_delegate(library, options)


def load_delegate(library: str, options: object = None) -> NoReturn:
    """It fails as LiteRT's does for a missing library, so that a script falls back on the CPU."""
    raise ValueError(f"Failed to load delegate from {library}\n{_NO_DELEGATES}")


def _caches(subgraph: Subgraph) -> tuple[list[int], list[int]]:
    """The large inputs of which an operator gives an updated copy as an output, and those outputs."""
    inputs, outputs, pairs = set(subgraph.inputs), set(subgraph.outputs) - set(subgraph.inputs), []
    for op in subgraph.operators:
        if (is_update := op.code == "DYNAMIC_UPDATE_SLICE") or op.code == "STABLEHLO_COMPOSITE":
            results = [t for t in op.outputs if t.number in outputs and _holds_numbers(t.value)]
            sources = [t for t in op.inputs if t and t.number in inputs and not t.value.is_constant]
            large = [t for t in sources if t.value.nbytes >= _SMALLEST_CACHE and _holds_numbers(t.value)]
            pairs += [(a, b) for a in large for b in results if is_update or a.value.shape == b.value.shape]
    return sorted({a.number for a, _ in pairs}), sorted({b.number for _, b in pairs})


def _holds_numbers(value: Value) -> bool:
    return value.dtype.isbuiltin == 1 and not value.dtype.hasobject


def _restored(
    kind: type[Interpreter],
    arguments: dict[str, Any],
    entries: dict[int, Any],
    state: dict[Hashable, Any],
    variable_ids: dict[tuple[str, str], int],
) -> Interpreter:
    interpreter = InterpreterCalls.__new__(kind)
    Interpreter.__init__(interpreter, **arguments)
    interpreter._networks.variable_ids.update(variable_ids)
    for number, saved in entries.items():
        interpreter._entry(number).restore(*saved)
    interpreter._state.update({key: copy.deepcopy(contents) for key, contents in state.items()})  # none is shared
    return interpreter


def _read(path: str | os.PathLike[str], on: Preferences) -> memoryview:
    shared: memoryview | None = None
    if on.saved:
        with opened(path) as file:
            shared = on.saved.copy_of(file)
    return shared or read_file(path)


@defers_collection
def _load(path: str | os.PathLike[str] | None, content: bytes | None, on: Preferences) -> TfLiteNetworks:
    if path and content is not None and len(content):
        raise ValueError("Can't both provide `model_path` and `model_content`")
    source = path or content
    if source is None:
        raise ValueError("`model_path` or `model_content` must be specified.")
    try:
        model = Model(_read(path, on) if path else unchanging(source))
        networks = TfLiteNetworks(model)
        model.is_lazy = bool(on.saved and on.saved.knows(networks.source))
        unsupported = [] if model.is_lazy else unsupported_operators(model)
    except (ParseException, FileNotFoundException) as error:
        raise ModelError(str(error)) from error
    # As in LiteRT, a model with an unknown custom operator can be inspected, and fails when it is allocated.
    if any(code in BUILTINS or code.startswith("BUILTIN ") for code in unsupported):
        raise ModelError(describe_unsupported(unsupported))
    return networks


def _allocate(entry: EntryPoint[Subgraph]) -> None:
    try:
        entry.allocate()
    except ParseException as error:
        raise ModelError(str(error)) from error


def _details(entry: EntryPoint[Subgraph], number: int) -> dict[str, Any]:
    return tensor_details(entry.subgraph, number, entry.shape(number))


def _copy(array: Array) -> Any:
    """LiteRT gives a NumPy scalar for a number of rank 0."""
    return copy_of(array) if array.ndim or array.dtype == object else array[()]
