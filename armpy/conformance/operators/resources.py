"""Variables and tables."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.operators.control_flow import repeat
from armpy.conformance.subgraphs import GraphBuilder
from armpy.conformance.tensors import Tensor


def handle(g: GraphBuilder, name: str, container: str = "") -> Any:
    return g.op("VAR_HANDLE", [], "resource", container=container, shared_name=name)


def read(g: GraphBuilder, variable: Tensor, like: Tensor) -> Any:
    return g.op("READ_VARIABLE", [variable], like.like(like.shape))


def assign(g: GraphBuilder, variable: Tensor, contents: Any) -> None:
    g.op("ASSIGN_VARIABLE", [variable, contents], [])


def call_once(m: ModelBuilder) -> GraphBuilder:
    initializer = m.subgraph()
    m.op("CALL_ONCE", [], [], init_subgraph_index=initializer)
    return initializer


def initialized(m: ModelBuilder, like: Tensor, *names: tuple[str, str]) -> list[Any]:
    initializer = call_once(m)
    for name in names:
        assign(initializer, handle(initializer, *name), initializer.constant(like.shape, like))
    return [handle(m, *name) for name in names]


@case(type=["float32", "int32", "qint8"], shape=[(), (2, 3)], runs=3)
def accumulator(m: ModelBuilder, type: str, shape: tuple[int, ...]) -> None:
    x = m.input(shape, type)
    (total,) = initialized(m, x, ("total", ""))
    before = read(m, total, x)
    assign(m, total, m.op("MAXIMUM" if x.quantization else "ADD", [before, x]))
    m.output(before, read(m, total, x))


@case(type=["float32", "bool", "int64"], runs=4)
def delay_line_across_containers(m: ModelBuilder, type: str) -> None:
    x = m.input((3,), type)
    first, second = initialized(m, x, ("v", "a"), ("v", "b"))
    m.output(read(m, second, x))
    assign(m, second, read(m, first, x))
    assign(m, first, x)


@case(runs=3)
def variable_that_grows(m: ModelBuilder) -> None:
    x = m.input((2,))
    (history,) = initialized(m, x, ("history", ""))
    longer = m.op("CONCATENATION", [m.op("READ_VARIABLE", [history], "float32"), x], axis=0)
    assign(m, history, longer)
    m.output(longer)


@case(passed=[False, True], runs=2)
def variable_changed_in_a_loop(m: ModelBuilder, passed: bool) -> None:
    x = m.input((3,))
    (total,) = initialized(m, x, ("total", ""))

    def step(g: GraphBuilder, i: Tensor, addend: Tensor, *given: Tensor) -> list[Tensor]:
        variable = given[0] if passed else handle(g, "total")
        assign(g, variable, g.op("ADD", [read(g, variable, x), addend]))
        return [g.op("NEG", [addend]), *given]

    assign(m, total, m.op("MUL", [read(m, total, x), x]))
    results = repeat(m, m, m.input(3), [x, total] if passed else [x], step)
    m.output(read(m, total, x), results[0])


@case(runs=2)
def variable_read_with_another_scale(m: ModelBuilder) -> None:
    variable = handle(m, "v")
    assign(m, variable, m.input((4,), "qint8"))
    m.op("DEQUANTIZE", [read(m, variable, m.tensor("qint8", (4,), low=0, high=9))], "float32")


@case(strings_to_numbers=[False, True], runs=2)
def hashtable(m: ModelBuilder, strings_to_numbers: bool) -> None:
    columns = [np.array([5, 1 << 40, -3, 5, 0, 77]), np.array([b"a", b"", b"c\0", b"d", b"a", b"miss"], object)]
    keys, values = columns[::-1] if strings_to_numbers else columns
    types = ["string", "int64"] if strings_to_numbers else ["int64", "string"]

    def table(g: GraphBuilder, number: int) -> Any:
        return g.op("HASHTABLE", [], "resource", table_id=number, key_dtype=types[0], value_dtype=types[1])

    initializer = call_once(m)
    initializer.op("HASHTABLE_IMPORT", [table(initializer, 1), keys[:5], values[:5]], [])
    filled = table(m, 1)
    m.op("HASHTABLE_IMPORT", [filled, keys[5:], values[:1]], [])
    m.op("HASHTABLE_FIND", [filled, m.input(keys), values[5:]], types[1])
    m.op("HASHTABLE_SIZE", [filled], "int64")
    m.op("HASHTABLE_SIZE", [table(m, 2)], "int64")


@case(type=["float32", "int32", "uint8"], row=[(), (2, 3)], tolerance="exact")
@case(type=["string"], row=[()])
def hashtable_lookup(m: ModelBuilder, type: str, row: tuple[int, ...]) -> None:
    queries = m.input([7, -9, 8, 40, -2, 7, 41])
    m.op("HASHTABLE_LOOKUP", [queries, [-2, 0, 7, 40], m.input((4, *row), type)], [type, "uint8"])
