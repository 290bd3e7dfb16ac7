"""Weights as panels for the register tiles, and the choice of arithmetic that goes with them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from armpy._kernels.signatures.codes import TRAITS, Arithmetic
from armpy.backends.compiler.memory import WeightAllocator, temporary
from armpy.backends.cpu.machine import Variant, on_threads
from armpy.value import Array, divide_up, round_up

COLUMN, COLUMNS, WEIGHTS, OFFSETS, DEPTH, DEPTH_I8 = range(6)
_SAMPLED_COLUMNS = 64
_FEWEST_PAIRED_COLUMNS, _FEWEST_PAIRED_WEIGHTS = 24, 2048  # with fewer, the rows' terms cost what pairs save
_MIXED_STAGING = 1.0  # instructions for each word, which all the columns share
_MIXED_OVERHEAD = 8  # instructions for each vector of sums, for a second loop


class Panels(NamedTuple):
    """`table` has a row for each panel, whose OFFSETS and DEPTH name a range of `word_indices`.

    Those number the words of a filter, counted on through the groups.
    """

    table: Array
    word_indices: Array
    weights: Array
    lowest_weight: int = 0  # for DOT_PAIRED_I16
    pair_terms: Array | None = None  # for paired integers, to add to the bias


def word_length(arithmetic: Arithmetic, variant: Variant) -> int:
    """How many inputs one word holds."""
    count = TRAITS[arithmetic].inputs_per_lane
    return variant.dot_i8_length if count == 4 else count


@functools.lru_cache(256)
def panel_widths(columns: int, variant: Variant, wide: bool = False) -> tuple[int, ...]:
    """Each panel's columns, for any number of rows. With 16 registers, `wide` ones are for one or two."""
    vectors = divide_up(columns, variant.lanes)
    count = divide_up(vectors, 4) if wide or variant.registers > 16 else max(vectors // 2, 1)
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
    table[:, COLUMN] = list(itertools.accumulate(widths[:-1], initial=0))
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
    """From [column][run][input] to [column][k]. Weights too large for int8 take further rounds."""
    if arithmetic == Arithmetic.FMA_F32 and filters.dtype == np.float16:  # packing widens them
        return [_in_whole_words(filters, 1, np.float16, copy=False).reshape(len(filters), -1)]
    if arithmetic == Arithmetic.DOT_BF16:
        floats = _in_whole_words(filters, 2, np.float16 if filters.dtype == np.float16 else np.float32, copy=False)
        filters = temporary(floats.shape, np.uint16)
        variant.packing.round_to_bfloat16(floats, filters)
    splits = arithmetic == Arithmetic.DOT_I8 and not (variant.exact_dot_i8 and filters.dtype == np.int8)
    length, dtype = word_length(arithmetic, variant), "int16" if splits else TRAITS[arithmetic].weight_type
    weights = _in_whole_words(filters, length, dtype, copy=splits)
    rounds = [weights]
    if splits:
        rounds, more = [], True
        while more:
            rounds.append(temporary(weights.shape, np.int8))
            more = variant.packing.take_bytes(weights, rounds[-1], not variant.exact_dot_i8)
    return [part.reshape(len(part), -1).view(f"u{length * part.itemsize}") for part in rounds]


def _room_for(words: Array, live: Array, table: Array, lanes: int, variant: Variant, store: WeightAllocator) -> Array:
    return store.take(
        variant.packing.place_panels(table, live, lanes, 4 if words.dtype.char == "e" else words.itemsize)
    )


def lay_out(
    words: Array, live: Array, table: Array, lanes: int, variant: Variant, store: WeightAllocator, threads: int = 1
) -> Array:
    weights = _room_for(words, live, table, lanes, variant, store)

    def pack_some(first: int, end: int) -> None:
        variant.packing.pack_panels(words, table[first:end], live[first:end], lanes, weights)

    on_threads(pack_some, len(table), weights.nbytes, threads)
    return weights


def lay_out_every_word(
    words: Array, table: Array, lanes: int, variant: Variant, store: WeightAllocator, threads: int = 1
) -> Array:
    return lay_out(words, np.ones((len(table), words.shape[1]), np.uint8), table, lanes, variant, store, threads)


def _excess(filters: Array, table: Array, variant: Variant) -> tuple[Array, Array]:
    """The filters as [column][input], and for each panel and int8 word whether it does not fit a dot product."""
    weights = _in_whole_words(filters, 4, filters.dtype, copy=False).reshape(len(filters), -1)
    marks = np.empty((len(table), weights.shape[1] // 2), np.uint8)
    variant.packing.find_excess(weights, table, not variant.exact_dot_i8, marks)
    return weights, marks.view(np.uint16)


def pack_mixed(filters: Array, table: Array, variant: Variant, store: WeightAllocator) -> Panels:
    """For DOT_MIXED, with one group. The indices number a filter's int8 words, and after them its int16 ones."""
    weights, excess = _excess(filters, table, variant)
    counts = excess.shape[1] + (excess != 0).sum(1)
    packed = store.take(int(counts @ -(-table[:, COLUMNS] // variant.lanes)) * variant.vector_bytes)
    indices = np.empty(counts.sum(), np.int32)
    variant.packing.pack_mixed_panels(weights, table, excess, packed, indices)
    return Panels(table, indices, packed)


def pack_pairs(filters: Array, variant: Variant, store: WeightAllocator, threads: int) -> Panels | None:
    """For DOT_PAIRED_I16 with one group, if that suits. It saves an eighth of the time, but keeps words of zeros."""
    is_large = len(filters) >= _FEWEST_PAIRED_COLUMNS and filters.size >= _FEWEST_PAIRED_WEIGHTS
    if not (variant.has_one_multiplier and is_large) or filters.shape[2] % 4:
        return None
    columns, sample = len(filters), filters[:_SAMPLED_COLUMNS]
    lowest, highest = (-128, 127) if filters.dtype == np.int8 else (int(filters.min()), int(filters.max()))
    if highest - lowest > 255 or 4 * np.count_nonzero(sample) <= 3 * sample.size:
        return None
    words, terms = temporary((columns, filters[0].size // 4), np.uint32), np.empty(columns, np.int32)
    variant.packing.pair_weights(_in_whole_words(filters, 4, filters.dtype, copy=False), lowest, words, terms)
    table = panel_table(even_widths(columns, variant.lanes, divide_up(columns, 2 * variant.lanes)))
    weights = lay_out_every_word(words, table, variant.lanes, variant, store, threads)
    return Panels(table, np.arange(words.shape[1], dtype=np.int32), weights, lowest, terms)


def _marked(numbers: Array, live: Array) -> Array:
    return numbers.take(live.view(np.bool_).ravel().nonzero()[0])  # several times as fast as indexing by the mask


def pack(
    rounds: list[Array], table: Array, groups: int, variant: Variant, store: WeightAllocator, threads: int = 1
) -> Panels:
    """Fill in the table, and lay the panels out in its order without the words that are all zero."""
    words = rounds[0]
    if len(rounds) > 1:
        words = np.concatenate(rounds, 1, out=temporary((len(words), len(rounds) * words.shape[1]), words.dtype))
    live, filter_words = np.empty((len(table), words.shape[1]), np.uint8), rounds[0].shape[1]
    is_dense = variant.packing.find_live_words(words, table, live)
    weights = lay_out(words, live, table, variant.lanes, variant, store, threads)
    if groups > 1:
        table[:, OFFSETS] = table[:, COLUMN] // (len(words) // groups) * filter_words
    indices = np.arange(groups * filter_words, dtype=np.int32)
    return Panels(
        table, indices if is_dense and len(rounds) == 1 else _listed(indices, table, live, filter_words), weights
    )


def pack_winograd(
    words: Array, factors: Array, integer: bool, groups: int, slice_size: int, variant: Variant, store: WeightAllocator
) -> Panels:
    """From [column][tap][k], for `factors` that are [position][tap].

    The table goes position by position. So do the weights of each `slice_size` groups.
    """
    positions, taps = factors.shape
    columns, filter_words = len(words) // groups, words.shape[1] // taps
    one_position = panel_table(panel_widths(columns, variant) * groups)
    one_position[:, OFFSETS] = one_position[:, COLUMN] // columns * filter_words
    table = np.concatenate([one_position] * positions)
    live_taps = np.empty((len(one_position), taps, filter_words), np.uint8)
    live, indices = np.ones((len(table), filter_words), np.uint8), np.arange(groups * filter_words, dtype=np.int32)
    if not (is_dense := variant.packing.find_live_words(words, one_position, live_taps)):
        reached = (factors != 0) @ live_taps.view(np.bool_)
        live[:, 1:] = reached.swapaxes(0, 1).reshape(live.shape)[:, 1:]
    order = np.argsort(table[:, COLUMN] // (slice_size * columns), kind="stable")
    placed = table[order]
    weights = _room_for(words, live[order], placed, variant.lanes, variant, store)
    table[order] = placed
    variant.packing.pack_winograd_panels(words, factors, integer, table, live, weights)
    return Panels(table, indices if is_dense else _listed(indices, table, live, filter_words), weights)


def with_pair_terms(packed: Panels, variant: Variant) -> Panels:
    """For DOT_PAIRED_WORDS, from DOT_I16's panels with every word."""
    terms = np.empty(int((-(-packed.table[:, COLUMNS] // variant.lanes)).sum()) * variant.lanes, np.int32)
    variant.packing.find_pair_terms(packed.table, packed.weights, terms)
    return packed._replace(pair_terms=terms)


def _listed(indices: Array, table: Array, live: Array, filter_words: int) -> Array:
    """Panels with every word share the start of the list. The others get ranges of their own after that."""
    counts, rounds = table[:, DEPTH], live.shape[1] // filter_words
    own = ((counts != filter_words) | ~live[:, :filter_words].all(1)).nonzero()[0]
    numbers = np.concatenate([indices[:filter_words]] * rounds) + table[own, OFFSETS, None].astype(np.int32)
    table[own, OFFSETS] = len(indices) + counts[own].cumsum() - counts[own]
    return np.concatenate([indices, _marked(numbers, live[own])])


def integer_arithmetic(
    filters: Array, few_rows: bool, variant: Variant, int16_inputs: bool, may_mix: bool
) -> Arithmetic:
    """The cheapest exact one, judged on the first columns in instructions for a vector of them."""
    dot_i16 = Arithmetic.DOT_I16_I8_WEIGHTS if few_rows and filters.dtype == np.int8 else Arithmetic.DOT_I16
    if int16_inputs or not variant.has_dot_i8:
        return dot_i16
    if variant.exact_dot_i8 and filters.dtype == np.int8:
        return Arithmetic.DOT_I8
    sample = filters[:_SAMPLED_COLUMNS]
    table = panel_table(panel_widths(len(sample), variant))
    excess = _excess(sample, table, variant)[1]
    words_i8, again = excess.size, int(np.count_nonzero(excess))
    words_i16 = len(table) * filters.shape[1] * divide_up(filters.shape[2], 2)
    if variant.exact_dot_i8:
        return Arithmetic.DOT_I8 if words_i8 + again < words_i16 * variant.dot_i8_length // 4 else dot_i16
    costs = {dot_i16: 2.0 * words_i16, Arithmetic.DOT_I8: 3.15 * (words_i8 + again)}
    if may_mix and not few_rows and sample.size < 4 * np.count_nonzero(sample):  # it leaves out no words of zeros
        staging = _MIXED_STAGING * variant.lanes / len(filters)
        costs[Arithmetic.DOT_MIXED] = words_i8 * (3.1 + staging) + len(table) * _MIXED_OVERHEAD + again
    return min(costs, key=costs.__getitem__)
