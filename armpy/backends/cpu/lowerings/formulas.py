"""Any elementwise work as one step: comparisons, selection, logic, casts, integers, and chains of those and floats."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

from armpy._kernels.signatures import elementwise as kernels
from armpy._kernels.signatures.codes import Function, Operation
from armpy._kernels.sizes import holds
from armpy.backends.compiler.strided import broadcast_strides, merge_axes
from armpy.backends.cpu.builder import Builder, Fault
from armpy.backends.cpu.epilogue import function
from armpy.backends.cpu.formats import number_type
from armpy.backends.cpu.formulas import Formula
from armpy.backends.cpu.geometry import aligned_rows
from armpy.backends.cpu.lowering import Emitter, lowers, need
from armpy.backends.cpu.terms import Term, fit_one_step, sources_of, terms_of
from armpy.layers.elementwise import Comparison, Select
from armpy.network.graph import AnyLayer
from armpy.rewrites.fused import Composite
from armpy.value import Shape, Value, is_float32

_UNCLAMPED = {"activation": function(Function.CLAMP, math.inf, -math.inf)}


@lowers(Formula, Comparison, Select)
def lower_formula(layer: AnyLayer) -> Emitter:
    terms = terms_of(layer)
    need(fit_one_step(terms), "the formula is too long")
    label = "formula" if isinstance(layer, Composite) else terms[-1].operation.name.lower()
    return functools.partial(emit_formula, label=label, terms=terms)


def emit_formula(builder: Builder, label: str, terms: Sequence[Term]) -> None:
    target, sources = terms[-1].result, sources_of(terms)
    operands = [target, *sources]
    instructions = _instructions(_with_multiply_adds(terms), operands)
    named: dict[str, Any] = {f"source_{number}": source for number, source in enumerate(sources, 1)}
    kernel = kernels.Formula(
        target=target,
        **named,
        count=target.size,
        widest_itemsize=max(value.dtype.itemsize for value in (*sources, *(term.result for term in terms))),
        operand_count=len(operands),
        register_count=max(len(operands), *(instruction.result + 1 for instruction in instructions)),
        instruction_count=len(instructions),
        instructions=instructions,
        spreads=[_spread(value, target.shape) for value in operands],
    )
    whole = {number: value for number, value in enumerate(sources, 1) if holds(value.size == target.size)}
    widest = max(whole.values(), key=lambda value: value.dtype.itemsize, default=None)
    rows = None if widest is None else aligned_rows(target, widest, sum(1 << number for number in whole))
    builder.add(label, kernel, rows=rows, fault=next((Fault(term.fault) for term in terms if term.fault), None))


def _merged(maker: Term, reader: Term) -> Term | None:
    if (maker.operation, reader.operation) == (Operation.MULTIPLY, Operation.ADD) and is_float32(reader.result):
        addend = reader.arguments[reader.arguments[0] is maker.result]
        return Term(Operation.MULTIPLY_ADD, reader.result, (*maker.arguments, addend), _UNCLAMPED, "")
    is_clamp = reader.operation == Operation.ACTIVATE and reader.fields["activation"].function == Function.CLAMP
    if is_clamp and maker.fields is _UNCLAMPED:
        return maker._replace(result=reader.result, fields=reader.fields)
    return None


def _with_multiply_adds(terms: Sequence[Term]) -> list[Term]:
    """A product, the sum that takes it and a clamp of that, as in a batch norm with a ReLU, are one pass."""
    reads = collections.Counter(value for term in terms for value in term.arguments)
    kept: dict[Value, Term] = {}
    for term in terms:
        makers = [kept[value] for value in term.arguments if value in kept and reads[value] == 1]
        merges = ((maker, merged) for maker in makers if (merged := _merged(maker, term)))
        maker, merged = next(merges, (term, term))
        kept.pop(maker.result, None)
        kept[term.result] = merged
    return list(kept.values())


def _instructions(terms: Sequence[Term], operands: Sequence[Value]) -> list[kernels.Instruction]:
    """A register is used again after its last read, so that a strip's work stays in L1."""
    registers = {value: number for number, value in enumerate(operands)}
    last_reads = {value: index for index, term in enumerate(terms) for value in term.arguments}
    free = list(range(len(operands), len(operands) + len(terms)))[::-1]
    instructions = []
    for index, (operation, result, arguments, fields, _) in enumerate(terms):
        if result not in registers:
            registers[result] = free.pop()
        types: dict[str, Any] = {"operand_type": number_type(arguments[0].dtype)}
        types |= {"result_type": number_type(result.dtype)} | fields
        numbers = [registers[value] for value in arguments]
        instructions.append(
            kernels.Instruction(operation=operation, result=registers[result], arguments=numbers, **types)
        )
        free += sorted({registers[v] for v in arguments if last_reads[v] == index and registers[v] >= len(operands)})
    return instructions


def _spread(value: Value, shape: Shape) -> kernels.Spread:
    extents, (strides,) = merge_axes(shape, [broadcast_strides(value, shape)])
    return kernels.Spread(itemsize=value.dtype.itemsize, rank=len(extents), extents=extents, strides=strides)
