# A hash table that can be read without the GIL. A key or a value is a word: an int64, or a pointer to a string.

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from armpy._kernels.strings cimport is_string, length_of, same_text, text_of

cdef struct Entry:
    uint64_t hash  # 0 where there is none
    uint64_t key, value

cdef struct HashTable:
    # Open addressing, at most half full.
    Entry* entries
    int bits  # of an entry's number
    uint64_t seed
    bint has_string_keys


cdef inline uint64_t word_at(const char* place, int size) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, place, size)
    return word


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    return (word ^ word >> 29) * 0xBF58476D1CE4E5B9ULL


cdef inline uint64_t text_hash(PyObject* string, uint64_t seed) noexcept nogil:
    """Its reads may overlap, and none passes the terminator."""
    cdef const char* text = text_of(string)
    cdef Py_ssize_t done = 0, length = length_of(string)
    cdef uint64_t found = seed + 0x9E3779B97F4A7C15ULL * length
    if length < 4:
        return mixed(found ^ (word_at(text, 2) | word_at(text + length - 1, 1) << 16 if length else 0))
    if length <= 8:
        return mixed(found ^ word_at(text, 4) ^ word_at(text + length - 4, 4) << 32)
    while done < length - 8:
        found, done = mixed(found ^ word_at(text + done, 8)), done + 8
    return mixed(found ^ word_at(text + length - 8, 8))


cdef inline uint64_t hash_of(const HashTable* table, uint64_t key) noexcept nogil:
    """0 for an object that is no string."""
    if not table.has_string_keys:
        return 1 | mixed(table.seed ^ key)
    return 1 | text_hash(<PyObject*>key, table.seed) if is_string(<PyObject*>key) else 0


cdef inline Entry* entry_of(const HashTable* table, uint64_t key, uint64_t hashed) noexcept nogil:
    """The key's entry, or the empty one that it would take."""
    cdef size_t place = hashed >> (64 - table.bits)
    cdef Entry* entry = &table.entries[place]
    while entry.hash:
        if entry.hash == hashed and (
            entry.key == key or table.has_string_keys and same_text(<PyObject*>entry.key, <PyObject*>key)
        ):
            break
        place = (place + 1) & ((<size_t>1 << table.bits) - 1)
        entry = &table.entries[place]
    return entry


cdef inline void find_keys(
    HashTable table, const char* keys, Py_ssize_t count, const char* default, uint64_t* values
) noexcept nogil:
    """All are hashed first, so that the probes' cache misses overlap."""
    cdef Py_ssize_t index
    cdef const Entry* entry
    cdef uint64_t missing = word_at(default, 8)
    for index in range(count):
        values[index] = hash_of(&table, word_at(keys + 8 * index, 8))
    for index in range(count):
        entry = entry_of(&table, word_at(keys + 8 * index, 8), values[index])
        values[index] = entry.value if entry.hash else missing
