"""Weights as panels for the register tiles, and the choice of arithmetic that goes with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy._kernels import packing
from armpy._kernels.codes import Arithmetic
from armpy.backends.cpu.machine import Variant
from armpy.backends.cpu.memory import WeightStore, round_up
from armpy.value import Array

COLUMN, COLUMNS, WEIGHTS, OFFSETS, STEPS = range(5)
_SAMPLED_COLUMNS = 64
_WEIGHT_TYPES = {
    Arithmetic.FLOATS: np.float32,
    Arithmetic.HALF_WEIGHTS: np.float16,
    Arithmetic.PAIRS: np.int16,
    Arithmetic.BYTE_WEIGHTS: np.int8,
    Arithmetic.QUADS: np.int16,  # until they are split into bytes
}


class Panels(NamedTuple):
    """`table` has a row for each panel, whose OFFSETS and STEPS name a range of `steps`.

    Those number the words of a filter, counted on through the groups.
    """

    table: Array
    steps: Array
    weights: Array


def word_length(arithmetic: int, variant: Variant) -> int:
    """How many inputs one step takes."""
    if arithmetic == Arithmetic.QUADS:
        return variant.quad_step
    return 2 if arithmetic in (Arithmetic.PAIRS, Arithmetic.BYTE_WEIGHTS) else 1


def panel_widths(columns: int, rows: int, variant: Variant) -> tuple[int, ...]:
    """Each panel's columns. Few rows take wide panels, so that enough sums are in flight."""
    vectors = -(-columns // variant.lanes)
    if rows == 1:
        widths = [8] * (vectors // 8) + {0: [], 5: [3, 2], 7: [4, 3]}.get(vectors % 8, [vectors % 8])
    else:
        if variant.registers > 16 or rows == 2:
            count = -(-vectors // 4)
        else:
            count = -(-vectors // 3) if rows <= 4 else max(vectors // 2, 1)
        widths = [vectors // count + (index < vectors % count) for index in range(count)]
    return (*[width * variant.lanes for width in widths[:-1]], columns - sum(widths[:-1]) * variant.lanes)


def panel_table(widths: Sequence[int]) -> Array:
    table = np.zeros((len(widths), 5), np.int64)
    table[:, COLUMNS] = widths
    table[1:, COLUMN] = table[:-1, COLUMNS].cumsum()
    return table


def as_words(filters: Array, arithmetic: int, variant: Variant) -> list[Array]:
    """From [column][run][input] to [column][step]. Weights too large for a byte product take further rounds."""
    length, dtype = word_length(arithmetic, variant), _WEIGHT_TYPES[arithmetic]
    columns, runs, run = filters.shape
    if arithmetic == Arithmetic.QUADS and variant.exact_quads and filters.dtype == np.int8:
        dtype = np.int8
    if run % length or (arithmetic == Arithmetic.QUADS and dtype == np.int16):
        weights = np.zeros((columns, runs, round_up(run, length)), dtype)
        weights[:, :, :run] = filters
    else:
        weights = np.require(filters, dtype, ["C", "A"])
    rounds = [weights]
    if arithmetic == Arithmetic.QUADS and dtype == np.int16:
        rounds, more = [], True
        while more:
            rounds.append(np.empty(weights.shape, np.int8))
            more = packing.take_bytes(weights.ravel(), rounds[-1].ravel(), not variant.exact_quads)
    return [part.reshape(columns, -1).view(f"u{length * part.itemsize}") for part in rounds]


def _live_steps(rounds: list[Array], table: Array) -> tuple[Array, Array]:
    words = rounds[0] if len(rounds) == 1 else np.concatenate(rounds, 1)
    live = np.empty((len(table), words.shape[1]), np.uint8)
    packing.find_live_steps(words, table, live)
    live[:, 0] = 1  # a tile takes at least one step
    return words, live


def pack(rounds: list[Array], table: Array, groups: int, variant: Variant, store: WeightStore) -> Panels:
    """Fill in the table, and lay the panels out in its order without the steps that are all zero."""
    words, live = _live_steps(rounds, table)
    filter_steps = rounds[0].shape[1]
    table[:, STEPS] = live.sum(1)
    sizes = table[:, STEPS] * (-(-table[:, COLUMNS] // variant.lanes) * variant.lanes * words.itemsize)
    table[:, WEIGHTS] = sizes.cumsum() - sizes
    weights = store.take(int(sizes.sum()))
    packing.pack_panels(words, table, live, variant.lanes, weights)
    # Panels with every step share the start of the list.
    group_starts = table[:, COLUMN] // (len(words) // groups) * filter_steps
    table[:, OFFSETS] = group_starts
    steps = np.arange(groups * filter_steps, dtype=np.int32)
    own = np.flatnonzero((table[:, STEPS] != filter_steps) | ~live[:, :filter_steps].all(1))
    if len(own):
        panels, numbers = np.nonzero(live[own])
        table[own, OFFSETS] = len(steps) + table[own, STEPS].cumsum() - table[own, STEPS]
        steps = np.concatenate([steps, numbers % filter_steps + group_starts[own][panels]], dtype=np.int32)
    return Panels(table, steps, weights)


def integer_arithmetic(filters: Array, rows: int, variant: Variant, wide_inputs: bool = False) -> int:
    """Byte products, unless so many weights need further rounds that 16-bit ones are faster."""
    if variant.has_quads and not wide_inputs:
        if variant.exact_quads and filters.dtype == np.int8:
            return int(Arithmetic.QUADS)
        sample = filters[:_SAMPLED_COLUMNS]
        table = panel_table(panel_widths(len(sample), rows, variant))
        quads = _live_steps(as_words(sample, Arithmetic.QUADS, variant), table)[1].sum()
        pairs = _live_steps(as_words(sample, Arithmetic.PAIRS, variant), table)[1].sum()
        # A saturating step takes three instructions to the two of a 16-bit one.
        if quads * (1.0 if variant.exact_quads else 1.55) < pairs:
            return int(Arithmetic.QUADS)
    return int(Arithmetic.BYTE_WEIGHTS if rows <= 2 and filters.dtype == np.int8 else Arithmetic.PAIRS)
