"""Control flow, state, shapes, random numbers and hashing."""

from typing import Any

import numpy as np

from operator_models.recipes import Sample, recipe


@recipe("RANK SHAPE")
def shape(s: Sample) -> None:
    s.op([s.input()], "int32", **({"out_type": "int32"} if s.code == "SHAPE" else {}))


@recipe("BROADCAST_ARGS")
def broadcast_shapes(s: Sample) -> None:
    s.op([s.model.input(list(s.image), s.type), s.model.input([s.channels], s.type)])


@recipe("RANGE")
def progression(s: Sample) -> None:
    s.op([0.0, s.model.input(float(s.rows)), 1.0])


def _branch(s: Sample, code: str) -> Any:
    graph = s.model.subgraph()
    graph.op(code, [graph.input(s.image, s.type)], graph.tensor(s.type, s.image))
    return graph


@recipe("IF")
def choice(s: Sample) -> None:
    branches = {"then_subgraph_index": _branch(s, "ABS"), "else_subgraph_index": _branch(s, "NEG")}
    s.op([s.model.input([True]), s.input()], s.type, **branches)


@recipe("STABLEHLO_CASE")
def case(s: Sample) -> None:
    branches = [_branch(s, code).number for code in ("ABS", "NEG")]
    s.op([s.model.input(1), s.input()], s.type, branch_subgraph_indices=branches)


@recipe("STABLEHLO_COMPOSITE")
def composite(s: Sample) -> None:
    s.op([s.input()], name="sample.abs", composite_attributes=[0], decomposition_subgraph_index=_branch(s, "ABS"))


@recipe("WHILE")
def loop(s: Sample) -> None:
    condition, body, shape = s.model.subgraph(), s.model.subgraph(), (s.side, s.channels)
    (count, _), (step, x) = ((graph.input((), "int32"), graph.input(shape, s.type)) for graph in (condition, body))
    condition.op("LESS", [count, s.side], "bool")
    body.output(body.op("ADD", [step, 1]), body.op("MUL", [x, 0.99], body.tensor(s.type, shape)))
    s.op([s.model.input(0), s.input(shape)], ["int32", s.type], cond_subgraph_index=condition, body_subgraph_index=body)


@recipe("ASSIGN_VARIABLE READ_VARIABLE")
def variable(s: Sample) -> None:
    """Neither is of use alone, so both have the same model."""
    handle = s.model.op("VAR_HANDLE", [], "resource", shared_name="state")
    s.model.op("ASSIGN_VARIABLE", [handle, s.input()], [])
    s.model.op("READ_VARIABLE", [handle], s.model.tensor(s.type, s.image))


@recipe("HASHTABLE_FIND HASHTABLE_SIZE")
def hashtable(s: Sample) -> None:
    setup = s.model.subgraph()
    s.model.op("CALL_ONCE", [], [], init_subgraph_index=setup)
    kinds: dict[str, Any] = {"table_id": 1, "key_dtype": "string", "value_dtype": "int64"}
    filled, table = (graph.op("HASHTABLE", [], graph.tensor("resource", (1,)), **kinds) for graph in (setup, s.model))
    words = np.array([b"word%d" % number for number in range(s.rows)], object)
    setup.op("HASHTABLE_IMPORT", [filled, words, np.arange(s.rows)], [])
    sought = [s.model.input(words[::-2]), np.array([-1])] if s.code == "HASHTABLE_FIND" else []
    s.op([table, *sought], "int64")


@recipe("SKIP_GRAM")
def skip_gram(s: Sample) -> None:
    sentence = b" ".join(b"word%d" % number for number in range(s.side))
    s.op([s.model.input(np.array([sentence], object))], ngram_size=2, max_skip_size=1)


@recipe("LSH_PROJECTION")
def projection(s: Sample) -> None:
    s.op([s.model.constant((s.side, 4)), s.indices((s.side,), 1000)], "int32", type="DENSE")


@recipe("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM")
def random(s: Sample) -> None:
    s.op([s.image], s.type, seed=1, seed2=2)


@recipe("MULTINOMIAL")
def multinomial(s: Sample) -> None:
    s.op([s.input((1, s.rows * s.side)), 4], "int64", seed=1, seed2=2)


@recipe("STABLEHLO_RNG_BIT_GENERATOR")
def random_bits(s: Sample) -> None:
    s.op([s.input((2,))], [s.model.tensor(s.type, (2,)), s.model.tensor("uint32", s.image)], algorithm="PHILOX")
