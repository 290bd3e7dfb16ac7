"""Hold a model's results to the numerical contract, with LiteRT as the oracle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.backends.registry import is_built_in
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.contract import assert_same_kind, compare, float_tolerance
from armpy.conformance.serialize import serialize
from armpy.tflite import Interpreter
from armpy.tflite.reader import Model
from armpy.value import Array

TOLERANCES = ("type", "exact", "approximated", "dynamic-range", "recurrent", "random")
KERNEL_SETS = {"reference": "BUILTIN_REF", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "AUTO"}


def unallocated_litert(content: bytes, kernels: str, **options: Any) -> Any:
    from ai_edge_litert import interpreter as litert  # the rest of this module works without it

    resolver = litert.OpResolverType[KERNEL_SETS[kernels]]
    return litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver, **options)


def open_in_litert(content: bytes, kernels: str = "reference", **options: Any) -> Any:
    """An allocated LiteRT interpreter. The builtin kernels stand in where the reference set lacks an operator."""
    try:
        interpreter = unallocated_litert(content, kernels, **options)
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        if kernels == "reference" and ("Didn't find op" in str(error) or "unresolved custom op" in str(error)):
            return open_in_litert(content, "builtin", **options)
        raise
    return interpreter


def open_in_armpy(content: bytes, backend: str = "CpuRef", **options: Any) -> Interpreter:
    """An allocated interpreter on the backend, with CpuRef as the fallback."""
    interpreter = Interpreter(model_content=content, backends=[backend, "CpuRef"], **options)
    interpreter.allocate_tensors()
    return interpreter


def run(interpreter: Any, inputs: Sequence[Array]) -> list[Array]:
    """One call of either engine's interpreter, resized to fit the inputs."""
    details = interpreter.get_input_details()
    resized = [(d["index"], x.shape) for d, x in zip(details, inputs, strict=True) if tuple(d["shape"]) != x.shape]
    for index, shape in resized:
        interpreter.resize_tensor_input(index, shape)
    if resized:
        interpreter.allocate_tensors()
    for detail, array in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [_read(interpreter, detail) for detail in interpreter.get_output_details()]


def _read(interpreter: Any, detail: dict[str, Any]) -> Array:
    if 0 in detail["shape"]:  # LiteRT refuses to read some empty tensors
        return np.empty(detail["shape"], object if detail["dtype"] is np.bytes_ else detail["dtype"])
    return np.asarray(interpreter.get_tensor(detail["index"]))


def check(model: ModelBuilder, backend: str = "CpuRef", **options: Any) -> bool:
    """Run the model on a backend, with CpuRef as the fallback. Raises AssertionError where it breaks the contract.

    Returns whether the backend took any layer.
    """
    content = model.build()
    ours = open_in_armpy(content, backend, **options)
    check_interpreter(model, content, ours)
    if model.accelerated in (True, backend) and is_built_in(backend):
        refused = [record for record in ours.placement() if record.backend not in (backend, None)]
        assert not refused, f"{backend} must take every layer: {refused}"
    return any(record.backend == backend for record in ours.placement())


def check_interpreter(model: ModelBuilder, content: bytes, ours: Any) -> None:
    """Hold an allocated interpreter of the built model to the contract."""
    assert model.tolerance in TOLERANCES, f"the tolerance must be one of {TOLERANCES}"
    assert model.outputs, "the model has no output to compare"
    check_runs = _check_dynamic_range if model.tolerance == "dynamic-range" else _check_each_run
    check_runs(model, content, model.feeds() + model.structured_feeds(), ours)


def _check_each_run(model: ModelBuilder, content: bytes, feeds: list[list[Array]], ours: Any) -> None:
    theirs: Any = None if model.oracle else open_in_litert(content, model.kernels)
    variables = [tensor for tensor in Model(content).subgraph(0).tensors if tensor.is_variable]
    for number, feed in enumerate(feeds):
        expected = model.oracle(*feed) if model.oracle else run(theirs, feed)
        listed = expected if isinstance(expected, (list, tuple)) else [expected]
        for position, (got, want, tensor) in enumerate(zip(run(ours, feed), listed, model.outputs, strict=True)):
            want = np.asarray(want, tensor.dtype) if model.oracle else want
            compare(model, got, want, bool(tensor.quantization), f"output {position} of run {number}")
        if model.tolerance == "recurrent":
            for index, value, *_ in variables:
                state = theirs.get_tensor(index)
                compare(model, ours.get_tensor(index), state, bool(value.quantization), f"state after run {number}")
                ours.set_tensor(index, state)


def _check_dynamic_range(model: ModelBuilder, content: bytes, feeds: list[list[Array]], ours: Any) -> None:
    """No further from the result with dequantized weights than LiteRT's worst kernel set, plus a tenth.

    Each engine is judged by its worst run so far: a pattern has too few distinct values to be judged alone.
    """
    exact: Any = None if model.oracle else open_in_litert(serialize(model.subgraphs, dequantized=True))
    ideal = [model.oracle(*feed) if model.oracle else run(exact, feed) for feed in feeds]
    ideal = [list(outputs) if isinstance(outputs, (list, tuple)) else [outputs] for outputs in ideal]

    def errors(interpreter: Any) -> Array:
        found = np.zeros((len(feeds), len(model.outputs)))
        for number, feed in enumerate(feeds):
            for position, (got, want) in enumerate(zip(run(interpreter, feed), ideal[number], strict=True)):
                assert_same_kind(got, np.asarray(want, got.dtype), f"output {position} of run {number}")
                found[number, position] = np.abs(got - want).max(initial=0) - float_tolerance(want)
        return np.maximum.accumulate(found)[model.runs - 1 :]

    peers, refusal = [], None
    for kernels in KERNEL_SETS:
        try:
            peers.append(errors(open_in_litert(content, kernels)))
        except RuntimeError as error:
            refusal = error
    assert peers, f"none of LiteRT's kernel sets runs the model: {refusal}"
    allowed, found = 1.1 * np.max(peers, axis=0).clip(0), errors(ours)
    assert np.all(found <= allowed), f"the outputs are {found} from the float result, and {allowed} is allowed"
