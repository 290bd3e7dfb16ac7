"""Data movement, reductions and norms on random parameters, while shapes change and become empty."""

import itertools

import numpy as np
import pytest

from .graphs import assert_agrees, model_of, noise
from .nodes import check_node

SEEDS = pytest.mark.parametrize("seed", range(8))
HUGE = np.iinfo(np.int64).max


def tensors(rng, rank, lowest=1, dtype=np.float32):
    return [(noise(*rng.integers(lowest, 6, rank)) * 4).astype(dtype) for _ in range(6)]


@SEEDS
def test_slices_with_fixed_and_computed_ends(seed):
    rng = np.random.default_rng(seed)
    x, axes = tensors(rng, 3, lowest=0), rng.permutation(3)[:2] - 3 * (seed % 2)
    starts, ends = ([rng.choice([*range(-7, 8), -HUGE, last], 2) for _ in x] for last in (HUGE, 99))
    steps = [rng.choice([-2, -1, 1, 1, 3], 2) for _ in x]
    check_node("Slice", [x, starts[0], ends[0], axes, steps[0]], native=False)
    check_node("Slice", [x, starts, ends, axes, steps], native=False)


@SEEDS
def test_gathers_count_negative_indices_from_the_end(seed):
    rng = np.random.default_rng(seed)
    x, axis = tensors(rng, 3, dtype=[np.float32, np.int64][seed % 2]), int(rng.integers(-3, 3))
    indices = [rng.integers(-each.shape[axis], each.shape[axis], (2, n)) for n, each in enumerate(x, 1)]
    for given in (indices, np.array(-1), np.array([[0]], np.int32)):
        check_node("Gather", [x, given], axis=axis)
    elements = [
        rng.integers(-each.shape[axis], each.shape[axis], np.maximum(np.subtract(each.shape, 1), 1)) for each in x
    ]
    check_node("GatherElements", [x, elements], axis=axis)
    rows = [rng.integers(-each.shape[1], each.shape[1], (len(each), 2, 1)) for each in x]
    check_node("GatherND", [x, rows], batch_dims=1)


@SEEDS
def test_joins_and_changes_of_shape(seed):
    rng = np.random.default_rng(seed)
    x, axis = tensors(rng, 3, lowest=seed % 2), int(rng.integers(-3, 3))
    check_node("Concat", [x, [np.take(each, range(each.shape[axis] // 2), axis) for each in x]], axis=axis)
    check_node("Split", [x, [np.array([each.shape[axis] // 2, -(-each.shape[axis] // 2)]) for each in x]], 2, axis=axis)
    check_node("Flatten", [x], axis=axis)
    check_node("Transpose", [x], perm=rng.permutation(3).tolist())
    check_node("Unsqueeze", [x, np.array([-1, 1])])
    check_node("Tile", [x, [rng.integers(0, 3, 3) for _ in x]])
    check_node("Expand", [x, [np.array([2, 1, each.shape[1], 1]) for each in x]])
    check_node("Reshape", [x, [np.array(each.shape[::-1]) for each in x]], allowzero=1)


@SEEDS
@pytest.mark.parametrize("kind", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"])
def test_reductions(kind, seed):
    rng = np.random.default_rng(seed)
    axes = rng.permutation(4)[: seed % 4] - 4 * (seed // 4)
    check_node(f"Reduce{kind}", [[each / 4 for each in tensors(rng, 4)], axes], keepdims=seed % 2)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("kind", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_takes_the_axes_of_its_opset(kind, opset):
    for axis in (0, 1, -1):
        check_node(kind, [tensors(np.random.default_rng(0), 3)], opset=opset, axis=axis)


@pytest.mark.parametrize(("x", "y"), list(itertools.product([(3,), (2, 3), (4, 1, 2, 3)], [(3,), (3, 5), (2, 3, 5)])))
def test_products_of_any_ranks(x, y):
    check_node("MatMul", [[noise(*x)], [noise(*y)]])
    check_node("MatMul", [[noise(*x)], noise(*y)])
    for dtype in (np.int32, np.float64):
        check_node("MatMul", [[(noise(*x) * 9).astype(dtype)], (noise(*y) * 9).astype(dtype)], native=False)


def test_norms():
    images = [noise(n, 8, h, 5) + 3 for n, h in ((1, 4), (2, 7), (1, 1))]
    scale, bias = noise(8), noise(8, seed=1)
    check_node("InstanceNormalization", [images, scale, bias])
    check_node("GroupNormalization", [images, scale, bias], num_groups=2)
    check_node("LayerNormalization", [images, noise(5), noise(5, seed=1)], 3)
    check_node("BatchNormalization", [images, scale, bias, noise(8, seed=2), scale**2])
    check_node("LpNormalization", [images], axis=1)
    check_node("LRN", [images], size=3, alpha=0.1)


def test_an_empty_batch_goes_through_a_network():
    text = """(float[n, 4, 5, 5] x) => (y) {
        c = Conv(x, w) r = Relu(c) g = GlobalAveragePool(r) f = Flatten(g) p = Gemm(f, m) y = Softmax(p) }"""
    model = model_of(text, w=noise(6, 4, 3, 3), m=noise(6, 3))
    assert_agrees(model, *({"x": noise(n, 4, 5, 5)} for n in (0, 2, 0)))


def test_the_same_input_gives_the_same_bits_whatever_ran_before():
    text = """(float[n, 48, t] x) => (y) { c = Conv<pads = [2, 2]>(x, w) s = Shape<start = 2>(c) f = Cast<to = 1>(s)
        r = Sqrt(f) d = Div(c, r) p = Greater(d, r)
        z = NonZero(p) k = Cast<to = 1>(z) m = ReduceSum(k) y = Add(d, m) }"""
    model = model_of(text, w=noise(48, 48, 5))
    feeds = [{"x": noise(n, 48, t)} for n, t in ((1, 3), (2, 70), (1, 400), (1, 9))]
    forwards, backwards = assert_agrees(model, *feeds), assert_agrees(model, *feeds[::-1])
    for feed in feeds:
        alone = assert_agrees(model, feed).run(None, feed)[0].tobytes()
        assert forwards.run(None, feed)[0].tobytes() == backwards.run(None, feed)[0].tobytes() == alone
