"""If, Loop and Scan."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from armpy._kernels.sizes import same
from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.base import require
from armpy.layers.containers import ListOfOne, OnlyItem
from armpy.layers.control_flow import CaseDescriptor, If, While, WhileDescriptor
from armpy.layers.scatter import ScatterNd, ScatterNdDescriptor
from armpy.network.graph import Graph
from armpy.network.slots import IOutputSlot
from armpy.network.verify import snapshot
from armpy.onnx.datatypes import BOOL, INT64, STRING, DType, working_type
from armpy.onnx.networks import OnnxTranslator
from armpy.onnx.node import Node
from armpy.onnx.registry import declared, macro, translates
from armpy.onnx.subgraph import Subgraph
from armpy.onnx.tensor import Tensor
from armpy.rewrites.specialize import parameter_sources, specialize
from armpy.value import UNKNOWN_SHAPE, Array, Value, container_of

Slots = list[IOutputSlot]
Step = Callable[[OnnxTranslator, Slots], Slots]
"""Adds layers to a network, from the slots of its inputs to those of its outputs."""

_FIRST_ROWS = 8  # of a Loop's scan output, which then doubles


def _output_types(body: Subgraph) -> list[DType]:
    return [body.tensors[number].value.dtype for number in body.outputs]


def _types(slots: Slots) -> list[DType]:
    return [slot.declared.dtype for slot in slots]


def _one(
    net: Translator, op: OperatorView, dtype: DType, function: Callable[..., Tensor], *inputs: Source
) -> IOutputSlot:
    return macro(net, op, lambda node, *tensors: function(*tensors), inputs, [dtype])[0]


@translates("If", gives=lambda op: _output_types(op.options["then_branch"]))
def if_(net: Translator, op: OperatorView) -> Slots:
    bodies: list[Subgraph] = [op.options["then_branch"], op.options["else_branch"]]
    if _output_types(bodies[0]) != _output_types(bodies[1]):
        raise ValueError("its branches give outputs of different types")
    branches = tuple(net.subgraphs.shared(body.number) for body in bodies)
    types = _output_types(bodies[0])
    follows_shapes = cast(OnnxTranslator, net).follows_shapes
    if follows_shapes(op.inputs[0]):
        graphs = [snapshot(branch).graph.pruned() for branch in branches]
        reads = sorted({0, *(1 + position for graph in graphs for position in _parameter_positions(graph))})
        waits = any(layer.dynamic for graph in graphs for layer in graph.layers)
        if not waits and all(follows_shapes(op.inputs[position]) for position in reads):
            return _planned_branch(net, op, graphs, reads)
    descriptor = CaseDescriptor(branches, len(op.inputs) - 1, len(types))
    return net.add(If, descriptor, op.inputs, declared(*types))[: len(op.outputs)]


def _parameter_positions(graph: Graph) -> list[int]:
    wanted = parameter_sources(graph)
    return [position for position, value in enumerate(graph.inputs) if value in wanted]


def _planned_branch(net: Translator, op: OperatorView, branches: Sequence[Graph], reads: Sequence[int]) -> Slots:
    """A condition that follows from shapes is settled by planning, and the plan has the layers of one branch."""

    def taken(node: Node, condition: Array, *operands: Tensor | Array) -> list[Tensor]:
        branch, expansion = branches[0 if condition.item() else 1], node.expansion
        pairs = zip(operands, branch.inputs, strict=True)
        inputs = [
            each.value if isinstance(each, Tensor) else declared.like(each.shape, each) for each, declared in pairs
        ]
        graph = specialize(branch, inputs, folds_all=expansion.must_fold)
        expansion.layers += graph.layers
        return [Tensor(expansion, value) for value in graph.outputs]

    return macro(net, op, taken, op.inputs, [output.value.dtype for output in op.outputs], reads)


def _while(net: OnnxTranslator, operands: Slots, condition: Step, body: Step) -> Slots:
    types = _types(operands)
    descriptor = WhileDescriptor(net.nested(types, condition), net.nested(types, body), len(operands))
    return net.add(While, descriptor, operands, declared(*types))


def _with_row(rows: Tensor, index: Tensor, item: Tensor) -> Tensor:
    """The rows have no elements until the first item gives them their shape."""
    if not same(rows.shape[1:], item.shape):
        require(rows.shape[1:] == (0,), "a scan output must have the same shape in every iteration")
        rows = item.like(0).broadcast_to((rows.shape[0], *item.shape))
    return rows.through(ScatterNd, ScatterNdDescriptor(m_OnStoredValues=True), index.reshape(1, 1), item.unsqueeze(0))


def _no_rows(net: Translator, op: OperatorView, dtype: DType, like: Source) -> IOutputSlot:
    return macro(net, op, lambda node, x: node.full((x.shape[0], 0), 0, working_type(dtype)), [like], [dtype])[0]


def _first_rows(rows: Tensor, count: int, declared: tuple[int, ...]) -> Tensor:
    if count == 0:
        return rows.like(0).broadcast_to((0, *(() if declared == UNKNOWN_SHAPE else [max(n, 0) for n in declared])))
    return rows[:count]


@translates("Loop", gives=lambda op: _output_types(op.options["body"])[1:])
def loop(translator: Translator, op: OperatorView) -> Slots:
    """It carries the counter, the condition, the limit, the body's other inputs, and the rows of each scan output.

    As in ONNX Runtime, the body's condition ends a loop that was given none too.
    """
    net, body = cast(OnnxTranslator, translator), op.options["body"]
    padded = [*op.inputs[: len(op.inputs) - len(body.captured)], None, None]
    limit, keep_going, *state = padded[: max(len(padded) - 2, 2)]
    captured, carried = op.inputs[len(op.inputs) - len(body.captured) :], len(state)
    item_types, first_rows = _output_types(body)[1 + carried :], 3 + carried + len(captured)
    if len(body.inputs) != first_rows - 1 or len(body.outputs) <= carried or None in state:
        raise ValueError("its inputs do not match those of its body")
    # The body may take an optional, and give what is in it.
    types = zip(
        (body.tensors[number].value.dtype for number in body.inputs[2:]),
        _output_types(body)[1 : 1 + carried],
        strict=False,
    )
    unwrapped = {
        n: given for n, (taken, given) in enumerate(types) if container_of(taken) == "optional" != container_of(given)
    }
    operands = [
        net.slot(Value.constant(np.array(0, INT64))),
        _one(net, op, BOOL, Tensor.reshape, keep_going or Value.constant(np.array(True))),
        _one(net, op, INT64, Tensor.reshape, limit or Value.constant(np.array(np.iinfo(INT64).max))),
        *(net.slot(tensor) for tensor in (*state, *captured) if tensor),
        *(net.slot(Value.constant(np.zeros((_FIRST_ROWS, 0), working_type(dtype)))) for dtype in item_types),
    ]

    def goes_on(net: OnnxTranslator, slots: Slots) -> Slots:
        return [_one(net, op, BOOL, lambda counter, condition, limit: condition & (counter < limit), *slots[:3])]

    def has_room(net: OnnxTranslator, slots: Slots) -> Slots:
        given = *goes_on(net, slots), slots[0], slots[first_rows]
        return [_one(net, op, BOOL, lambda condition, counter, rows: condition & (counter < rows.shape[0]), *given)]

    def iteration(net: OnnxTranslator, slots: Slots) -> Slots:
        counter, condition, limit = slots[:3]
        again, *results = net.call(body, [counter, condition, *slots[3:first_rows]])
        condition = _one(net, op, BOOL, Tensor.reshape, again)
        for position in unwrapped:
            results[position] = _one(net, op, STRING, lambda x: x.through(ListOfOne, None), results[position])
        pairs = zip(slots[first_rows:], results[carried:], strict=True)
        rows = [_one(net, op, item.declared.dtype, _with_row, old, counter, item) for old, item in pairs]
        following = _one(net, op, INT64, lambda x: x + 1, counter)
        return [following, condition, limit, *results[:carried], *slots[3 + carried : first_rows], *rows]

    def with_more_room(net: OnnxTranslator, slots: Slots) -> Slots:
        def doubled(rows: Tensor) -> Tensor:
            return rows.pad([(0, rows.shape[0]), *[(0, 0)] * (rows.rank - 1)])

        grown = [_one(net, op, rows.declared.dtype, doubled, rows) for rows in slots[first_rows:]]
        return _while(net, [*slots[:first_rows], *grown], has_room, iteration)

    count, *_ = results = _while(net, operands, goes_on, with_more_room if item_types else iteration)

    def filled(node: Node, count: Array, *all_rows: Tensor) -> list[Tensor]:
        pairs = zip(all_rows, body.output_shapes[1 + carried :], strict=True)
        return [_first_rows(rows, count.item(), declared) for rows, declared in pairs]

    scans = macro(net, op, filled, [count, *results[first_rows:]], item_types, reads=[0]) if item_types else []
    last = results[3 : 3 + carried]
    for position, dtype in unwrapped.items():
        (last[position],) = net.add(OnlyItem, None, [last[position]], declared(dtype))
    return [*last, *scans][: len(op.outputs)]


def _scan(
    net: OnnxTranslator, op: OperatorView, parts: Sequence[Slots], item_types: Sequence[DType], step: Step
) -> Slots:
    """`parts` are the state, the tensors to scan along their first axis, and what does not change.

    `step` takes the same, with an item of each scanned tensor, and gives the state and the items of the outputs.
    """
    state, scanned, captured = parts
    carried, first_rows = len(state), 1 + sum(map(len, parts))
    empty = [_no_rows(net, op, dtype, scanned[0]) for dtype in item_types]

    def goes_on(net: OnnxTranslator, slots: Slots) -> Slots:
        def is_within(counter: Tensor, *tensors: Tensor) -> Tensor:
            require(all(each.shape[0] == tensors[0].shape[0] for each in tensors), "the scanned axes differ in length")
            return counter < tensors[0].shape[0]

        return [_one(net, op, BOOL, is_within, slots[0], *slots[1 + carried : 1 + carried + len(scanned)])]

    def iteration(net: OnnxTranslator, slots: Slots) -> Slots:
        counter, unchanging = slots[0], slots[1 + carried : first_rows]
        items = [_one(net, op, each.declared.dtype, Tensor.take, each, counter) for each in unchanging[: len(scanned)]]
        results = step(net, [*slots[1 : 1 + carried], *items, *unchanging[len(scanned) :]])
        pairs = zip(slots[first_rows:], results[carried:], strict=True)
        rows = [_one(net, op, item.declared.dtype, _with_row, old, counter, item) for old, item in pairs]
        return [_one(net, op, INT64, lambda x: x + 1, counter), *results[:carried], *unchanging, *rows]

    start = net.slot(Value.constant(np.array(0, INT64)))
    results = _while(net, [start, *state, *scanned, *captured, *empty], goes_on, iteration)
    return [*results[1 : 1 + carried], *results[first_rows:]]


@translates("Scan", gives=lambda op: _output_types(op.options["body"]))
def scan(translator: Translator, op: OperatorView) -> Slots:
    net, body, count = cast(OnnxTranslator, translator), op.options["body"], op.options["num_scan_inputs"]
    has_batch = cast(Any, op.options).opset < 9
    if has_batch and op.inputs[0]:
        raise ValueError("armpy does not take sequence_lens, which opset 9 has dropped")
    slots = [net.slot(tensor) for tensor in op.inputs[has_batch:] if tensor]
    own, types = len(slots) - len(body.captured), _output_types(body)
    if len(slots) != len(body.inputs) or not 0 < count <= own or len(types) < own - count:
        raise ValueError("its inputs do not match those of its body")
    carried = own - count

    def oriented(net: Translator, side: str, tensors: Slots) -> Slots:
        """To the order in which the loop reads them, or from that in which it writes them."""
        axes = op.options.get(f"scan_{side}_axes", [0] * len(tensors))
        default = op.options.get("directions") if side == "input" else None
        directions = op.options.get(f"scan_{side}_directions", default or [0] * len(tensors))

        def moved(slot: IOutputSlot, axis: int, direction: int) -> IOutputSlot:
            step = -1 if direction else 1
            if side == "input":
                return _one(net, op, slot.declared.dtype, lambda x: x.moveaxis(axis, 0)[::step], slot)
            return _one(net, op, slot.declared.dtype, lambda x: x[::step].moveaxis(0, axis), slot)

        return [moved(*each) for each in zip(tensors, axes, directions, strict=True)]

    def one_sequence(net: OnnxTranslator, slots: Slots) -> Slots:
        parts = slots[:carried], oriented(net, "input", slots[carried:own]), slots[own:]
        results = _scan(net, op, parts, types[carried:], lambda inner, given: inner.call(body, given))
        return [*results[:carried], *oriented(net, "output", results[carried:])]

    results = (
        _scan(net, op, ([], slots[:own], slots[own:]), types, one_sequence) if has_batch else one_sequence(net, slots)
    )
    return results[: len(op.outputs)]
