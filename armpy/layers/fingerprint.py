"""FarmHash's Fingerprint64, for many keys of one length at once. Its constants and steps are fixed for good."""

from __future__ import annotations

import numpy as np

from armpy.value import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_LOW_64 = (1 << 64) - 1


class _Keys:
    """Reads a little-endian word from every key. A negative offset counts from the end."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        self.length: int = rows.shape[1]
        self.multiplier = (_K2 + 2 * self.length) & _LOW_64

    def word(self, offset: int, size: int = 8) -> Array:
        start = offset % self.length
        return self._rows[:, start : start + size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)


def fingerprint64(rows: Array) -> Array:
    """The fingerprint of each row of a uint8 matrix with at least four columns."""
    keys = _Keys(rows)
    if keys.length < 8:
        return _fold(keys.length + (keys.word(0, 4) << 3), keys.word(-4, 4), keys.multiplier)
    if keys.length <= 16:
        a, b = keys.word(0) + _K2, keys.word(-8)
        return _fold(_rotate(b, 37) * keys.multiplier + a, (_rotate(a, 25) + b) * keys.multiplier, keys.multiplier)
    return _up_to_64(keys) if keys.length <= 64 else _long(keys)


def _rotate(x: Array, bits: int) -> Array:
    return (x >> bits) | (x << (64 - bits))


def _mix(x: Array) -> Array:
    return x ^ (x >> 47)


def _fold(u: Array, v: Array, multiplier: int | Array) -> Array:
    return _mix((v ^ _mix((u ^ v) * multiplier)) * multiplier) * multiplier


def _up_to_64(keys: _Keys) -> Array:
    m, short = keys.multiplier, keys.length <= 32
    a, b, c, d = keys.word(0) * (_K1 if short else _K2), keys.word(8), keys.word(-8) * m, keys.word(-16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _fold(y, a + _rotate(b + _K2, 18) + c, m)
    if short:
        return z
    e, f, g, h = keys.word(16) * m, keys.word(24), (y + keys.word(-32)) * m, (z + keys.word(-24)) * m
    return _fold(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, m)


def _weak_hash(keys: _Keys, offset: int, a: Array, b: Array) -> tuple[Array, Array]:
    first, last = a + keys.word(offset), keys.word(offset + 24)
    total = first + keys.word(offset + 8) + keys.word(offset + 16)
    return total + last, _rotate(b + first + last, 21) + _rotate(total, 44) + first


def _long(keys: _Keys) -> Array:
    """Blocks of 64 bytes, of which the last ends with the key and has weights of its own."""
    zero: Array = np.zeros(1, np.uint64)
    v0 = v1 = w0 = w1 = zero
    y = (zero + 81) * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    x = (zero + 81) * _K2 + keys.word(0)
    m: int | Array = _K1
    weight = 1
    for offset in [*range(0, keys.length - 64, 64), -64]:
        if offset < 0:
            m, weight = _K1 + ((z & 0xFF) << 1), 9
            w0 = w0 + ((keys.length - 1) & 63)
            v0 = v0 + w0
            w0 = w0 + v0
        x = (_rotate(x + y + v0 + keys.word(offset + 8), 37) * m) ^ (w1 * weight)
        y = _rotate(y + v1 + keys.word(offset + 48), 42) * m + v0 * weight + keys.word(offset + 40)
        z = _rotate(z + w0, 33) * m
        v0, v1 = _weak_hash(keys, offset, v1 * m, x + w0)
        w0, w1 = _weak_hash(keys, offset + 32, z + w1, y + keys.word(offset + 16))
        x, z = z, x
    return _fold(_fold(v0, w0, m) + _mix(y) * _K0 + z, _fold(v1, w1, m) + x, m)
