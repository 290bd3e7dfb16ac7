"""Branches, loops and composites."""

from collections.abc import Callable
from typing import Any

from flatbuffers import flexbuffers

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.subgraphs import GraphBuilder
from armpy.conformance.tensors import Tensor


def subgraph(m: ModelBuilder, operands: list[Tensor], build: Callable[..., Any]) -> GraphBuilder:
    """A subgraph with inputs like these. `build(graph, *inputs)` returns its outputs."""
    graph = m.subgraph()
    graph.output(*build(graph, *(graph.input(operand.shape, operand) for operand in operands)))
    return graph


def repeat(m: ModelBuilder, g: GraphBuilder, count: Tensor, operands: list[Tensor], step: Callable[..., Any]) -> Any:
    """A loop in `g` that replaces the operands by `step(body, i, *operands)`, for i from `count` down to 1."""
    inputs = [count, *operands]
    condition = subgraph(m, inputs, lambda c, i, *rest: [c.op("GREATER", [i, 0], "bool")])
    body = subgraph(m, inputs, lambda b, i, *rest: [b.op("SUB", [i, 1]), *step(b, i, *rest)])
    outputs = [tensor.like(tensor.shape) for tensor in inputs]
    return g.op("WHILE", inputs, outputs, cond_subgraph_index=condition, body_subgraph_index=body)[1:]


def _if(m: ModelBuilder, operands: list[Tensor], then: Any, otherwise: Any, outputs: list[Tensor]) -> Any:
    condition = m.input([True], later=[[False], [True]])
    branches = subgraph(m, operands, then), subgraph(m, operands, otherwise)
    return m.op("IF", [condition, *operands], outputs, then_subgraph_index=branches[0], else_subgraph_index=branches[1])


@case(type=["float32", "int32", "qint8"])
def if_(m: ModelBuilder, type: str) -> None:
    x = m.input((2, 3), type)
    then, otherwise = (lambda g, a, b, code=code: [g.op(code, [a, b])] for code in ("MAXIMUM", "MINIMUM"))
    _if(m, [x, m.input((3,), x)], then, otherwise, [x])


@case()
def if_with_branches_of_different_shapes(m: ModelBuilder) -> None:
    x = m.input((2, 3))
    (y,) = _if(m, [x], lambda g, a: [g.op("CONCATENATION", [a, a], axis=1)], lambda g, a: [g.op("NEG", [a])], [x])
    m.op("RESHAPE", [m.op("ADD", [y, y]), m.op("REVERSE_V2", [m.op("SHAPE", [y], "int32", out_type="int32"), [0]])])


@case()
def if_that_forwards_an_input_or_a_constant(m: ModelBuilder) -> None:
    x = m.input((3,))
    _if(m, [x], lambda g, a: [a, g.op("NEG", [a])], lambda g, a: [g.constant((3,)), g.op("ABS", [a])], [x, x])


@case()
def case_takes_the_last_branch_when_out_of_range(m: ModelBuilder) -> None:
    index, x = m.input(0, later=[1, 2, 3, -1, -3]), m.input((2, 3))
    branches = [subgraph(m, [x], lambda g, a, code=code: [g.op(code, [a])]) for code in ("NEG", "ABS", "EXP")]
    m.op("STABLEHLO_CASE", [index, x], x, branch_subgraph_indices=branches)


@case()
def while_(m: ModelBuilder) -> None:
    operands = [m.input((2, 3)), m.input((3,))]
    m.output(*repeat(m, m, m.input(4, later=[0, 1]), operands, lambda g, i, x, y: [g.op("MUL", [x, y]), y]))


@case()
def while_with_a_growing_tensor(m: ModelBuilder) -> None:
    def grow(g: GraphBuilder, i: Tensor, x: Tensor) -> list[Tensor]:
        return [g.op("CONCATENATION", [x, g.op("RESHAPE", [i, [1]])], axis=0)]

    (grown,) = repeat(m, m, m.input(3, later=[12, 0, 3]), [m.input((2,), "int32")], grow)
    m.output(m.op("ADD", [grown, grown]))


