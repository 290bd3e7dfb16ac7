"""Integers that stand for sizes which change from call to call.

A `Size` acts as its example, and records in its `Trace` the arithmetic done on it. A comparison gives a Size of 0 or 1.
Taking its truth records a *guard*, and so does any use as a plain number, which *pins* it. So code that knows nothing
of this stays right: the plan that it makes serves the inputs for which all guards hold.

To keep guards few, use `minimum`, `maximum` and `select` in place of a branch, and `holds` where only speed matters.
"""

import operator
import sys

from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, PyObject_RichCompare
from libc.math cimport INFINITY, floor
from libc.string cimport memcpy

cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*)
    bint multiply_overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)

cdef enum:
    INPUT  # number a.offset
    GUARD  # that a equals b
    ADD
    MULTIPLY
    DIVIDE
    MODULO
    MINIMUM
    MAXIMUM
    LESS
    EQUAL

cdef int64_t LARGEST = <int64_t>1 << 62  # a larger number is pinned
cdef double EXACT = 2.0 ** 52  # a bound past this counts as none


cdef inline Linear constant(int64_t number) noexcept nogil:
    return Linear(0, 0, number)


cdef inline bint evaluate(Linear form, int64_t term, int64_t* result) noexcept nogil:
    return not (multiply_overflows(form.scale, term, result) or add_overflows(result[0], form.offset, result))


cdef inline bint compute(int operation, int64_t a, int64_t b, int64_t* result) noexcept nogil:
    """False for a guard that fails, an overflow or a division by zero. Division rounds down, as Python's does."""
    cdef int64_t quotient
    if operation == ADD:
        return not add_overflows(a, b, result)
    if operation == MULTIPLY:
        return not multiply_overflows(a, b, result)
    if operation == DIVIDE or operation == MODULO:
        if b == 0 or a < -LARGEST:
            return False
        quotient = a // b - (a % b != 0 and (a < 0) != (b < 0))
        result[0] = quotient if operation == DIVIDE else a - quotient * b
    elif operation == MINIMUM or operation == MAXIMUM:
        result[0] = min(a, b) if operation == MINIMUM else max(a, b)
    else:
        result[0] = a < b if operation == LESS else a == b
    return operation != GUARD or a == b


cdef class Trace:
    """A program that takes integers, computes sizes from them and checks guards.

    `inputs` has a Size for each example whose `lowest` value is given, and the example itself where that is None.
    """

    def __cinit__(self, examples, lowest):
        cdef Term term
        self.input_count, self.known, self.origins, self.inputs = len(examples), {}, {}, list(examples)
        self.expected = <int64_t*>PyMem_Calloc(self.input_count + 1, sizeof(int64_t))
        self.varies = <char*>PyMem_Calloc(self.input_count + 1, 1)
        if not (self.expected and self.varies):
            raise MemoryError
        self.append(ADD, constant(0), constant(0), Term(0, 0, 0))
        for number, (example, low) in enumerate(zip(examples, lowest, strict=True)):
            self.expected[number] = example
            if low is not None and low <= example:
                self.varies[number] = self.is_symbolic = True
                term = Term(example, -INFINITY, INFINITY)
                size = made(self, Linear(self.append(INPUT, constant(number), constant(0), term), 1, 0))
                if low > -EXACT:
                    bool(size >= low)
                    self.terms[(<Size>size).form.term].low = low
                self.inputs[number] = size

    def __dealloc__(self):
        PyMem_Free(self.instructions)
        PyMem_Free(self.terms)
        PyMem_Free(self.expected)
        PyMem_Free(self.varies)

    def close(self):
        """No more may be recorded: other threads may be evaluating it."""
        self.is_closed, self.known, self.inputs = True, None, None

    def evaluate(self, inputs):
        """The `Sizes` for these integers, or None if a guard fails."""
        cdef Sizes sizes = Sizes(self)
        return None if failure(self, inputs, sizes) else sizes

    def objection(self, inputs):
        """Where in the source the guard was made that these integers fail."""
        return self.origins.get(failure(self, inputs, Sizes(self)))

    cdef int64_t append(self, int operation, Linear a, Linear b, Term term) except -1:
        cdef void* grown
        if self.is_closed:
            raise RuntimeError("a size was used after its plan was made; resolve it first")
        if self.count == self.capacity:
            grown = PyMem_Realloc(self.instructions, (2 * self.capacity + 16) * sizeof(Instruction))
            if grown:
                self.instructions = <Instruction*>grown
                grown = PyMem_Realloc(self.terms, (2 * self.capacity + 16) * sizeof(Term))
            if not grown:
                raise MemoryError
            self.terms, self.capacity = <Term*>grown, 2 * self.capacity + 16
        self.instructions[self.count], self.terms[self.count] = Instruction(operation, a, b), term
        self.count += 1
        return self.count - 1

    cdef Py_ssize_t run(self, const int64_t* inputs, Py_ssize_t count, int64_t* registers) noexcept nogil:
        """Fill `self.count` registers. Returns 0, the instruction that failed, or -1 for a fixed input."""
        cdef Py_ssize_t index
        cdef const Instruction* at
        cdef int64_t a = 0, b = 0
        if count != self.input_count:
            return -1
        for index in range(count):
            if not self.varies[index] and inputs[index] != self.expected[index]:
                return -1
        registers[0] = 0
        for index in range(1, self.count):
            at = &self.instructions[index]
            if at.operation == INPUT:
                registers[index] = inputs[at.a.offset]
            elif not (
                evaluate(at.a, registers[at.a.term], &a) and evaluate(at.b, registers[at.b.term], &b)
                and compute(at.operation, a, b, &registers[index])
            ):
                return index
        return 0


