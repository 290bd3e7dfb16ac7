"""Programs whose stages look in a file of plans before they plan."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, TypeVar

from armpy.flatbuffer.reader import FlatBuffer
from armpy.layers.opaque import StandIn, StandInDescriptor
from armpy.locks import new_lock
from armpy.log import LogSeverity, log
from armpy.network.graph import Graph
from armpy.network.network import Source
from armpy.optimizer.placement import Placement, Preferences
from armpy.optimizer.plan import Plan
from armpy.optimizer.planner import Fitted, Planner, contents_of, key_of
from armpy.optimizer.program import Program
from armpy.optimizer.saved.digests import Digest
from armpy.optimizer.saved.encoding import PROGRAM, encoded_program, read_values
from armpy.optimizer.saved.records import NewRecord
from armpy.optimizer.saved.store import Key, Store, stage_key
from armpy.optimizer.stages import Stage
from armpy.value import UNKNOWN_TYPE, Array, Shape

T = TypeVar("T")


class _SavedFitted(Fitted):
    """The file has no layers, so what needs them, such as a profile, plans after all."""

    replanned: Callable[[], Fitted]

    @property
    def graph(self) -> Graph:
        return self.replanned().graph

    @property
    def concrete(self) -> Plan:
        return self.replanned().concrete


class SavingPlanner(Planner):
    """`planner` gives the one that makes the plans which the file lacks."""

    def __init__(self, stage: Stage, on: Preferences, store: Store, key: Key, planner: Callable[[], Planner]) -> None:
        super().__init__(stage, on, separate_layers=False, in_subgraph=False)
        self.key, self.planner, self._store = key, planner, store
        self.also: Callable[[], list[NewRecord]] = list
        """Records to save along with a plan."""
        self._offered: weakref.WeakSet[Plan] = weakref.WeakSet()

    def plan(self, shapes: Sequence[Shape], keyed: Sequence[Array]) -> Fitted:
        key = key_of(shapes, contents_of(keyed))
        with self._lock:
            if self.latest and self.latest.plan in self._offered and self.latest.plan.trace.evaluate(key):
                fitted = None  # its runners go on with it
            else:
                fitted = self._saved(key, shapes, keyed)
            if fitted is None:
                fitted = self.planner().plan(shapes, keyed)
                if fitted.plan not in self._offered:
                    self._offered.add(fitted.plan)
                    if fitted.plan.table and self._store.saves:
                        self._store.save_plan(self.key, fitted.plan, key, self.also)
            self.latest = fitted
            return fitted

    def _saved(self, key: list[int], shapes: Sequence[Shape], keyed: Sequence[Array]) -> Fitted | None:
        found: Any = self._store.plan_for(self.key, key)
        if found is None:
            return None
        fitted, planner, arguments = _SavedFitted(*found), self.planner, (list(shapes), [each.copy() for each in keyed])
        fitted.replanned = lambda: planner().plan(*arguments)
        for declared, result in zip(self.stage.graph.outputs, fitted.plan.results, strict=True):
            if declared.dtype == UNKNOWN_TYPE:
                declared.dtype, declared.quantization = result.dtype, result.quantization
        return fitted


class SavedProgram(Program):
    """It has one stage, and is not built until it meets shapes for which the file has no plan."""

    def __init__(
        self, file: FlatBuffer, store: Store, source: bytes, on: Preferences, build: Callable[[], Program]
    ) -> None:
        fields = file.root(PROGRAM)
        self.inputs, results = read_values(file, fields["inputs"]), read_values(file, fields["stage_outputs"])
        self.outputs = [results[position] for position in fields["outputs"]]
        self.input_ids, self.output_ids = list(range(len(self.inputs))), list(range(len(self.outputs)))
        self.preferences, self._subprograms, self._built = on, {}, _once(build)
        fed = [self.inputs[position] for position in fields["stage_inputs"]]
        stage = Stage(Graph([StandIn(StandInDescriptor(len(fed), len(results)), fed, results)], fed, results), ())
        built: Callable[[], Any] = self._built
        key = Key(source, fields["stage_key"])
        self.planners = [SavingPlanner(stage, on, store, key, lambda: built().planners[0].planner())]

    def placement(self) -> list[Placement]:
        return super().placement() if self.planners[0].latest else self._built().placement()


def _once(make: Callable[[], T]) -> Callable[[], T]:
    cached, lock = functools.cache(make), new_lock()

    def made() -> T:
        with lock:
            return cached()

    return made


class SavedPlans:
    """`Preferences.saved`."""

    def __init__(self, backend: Any, order: Sequence[str], options: Mapping[str, Any]) -> None:
        self._store = Store(backend, order, options)

    def copy_of(self, model: BinaryIO) -> memoryview | None:
        """The file's copy of a model, if it has one. That saves reading the model into memory of its own."""
        return self._store.copy_of(model)

    def knows(self, source: Source) -> bool:
        """Whether the model has loaded before."""
        return self._store.has(self._store.key_of(source))

    def key_of(self, graph: Graph, origin: tuple[Source, int] | None) -> Key | None:
        """None for a generic graph whose meaning depends on code from outside armpy."""
        digest = Digest(graph)
        if (digest.is_partial and not origin) or not all(
            type(each).__module__.startswith("armpy.") for each in graph.layers
        ):
            log(LogSeverity.Info, "The plans of a network with layers of your own are not saved")
            return None
        if origin:
            return self._store.key_of(origin[0]).within(origin[1], digest.result())
        return self._store.key_of_digest(digest.result())

    def saving(self, planners: list[Planner], on: Preferences, key: Key) -> list[Planner]:
        return [self._saving(planner, on, stage_key(key, number)) for number, planner in enumerate(planners)]

    def _saving(self, planner: Planner, on: Preferences, key: Key) -> Planner:
        if not planner.may_be_native:
            return planner
        return SavingPlanner(planner.stage, on, self._store, key, lambda: planner)

    def program(self, source: Source, name: object, on: Preferences, build: Callable[[], Program]) -> Program:
        """What `build` gives, which `name` tells from the source's other programs. One of a single stage is saved."""
        key = self._store.key_of(source).within(name)
        if (contents := self._store.read(key)) is not None:
            return SavedProgram(FlatBuffer(contents), self._store, key.source, on, build)
        program = build()
        if len(program.planners) == 1 and isinstance(planner := program.planners[0], SavingPlanner):
            graph, keyed = planner.stage
            if not keyed and set(program.outputs) <= set(graph.outputs):
                parts = planner.key.key, program.inputs, graph, program.outputs
                planner.also = lambda: [NewRecord(*key, [encoded_program(*parts)])]
        return program
