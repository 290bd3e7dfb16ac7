"""One array for each of LiteRT's constants, so that the subgraphs which share one share what is packed from it."""

from __future__ import annotations

import weakref
from collections.abc import Hashable

from armpy.value import Array

_LEASES: weakref.WeakValueDictionary[Hashable, Lease] = weakref.WeakValueDictionary()


class Lease:
    """A view of LiteRT's memory. Only the delegate's nodes keep these, and only until LiteRT frees them.

    A later model may have other bytes at the same address, while a plan still holds the view itself.
    """

    def __init__(self, array: Array) -> None:
        self.array = array


def leased(address: int, type_name: str, array: Array) -> Lease:
    return _LEASES.setdefault((address, type_name, array.shape), Lease(array))
