"""Random operators, which draw the same values as LiteRT from the same seeds."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case

_DISTRIBUTIONS = ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"]


def _seeds(m: ModelBuilder) -> dict[str, Any]:
    return {name: int(m.rng.integers(-(1 << 31), 1 << 31)) for name in ("seed", "seed2")}


@case(code=_DISTRIBUTIONS, shape=[[4], [2, 3], [3, 5, 2], [2, 0]], runs=3)
def seeded(m: ModelBuilder, code: str, shape: list[int]) -> None:
    m.op(code, [shape], "float32", **_seeds(m))


@case(shape=[[], [7]], runs=3, tolerance="exact")
def uniform_drops_the_rest_of_a_block(m: ModelBuilder, shape: list[int]) -> None:
    m.op("RANDOM_UNIFORM", [shape], "float32", seed=0, seed2=9)


@case(code=_DISTRIBUTIONS)
def with_a_computed_shape(m: ModelBuilder, code: str) -> None:
    m.op(code, [m.input([2, 3], later=[[4, 1], [2, 3]])], "float32", **_seeds(m))


@case(code=_DISTRIBUTIONS, tolerance="random")
def unseeded(m: ModelBuilder, code: str) -> None:
    m.op(code, [[4000]], "float32")


@case(type=["int32", "int64"], rows=[1, 3], samples=[0, 1, 7], runs=3)
def multinomial(m: ModelBuilder, type: str, rows: int, samples: int) -> None:
    m.op("MULTINOMIAL", [m.input((rows, 6)), samples], type, **_seeds(m))


@case()
def multinomial_with_logits_that_are_not_finite(m: ModelBuilder) -> None:
    logits = np.array([[0, -np.inf, 1, np.nan], [np.inf, 500, 501, -500], [-np.inf] * 4], np.float32)
    m.op("MULTINOMIAL", [m.input(logits), m.input(20, later=[5])], "int64", **_seeds(m))


@case(algorithm=["DEFAULT", "PHILOX", "THREEFRY"], words=[2], type=["int32", "uint32", "int64", "uint64"])
@case(algorithm=["PHILOX"], words=[3], type=["uint32", "uint64"])
def rng_bit_generator(m: ModelBuilder, algorithm: str, words: int, type: str) -> None:
    state = m.rng.integers(0, 1 << 64, words, np.uint64)
    about_to_wrap = np.full(words, (1 << 64) - 2, np.uint64)
    outputs = [m.tensor("uint64", (words,)), m.tensor(type, (3, *m.shape(1)))]
    m.op("STABLEHLO_RNG_BIT_GENERATOR", [m.input(state, later=[about_to_wrap])], outputs, algorithm=algorithm)
