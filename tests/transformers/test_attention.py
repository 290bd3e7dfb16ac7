from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.backends.cpu import table
from armpy.layers.attention import Attention, AttentionDescriptor

from ..cpu.harness import guard_pages
from .networks import attended, relaid, run_layer
from .spellings import causal_mask

LAYOUTS = ("BSHD", "BHSD", "BHDS", "SBHD")


def check(d, arrays, backend, **options):
    expected = relaid(attended(d, *arrays), d.m_OutputLayout)
    layouts = d.m_QueryLayout, d.m_KeyLayout, d.m_ValueLayout
    inputs = [*map(relaid, arrays, layouts), *arrays[3:]]
    result = run_layer(Attention, d, inputs, expected.shape, backend, **options)
    np.testing.assert_allclose(result, expected, atol=2e-5)
    return result


def operands(rng, batch, groups, share, length, positions, depth, value_depth):
    shapes = (batch, groups * share, length, depth), (batch, groups, positions, depth)
    return [rng.standard_normal(shape, np.float32) for shape in (*shapes, (batch, groups, positions, value_depth))]


def drawn_case(rng, sizes):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    batch, groups, share = pick(1, 2), pick(1, 2), pick(1, 1, 2, 3, 5)
    length, positions, depth, value_depth = (pick(*sizes) for _ in range(4))
    d = AttentionDescriptor(pick(None, 0.3), pick(None, None, 2.0), *(pick(*LAYOUTS) for _ in range(4)))
    d.m_Causal, d.m_Window, d.m_FirstPosition = pick(False, True), pick(0, 0, 3, 20), pick(None, None, 0, 2)
    d.m_ZeroHiddenRows = pick(False, True)
    shape = tuple(pick(1, size, size) for size in (batch, groups * share, length, positions))[pick(0, 0, 2) :]
    seen = rng.random(shape) < 0.7
    mask = pick(None, seen, np.where(seen, rng.standard_normal(shape, np.float32), -np.inf))
    lengths = pick(None, None, rng.integers(-1, positions + 2, pick(1, batch), np.int32))
    return d, [*operands(rng, batch, groups, share, length, positions, depth, value_depth), mask, lengths]


@pytest.mark.parametrize("case", range(8))
def test_any_mix_of_layouts_masks_and_positions(backend, case):
    check(*drawn_case(np.random.default_rng(case), (1, 3, 8, 17)), backend)


@pytest.mark.parametrize("case", range(40))
def test_sizes_around_each_tile_on_any_number_of_threads(case):
    d, arrays = drawn_case(np.random.default_rng(case), (1, 2, 7, 15, 16, 17, 33, 64, 65, 97))
    with guard_pages(), mock.patch.dict(table.COSTS, work_per_thread=1e-9):
        np.testing.assert_array_equal(check(d, arrays, "CpuAcc"), check(d, arrays, "CpuAcc", threads=3))


@pytest.mark.parametrize("layout", ["BSHD", "BHDS"])
@pytest.mark.parametrize("filled", [0, 1, 130, 700, 4096])
def test_decoding_splits_a_cache_with_the_same_bits(layout, filled):
    d = AttentionDescriptor(m_KeyLayout=layout, m_ValueLayout=layout, m_Causal=True, m_ZeroHiddenRows=True)
    arrays = [*operands(np.random.default_rng(0), 1, 1, 3, 1, 4096, 24, 70), None, np.int32([filled])]
    np.testing.assert_array_equal(check(d, arrays, "CpuAcc"), check(d, arrays, "CpuAcc", threads=2))


@pytest.mark.parametrize("length", [1, 3, 30])
@pytest.mark.parametrize("by", ["mask", "position"])
@pytest.mark.parametrize("spoiled", [1, 2], ids=["key", "value"])
def test_a_nan_reaches_only_the_queries_that_see_it(length, by, spoiled):
    arrays = operands(np.random.default_rng(0), 1, 2, 1, length, 300, 8, 8)
    arrays[spoiled][0, 0, [5, 299], 3] = np.nan
    arrays[spoiled][0, 1, 260 - length] = np.inf
    if by == "mask":
        check(AttentionDescriptor(), [*arrays, causal_mask(300 - length, length, 300, 40)], "CpuAcc")
    else:
        check(AttentionDescriptor(m_Causal=True, m_Window=40), arrays, "CpuAcc")


@pytest.mark.parametrize("logit", [1, 10_000, 20_000])
@pytest.mark.parametrize("layout", ["BSHD", "BHDS"])
def test_padding_of_minus_ten_thousand_still_counts_beside_a_logit_as_large(logit, layout):
    queries, keys, values = operands(np.random.default_rng(0), 2, 1, 2, 40, 100, 8, 8)
    queries[..., 0], keys[..., 0] = 1, 0
    queries[..., 1:], keys[:, :, 70, 0] = np.round(queries[..., 1:]), logit
    mask = np.float32(-10_000 * (np.arange(100) >= [[0], [30]])).reshape(2, 1, 1, 100)  # one row is all padding
    check(AttentionDescriptor(1.0, m_KeyLayout=layout), [queries, np.round(keys), values, mask], "CpuAcc")


@pytest.mark.parametrize(
    ("fields", "shapes", "problem"),
    [
        ({"m_KeyLayout": "BSH"}, [(1, 2, 4, 8)] * 3, "a layout must order"),
        ({}, [(1, 2, 4, 8), (1, 2, 3, 8), (1, 2, 3, 8)], "3 heads of keys do not divide 4"),
        ({}, [(1, 2, 4, 8), (1, 2, 4, 8), (1, 3, 4, 8)], "a value for each key"),
        ({}, [*[(1, 2, 4, 8)] * 3, (3, 2)], "broadcast"),
    ],
)
def test_operands_that_do_not_fit_are_refused(fields, shapes, problem):
    inputs = [np.zeros(shape, np.float32) for shape in shapes]
    with pytest.raises(ann.LayerValidationException, match=problem):
        run_layer(Attention, AttentionDescriptor(**fields), inputs, shapes[0], "CpuRef")
