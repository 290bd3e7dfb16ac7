"""Damage the conformance models, then run each through its interface and IRuntime, with capped memory and time.

A model must run or be refused. It fails on a crash, a hang, a warning, or an exception that is neither armpy's own
nor ValueError. Model N is the same on every run, so `--first N --count 1` repeats a failure.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import resource
import signal
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import armpy as ann
from armpy.armnn import schema as armnn_schema
from armpy.armnn.reader import is_armnn
from armpy.armnn.serializer import expressible
from armpy.armnn.writer import graph_table
from armpy.conformance.calls import layer_cases
from armpy.conformance.cases import operator_cases
from armpy.conformance.routes import build
from armpy.conformance.serialize import written
from armpy.flatbuffer.fields import parsed
from armpy.flatbuffer.writer import Table, packed
from armpy.tflite import Interpreter
from armpy.tflite.reader import Model
from armpy.tflite.schema import IDENTIFIER
from armpy.tflite.storage import TYPE_NAMES
from armpy.value import Array

OUTCOMES = ("ran", "refused", "looped", "hung", "raised")
FAILURES = ("hung", "raised", "crashed")
_TYPE_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64"
_TYPES = {TYPE_NAMES.index(name.upper()): name for name in _TYPE_NAMES.split()}
_LEFT_ALONE = ("version", "offset", "size", "external")  # the reader would refuse the file at once
_EDGES = (0, 1, -1, 2, 3, 7, 127, 255, 1 << 12, 1 << 16, 1 << 24, 1 << 30, (1 << 31) - 1, -(1 << 31))
_REAL_EDGES = (0.0, -1.0, 1e-40, 1e-9, 1e9, 3e38, float("inf"), float("nan"))


def pack(model: Table) -> bytes:
    return packed(model, armnn_schema.IDENTIFIER if model.fields == armnn_schema.GRAPH else IDENTIFIER)


def damaged_bytes(model: Table, rng: np.random.Generator) -> bytes:
    return _with_wrong_bytes(pack(model), rng)


def _with_wrong_bytes(content: bytes, rng: np.random.Generator) -> bytes:
    data = np.frombuffer(content, np.uint8).copy()
    for place in rng.integers(0, len(data), rng.integers(1, 4)):
        data[place] = rng.choice([0, 1, 255, data[place] ^ (1 << rng.integers(8)), rng.integers(256)])
    return data.tobytes()


def damaged_fields(model: Table, rng: np.random.Generator) -> bytes:
    """A well-formed file with wrong shapes, options, scales, wiring or constants. It gets past the reader."""
    for _ in range(rng.integers(1, 4)):
        fields = list(_fields(model))
        values, name, old = fields[rng.integers(len(fields))]
        values[name] = _changed(old, rng)
        try:
            pack(model)
        except OverflowError:  # the number does not fit its field
            values[name] = old
    return pack(model)


def damaged_tensor(model: Table, rng: np.random.Generator) -> bytes:
    """One tensor gets another type or shape, and a constant gets data to match."""
    tensors = [tensor.values for subgraph in model.values["subgraphs"] for tensor in subgraph.values["tensors"]]
    tensor = tensors[rng.integers(len(tensors))]
    buffer, old_type = model.values["buffers"][tensor["buffer"]].values, _TYPES.get(tensor["type"], "uint8")
    if rng.random() < 0.5:
        tensor["type"] = int(rng.choice(list(_TYPES)))
    else:
        tensor["shape"] = [size % 64 for size in _changed(tensor["shape"], rng)]
    if "data" in buffer and tensor["type"] in _TYPES and not tensor["sparsity"]:
        elements = np.resize(np.frombuffer(bytes(buffer["data"]), old_type), tensor["shape"])
        with np.errstate(all="ignore"):
            buffer["data"] = np.frombuffer(elements.real.astype(_TYPES[tensor["type"]]).tobytes(), np.uint8)
    return pack(model)


def _fields(table: Table) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """The numbers and vectors of a table and of those below it: where each is held, its name and its value."""
    for name, kind, default, _ in parsed(table.fields):
        value = table.values.get(name)
        if kind in ("t", "[t]"):
            for member in [value] if kind == "t" and value else value or ():
                yield from _fields(member)
        elif kind != "s" and name not in _LEFT_ALONE and (value is not None or kind[0] not in "[<y"):
            yield table.values, name, default if value is None else value


def _changed(old: Any, rng: np.random.Generator) -> Any:
    if isinstance(old, bytes) or (isinstance(old, np.ndarray) and old.dtype == np.uint8):
        return _changed_bytes(old, rng)
    if isinstance(old, (list, tuple, range, np.ndarray)):
        items, place = np.asarray(old).tolist(), rng.integers(len(old) or 1)
        chosen = items[place : place + 1] or [1]
        items[place : place + 1] = chosen * rng.choice([0, 2]) if rng.random() < 0.2 else [_changed(chosen[0], rng)]
        return items
    if isinstance(old, bool):
        return not old
    if isinstance(old, float):
        return float(rng.choice(_REAL_EDGES))
    return int(rng.choice(_EDGES) if rng.random() < 0.5 else old + rng.choice([-2, -1, 1, 2]))


def _changed_bytes(old: Any, rng: np.random.Generator) -> Array:
    data = np.array(bytearray(old) or [0], np.uint8)
    elements = data.view(np.uint8 if data.size % 4 else np.int32)
    place = rng.integers(elements.size)
    elements[place] = np.int64(_changed(int(elements[place]), rng)).astype(elements.dtype)
    return data


def damaged_model(number: int) -> tuple[str, bytes, list[Array]]:
    """The case's name, the file, and inputs that suited it before the damage. Each function is drawn equally often."""
    rng = np.random.default_rng(number)
    case = _drawn(operator_cases, rng)
    model = case.model()
    damage = (damaged_bytes, damaged_fields, damaged_tensor)[number % 3]
    return case.name, damage(written(model.subgraphs).table(), rng), model.feeds()[0]


