"""Memory is flat over any number of shapes."""

import ctypes
import gc
import sys

import numpy as np
import pytest

from .interfaces import INTERFACES, built
from .models import attention


class HeapInfo(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def heap_bytes():
    """What `malloc` has given out. Unlike the resident size, it shows a leak of a few bytes."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapInfo
    counts = mallinfo().counts
    return counts[4] + counts[7]  # hblkhd and uordblks


@pytest.mark.parametrize("interface", INTERFACES.values(), ids=INTERFACES)
def test_a_thousand_new_shapes_leave_nothing_behind(model, interface):
    attention(model, 1)
    call = interface(built(model))
    shapes = model.rng.permutation([(batch, length, 32) for batch in range(1, 26) for length in range(1, 49)])

    def use_after(some):
        for shape in (*some, (25, 48, 32)):
            call([np.zeros(shape, np.float32)])
        gc.collect()
        return np.array([heap_bytes(), sys.getallocatedblocks()])

    before = use_after(shapes[:200])
    grown_bytes, grown_objects = use_after(shapes[200:]) - before
    assert grown_bytes < 32_000
    assert grown_objects < 500
