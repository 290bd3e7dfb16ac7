"""Guards that turn a race between Python threads into an exception.

They are in Cython so that neither a thread switch nor Ctrl-C can fall between a test and the entry that follows it.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.pythread cimport PyThread_get_thread_ident

cdef list claims = []
cdef size_t forks = 0


def forget_other_threads():
    """`armpy.locks` has each forked child call this."""
    global forks
    forks += 1
    claims.clear()


@cython.final
cdef class CallGuard:
    """`with guard:` admits one call at a time to an object that holds tensors, and raises `error` for a second.

    Threads that take turns may hand tensors to each other. Once two calls have collided, the threads evidently do not
    take turns. From then on `running` and `reading` raise for a thread whose tensors another has replaced.
    """

    def __cinit__(self, str name, error):
        self.name, self.error = name, error
        self.writers, self.overwritten, self.read, self.overrun = {}, {}, set(), {}

    def __enter__(self):
        self.enter()

    def __exit__(self, kind, error, traceback):
        self.owner = 0

    cdef int enter(self) except -1:
        cdef long thread = PyThread_get_thread_ident()
        if self.owner == thread:
            raise self.error(f"the {self.name} was called from inside one of its own calls")
        if self.owner and self.forks_at_entry == forks:
            self.collided = True
            raise self.race("is in use on another thread")
        self.owner, self.forks_at_entry = thread, forks
        return 0

    cpdef writing(self, tensor):
        previous = self.writers.get(tensor)
        if previous is None or <long>previous != self.owner:
            self.writers[tensor] = self.owner
            if previous is not None:
                self.overwritten.setdefault(previous, set()).add(tensor)
                self.overwritten.get(self.owner, set()).discard(tensor)
        if self.overrun:
            self.overrun.pop(self.owner, None)

    cpdef running(self):
        if self.collided and self.overwritten.get(self.owner):
            raise self.race(f"has another thread's data in tensor {min(self.overwritten[self.owner])}")
        if self.runner != self.owner:
            self.overrun[self.runner], self.read = self.read, set()
            self.overrun.pop(self.owner, None)
            self.overrun.pop(0, None)
            self.runner = self.owner
        self.read.clear()

    cpdef reading(self, tensor):
        if self.collided and self.owner in self.overrun and tensor not in self.overrun[self.owner]:
            raise self.race("has replaced this thread's results with another's")
        self.read.add(tensor)

    cdef race(self, str problem):
        advice = "Give each thread its own, or hold a lock from setting the inputs to reading the outputs"
        return self.error(f"the {self.name} {problem}. {advice}")


@cython.final
@cython.freelist(8)
cdef class MemoryClaim:
    """`with MemoryClaim(inputs, outputs, error):` raises if another thread's claim shares memory that either writes.

    Both are lists of tensors, or of (binding id, tensor), and an input may be an array. Anything else claims nothing.
    """

    def __cinit__(self, inputs, outputs, error):
        self.inputs, self.outputs, self.error = inputs, outputs, error

    def __enter__(self):
        self.enter()

    def __exit__(self, kind, error, traceback):
        self.release()

    cdef enter(self):
        cdef MemoryClaim other
        self.thread = PyThread_get_thread_ident()
        claims.append(self)  # first, because a tensor of a user's class may run Python, and so switch threads
        if len(claims) == 1:
            return
        try:
            for other in tuple(claims):
                if other.thread != self.thread and self.conflicts_with(other):
                    raise self.error(
                        "a run on another thread is using the memory of one of these tensors. "
                        "Give each thread its own output tensors"
                    )
        except BaseException:
            self.release()
            raise

    cdef release(self):
        if claims and claims[len(claims) - 1] is self:
            claims.pop()
        elif self in claims:  # not after a fork
            claims.remove(self)

    cdef bint conflicts_with(self, MemoryClaim other) except -1:
        cdef MemoryClaim claim
        for claim in (self, other):
            if claim.written is None:
                claim.read, claim.written = address_ranges(claim.inputs), address_ranges(claim.outputs)
        return overlap(self.written, other.written + other.read) or overlap(self.read, other.written)


cdef list address_ranges(tensors):
    cdef Py_buffer view
    cdef list ranges = []
    for item in tensors if type(tensors) is list else ():
        tensor = item[1] if type(item) is tuple and len(item) == 2 else item
        if tensor is not (array := getattr(tensor, "array", tensor)):
            ranges.append((id(tensor), id(tensor) + 1))  # one with no shape has no memory yet
        if hasattr(array, "flags") and array.flags.c_contiguous:
            PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
            start, size = <size_t>view.buf, view.len
            PyBuffer_Release(&view)
            if size:
                ranges.append((start, start + size))
    return ranges


cdef bint overlap(list first, list second) except -1:
    cdef size_t start, end, other_start, other_end
    for start, end in first:
        for other_start, other_end in second:
            if start < other_end and other_start < end:
                return True
    return False
