"""A program as one list of instructions: subgraphs are inlined, control flow is jumps, and variables are values."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import numpy as np

from armpy._kernels.operations import SkipGrams, TableFind, TableSize
from armpy.errors import ArmnnException
from armpy.layers.control_flow import CallOnce, Case, If, While
from armpy.layers.tables import HashtableFind, HashtableImport, HashtableSize, entries_of, size_of
from armpy.layers.text import SkipGram
from armpy.layers.variables import AssignVariable, ReadVariable, VariableAccess, resource_key
from armpy.limits import MAX_SUBGRAPH_NESTING
from armpy.network.network import INetwork
from armpy.optimizer.planner import Planner
from armpy.optimizer.program import Program
from armpy.value import UNKNOWN_TYPE, Value, all_constant

_MOST_INLININGS = 64  # of one subgraph. Calls that are shared at each level would otherwise multiply.
_STRINGS, _NUMBERS = Value((), object), Value((), np.int64)


class NeedsPython(Exception):
    """The program cannot run natively. If it is at fault, the run in Python says how."""


class Instruction:
    """A jump goes to its label unless its source equals `match`. With no source it always does."""

    def __init__(
        self,
        kind: Literal["run", "copy", "swap", "jump", "operate", "label"],
        sources: Sequence[Value] = (),
        targets: Sequence[Value] = (),
        planner: Planner | None = None,
        label: Instruction | None = None,
        match: int = 0,
        operation: Any = None,
    ) -> None:
        self.kind, self.sources, self.targets = kind, sources, targets
        self.planner, self.label, self.match = planner, label, match
        self.operation = operation
        """A `_kernels.operations.Operation`."""
        self.spent: list[Value] = []
        """Sources that nothing reads again, so that a target may take their memory."""


class _Block:
    """One inlining of a program: its instructions, and what its values and the variables stand for."""

    def __init__(self, variable_at_entry: Callable[[Hashable, ReadVariable], Value], depth: int) -> None:
        self.code: list[Instruction] = []
        self.values: dict[Value, Value] = {}
        self.written: dict[Hashable, tuple[Value, ReadVariable]] = {}
        self.made: set[Value] = set()
        self.depth = depth
        self._variable_at_entry = variable_at_entry

    def variable(self, key: Hashable, reader: ReadVariable) -> Value:
        return self.written[key][0] if key in self.written else self._variable_at_entry(key, reader)

    def look_up(self, values: Sequence[Value]) -> list[Value]:
        return [self.values.get(value, value) for value in values]

    def operate(self, operation: Any, sources: Sequence[Value], output: Value) -> None:
        target = self.values[output] = output.like()
        self.code.append(Instruction("operate", sources, [target], operation=operation))
        self.made.add(target)

    def distinct(self, values: Sequence[Value]) -> list[Value]:
        """Each made by an instruction of this block, for it alone. An input, a constant or a repeat gets a copy."""
        found = []
        for value in values:
            found.append(value if value in self.made else value.like())
            if value not in self.made:
                self.code.append(Instruction("copy", [value], found[-1:]))
            self.made.discard(value)
        return found


class Flattened:
    """The results are the outputs and then the variables in `writes`. `reads` has those that it takes from the state.

    It may run once each of `prerequisites` is a key of the state.
    """

    def __init__(self, planners: Sequence[Planner], outputs: Sequence[Value], root: Program | None) -> None:
        self.reads: dict[Hashable, ReadVariable] = {}
        self.prerequisites: list[Hashable] = []
        self.reads_tables = False
        self._root = root
        self._same: dict[Value, Value] = {}
        self._inlinings: Counter[INetwork] = Counter()
        block = _Block(self._from_state, 0)
        self._add_stages(block, planners)
        self.writes = {key: value for key, (value, _) in block.written.items()}
        self.results = block.distinct([*block.look_up(outputs), *self.writes.values()])
        self.code = block.code
        for instruction in self.code if self._same else ():
            instruction.sources = list(map(self._resolved, instruction.sources))
            instruction.targets = list(map(self._resolved, instruction.targets))

    def _resolved(self, value: Value) -> Value:
        while value in self._same:
            value = self._same[value]
        return value

    def _from_state(self, key: Hashable, reader: ReadVariable) -> Value:
        if key not in self.reads and not reader.descriptor.m_Initial:
            self.prerequisites.append(key)
        return self.reads.setdefault(key, reader).output

    def _add_stages(self, block: _Block, planners: Sequence[Planner]) -> None:
        for planner in planners:
            layer, graph = planner.stage.host_layer, planner.stage.graph
            if layer is None and planner.may_be_native:
                targets = [value.like() for value in graph.outputs] if block.depth else graph.outputs
                block.code.append(Instruction("run", block.look_up(graph.inputs), targets, planner))
                block.values.update(zip(graph.outputs, targets, strict=True))
                block.made.update(targets)
            elif isinstance(layer, CallOnce):
                self.prerequisites.append(layer.key)
            elif isinstance(layer, VariableAccess):
                self._add_access(block, layer)
            elif isinstance(layer, (While, Case)):
                layer.settle_types()
                results = self._add_loop(block, layer) if isinstance(layer, While) else self._add_branches(block, layer)
                _check_types(results, layer.outputs)
                block.values.update(zip(layer.outputs, results, strict=True))
            elif isinstance(layer, (HashtableImport, HashtableFind, HashtableSize)):
                self._add_table_access(block, layer)
            elif isinstance(layer, SkipGram):
                layer.settle_types()
                d, text = layer.descriptor, block.look_up(layer.inputs)
                _check_types([*text, layer.output], [_STRINGS] * 2)
                block.operate(SkipGrams(d.m_NgramSize, d.m_MaxSkipSize, d.m_IncludeAllNgrams), text, layer.output)
            else:
                raise NeedsPython

    def _add_table_access(self, block: _Block, layer: HashtableImport | HashtableFind | HashtableSize) -> None:
        """A table is filled once, in Python, and is only read from then on."""
        handle, *operands = block.look_up(layer.inputs)
        if not handle.is_constant or handle.size != 1:
            raise NeedsPython
        key, types = resource_key(handle.data), tuple(value.dtype for value in operands)
        layer.settle_types()
        self.reads_tables = True
        if isinstance(layer, HashtableImport):
            if not all_constant(operands) or operands[0].shape != operands[1].shape:
                raise NeedsPython
            self.prerequisites.append(key)
        elif isinstance(layer, HashtableSize):
            _check_types([layer.output], [_NUMBERS])
            block.operate(TableSize(functools.partial(size_of, key)), [], layer.output)
        else:
            words = [_STRINGS if dtype.hasobject else _NUMBERS for dtype in types]
            _check_types([*operands, layer.output], [*words, words[1]])
            find = TableFind(functools.partial(entries_of, key, types), *(dtype.hasobject for dtype in types))
            block.operate(find, operands, layer.output)

    def _add_access(self, block: _Block, layer: VariableAccess) -> None:
        (handle,) = block.look_up([layer.optional_input(layer.required_inputs)])
        if not handle.is_constant or (handle and handle.size != 1):
            raise NeedsPython
        key = layer.key(handle.data if handle else None)
        layer.settle_types()
        value = block.look_up(layer.inputs)[0] if isinstance(layer, AssignVariable) else layer.output
        reader = ReadVariable(layer.descriptor, [], [value.like()], layer.name)
        if isinstance(layer, AssignVariable):
            block.written[key] = value, reader
        else:
            block.values[value] = block.variable(key, reader)
            _check_types([block.values[value]], [value])

    def _inline(self, network: INetwork, operands: Sequence[Value], inner: _Block) -> list[Value]:
        program = self._subprogram(network)
        self._inlinings[network] += 1
        if inner.depth > MAX_SUBGRAPH_NESTING or self._inlinings[network] > _MOST_INLININGS:
            raise NeedsPython
        _check_types(operands, program.inputs)
        inner.values.update(zip(program.inputs, operands, strict=True))
        self._add_stages(inner, program.planners)
        return inner.look_up(program.outputs)

    def _subprogram(self, network: INetwork) -> Program:
        assert self._root
        try:
            return self._root.subprogram(network)
        except ArmnnException:
            raise NeedsPython from None

    def _add_branches(self, block: _Block, layer: Case) -> list[Value]:
        selector, *operands = block.look_up(layer.inputs)
        networks = list(layer.descriptor.m_Branches)
        if not networks or selector.dtype not in ((np.bool_,) if isinstance(layer, If) else (np.int32, np.int64)):
            raise NeedsPython
        matches = {1: networks[0], 0: networks[-1]} if isinstance(layer, If) else dict(enumerate(networks))
        branches = [_Block(block.variable, block.depth + 1) for _ in matches]
        pairs = zip(matches.values(), branches, strict=True)
        results = [self._inline(network, operands, branch) for network, branch in pairs]
        written = {key: entry for branch in branches for key, entry in branch.written.items()}
        merged = [value.like() for value in (*layer.outputs, *(value for value, _ in written.values()))]
        end = Instruction("label")
        for match, branch, values in zip(matches, branches, results, strict=True):
            values += [branch.variable(key, reader) for key, (_, reader) in written.items()]
            _check_types(values, merged)
            self._same.update(zip(branch.distinct(values), merged, strict=True))
            if branch is branches[-1]:
                block.code += [*branch.code, end]
            else:
                other = Instruction("label")
                test = Instruction("jump", [selector], label=other, match=match)
                block.code += [test, *branch.code, Instruction("jump", label=end), other]
        block.made.update(merged)
        for (key, (_, reader)), value in zip(written.items(), merged[len(layer.outputs) :], strict=True):
            block.written[key] = value, reader
        return merged[: len(layer.outputs)]

    def _add_loop(self, block: _Block, layer: While) -> list[Value]:
        """What changes from turn to turn is *carried*: it has a value of its own, which trades memory with its next."""
        d, starts = layer.descriptor, block.look_up(layer.inputs)
        program = self._subprogram(d.m_Body)
        _check_types(starts, program.outputs)
        _check_types(starts, program.inputs)
        changes = [after is not before for before, after in zip(program.inputs, program.outputs, strict=True)]
        operands = [start.like() if changed else start for start, changed in zip(starts, changes, strict=True)]
        variables: dict[Hashable, tuple[Value, Value]] = {}

        def variable_at_entry(key: Hashable, reader: ReadVariable) -> Value:
            if key not in variables:
                start = block.variable(key, reader)
                variables[key] = start, start.like()
            return variables[key][1]

        test, body = (_Block(variable_at_entry, block.depth + 1) for _ in range(2))
        condition, nexts = self._inline(d.m_Condition, operands, test), self._inline(d.m_Body, operands, body)
        if test.written or [value.dtype for value in condition] != [np.bool_]:
            raise NeedsPython
        carried = {own: (start, after) for start, own, after in zip(starts, operands, nexts, strict=True)}
        carried = {own: ends for own, ends in carried.items() if own is not ends[0]}
        for key, (after, reader) in body.written.items():
            own = variable_at_entry(key, reader)
            carried[own], block.written[key] = (variables[key][0], after), (own, reader)
        self._same.update({own: start for start, own in variables.values() if own not in carried})
        nexts = body.distinct([after for _, after in carried.values()])
        _check_types(nexts, list(carried))
        if any(value.dtype.hasobject for value in carried):  # the next turn may drop the plan that a string is from
            raise NeedsPython
        self._mark_spent(body.code, set(carried))
        top, bottom = Instruction("label"), Instruction("label")
        block.code += [Instruction("copy", [start], [own]) for own, (start, _) in carried.items()]
        block.code += [Instruction("jump", label=bottom), top, *body.code]
        block.code += [Instruction("swap", targets=list(pair)) for pair in zip(carried, nexts, strict=True)]
        block.code += [bottom, *test.code, Instruction("jump", condition, label=top, match=0)]
        return operands

    def _mark_spent(self, body: Sequence[Instruction], unread: set[Value]) -> None:
        """At the last reader of each carried value, unless an inner loop comes back to it."""
        inner_loop: Instruction | None = None
        labels: set[Instruction] = set()
        for instruction in reversed(body):
            labels.add(instruction)
            if instruction is inner_loop:
                inner_loop = None
            elif instruction.label and instruction.label not in labels:
                inner_loop = inner_loop or instruction.label
            sources = list(map(self._resolved, instruction.sources))
            if not inner_loop:
                instruction.spent += [value for value in sources if value in unread and sources.count(value) == 1]
            unread.difference_update(sources)


def _check_types(given: Sequence[Value], wanted: Sequence[Value]) -> None:
    types = [value.dtype for value in given]
    if types != [value.dtype for value in wanted] or UNKNOWN_TYPE in types:
        raise NeedsPython
