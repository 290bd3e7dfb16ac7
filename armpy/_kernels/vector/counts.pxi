# Counts as types, whose sizes are the numbers. Cython makes a function for each combination, and the compiler finds
# registers for each tile on its own: in one large function it spills.

cdef extern from *:
    """
    typedef char One[1], Two[2], Three[3], Four[4], Five[5], Six[6], Seven[7], Eight[8], Nine[9];
    """
    ctypedef struct One:
        pass
    ctypedef struct Two:
        pass
    ctypedef struct Three:
        pass
    ctypedef struct Four:
        pass
    ctypedef struct Five:
        pass
    ctypedef struct Six:
        pass
    ctypedef struct Seven:
        pass
    ctypedef struct Eight:
        pass
    ctypedef struct Nine:
        pass

ctypedef fused Height:
    One
    Two
    Three
    Four
    Five
    Six
    Seven
    Eight

ctypedef fused Width:  # in vectors
    One
    Two
    Three
    Four
    Six
    Eight

ctypedef fused Kind:  # one more than an Arithmetic
    One
    Two
    Three
    Four
    Five
    Six
    Seven
    Eight
    Nine
