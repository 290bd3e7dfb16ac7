# A hash table that can be read without the GIL. A key or a value is a word: an int64, or a pointer to a string.

cdef uint64_t SEED = <uint64_t><int64_t>hash("armpy")  # it differs between processes, so no model can plan collisions

cdef struct Entry:
    uint64_t hash  # 0 where there is none
    uint64_t key, value


cdef inline uint64_t word_at(const char* place, int size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, place, size)
    return word


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    return (word ^ word >> 29) * 0xBF58476D1CE4E5B9ULL


cdef inline uint64_t text_hash(PyObject* string) noexcept nogil:
    """Its reads may overlap, and none passes the terminator."""
    cdef const char* text = text_of(string)
    cdef Py_ssize_t done = 0, length = length_of(string)
    cdef uint64_t found = SEED + 0x9E3779B97F4A7C15ULL * length
    if length < 4:
        return mixed(found ^ (word_at(text, 2) | word_at(text + length - 1, 1) << 16 if length else 0))
    if length <= 8:
        return mixed(found ^ word_at(text, 4) ^ word_at(text + length - 4, 4) << 32)
    while done < length - 8:
        found, done = mixed(found ^ word_at(text + done, 8)), done + 8
    return mixed(found ^ word_at(text + length - 8, 8))


@cython.final
cdef class HashIndex:
    """Of a dict that never changes, and that owns the strings. Open addressing, at most half full."""

    cdef dict source
    cdef Entry* entries
    cdef int bits
    cdef bint has_string_keys
    cdef bint is_complete  # false if a key that should be a string is another object

    def __cinit__(self, dict source not None, bint has_string_keys, bint has_string_values):
        cdef uint64_t word, hashed
        cdef Entry* entry
        self.source, self.has_string_keys = source, has_string_keys
        self.bits = (2 * max(len(source), 1) - 1).bit_length()
        self.entries = <Entry*>PyMem_Calloc(<size_t>1 << self.bits, sizeof(Entry))
        if not self.entries:
            raise MemoryError
        for key, value in source.items():
            if has_string_keys and not is_string(<PyObject*>key):
                return
            word = <size_t><PyObject*>key if has_string_keys else <uint64_t><int64_t>key
            hashed = self.hash_of(word)
            entry = self.place_of(word, hashed)
            entry[0] = Entry(hashed, word, <size_t><PyObject*>value if has_string_values else <uint64_t><int64_t>value)
        self.is_complete = True

    def __dealloc__(self):
        PyMem_Free(self.entries)

    cdef inline uint64_t hash_of(self, uint64_t key) noexcept nogil:
        return 1 | (text_hash(<PyObject*>key) if self.has_string_keys else mixed(SEED ^ key))

    cdef inline Entry* place_of(self, uint64_t key, uint64_t hashed) noexcept nogil:
        """The key's entry, or the empty one that it would take."""
        cdef size_t place = hashed >> (64 - self.bits)
        cdef Entry* entry = &self.entries[place]
        while entry.hash:
            if entry.hash == hashed and (
                entry.key == key or self.has_string_keys and same_text(<PyObject*>entry.key, <PyObject*>key)
            ):
                break
            place = (place + 1) & ((<size_t>1 << self.bits) - 1)
            entry = &self.entries[place]
        return entry

    cdef void find(self, const char* keys, Py_ssize_t count, uint64_t default, uint64_t* values) noexcept nogil:
        """All are hashed first, so that the probes' cache misses overlap."""
        cdef Py_ssize_t index
        cdef uint64_t key
        cdef const Entry* entry
        for index in range(count):
            key = word_at(keys + 8 * index, 8)
            values[index] = self.hash_of(key) if not self.has_string_keys or is_string(<PyObject*>key) else 0
        for index in range(count):
            entry = self.place_of(word_at(keys + 8 * index, 8), values[index])
            values[index] = entry.value if entry.hash else default
