"""Einsum, transforms, searches, scatters and sequences, against ONNX Runtime."""

import numpy as np
import pytest

from armpy.errors import ArmnnException

from .graphs import assert_agrees, model_of, noise, session_of, whole_numbers
from .nodes import check_node


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i,j->ji", [(3,), (4,)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 5), (5, 2)]),
        ("ab,cb,b->", [(2, 3), (4, 3), (3,)]),
        ("ba", [(2, 3)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_einsum_agrees(equation, shapes, dtype):
    inputs = [[(3 * noise(*shape, seed=seed)).astype(dtype)] for seed, shape in enumerate(shapes)]
    check_node("Einsum", inputs, equation=equation, native=dtype == np.float32)


@pytest.mark.parametrize("length", [16, 10, 7])
@pytest.mark.parametrize(
    ("parts", "options"),
    [(1, {}), (1, {"onesided": 1}), (2, {}), (2, {"inverse": 1}), (2, {"inverse": 1, "onesided": 1})],
)
def test_dft_agrees(length, parts, options):
    samples = length // 2 + 1 if len(options) == 2 else 12
    signals = [noise(2, samples, 3, parts), noise(1, samples, 5, parts)]
    check_node("DFT", [signals, np.array(length), np.array(1)], native=length == 16, **options)


def test_a_transform_of_doubles_keeps_their_precision():
    x = noise(1, 16, 1, dtype=float)
    (y,) = session_of("(double[1,16,1] x) => (y) { y = DFT(x) }").run(None, {"x": x})
    np.testing.assert_allclose(y.view(complex), np.fft.fft(x, axis=1), atol=1e-13)


@pytest.mark.parametrize("length", [16, 20])
def test_stft_agrees(length):
    check_node("STFT", [[noise(2, 90, 1), noise(1, 61, 1)], np.array(7), noise(length)], native=length == 16)


def test_the_phase_that_exporters_write_is_right_for_empty_and_for_negative_bins():
    text = """(float[1, 60, 1] x) => (y) { y = STFT(x, step, "", length) }"""
    (y,) = session_of(text, step=5, length=20).run(None, {"x": np.full((1, 60, 1), -0.25, np.float32)})
    real, imaginary = y[..., 0], y[..., 1]
    phase = np.arctan(imaginary / real) + np.where(real < 0, np.where(imaginary > 0, np.pi, -np.pi), 0)
    np.testing.assert_allclose(phase, np.broadcast_to([np.pi, *[0] * 10], phase.shape), atol=1e-6)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
def test_top_k_takes_the_first_of_equals(largest, dtype):
    inputs = [[(2 * noise(2, n, 3)).round().astype(dtype) for n in (40, 9, 70)], [np.array([k]) for k in (5, 9, 1)]]
    check_node("TopK", inputs, 2, axis=1, largest=largest, native=dtype != np.int64)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_a_few_of_a_long_row_are_found_among_many_equals(dtype, offset):
    rows = (noise(6, 500) + offset).round().astype(dtype)
    rows[0], rows[1] = offset, -(2**31)
    check_node("TopK", [[rows] * 3, [np.array([k]) for k in (1, 5, 30)]], 2)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_agree(reduction):
    indices = [whole_numbers(2, n, 3, dtype=np.int64) % 10 - 5 for n in (4, 7)]
    updates = [noise(*each.shape) for each in indices]
    check_node("ScatterElements", [[noise(3, 5, 3)] * 2, indices, updates], axis=1, reduction=reduction)
    check_node("ScatterND", [[noise(3, 5, 3)], [np.array([[0, -1], [2, 3]])], [noise(2, 3)]], reduction=reduction)


@pytest.mark.parametrize("index", [5, -6, 1 << 62])
def test_a_scatter_refuses_an_index_past_its_own_axis(index):
    session = session_of(
        "(float[3, 5] x, int64[1, 1] i) => (y) { y = ScatterElements<axis = 1>(x, i, u) }", u=noise(1, 1)
    )
    with pytest.raises(ArmnnException, match="out of range"):
        session.run(None, {"x": noise(3, 5), "i": np.array([[index]])})


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cumulative_sums_and_products_agree(exclusive, reverse):
    terms = [whole_numbers(2, n, width, dtype=np.int64) >> 14 for n, width in ((1, 3), (8, 1), (11, 300))]
    check_node("CumSum", [terms, np.array(1)], exclusive=exclusive, reverse=reverse)
    check_node(
        "CumProd", [[noise(2, n, 3) for n in (1, 8, 11)], np.array(1)], opset=26, exclusive=exclusive, reverse=reverse
    )


def test_masks_follow_the_shape():
    matrices = [noise(2, 3, 5), noise(1, 6, 4), noise(3, 2, 2)]
    check_node("Trilu", [matrices, np.array(-1)], upper=0)
    check_node("EyeLike", [[each[0] for each in matrices]], k=1)
    check_node("Compress", [matrices, [each[0, 0] > 0 for each in matrices]], axis=-1, native=False)
    check_node("OneHot", [[(3 * each).astype(int) for each in matrices], np.array(4), np.float32([-1, 2])], axis=1)


def test_a_sequence_that_is_taken_apart_at_once_needs_no_python():
    text = """(float[N, 3] x) => (y) {
        parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        a = SequenceAt(parts, last)
        b = SequenceAt(parts, first)
        one = SequenceConstruct(a)
        two = SequenceInsert(one, b)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(two)
    }"""
    session = assert_agrees(model_of(text, first=0, last=-1), {"x": noise(4, 3)}, {"x": noise(2, 3)})
    assert {record.backend for record in session.placement()} == {"CpuAcc"}


PICKS = """(float[N] x, int64 at) => (y, z) {
    parts = SplitToSequence(x, two)
    y = SequenceAt(parts, at)
    fewer = SequenceErase(parts, at)
    more = SequenceInsert(fewer, x, at)
    z = ConcatFromSequence<axis = 0>(more)
}"""


def test_a_sequence_takes_computed_positions():
    feeds = [{"x": noise(n), "at": np.array(at)} for n, at in ((7, 1), (5, -2), (8, 3))]
    assert_agrees(model_of(PICKS, two=2), *feeds)
    with pytest.raises(ArmnnException, match="out of range"):
        session_of(PICKS, two=2).run(None, {"x": noise(4), "at": np.array(2)})


def test_strings_and_numbers_convert():
    text = "(float[N] x) => (s, y) { s = Cast<to = 8>(x)  y = Cast<to = 1>(s) }"
    x = np.float32([0.5, -3, 1e-10, np.nan, -np.inf])
    strings, y = session_of(text).run(None, {"x": x})
    assert strings.tolist() == ["0.5", "-3", "1e-10", "NaN", "-INF"]
    np.testing.assert_array_equal(y, x)
    with pytest.raises(ArmnnException, match="a string is no"):
        session_of("(string[N] s) => (y) { y = Cast<to = 1>(s) }").run(None, {"s": np.array(["one"])})


def test_classes_are_drawn_by_their_logits():
    session = session_of("(float[1, 3] x) => (y) { y = Multinomial<sample_size = 4000, seed = 1.0>(x) }")
    (y,) = session.run(None, {"x": np.log(np.float32([[0.1, 0.6, 0.3]]))})
    assert (y.shape, y.dtype) == ((1, 4000), np.int32)
    np.testing.assert_allclose(np.bincount(y[0]) / 4000, [0.1, 0.6, 0.3], atol=0.03)
