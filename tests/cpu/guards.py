"""Arrays in which a kernel cannot stray unnoticed."""

import ctypes
import mmap

import numpy as np

_PAGE = mmap.PAGESIZE
_FILLER = 0xFF  # as a float it is NaN, which spoils any result that reads it
_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Guarded:
    """`array` touches a page with no access at its end, or at its start. Guard bytes lie on the other side."""

    def __init__(self, shape, dtype, at_end):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        pages = np.frombuffer(mmap.mmap(-1, (size // _PAGE + 3) * _PAGE), np.uint8)
        self._inner = pages[_PAGE:-_PAGE]
        self._inner[:] = _FILLER
        _protect(pages[:_PAGE], _NO_ACCESS)
        _protect(pages[-_PAGE:], _NO_ACCESS)
        start = len(self._inner) - size if at_end else 0
        self._spare = self._inner[:start] if at_end else self._inner[size:]
        self.array = self._inner[start : start + size].view(dtype).reshape(shape)

    @classmethod
    def read_only(cls, array, at_end):
        guarded = cls(array.shape, array.dtype, at_end)
        guarded.array[...] = array
        _protect(guarded._inner, mmap.PROT_READ)
        return guarded

    @property
    def intact(self):
        return bool((self._spare == _FILLER).all())


def guarded_bytes(size):
    """In place of CpuAcc's allocator. The arena ends with scratch, and nothing may rely on its first contents."""
    return Guarded((size + -size % 64,), np.uint8, at_end=True).array[:size]


def guarded_copy(array):
    """A read-only copy that ends at a page with no access."""
    assert array.flags.c_contiguous
    return Guarded.read_only(array, at_end=True).array


def _protect(pages, access):
    assert _mprotect(pages.ctypes.data, pages.nbytes, access) == 0
