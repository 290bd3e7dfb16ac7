"""A NaN, an infinity or a no-data value changes no bit of an output that does not depend on it."""

import numpy as np
import pytest

from ..cpu import test_locality as cases
from .harness import Loaded

pytestmark = pytest.mark.usefixtures("gpu")


def chain(m):
    m.op("SIN", [m.op("MUL", [m.input((5, 7, 6)), m.constant((6,))])])


_PRODUCTS = [cases.first_layer, cases.direct, cases.grouped, cases.dense, cases.transposed, cases.matrix_product]
_OTHERS = [cases.depthwise, cases.pool, cases.reduction, cases.normalized_rows, chain]


@pytest.mark.parametrize("build", _PRODUCTS + _OTHERS)
def test_a_bad_input_reaches_only_what_depends_on_it(drawn, build):
    build(drawn)
    content, ((clean,),) = drawn.build(), drawn.feeds()
    places = cases.bad_places(drawn, clean.shape)
    planted = [np.where(places, value, clean) for value in cases.BAD]
    apart = (cases.litert(content, clean) == [cases.litert(content, x) for x in planted]).all(0)
    loaded = Loaded(content)
    (expected,) = loaded.run([clean])
    for x in planted:
        np.testing.assert_array_equal(loaded.run([x])[0][apart], expected[apart])
