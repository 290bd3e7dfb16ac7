# One step of a fold. The module names its types `number`.

cdef inline number folded(int fold, number held, number given) noexcept nogil:
    """A NaN in either comes through."""
    cdef bint missing = False
    if number is float or number is double:
        missing = given != given
    if fold == SUM:
        return held + given
    if fold == PRODUCT:
        return held * given
    if fold == MAX:
        return given if (given > held) | missing else held
    if fold == MIN:
        return given if (given < held) | missing else held
    return given