cdef Py_ssize_t failure(Trace trace, inputs, Sizes sizes) except -2:
    cdef Py_ssize_t index, count = len(inputs)
    cdef int64_t* numbers = <int64_t*>PyMem_Calloc(count + 1, sizeof(int64_t))
    if not numbers:
        raise MemoryError
    try:
        for index in range(count):
            numbers[index] = inputs[index]
        return trace.run(numbers, count, sizes.registers)
    finally:
        PyMem_Free(numbers)


cdef class Sizes:
    """What a trace's sizes come to for one set of inputs."""

    def __cinit__(self, Trace trace not None):
        self.trace, self.registers = trace, <int64_t*>PyMem_Calloc(trace.count, sizeof(int64_t))
        if not self.registers:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.registers)

    def resolve(self, thing):
        """With a number in place of each Size, in lists and tuples too."""
        if type(thing) is Size:
            if type(thing := settled(thing)) is not Size:
                return thing
            if (<Size>thing).trace is not self.trace:
                raise ValueError("the size belongs to another plan")
            return value_of((<Size>thing).form, self.registers)
        if isinstance(thing, (tuple, list)):
            items = [self.resolve(item) for item in thing]
            return tuple(items) if isinstance(thing, tuple) else items
        return thing


cdef inline int64_t example_of(Trace trace, Linear form) noexcept:
    return form.scale * trace.terms[form.term].example + form.offset


cdef inline double times(double a, double b) noexcept:
    return a * b if a and b else 0


cdef inline Term bounded(int64_t example, double low, double high) noexcept:
    return Term(
        example, min(low, EXACT) if low > -EXACT else -INFINITY, max(high, -EXACT) if high < EXACT else INFINITY
    )


cdef inline Term range_of(Trace trace, Linear form) noexcept:
    cdef Term term = trace.terms[form.term]
    cdef double a = times(form.scale, term.low), b = times(form.scale, term.high)
    if not -EXACT < form.offset < EXACT:
        return Term(example_of(trace, form), -INFINITY, INFINITY)
    term = bounded(0, min(a, b), max(a, b))
    return bounded(example_of(trace, form), term.low + form.offset, term.high + form.offset)


cdef object made(Trace trace, Linear form):
    """A plain number where the form can have only one value."""
    cdef Size size
    if not form.scale or trace.terms[form.term].low == trace.terms[form.term].high:
        return example_of(trace, form)
    size = Size.__new__(Size)
    size.trace, size.form = trace, form
    return size


cdef inline object settled(thing):
    """A size that has been pinned is a plain number, even to another plan that finds it in a cache's key."""
    return made((<Size>thing).trace, (<Size>thing).form) if type(thing) is Size else thing