def damaged_onnx_model(number: int) -> tuple[str, bytes, list[Array]]:
    import onnx_damage

    rng = np.random.default_rng(number)
    name, model, samples = onnx_damage.drawn_model(rng)
    if number % 4 == 0:
        return name, _with_wrong_bytes(model.SerializeToString(), rng), samples
    if number % 4 == 1:
        onnx_damage.damage_tensor(model, samples, rng, functools.partial(_changed, rng=rng))
    else:
        onnx_damage.damage_fields(model, rng, functools.partial(_changed, rng=rng))
    return name, model.SerializeToString(), samples


def damaged_armnn_model(number: int) -> tuple[str, bytes, list[Array]]:
    rng = np.random.default_rng(number)
    while True:
        call = (case := _drawn(layer_cases, rng)).call()
        with contextlib.suppress(ann.UnimplementedException):
            table = graph_table(expressible(build(call)[0]))
            samples = [given.array for given in call.inputs if not given.info.IsConstant()]
            return case.name, (damaged_fields if number % 3 else damaged_bytes)(table, rng), samples


FORMATS = {"tflite": damaged_model, "armnn": damaged_armnn_model, "onnx": damaged_onnx_model}


def _drawn(cases: Callable[[], list[Any]], rng: np.random.Generator) -> Any:
    groups = _case_groups(cases)
    group = groups[rng.integers(len(groups))]
    return group[rng.integers(len(group))]


@functools.cache
def _case_groups(cases: Callable[[], list[Any]]) -> list[list[Any]]:
    groups: dict[object, list[Any]] = {}
    for case in cases():
        groups.setdefault(case.function, []).append(case)
    return list(groups.values())


def _input(samples: list[Array], position: int, shape: Any, dtype: Any) -> Array:
    sample = samples[position] if position < len(samples) else None
    if sample is not None and (sample.shape, sample.dtype) == (tuple(shape), dtype):
        return sample
    try:
        return np.full(shape, b"", object) if dtype in (np.bytes_, object) else np.zeros(shape, dtype)
    except MemoryError:
        raise ValueError("the input itself is past the cap") from None


def through_the_interpreter(content: bytes, samples: list[Array]) -> None:
    interpreter = Interpreter(model_content=content, num_threads=2)
    interpreter.allocate_tensors()
    interpreter.get_tensor_details()
    for position, detail in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(detail["index"], _input(samples, position, detail["shape"], detail["dtype"]))
    interpreter.invoke()


