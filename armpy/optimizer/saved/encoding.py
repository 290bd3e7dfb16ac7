"""Plans and programs to and from FlatBuffers. A size is three numbers: see `_kernels.sizes.form_of`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armpy._kernels import engine, sizes, table
from armpy.errors import InvalidArgumentException, UnimplementedException
from armpy.flatbuffer.reader import FlatBuffer
from armpy.network.graph import Graph
from armpy.optimizer.placement import Placement
from armpy.optimizer.plan import Plan
from armpy.quantization import Quantization
from armpy.value import Value, object_array

IDENTIFIER = b"PLAN"
PLAN = "trace:y table:y kernels:s weights:y sections:<q> digests:y results:[t] placements:[t] faults:[t]"
"""A section is the number of one of the `weights` records, an offset and a size. `digests` has one for each."""
PROGRAM = "stage_key:y inputs:[t] stage_inputs:[i] stage_outputs:[t] outputs:[i]"
_VALUE = "name:s shape:[q] dtype:s scales:<f> zero_points:<q> axis:i is_constant:? data:y holds_sizes:? sizes:[q]"
_PLACEMENT = "name:s type:s"
_FAULT = "step:q layer:s inputs:[t] text:s sizes:[q]"
_SIGNATURES = "armpy._kernels.signatures."
DIGEST_BYTES = 16


def _table(fields: str, /, **values: Any) -> Any:
    from armpy.flatbuffer.writer import Table  # only a process that saves pays for the writer

    return Table(fields, **values)


def _packed(fields: str, /, **values: Any) -> bytes:
    from armpy.flatbuffer.writer import packed

    return packed(_table(fields, **values), IDENTIFIER)


def _forms(numbers: Iterable[Any]) -> list[int]:
    return [part for number in numbers for part in sizes.form_of(number)]


def _numbers(forms: Sequence[int], trace: Any) -> tuple[Any, ...]:
    if not any(forms[1::3]):
        return tuple(forms[2::3])
    return tuple(sizes.size_of(trace, *forms[start : start + 3]) for start in range(0, len(forms), 3))


@functools.cache
def _dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 - it registers the names with NumPy, and is slow to import
    return np.dtype(name)


def _value_table(value: Value) -> Any:
    scaling = value.quantization
    if (value.dtype.hasobject and value.is_constant) or value.dtype.metadata or (scaling and scaling.block_size):
        raise UnimplementedException(f"a saved plan cannot describe {value}")
    return _table(
        _VALUE,
        name=value.name,
        shape=_forms(value.shape),
        dtype=value.dtype.name,
        scales=scaling and scaling.scales,
        zero_points=scaling and scaling.zero_points,
        axis=scaling and scaling.axis,
        is_constant=value.is_constant,
        data=value.data.tobytes() if value.is_constant and not value.holds_sizes else None,
        holds_sizes=value.holds_sizes,
        sizes=_forms(value.numbers.flat) if value.holds_sizes else None,
    )


def read_values(file: FlatBuffer, positions: Sequence[int], trace: Any = None) -> list[Value]:
    values = []
    for fields in file.rows(positions, _VALUE):
        scaling = (
            Quantization(fields["scales"], fields["zero_points"], fields["axis"]) if fields["scales"].size else None
        )
        value = Value(_numbers(fields["shape"], trace), _dtype(fields["dtype"]), scaling, fields["name"])
        if fields["holds_sizes"]:
            value.stored = object_array(_numbers(fields["sizes"], trace)).reshape(value.shape)
        elif fields["is_constant"]:
            value.stored = np.frombuffer(fields["data"], value.dtype).reshape(value.shape)
        values.append(value)
    return values


def encoded_program(stage_key: bytes, inputs: list[Value], stage: Graph, outputs: list[Value]) -> bytes:
    """For one whose only stage gives all its outputs."""
    return _packed(
        PROGRAM,
        stage_key=stage_key,
        inputs=list(map(_value_table, inputs)),
        stage_inputs=list(map(inputs.index, stage.inputs)),
        stage_outputs=list(map(_value_table, stage.outputs)),
        outputs=list(map(stage.outputs.index, outputs)),
    )


def encoded_plan(plan: Plan, weights: Sequence[bytes], sections: Sequence[int], digests: Sequence[bytes]) -> bytes:
    native: Any = plan.table
    faults = [
        _table(
            _FAULT,
            step=number,
            layer=f"{step.layer.type} layer {step.layer.name!r}",
            inputs=[_value_table(Value(value.shape, value.dtype)) for value in step.layer.inputs if value],
            text=step.fault.text,
            sizes=_forms(step.fault.sizes),
        )
        for number, step in enumerate(native.steps)
        if step.fault
    ]
    kernels = [
        f"{kind.__module__.removeprefix(_SIGNATURES)} {kind.__name__} {isa}" for kind, isa in native.flat.kernels
    ]
    return _packed(
        PLAN,
        trace=sizes.saved_trace(plan.trace),
        table=table.saved_table(native.flat),
        kernels=",".join(kernels),
        weights=b"".join(weights),
        sections=sections,
        digests=b"".join(digests),
        results=list(map(_value_table, plan.results)),
        placements=[_table(_PLACEMENT, name=each.name, type=each.type) for each in plan.placements],
        faults=faults,
    )


def each_digest(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]


class SavedPlan:
    """What a native call needs of a Plan. It is its own `table`, once it has been given its weights."""

    def __init__(self, contents: memoryview, backend_id: str) -> None:
        self._file, self._backend_id = FlatBuffer(contents), backend_id
        self._fields = self._file.root(PLAN)
        self.trace = sizes.restored_trace(self._fields["trace"])
        self.weights = each_digest(self._fields["weights"])
        """The keys of the records that hold them."""
        self.flat: Any = None

    @property
    def table(self) -> SavedPlan:
        return self

    def places(self) -> dict[bytes, tuple[bytes, int]]:
        """By the digest of each section, its record's key and its offset there."""
        places = [(self.weights[number], offset) for number, offset, _ in self._sections()]
        return dict(zip(each_digest(self._fields["digests"]), places, strict=True))

    def _sections(self) -> list[list[int]]:
        found: list[list[int]] = self._fields["sections"].reshape(-1, 3).tolist()
        return found

    def bind(self, weights: Sequence[memoryview], threads: int) -> None:
        sections = [weights[number][offset : offset + size] for number, offset, size in self._sections()]
        names = map(str.split, filter(None, self._fields["kernels"].split(",")))
        kernels = [(getattr(importlib.import_module(_SIGNATURES + module), kind), isa) for module, kind, isa in names]
        engine.load_checked_kernels(kernels)
        self.results = read_values(self._file, self._fields["results"], self.trace)
        self.flat = table.restored_table(self._fields["table"], self.trace, kernels, sections, threads)

    @functools.cached_property
    def placements(self) -> list[Placement]:
        rows = self._file.rows(self._fields["placements"], _PLACEMENT)
        return [Placement(row["name"], row["type"], self._backend_id, {}) for row in rows]

    def new_runner(self) -> Any:
        return engine.Runner(self.flat, functools.partial(_fault, self._file, self._fields["faults"]))


def _fault(file: FlatBuffer, positions: Sequence[int], step: int, found: Any) -> Exception:
    fault = next(row for row in file.rows(positions, _FAULT) if row["step"] == step)
    inputs = [value.like(found.resolve(value.shape)) for value in read_values(file, fault["inputs"], found.trace)]
    text = fault["text"].format(list(found.resolve(_numbers(fault["sizes"], found.trace))))
    return InvalidArgumentException(f"{fault['layer']} with inputs {', '.join(map(repr, inputs))}: {text}")