cdef bint find_form(Trace trace, thing, Linear* form) except -1:
    """False for what is not an integer that a register holds."""
    if type(thing) is Size:
        if (<Size>thing).trace is not trace:
            raise RuntimeError("sizes of two plans were mixed")
        form[0] = (<Size>thing).form
        return True
    if not is_integer(thing) or not -LARGEST < PyNumber_Index(thing) < LARGEST:
        return False
    form[0] = constant(PyNumber_Index(thing))
    return True


cdef int64_t recorded(Trace trace, int operation, Linear a, Linear b, Term term) except -1:
    """The same instruction is recorded once, so sizes that are computed alike are equal without a guard."""
    cdef int64_t[7] fields = [operation, a.term, a.scale, a.offset, b.term, b.scale, b.offset]
    key = (<char*>fields)[:sizeof(fields)]
    if trace.is_closed or (number := trace.known.get(key)) is None:
        number = trace.append(operation, a, b, term)
        trace.known[key] = number
    return number


cdef int guard(Trace trace, Linear form) except -1:
    """Require the form's term to keep its example's value."""
    cdef Term term = trace.terms[form.term]
    if term.low != term.high:
        number = trace.append(GUARD, Linear(form.term, 1, 0), constant(term.example), Term(1, 1, 1))
        trace.terms[form.term].low = trace.terms[form.term].high = term.example
        frame = sys._getframe()
        trace.origins[number] = frame.f_code.co_filename, frame.f_lineno
    return 0


cdef Term result_range(int operation, Term a, Term b, int64_t example) noexcept:
    if operation == ADD:
        return bounded(example, a.low + b.low, a.high + b.high)
    if operation == MINIMUM:
        return bounded(example, min(a.low, b.low), min(a.high, b.high))
    if operation == MAXIMUM:
        return bounded(example, max(a.low, b.low), max(a.high, b.high))
    if operation == LESS:
        return Term(example, a.high < b.low, a.low < b.high)
    if operation == EQUAL:
        return Term(example, 0, a.low <= b.high and b.low <= a.high)
    if operation == MULTIPLY and a.low >= 0 and b.low >= 0:
        return bounded(example, times(a.low, b.low), times(a.high, b.high))
    if operation == MODULO and b.low > 0:
        return bounded(example, 0, b.high - 1)
    if operation == DIVIDE and a.low >= 0 and b.low > 0:
        return bounded(example, floor(a.low / b.high), floor(a.high / b.low))
    return Term(example, -INFINITY, INFINITY)


