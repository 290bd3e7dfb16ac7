# FarmHash's Fingerprint64, of keys of at least four bytes. `layers/fingerprint.py` is its reference.

cdef uint64_t K0 = 0xC3A5C85C97CB3127ULL, K1 = 0xB492B66FBE98F273ULL, K2 = 0x9AE16A3B2F90404FULL


cdef inline uint64_t word_at(const char* place, int size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, place, size)
    return word


cdef inline uint64_t rotated(uint64_t x, int bits) noexcept nogil:
    return x >> bits | x << (64 - bits)


cdef inline uint64_t mixed(uint64_t x) noexcept nogil:
    return x ^ x >> 47


cdef inline uint64_t joined(uint64_t u, uint64_t v, uint64_t multiplier) noexcept nogil:
    return mixed((v ^ mixed((u ^ v) * multiplier)) * multiplier) * multiplier


cdef inline (uint64_t, uint64_t) weak_hash(const char* place, uint64_t a, uint64_t b) noexcept nogil:
    cdef uint64_t first = a + word_at(place, 8), last = word_at(place + 24, 8)
    cdef uint64_t total = first + word_at(place + 8, 8) + word_at(place + 16, 8)
    return total + last, rotated(b + first + last, 21) + rotated(total, 44) + first


cdef uint64_t long_fingerprint(const char* key, Py_ssize_t length) noexcept nogil:
    cdef uint64_t v0 = 0, v1 = 0, w0 = 0, w1 = 0, m = K1, weight = 1
    cdef uint64_t x = 81 * K2 + word_at(key, 8), y = 81 * K1 + 113, z = mixed(y * K2 + 113) * K2
    cdef const char* last = key + length - 64
    while weight == 1:
        if key >= last:
            key, m, weight, w0 = last, K1 + ((z & 0xff) << 1), 9, w0 + ((length - 1) & 63)
            v0 += w0
            w0 += v0
        x = (rotated(x + y + v0 + word_at(key + 8, 8), 37) * m) ^ (w1 * weight)
        y = rotated(y + v1 + word_at(key + 48, 8), 42) * m + v0 * weight + word_at(key + 40, 8)
        z = rotated(z + w0, 33) * m
        v0, v1 = weak_hash(key, v1 * m, x + w0)
        w0, w1 = weak_hash(key + 32, z + w1, y + word_at(key + 16, 8))
        x, z, key = z, x, key + 64
    return joined(joined(v0, w0, m) + mixed(y) * K0 + z, joined(v1, w1, m) + x, m)


cdef uint64_t fingerprint(const char* key, Py_ssize_t length) noexcept nogil:
    cdef const char* end = key + length
    cdef uint64_t a, b, c, y, z, m = K2 + 2 * length
    if length < 8:
        return joined(length + (word_at(key, 4) << 3), word_at(end - 4, 4), m)
    if length <= 16:
        a, b = word_at(key, 8) + K2, word_at(end - 8, 8)
        return joined(rotated(b, 37) * m + a, (rotated(a, 25) + b) * m, m)
    if length > 64:
        return long_fingerprint(key, length)
    a, b, c = word_at(key, 8) * (K1 if length <= 32 else K2), word_at(key + 8, 8), word_at(end - 8, 8) * m
    y = rotated(a + b, 43) + rotated(c, 30) + word_at(end - 16, 8) * K2
    z = joined(y, a + rotated(b + K2, 18) + c, m)
    if length <= 32:
        return z
    b, c = word_at(key + 16, 8) * m, word_at(key + 24, 8)
    y, z = (y + word_at(end - 32, 8)) * m, (z + word_at(end - 24, 8)) * m
    return joined(rotated(b + c, 43) + rotated(y, 30) + z, b + rotated(c + a, 18) + y, m)
