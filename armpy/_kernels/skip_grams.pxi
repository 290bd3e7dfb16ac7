# The n-grams of a sentence, in LiteRT's order.

cdef struct Word:
    const char* text
    Py_ssize_t length


cdef inline bint is_space(char letter) noexcept nogil:
    return letter == 32 or 9 <= letter <= 13


cdef Py_ssize_t split_words(const char* text, Py_ssize_t length, Word* words) noexcept nogil:
    """Returns how many. LiteRT takes a leading space as the start of a word, and drops that unless it is the last."""
    cdef Py_ssize_t end, start = 0, count = 0
    for end in range(1, length):
        if is_space(text[end]):
            if not is_space(text[start]) and end > start:
                words[count], count = Word(text + start, end - start), count + 1
            start = end + 1
    if start < length:
        words[count], count = Word(text + start, length - start), count + 1
    return count


cdef inline bytes joined(const Word* words, const Py_ssize_t* chosen, Py_ssize_t count):
    cdef Py_ssize_t index, length = count - 1
    for index in range(count):
        length += words[chosen[index]].length
    gram = PyBytes_FromStringAndSize(NULL, length)
    cdef char* place = text_of(<PyObject*>gram)
    for index in range(count):
        if index:
            place[0], place = 32, place + 1
        memcpy(place, words[chosen[index]].text, words[chosen[index]].length)
        place += words[chosen[index]].length
    return gram


cpdef list skip_grams(sentence, Py_ssize_t size, Py_ssize_t skip, bint includes_shorter):
    """Depth first: `chosen` has the words of a gram, and `following` is the next that might extend it."""
    if not is_string(<PyObject*>sentence) or size < 1:
        raise InvalidArgumentException("it takes a string of bytes, and a positive n-gram size")
    cdef Py_ssize_t most = length_of(<PyObject*>sentence) // 2 + 1, count, depth = 0, following = 0, needed
    cdef Word* words = <Word*>PyMem_Calloc(most, sizeof(Word) + sizeof(Py_ssize_t))
    if not words:
        raise MemoryError
    cdef Py_ssize_t* chosen = <Py_ssize_t*>(words + most)
    cdef list grams = []
    cdef bint is_near
    try:
        count = split_words(text_of(<PyObject*>sentence), length_of(<PyObject*>sentence), words)
        while count >= size:
            needed = 1 if includes_shorter else size - depth  # so that no dead end is explored
            is_near = not depth or following - chosen[depth - 1] - 1 <= skip
            if depth < size and needed <= count - following and is_near:
                chosen[depth], depth, following = following, depth + 1, following + 1
                continue
            if not depth:
                break
            if depth == size or includes_shorter:
                grams.append(joined(words, chosen, depth))
                if len(grams) % 1024 == 0:
                    PyErr_CheckSignals()
                    if len(grams) > MAX_STRINGS:
                        raise InvalidArgumentException(f"it gives over {MAX_STRINGS} strings")
            depth -= 1
            following = chosen[depth] + 1
        return grams
    finally:
        PyMem_Free(words)
