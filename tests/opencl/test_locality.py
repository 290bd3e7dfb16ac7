"""A NaN, an infinity or a no-data value changes no bit of an output that does not depend on it."""

import numpy as np
import pytest

from ..cpu.models import convolve, window_options
from .harness import Loaded, reference

pytestmark = pytest.mark.usefixtures("gpu")


def pool(code):
    return lambda m, x: m.op(code, [x], filter_height=2, filter_width=3, **window_options(stride=(2, 2)))


def transposed(m, x):
    m.op("TRANSPOSE_CONV", [[2, 10, 14, 5], m.constant((5, 3, 3, 6)), x], "float32", **window_options(stride=(2, 2)))


_LAYERS = {
    "pointwise": lambda m, x: convolve(m, x, 6, 9),
    "convolution": lambda m, x: convolve(m, x, 6, 35, 3),
    "dilated": lambda m, x: convolve(m, x, 6, 9, 3, dilation=(2, 2)),
    "grouped": lambda m, x: m.op("CONV_2D", [x, m.constant((10, 2, 2, 3)), m.constant((10,))], **window_options()),
    "depthwise": lambda m, x: convolve(m, x, 6, size=3, stride=(2, 2)),
    "transposed": transposed,
    "dense": lambda m, x: m.op("FULLY_CONNECTED", [x, m.constant((9, 42)), None]),
    "matmul": lambda m, x: m.op("BATCH_MATMUL", [x, x], adj_y=True),
    "average": pool("AVERAGE_POOL_2D"),
    "l2_pool": pool("L2_POOL_2D"),
    "mean": lambda m, x: m.op("MEAN", [x, [1, 2]]),
    "softmax": lambda m, x: m.op("SOFTMAX", [x], beta=1.0),
    "l2_normalization": lambda m, x: m.op("L2_NORMALIZATION", [x]),
    "chain": lambda m, x: m.op("SIN", [m.op("MUL", [x, m.constant((6,))])]),
}


@pytest.mark.parametrize("layer", _LAYERS)
def test_a_bad_element_spoils_only_what_depends_on_it(model, layer):
    _LAYERS[layer](model, model.input((2, 5, 7, 6)))
    content, ((x,),) = model.build(), model.feeds()
    loaded = Loaded(content)
    (clean,) = loaded.run([x])
    for place in (0, *model.rng.integers(x.size, size=2), x.size - 1):
        spoiled = x.copy()
        spoiled.flat[place] = np.nan
        independent = ~np.isnan(reference(content, [spoiled])[0])
        assert 0.5 < independent.mean() < 1
        for spoiled.flat[place] in (np.nan, np.inf, 1e10, -3.4e38):
            np.testing.assert_array_equal(loaded.run([spoiled])[0][independent], clean[independent])
