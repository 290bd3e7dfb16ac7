"""Operators that call subgraphs."""

from collections.abc import Sequence

import numpy as np

from armpy.frontend.translation import Source, Translator
from armpy.frontend.view import OperatorView
from armpy.layers.control_flow import CallOnce, CallOnceDescriptor, Case, CaseDescriptor, If, While, WhileDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import translates
from armpy.value import Value


def _branch(
    net: Translator, op: OperatorView, kind: type[Case], subgraphs: Sequence[int], inputs: Sequence[Source]
) -> list[IOutputSlot]:
    if not len(subgraphs):
        raise ValueError("it has no branch")
    branches = tuple(net.subgraphs.shared(int(number)) for number in subgraphs)
    return net.add(kind, CaseDescriptor(branches, len(inputs) - 1, len(op.outputs)), inputs, op.outputs)


@translates("IF")
def if_(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return _branch(net, op, If, [op.options["then_subgraph_index"], op.options["else_subgraph_index"]], op.inputs)


@translates("STABLEHLO_CASE")
def case(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return _branch(net, op, Case, op.options["branch_subgraph_indices"], op.inputs)


@translates("STABLEHLO_COMPOSITE")
def composite(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    number = op.options["decomposition_subgraph_index"]
    inlined = net.subgraphs.inline(number, net, op)
    if inlined is not None:
        return inlined
    return _branch(net, op, Case, [number], [Value.constant(np.zeros((), np.int32)), *op.inputs])


@translates("WHILE")
def while_(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    condition, body = (net.subgraphs.shared(op.options[f"{role}_subgraph_index"]) for role in ("cond", "body"))
    return net.add(While, WhileDescriptor(condition, body, len(op.inputs)), op.inputs, op.outputs)


@translates("CALL_ONCE")
def call_once(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    number = op.options["init_subgraph_index"]
    return net.add(CallOnce, CallOnceDescriptor(net.subgraphs.shared(number), number), [], [])
