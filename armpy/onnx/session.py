"""ONNX Runtime's InferenceSession, on armpy's engine."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import armpy.backends.cpu
import armpy.backends.ref  # noqa: F401 - the default backends load with the module, not with the first model
from armpy._kernels.engine import THREAD_LIMIT
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.errors import InvalidArgumentException, RuntimeException, WrongSizeException, WrongTypeException
from armpy.frontend.files import unchanging
from armpy.locks import new_lock
from armpy.onnx.binding import IOBinding, OrtValue, copy_result
from armpy.onnx.datatypes import dtype_of
from armpy.onnx.entry import Entry
from armpy.onnx.environment import CPU_PROVIDER
from armpy.onnx.files import ModelFile
from armpy.onnx.metadata import ModelMetadata, NodeArg
from armpy.onnx.options import RunOptions, SessionOptions
from armpy.onnx.profiling import Trace
from armpy.onnx.reader import Model
from armpy.optimizer.placement import Placement
from armpy.optimizer.saved import preferences_for
from armpy.options import OptionsByBackend, merged
from armpy.runtime.session import state_contents

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FAST_MATH = "armpy.fast_math", "mlas.enable_gemm_fastmath_arm64_bfloat16"  # the second is ONNX Runtime's own
_MOST_ENTRIES = 8


class InferenceSession:
    """Runs an ONNX model. `backends` lists the preferred backends in order, whatever the `providers` are.

    Any number of threads may run it at once. Those of a model with control flow or random numbers take turns.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        backends: Iterable[object] | None = None,
        backend_options: OptionsByBackend = (),
        **kwargs: Any,
    ) -> None:
        if unknown := set(kwargs) - {"disabled_optimizers", "enable_fallback", "read_config_from_model"}:
            raise WrongTypeException(f"InferenceSession takes no argument {min(unknown)!r}")
        if not isinstance(path_or_bytes, (str, os.PathLike, bytes, bytearray, memoryview)):
            raise WrongTypeException(f"Unable to load from type '{type(path_or_bytes)}'")
        if not isinstance(options := SessionOptions() if sess_options is None else sess_options, SessionOptions):
            raise WrongTypeException(f"sess_options must be armpy.onnx's SessionOptions, not {type(options)}")
        self.set_providers(providers, provider_options)
        source = path_or_bytes if isinstance(path_or_bytes, (str, os.PathLike)) else unchanging(path_or_bytes)
        file = ModelFile(source, options.config_entries.get(_DATA_FOLDER))
        file.replace_initializers(options.initializers)
        if options.optimized_model_filepath:
            file.save(options.optimized_model_filepath)
        file.fix_sizes(options.sizes_by_name, options.sizes_by_denotation)
        self._open(
            file, copy.copy(options), DEFAULT_BACKENDS if backends is None else backends, {}, merged(backend_options)
        )

    def _open(
        self,
        file: ModelFile,
        options: SessionOptions,
        backends: Iterable[object],
        state: dict[Hashable, Any],
        backend_options: OptionsByBackend,
    ) -> None:
        if not isinstance(threads := options.intra_op_num_threads, (int, np.integer)):
            raise WrongTypeException(f"intra_op_num_threads must be an integer, not {threads!r}")
        self._file, self._options, self._state, self._lock = file, options, state, new_lock()
        self._backend_options = backend_options
        fast_math = "1" in map(options.config_entries.get, _FAST_MATH)
        chosen = {"NumberOfThreads": min(max(threads, 0), THREAD_LIMIT), "FastMathEnabled": fast_math}
        self._preferences = preferences_for(backends, merged({"CpuAcc": chosen}, backend_options))
        self._trace = Trace(options.profile_file_prefix) if options.enable_profiling else None
        self._main = self._new_entry(frozenset())
        self._entries: dict[frozenset[str], Entry] = {}
        """For runs that override these initializers."""
        self.input_names = [value.name for value in self._main.inputs]
        self._required = frozenset(self.input_names)
        self._output_positions = {output.name: position for position, output in enumerate(file.proto.graph.output)}

    def _new_entry(self, overridden: frozenset[str]) -> Entry:
        entry = Entry(Model(self._file, overridden), self._preferences, self._state)
        entry.session.observer = self._trace
        return entry

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy has the model with its external data, the options, and the state of its random streams."""
        return (
            self._file,
            self._options,
            self._preferences.order,
            state_contents(self._state.copy()),
            self._backend_options,
        )

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        self._open(*saved)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs with these names, or all of them."""
        positions = self._positions(output_names) if output_names else None
        results = self._entry(input_feed, run_options).run(input_feed)
        return [results[position] for position in positions] if positions else results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        types = self._main.output_types
        wanted = [types[position] for position in self._positions(output_names)] if output_names else types
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options), wanted))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs it, and then calls `callback(results, user_data, error)`. No error is ""."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                results, problem = self.run(output_names, feed, run_options), ""
            except Exception as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Results go straight to the bound memory, or by a copy where that is also an input's or another output's."""
        if not iobinding.targets:
            raise InvalidArgumentException("At least one output should be requested: call bind_output")
        feed = {name: value.contents for name, value in iobinding.inputs.items()}
        entry, positions = self._entry(feed, run_options), self._positions(list(iobinding.targets))
        into: list[Any] = [None] * len(entry.output_types)
        in_use = [array for array in feed.values() if isinstance(array, np.ndarray)]
        for position, target in zip(positions, iobinding.targets.values(), strict=True):
            if target and (array := target.numpy()).dtype == entry.output_types[position] and array.flags.carray:
                into[position] = None if any(np.may_share_memory(array, other) for other in in_use) else array
                in_use.append(array)
        results = entry.run(feed, into)
        iobinding.results = []
        for position, (name, target) in zip(positions, iobinding.targets.items(), strict=True):
            if target:
                copy_result(results[position], target.numpy(), f"the memory that is bound to output {name!r}")
            iobinding.results.append(target or OrtValue(results[position], entry.output_types[position]))

    def _positions(self, output_names: Sequence[str]) -> list[int]:
        if isinstance(output_names, str):
            raise WrongTypeException(f"output_names must be a list of names, such as [{output_names!r}]")
        try:
            return [self._output_positions[name] for name in output_names]
        except KeyError as error:
            raise InvalidArgumentException(
                f"Invalid output name: {error}. The model has {list(self._output_positions)}"
            ) from None

    def _entry(self, feed: Mapping[str, Any], run_options: RunOptions | None) -> Entry:
        if run_options and run_options.terminate:
            raise RuntimeException("Exiting due to terminate flag being set to true.")
        if type(feed) is not dict and not isinstance(feed, Mapping):
            raise WrongTypeException(f"input_feed must map names to arrays, and is a {type(feed).__name__}")
        if self._required.issuperset(feed):
            return self._main
        overridden = frozenset(feed) - self._required
        with self._lock:
            if overridden not in self._entries:
                if unknown := overridden - {each.name for each in self.get_overridable_initializers()}:
                    name = min(map(repr, unknown))
                    raise WrongSizeException(f"Invalid input name: {name}. The model takes {self.input_names}")
                if len(self._entries) >= _MOST_ENTRIES:
                    del self._entries[next(iter(self._entries))]
                self._entries[overridden] = self._new_entry(overridden)
            return self._entries[overridden]

    def get_inputs(self) -> list[NodeArg]:
        declared = {each.name: each for each in self._file.proto.graph.input}
        return [NodeArg.of(declared[value.name], value.dtype) for value in self._main.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._file.proto.graph.output, self._main.output_types))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. Feeding one plans the model anew, without that constant."""
        proto = self._file.proto
        types = {tensor.name: dtype_of(tensor.data_type) for tensor in proto.graph.initializer if proto.ir_version >= 4}
        return [NodeArg.of(each, types[each.name]) for each in proto.graph.input if each.name in types]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.of(self._file.proto)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        """It only checks their form. As in ONNX Runtime, the CPU stands in for a provider that is not available."""
        names = [each[0] if isinstance(each, tuple) and each else each for each in providers or ()]
        if isinstance(providers, str) or not all(isinstance(name, str) for name in names):
            raise WrongSizeException("'providers' values must be either strings or (string, dict) tuples.")
        if provider_options and len(provider_options) != len(names):
            raise WrongSizeException("'providers' and 'provider_options' should be the same length if both are given.")

    def enable_fallback(self) -> None:
        """It has no effect: a layer goes to the first of the `backends` that takes it."""

    disable_fallback = enable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self._trace.start_ns if self._trace else 0

    def end_profiling(self) -> str:
        """Write the profile, and return the file's name. Without `enable_profiling` that is ""."""
        trace, self._trace = self._trace, None
        for entry in (self._main, *self._entries.values()):
            entry.session.observer = None
        return trace.write() if trace else ""

    def placement(self) -> list[Placement]:
        """Where each layer runs, and why not on a backend that was preferred. Free sizes need a run first."""
        return self._main.session.program.placement()