@case()
def while_that_slices_at_its_counter(m: ModelBuilder) -> None:
    def accumulate(g: GraphBuilder, i: Tensor, total: Tensor, rows: Tensor) -> list[Tensor]:
        begin = g.op("PACK", [i, 0], values_count=2)
        return [g.op("ADD", [total, g.op("SLICE", [rows, begin, [1, 3]])]), rows]

    m.output(repeat(m, m, m.input(11, later=[2]), [m.input((1, 3)), m.input((12, 3))], accumulate)[0])


@case(axis=[0, 1], first=[0, -4, -9])
def while_that_subscripts_at_its_counter(m: ModelBuilder, axis: int, first: int) -> None:
    def accumulate(g: GraphBuilder, i: Tensor, total: Tensor, rows: Tensor) -> list[Tensor]:
        position = g.op("ADD", [i, first])
        begin, end = (
            g.op("PACK", [0, bound, 0][1 - axis : 3 - axis], "int32", values_count=2)
            for bound in (position, g.op("ADD", [position, 1]))
        )
        masks: dict[str, Any] = {"begin_mask": 2 >> axis, "end_mask": 2 >> axis, "shrink_axis_mask": 1 << axis}
        row = g.op("STRIDED_SLICE", [rows, begin, end, [1, 1]], **masks)
        return [g.op("SUB", [row, total]), rows]

    m.output(repeat(m, m, m.input(5, later=[2]), [m.input((6,)), m.input((6, 6))], accumulate)[0])


def with_item(g: GraphBuilder, rows: Tensor, i: Tensor, item: Tensor) -> Any:
    """TensorFlow's spelling of `rows[i] = item`, for a matrix."""

    def pair(first: Any, second: int) -> Any:
        return g.op("CONCATENATION", [g.op("RESHAPE", [first, [1]]), [second]], axis=0)

    before = g.op("SLICE", [rows, [0, 0], pair(i, -1)])
    after = g.op("SLICE", [rows, pair(g.op("ADD", [i, 1]), 0), [-1, -1]])
    return g.op("CONCATENATION", [before, g.op("RESHAPE", [item, [1, -1]]), after], rows.like(rows.shape), axis=0)


@case(type=["float32", "int32", "qint8"])
def while_that_fills_a_tensor_list(m: ModelBuilder, type: str) -> None:
    def fill(g: GraphBuilder, i: Tensor, results: Tensor, rows: Tensor) -> list[Tensor]:
        row = g.op("SLICE", [rows, g.op("PACK", [i, 0], values_count=2), [1, -1]])
        return [with_item(g, results, i, g.op("MAXIMUM", [row, g.op("GATHER", [results, 0])])), rows]

    results = m.input((6, 3), type)
    m.output(repeat(m, m, m.input(5, later=[2, 0]), [results, m.input((6, 3), results)], fill)[0])


@case()
def nested_while(m: ModelBuilder) -> None:
    def outer(g: GraphBuilder, i: Tensor, x: Tensor) -> Any:
        return repeat(m, g, i, [x], lambda b, j, y: [b.op("ADD", [y, j])])

    m.output(*repeat(m, m, m.input(4, later=[2]), [m.input((3,), "int32")], outer))


def composite(g: GraphBuilder, operands: list[Tensor], outputs: Any, body: GraphBuilder) -> Any:
    options: dict[str, Any] = {"name": "test.part", "composite_attributes": flexbuffers.Dumps({})}
    return g.op("STABLEHLO_COMPOSITE", operands, outputs, decomposition_subgraph_index=body, **options)


@case()
def nested_composites(m: ModelBuilder) -> None:
    def outer(g: GraphBuilder, a: Tensor, b: Tensor) -> list[Tensor]:
        (product,) = composite(g, [a, b], [a], subgraph(m, [a, b], lambda inner, c, d: [inner.op("MUL", [c, d])]))
        return [g.op("ADD", [product, b]), g.op("NEG", [a])]

    x, y = m.input((2, 3), later=[(4, 3)]), m.input((3,))
    m.op("SUB", composite(m, [x, y], [x, x], subgraph(m, [x, y], outer)))


@case()
def composite_that_gives_its_input_another_scale(m: ModelBuilder) -> None:
    x, body = m.input((2, 3), "qint8"), m.subgraph()
    body.op("DEQUANTIZE", [body.input((2, 3), "qint8", low=0, high=9)], "float32")
    composite(m, [x], "float32", body)