def through_the_session(content: bytes, samples: list[Array]) -> None:
    import armpy.onnx as ort

    session = ort.InferenceSession(content, ort.SessionOptions(intra_op_num_threads=2))
    session.get_outputs()
    session.run(None, {given.name: sample for given, sample in zip(session.get_inputs(), samples, strict=False)})


def through_the_onnx_parser(content: bytes, samples: list[Array]) -> None:
    ann.IRuntime().LoadNetwork(ann.Optimize(ann.IOnnxParser().CreateNetworkFromBinary(content))[0])


def through_the_runtime(content: bytes, samples: list[Array]) -> None:
    runtime = ann.IRuntime()
    reader = ann.IDeserializer() if is_armnn(content) else ann.ITfLiteParser()
    optimized, _ = ann.Optimize(reader.CreateNetworkFromBinary(content))
    network, program = runtime.LoadNetwork(optimized)[0], optimized.program
    infos = [runtime.GetInputTensorInfo(network, binding_id) for binding_id in program.input_ids]
    inputs = [_input(samples, i, info.GetShape(), info.GetDataType().dtype) for i, info in enumerate(infos)]
    outputs = ann.make_output_tensors((binding_id, ann.TensorInfo()) for binding_id in program.output_ids)
    runtime.EnqueueWorkload(network, zip(program.input_ids, inputs, strict=True), outputs)


def _interfaces(format: str) -> list[Callable[[bytes, list[Array]], None]]:
    if format == "onnx":
        return [through_the_session, through_the_onnx_parser]
    return [through_the_interpreter, through_the_runtime]


def _attempt(content: bytes, samples: list[Array], seconds: int, megabytes: int, format: str) -> str:
    """Time is the processor's, so a busy machine changes nothing. The kernel ends a process that ignores Ctrl-C."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (megabytes << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds + 2,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(
        signal.ITIMER_PROF,
        0.3 if (loops := b"Loop" in content if format == "onnx" else _has_loop(content)) else seconds,
    )
    warnings.simplefilter("error")
    outcome = "refused"
    try:
        for interface in _interfaces(format):
            with contextlib.suppress(ann.ArmnnException, ValueError):
                interface(content, samples)
                outcome = "ran"
    except KeyboardInterrupt:
        if loops:  # a valid loop need not end, but it must stop when asked
            return "looped"
        traceback.print_exc(-4)
        return "hung"
    return outcome


def _has_loop(content: bytes) -> bool:
    with contextlib.suppress(ann.ParseException):
        model = Model(content)
        return any("WHILE" in op.code for n in range(model.subgraph_count) for op in model.subgraph(n).operators)
    return False


def outcome_in_child(content: bytes, samples: list[Array], seconds: int, megabytes: int, format: str = "tflite") -> str:
    if not (child := os.fork()):
        outcome = "raised"
        try:
            outcome = _attempt(content, samples, seconds, megabytes, format)
        except BaseException:
            traceback.print_exc(-4)
        finally:
            os._exit(OUTCOMES.index(outcome))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return OUTCOMES[status] if 0 <= status < len(OUTCOMES) else "hung" if status == -signal.SIGKILL else "crashed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=list(FORMATS), default="tflite")
    parser.add_argument("--first", type=int, default=0, help="the first model's number")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seconds", type=int, default=10, help="the cap on each model's processor time")
    parser.add_argument("--megabytes", type=int, default=512, help="the cap on each model's memory")
    parser.add_argument("--keep", type=Path, help="a folder for the models that fail")
    options = parser.parse_args()
    for interface in _interfaces("tflite"):  # so that no child has to import
        interface((Path(ann.__file__).parent / "cli/data/digits.tflite").read_bytes(), [])
    ann.IOnnxParser() if options.format == "onnx" else ann.IDeserializer()
    counts: Counter[str] = Counter()
    for number in range(options.first, options.first + options.count):
        name, content, samples = FORMATS[options.format](number)
        outcome = outcome_in_child(content, samples, options.seconds, options.megabytes, options.format)
        counts[outcome] += 1
        if outcome in FAILURES:
            print(f"model {number}, from {name}, {outcome}\n", file=sys.stderr, flush=True)
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{number}.{options.format}").write_bytes(content)
    print(json.dumps(counts))
    sys.exit(any(counts[failure] for failure in FAILURES))


if __name__ == "__main__":
    main()