cdef bint stays_linear(int operation, Linear a, Linear b, Term x, Term y, Linear* result) noexcept:
    """Whether the result needs no new instruction. If one of the two is a constant, it is `b` where order is free."""
    cdef bint alike = a.term == b.term and a.scale == b.scale
    result.term = a.term
    if operation == ADD and (a.term == b.term or not b.scale):
        return compute(ADD, a.scale, b.scale, &result.scale) and compute(ADD, a.offset, b.offset, &result.offset)
    if not b.scale and (operation == MULTIPLY or DIVIDE <= operation <= MODULO and a.scale % b.offset == 0):
        return (
            compute(operation, a.scale, b.offset, &result.scale)
            and compute(operation, a.offset, b.offset, &result.offset)
        )
    if DIVIDE <= operation <= MODULO and a.term == b.term and not (a.offset or b.offset or a.scale % b.scale):
        result[0] = constant(a.scale // b.scale if operation == DIVIDE else 0)
        return y.low > 0
    if MINIMUM <= operation <= MAXIMUM and (alike or x.high <= y.low or y.high <= x.low):
        result[0] = a if (x.example <= y.example and (alike or x.high <= y.low)) == (operation == MINIMUM) else b
        return True
    if operation >= LESS and alike:
        result[0] = constant(a.offset < b.offset if operation == LESS else a.offset == b.offset)
        return True
    return False


cdef object operate(int operation, first, second, plain):
    """Where the result cannot be traced, `plain` gives it from pinned numbers."""
    first, second = settled(first), settled(second)
    if type(first) is not Size and type(second) is not Size:
        return plain(first, second)
    cdef Trace trace = (<Size>(first if type(first) is Size else second)).trace
    cdef Linear a, b, result
    cdef int64_t example = 0, scale = 1
    if not (
        find_form(trace, first, &a) and find_form(trace, second, &b)
        and compute(operation, example_of(trace, a), example_of(trace, b), &example) and -LARGEST < example < LARGEST
    ):
        return plain(pinned(first), pinned(second))
    if a.term < b.term and not (DIVIDE <= operation <= MODULO or operation == LESS):
        a, b = b, a
    if stays_linear(operation, a, b, range_of(trace, a), range_of(trace, b), &result):
        return made(trace, result)
    if operation == MULTIPLY and not (a.offset or b.offset or multiply_overflows(a.scale, b.scale, &result.scale)):
        scale, a.scale, b.scale = result.scale, 1, 1  # so that all multiples of a product share its term
        example = example_of(trace, a) * example_of(trace, b)
    cdef Term term = result_range(operation, range_of(trace, a), range_of(trace, b), example)
    if term.low == term.high:
        return scale * example
    return made(trace, Linear(recorded(trace, operation, a, b, term), scale, 0))


cdef inline object pinned(thing):
    return PyNumber_Index(thing) if type(thing) is Size else thing


cdef bint is_condition(thing) noexcept:
    cdef Term term
    if type(thing) is not Size:
        return isinstance(thing, int) and 0 <= thing <= 1
    term = range_of((<Size>thing).trace, (<Size>thing).form)
    return term.low >= 0 and term.high <= 1


cdef class Size:
    __array_priority__ = 100  # NumPy's operators give way to these

    def __index__(self):
        guard(self.trace, self.form)
        return example_of(self.trace, self.form)

    def __int__(self):
        return pinned(self)

    def __float__(self):
        return float(pinned(self))

    def __hash__(self):
        return hash(pinned(self))

    def __array__(self, dtype=None, copy=None):
        import numpy
        return numpy.array(pinned(self), dtype)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(0, name):
            raise AttributeError(f"a size has no attribute {name!r}")
        return getattr(pinned(self), name)

    def __bool__(self):
        return pinned(self if is_condition(self) else self != 0) != 0

    def __repr__(self):
        """For messages. It records nothing."""
        return repr(example(self))

    def __format__(self, specification):
        return format(example(self), specification)

    def __deepcopy__(self, memo):
        return self

    def __richcmp__(self, other, int comparison):
        if type(other) is not Size and not is_integer(other):
            comparable = isinstance(other, (int, float)) or hasattr(other, "dtype")
            return PyObject_RichCompare(pinned(self), other, comparison) if comparable else NotImplemented
        if comparison == Py_LT or comparison == Py_GE:
            result = operate(LESS, self, other, operator.lt)
        elif comparison == Py_GT or comparison == Py_LE:
            result = operate(LESS, other, self, operator.lt)
        else:
            result = operate(EQUAL, self, other, operator.eq)
        if not (comparison == Py_LT or comparison == Py_GT or comparison == Py_EQ):
            result = 1 - result
        return result if type(result) is Size else bool(result)

    def __add__(self, other):
        return operate(ADD, self, other, operator.add)

    def __radd__(self, other):
        return operate(ADD, other, self, operator.add)

    def __sub__(self, other):
        return self + -(other if type(other) is Size or not is_integer(other) else PyNumber_Index(other))

    def __rsub__(self, other):
        return other + -self

    def __neg__(self):
        return self * -1

    def __pos__(self):
        return self

    def __abs__(self):
        return maximum(self, -self)

    def __mul__(self, other):
        return operate(MULTIPLY, self, other, operator.mul)

    def __rmul__(self, other):
        return operate(MULTIPLY, other, self, operator.mul)

    def __floordiv__(self, other):
        return operate(DIVIDE, self, other, operator.floordiv)

    def __rfloordiv__(self, other):
        return operate(DIVIDE, other, self, operator.floordiv)

    def __mod__(self, other):
        return operate(MODULO, self, other, operator.mod)

    def __rmod__(self, other):
        return operate(MODULO, other, self, operator.mod)

    def __divmod__(self, other):
        return self // other, self % other

    def __rdivmod__(self, other):
        return other // self, other % self

    def __truediv__(self, other):
        return pinned(self) / other

    def __rtruediv__(self, other):
        return other / pinned(self)

    def __pow__(self, other, modulus):
        return pow(pinned(self), other, modulus)

    def __rpow__(self, other, modulus):
        return pow(other, pinned(self), modulus)

    def __lshift__(self, other):
        return self * (1 << other)

    def __rlshift__(self, other):
        return other << pinned(self)

    def __rshift__(self, other):
        return self // (1 << other)

    def __rrshift__(self, other):
        return other >> pinned(self)

    def __and__(self, other):
        return minimum(self, other) if is_condition(self) and is_condition(other) else pinned(self) & other

    def __rand__(self, other):
        return self & other

    def __or__(self, other):
        return maximum(self, other) if is_condition(self) and is_condition(other) else pinned(self) | other

    def __ror__(self, other):
        return self | other


cdef inline bint is_integer(thing) noexcept:
    return PyIndex_Check(thing) and not getattr(thing, "ndim", 0)


def minimum(first, *others):
    for other in others:
        symbolic = type(first) is Size or type(other) is Size
        first = operate(MINIMUM, first, other, min) if symbolic else min(first, other)
    return first


def maximum(first, *others):
    for other in others:
        symbolic = type(first) is Size or type(other) is Size
        first = operate(MAXIMUM, first, other, max) if symbolic else max(first, other)
    return first


def select(condition, chosen, otherwise):
    """`chosen if condition else otherwise`, of integers, with no guard. The condition is a comparison's result."""
    if type(condition) is Size:
        return otherwise + condition * (chosen - otherwise)
    return chosen if condition else otherwise


cpdef example(size):
    """The value that a size has while it is traced. It records nothing, so it must not change a result."""
    return example_of((<Size>size).trace, (<Size>size).form) if type(size) is Size else size


def holds(condition):
    """Guards a condition only if it is true. For a shortcut whose other way gives the same bits for all sizes."""
    return bool(example(condition) and condition)


def same(first, second):
    """`holds` for the equality of two sequences."""
    if len(first) != len(second):
        return False
    for a, b in zip(first, second):
        if a is not b and example(a) != example(b):
            return False
    return tuple(first) == tuple(second)


def is_fixed(*things):
    """Whether there is no Size among these, nor in lists and tuples among them."""
    return has_no_size(things)


cdef bint has_no_size(things) except -1:
    for thing in things:
        if type(settled(thing)) is Size or isinstance(thing, (tuple, list)) and not has_no_size(thing):
            return False
    return True


def as_integers(numbers):
    """A tuple of plain integers and sizes. Anything else is a TypeError."""
    return tuple([settled(number) if type(number) is Size else PyNumber_Index(number) + 0 for number in numbers])


def form_of(size):
    """(term, scale, offset), from which `size_of` makes it again. A plain number has a scale of 0."""
    if type(size := settled(size)) is Size:
        return (<Size>size).form.term, (<Size>size).form.scale, (<Size>size).form.offset
    return 0, 0, PyNumber_Index(size)


def size_of(Trace trace, int64_t term, int64_t scale, int64_t offset):
    return made(trace, Linear(term, scale, offset)) if scale else offset


def saved_trace(Trace trace not None):
    """The bytes of a closed one."""
    cdef Py_ssize_t[2] counts = [trace.input_count, trace.count]
    return b"".join([
        (<char*>counts)[:sizeof(counts)],
        (<char*>trace.expected)[:trace.input_count * sizeof(int64_t)],
        trace.varies[:trace.input_count],
        (<char*>trace.instructions)[:trace.count * sizeof(Instruction)],
        (<char*>trace.terms)[:trace.count * sizeof(Term)],
    ])


def restored_trace(bytes saved):
    cdef Py_ssize_t[2] counts
    cdef const char* place = saved
    cdef Py_ssize_t index
    cdef Instruction instruction
    cdef Term term
    memcpy(counts, place, sizeof(counts))
    cdef Trace trace = Trace([0] * counts[0], [None] * counts[0])
    memcpy(trace.expected, place + sizeof(counts), counts[0] * sizeof(int64_t))
    place += sizeof(counts) + counts[0] * sizeof(int64_t)
    memcpy(trace.varies, place, counts[0])
    trace.is_symbolic, trace.count = any(place[:counts[0]]), 0
    place += counts[0]
    for index in range(counts[1]):
        memcpy(&instruction, place + index * sizeof(Instruction), sizeof(Instruction))
        memcpy(&term, place + counts[1] * sizeof(Instruction) + index * sizeof(Term), sizeof(Term))
        trace.append(instruction.operation, instruction.a, instruction.b, term)
    trace.close()
    return trace
