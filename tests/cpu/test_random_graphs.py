"""Small graphs of common operators, which meet the fusions, the views and the arena in unplanned ways."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.conformance.builder import ModelBuilder

from .harness import Loaded, check
from .models import convolve, edge, pick, window_options

pytestmark = pytest.mark.kernels


class Grower:
    """Each `add_` method puts an operator on an image, and returns its result and that result's shape."""

    def __init__(self, seed, type):
        self.model = model = ModelBuilder(seed)
        side = pick(model, 1, 2, 5, 8)
        shape = pick(model, (1, side, side, edge(model, 33)), (1, side, side, side), (2, 3, side, edge(model, 17)))
        self.tensors = [model.input(shape, type) for _ in range(2)]
        self.roots = {}

    def grow(self, name, back):
        x = self.tensors[-1 - back % len(self.tensors)]
        y, y.shape = getattr(self, name)(self.model, x, *x.shape)
        self.tensors.append(y)
        if name in ("add_function", "add_arithmetic"):
            self.roots[y] = self.roots.get(x, x)

    def partner(self, fits, unrelated_to=None):
        """Two functions of one tensor would join in one table, whose ties round as the reference's do."""
        root = self.roots.get(unrelated_to, unrelated_to)
        allowed = [y for y in self.tensors if y is unrelated_to or self.roots.get(y, y) is not root]
        return pick(self.model, *[y for y in allowed if fits(y.shape)])

    def add_convolution(self, model, x, n, h, w, c):
        outputs, stride = pick(model, None, c, c, edge(model, 33)), pick(model, 1, 1, 2)
        options = {"stride": (stride, stride), "activation": pick(model, "NONE", "NONE", "RELU6")}
        y = convolve(model, x, c, outputs, pick(model, 1, 3), **options)
        return y, (n, math.ceil(h / stride), math.ceil(w / stride), outputs or c)

    def add_function(self, model, x, *shape):
        return model.op(pick(model, "RELU", "RELU6", "HARD_SWISH", "GELU", "ABS"), [x]), shape

    def add_arithmetic(self, model, x, *shape):
        y = self.partner(lambda other: all(m in (1, n) for m, n in zip(other, shape, strict=True)), x)
        y = pick(model, y, y, y, model.constant(pick(model, (), shape[-1:]), x.type))
        operands, code = pick(model, [x, y], [y, x]), pick(model, "ADD", "ADD", "SUB", "MUL")
        reach = max(8, *(64 * each.scale for each in operands)) if x.quantization else 8
        return model.op(code, operands, model.tensor(x.type, low=-reach, high=reach)), shape

    def add_pad(self, model, x, n, h, w, c):
        return model.op("PAD", [x, [[0, 0], [1, 1], [0, 2], [0, 0]]]), (n, h + 2, w + 2, c)

    def add_pool(self, model, x, *shape):
        code = pick(model, "MAX_POOL_2D", "AVERAGE_POOL_2D")
        return model.op(code, [x], filter_height=3, filter_width=2, **window_options()), shape

    def add_mean(self, model, x, *shape):
        axes = pick(model, [1, 2], [3])
        return model.op("MEAN", [x, axes], keep_dims=True), tuple(1 if a in axes else n for a, n in enumerate(shape))

    def add_transpose(self, model, x, *shape):
        order = pick(model, (0, 2, 1, 3), (0, 1, 3, 2), (0, 2, 3, 1))
        return model.op("TRANSPOSE", [x, order]), tuple(shape[axis] for axis in order)

    def add_reshape(self, model, x, n, h, w, c):
        shape = pick(model, (n, w, h, c), (1, n * h, w, c), (n, h, c, w))
        return model.op("RESHAPE", [x, shape]), shape

    def add_slice(self, model, x, *shape):
        axis = pick(model, 0, 1, 1, 3)
        begin = [n // 2 * (a == axis) for a, n in enumerate(shape)]
        size = tuple(n - first for n, first in zip(shape, begin, strict=True))
        return model.op("SLICE", [x, begin, size]), size

    def add_concatenation(self, model, x, *shape):
        axis = pick(model, 0, 1, 1, 3)
        y = self.partner(lambda other: all(a == axis or other[a] == shape[a] for a in range(4)))
        joined = tuple(n + y.shape[a] * (a == axis) for a, n in enumerate(shape))
        y = y if y.quantization == x.quantization else model.op("QUANTIZE", [y], x)
        return model.op("CONCATENATION", pick(model, [x, y], [y, x]), axis=axis), joined

    def add_matmul(self, model, x, n, h, w, c):
        y = self.partner(lambda other: other[:2] == (n, h) and c in other[2:])
        adjoint, output = y.shape[2] != c, model.tensor(x.type, low=-8 * c, high=8 * c)
        return model.op("BATCH_MATMUL", [x, y], output, adj_y=adjoint), (n, h, w, y.shape[2 if adjoint else 3])


_STEP = st.tuples(st.sampled_from([name for name in vars(Grower) if name.startswith("add_")]), st.integers(0, 2))


@pytest.mark.parametrize("type", ["float32", "qint8", "quint8"])
def test_a_graph_equals_its_layers_run_one_by_one(request, type):
    """Floats are held against CpuRef. One-step differences grow in bytes, so those must equal the unfused kernels."""

    @settings(derandomize=True, deadline=None, database=None, max_examples=12 * request.config.option.seeds)
    @given(st.integers(0, 1 << 32), st.lists(_STEP, min_size=3, max_size=10), st.sets(st.integers(2, 11), max_size=2))
    def holds(seed, steps, also_outputs):
        grower = Grower(seed, type)
        model = grower.model
        for name, back in steps:
            grower.grow(name, back)
        inner = [y for index, y in enumerate(grower.tensors) if index in also_outputs and y not in model.outputs]
        model.output(*model.outputs, *inner)
        if type != "float32":
            model.oracle, model.tolerance = lambda *feed: run_unfused(model, feed), "exact"
        check(model)

    holds()


def run_unfused(model, feed):
    """Each operator as a model of its own."""
    known = dict(zip(model.inputs, feed, strict=True))
    for operator in model.operators:
        single = ModelBuilder()
        twins = {x: single.input(known[x], x) for x in dict.fromkeys(operator.inputs) if x in known}
        single.operators = [operator._replace(inputs=[twins.get(x, x) for x in operator.inputs])]
        (known[operator.outputs[0]],) = Loaded(single.build()).run(single.feeds()[0])
    return [known[y] for y in model.outputs]
