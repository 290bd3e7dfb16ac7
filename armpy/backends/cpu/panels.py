"""Weights as panels for the register tiles, and the choice of arithmetic that goes with them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels import packing
from armpy._kernels.signatures.codes import Arithmetic
from armpy.backends.compiler.memory import WeightAllocator, temporary
from armpy.backends.cpu.machine import Variant
from armpy.value import Array, divide_up, round_up

COLUMN, COLUMNS, WEIGHTS, OFFSETS, STEPS, QUAD_STEPS = range(6)
_SAMPLED_COLUMNS = 64
_MIXED_STAGING = 1.0  # instructions for each word, which all the columns share
_MIXED_OVERHEAD = 8  # instructions for each vector of sums, for a second loop
_WEIGHT_TYPES = {
    Arithmetic.FMA_F32: np.float32,
    Arithmetic.FMA_F16_WEIGHTS: np.float16,
    Arithmetic.DOT_I16: np.int16,
    Arithmetic.DOT_I16_I8_WEIGHTS: np.int8,
    Arithmetic.DOT_I8: np.int16,  # until they are split into bytes
}


class Panels(NamedTuple):
    """`table` has a row for each panel, whose OFFSETS and STEPS name a range of `steps`.

    Those number the words of a filter, counted on through the groups.
    """

    table: Array
    steps: Array
    weights: Array


def word_length(arithmetic: Arithmetic, variant: Variant) -> int:
    """How many inputs one step takes."""
    if arithmetic in (Arithmetic.DOT_I8, Arithmetic.DOT_MIXED):
        return variant.quad_step
    return 2 if arithmetic in (Arithmetic.DOT_I16, Arithmetic.DOT_I16_I8_WEIGHTS) else 1


@functools.lru_cache(256)
def panel_widths(columns: int, variant: Variant) -> tuple[int, ...]:
    """Each panel's columns, whatever the number of rows."""
    vectors = divide_up(columns, variant.lanes)
    count = divide_up(vectors, 4) if variant.registers > 16 else max(vectors // 2, 1)
    return even_widths(columns, variant.lanes, count)


def even_widths(columns: int, multiple: int, count: int) -> tuple[int, ...]:
    whole = divide_up(columns, multiple)
    widths = [(whole // count + (index < whole % count)) * multiple for index in range(count - 1)]
    return (*widths, columns - sum(widths))


def panel_table(widths: Sequence[int]) -> Array:
    return _blank_table(tuple(widths)).copy()


@functools.lru_cache(64)
def _blank_table(widths: tuple[int, ...]) -> Array:
    table = np.zeros((len(widths), 6), np.int64)
    table[:, COLUMNS] = widths
    table[1:, COLUMN] = table[:-1, COLUMNS].cumsum()
    return table


def _in_whole_words(filters: Array, length: int, dtype: DTypeLike, copy: bool) -> Array:
    """Contiguous, with each run padded by zeros to a multiple of `length`."""
    columns, runs, run = filters.shape
    if not (copy or run % length) and filters.dtype == dtype and filters.flags.c_contiguous and filters.flags.aligned:
        return filters
    padded = temporary((columns, runs, round_up(run, length)), dtype)
    padded[:, :, :run] = filters
    if run % length:
        padded[:, :, run:] = 0
    return padded


def as_words(filters: Array, arithmetic: Arithmetic, variant: Variant) -> list[Array]:
    """From [column][run][input] to [column][step]. Weights too large for a byte product take further rounds."""
    length, dtype = word_length(arithmetic, variant), _WEIGHT_TYPES[arithmetic]
    if arithmetic == Arithmetic.DOT_I8 and variant.exact_quads and filters.dtype == np.int8:
        dtype = np.int8
    splits = arithmetic == Arithmetic.DOT_I8 and dtype == np.int16
    weights = _in_whole_words(filters, length, dtype, copy=splits)
    rounds = [weights]
    if splits:
        rounds, more = [], True
        while more:
            rounds.append(np.empty(weights.shape, np.int8))
            more = packing.take_bytes(weights.ravel(), rounds[-1].ravel(), not variant.exact_quads)
    return [part.reshape(len(part), -1).view(f"u{length * part.itemsize}") for part in rounds]


def _live_steps(rounds: list[Array], table: Array) -> tuple[Array, Array]:
    words = rounds[0] if len(rounds) == 1 else np.concatenate(rounds, 1)
    live = np.empty((len(table), words.shape[1]), np.uint8)
    packing.find_live_steps(words, table, live)
    live[:, 0] = 1  # a tile takes at least one step
    return words, live


def lay_out(words: Array, live: Array, table: Array, lanes: int, store: WeightAllocator) -> Array:
    table[:, STEPS] = live.sum(1)
    sizes = [row[STEPS] * round_up(row[COLUMNS], lanes) * words.itemsize for row in table.tolist()]
    *starts, size = itertools.accumulate(sizes, initial=0)
    table[:, WEIGHTS] = starts
    weights = store.take(size)
    packing.pack_panels(words, table, live, lanes, weights)
    return weights


def _excess(filters: Array, table: Array, variant: Variant) -> tuple[Array, Array]:
    """The filters as [column][input], and for each panel and quad whether a byte product cannot take it whole."""
    weights = _in_whole_words(filters, 4, filters.dtype, copy=False).reshape(len(filters), -1)
    marks = np.empty((len(table), weights.shape[1] // 2), np.uint8)
    packing.find_excess(weights, table, not variant.exact_quads, marks)
    return weights, marks.view(np.uint16)


def pack_mixed(filters: Array, table: Array, variant: Variant, store: WeightAllocator) -> Panels:
    """For DOT_MIXED, with one group. The steps number a filter's quads, and after them its pairs."""
    weights, excess = _excess(filters, table, variant)
    counts = excess.shape[1] + (excess != 0).sum(1)
    packed = store.take(int(counts @ -(-table[:, COLUMNS] // variant.lanes)) * variant.vector_bytes)
    steps = np.empty(counts.sum(), np.int32)
    packing.pack_mixed_panels(weights, table, excess, variant.lanes, packed, steps)
    return Panels(table, steps, packed)


def _marked(numbers: Array, live: Array) -> Array:
    return numbers.take(live.view(np.bool_).ravel().nonzero()[0])  # several times as fast as indexing by the mask


def pack(rounds: list[Array], table: Array, groups: int, variant: Variant, store: WeightAllocator) -> Panels:
    """Fill in the table, and lay the panels out in its order without the steps that are all zero."""
    words, live = _live_steps(rounds, table)
    filter_steps = rounds[0].shape[1]
    weights = lay_out(words, live, table, variant.lanes, store)
    # Panels with every step share the start of the list.
    if groups > 1:
        table[:, OFFSETS] = table[:, COLUMN] // (len(words) // groups) * filter_steps
    steps = np.arange(groups * filter_steps, dtype=np.int32)
    if np.count_nonzero(live) != len(table) * filter_steps or len(rounds) > 1:
        counts = table[:, STEPS]
        own = ((counts != filter_steps) | ~live[:, :filter_steps].all(1)).nonzero()[0]
        numbers = np.concatenate([steps[:filter_steps]] * len(rounds)) + table[own, OFFSETS, None].astype(np.int32)
        table[own, OFFSETS] = len(steps) + counts[own].cumsum() - counts[own]
        steps = np.concatenate([steps, _marked(numbers, live[own])])
    return Panels(table, steps, weights)


def integer_arithmetic(
    filters: Array, few_rows: bool, variant: Variant, int16_inputs: bool, may_mix: bool
) -> Arithmetic:
    """The cheapest exact one, judged on the first columns in instructions for a vector of them."""
    pairs = Arithmetic.DOT_I16_I8_WEIGHTS if few_rows and filters.dtype == np.int8 else Arithmetic.DOT_I16
    if int16_inputs or not variant.has_quads:
        return pairs
    if variant.exact_quads and filters.dtype == np.int8:
        return Arithmetic.DOT_I8
    sample = filters[:_SAMPLED_COLUMNS]
    table = panel_table(panel_widths(len(sample), variant))
    excess = _excess(sample, table, variant)[1]
    quads, again = excess.size, int(np.count_nonzero(excess))
    pair_steps = len(table) * filters.shape[1] * divide_up(filters.shape[2], 2)
    if variant.exact_quads:
        return Arithmetic.DOT_I8 if quads + again < pair_steps * variant.quad_step // 4 else pairs
    costs = {pairs: 2.0 * pair_steps, Arithmetic.DOT_I8: 3.15 * (quads + again)}
    if may_mix and not few_rows and sample.size < 4 * np.count_nonzero(sample):  # it leaves out no steps of zeros
        staging = _MIXED_STAGING * variant.lanes / len(filters)
        costs[Arithmetic.DOT_MIXED] = quads * (3.1 + staging) + len(table) * _MIXED_OVERHEAD + again
    return min(costs, key=costs.__getitem__)
