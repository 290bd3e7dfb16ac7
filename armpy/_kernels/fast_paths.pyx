"""The usual calls of an Interpreter and of EnqueueWorkload. A Python frame would add a tenth to a small model's run."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from cpython.number cimport PyNumber_Index

from armpy._kernels.calls cimport Call
from armpy._kernels.copies cimport copy_if_alike, copy_of
from armpy._kernels.guards cimport CallGuard, MemoryClaim
from armpy._kernels.records cimport same_form, view_of
from armpy._kernels.strings cimport copy_if_strings
from armpy._kernels.table cimport TensorRecord

from numpy import ndarray

from armpy.errors import RuntimeException, raise_if_out_of_memory


cdef class BoundArrays:
    """Arrays by tensor number, and the call that runs on them. An output's is replaced if its shape changes.

    A subclass has `_connect`, which a run calls unless `is_connected`, and `_run_in_python`.
    """

    cdef public dict arrays
    cdef public dict first_inputs  # kept until the next run
    cdef public bint written  # whether the inputs may have changed since the latest run
    cdef public bint is_connected
    cdef readonly Call call
    cdef list input_keys, output_keys

    def __cinit__(self):
        self.arrays = {}

    def attach(self, Call call, input_keys=(), output_keys=()):
        if call is not None and (call.input_count, call.output_count) != (
            len(input_keys) + len(call.reads), len(output_keys) + len(call.writes)
        ):
            raise ValueError("the call has other inputs or outputs")
        self.call, self.input_keys, self.output_keys = call, list(input_keys), list(output_keys)

    def disconnect(self):
        """The call lets go of the arrays, until the next run."""
        if self.call is not None:
            self.call.release()
        self.is_connected = False

    def invoke(self):
        self.run()

    cdef int run(self) except -1:
        self.written, self.first_inputs = False, None
        if not self.is_connected:
            self._connect()
        try:
            if self.call is None or not self.run_natively(self.call):
                self._run_in_python()
        except (MemoryError, OSError) as error:
            raise_if_out_of_memory(error)
            raise
        return 0

    cdef int run_natively(self, Call call) except -1:
        cdef Py_ssize_t number
        for number in range(len(self.input_keys)):
            if (array := self.arrays[self.input_keys[number]]) is not call.held[number]:
                call.bind_input(number, array)
        for number in range(len(self.output_keys)):
            if (array := self.arrays[self.output_keys[number]]) is not call.held[call.fixed_count + number]:
                call.bind_output(number, array)
        if not call.complete():
            return False
        for number in range(len(self.output_keys)):
            self.arrays[self.output_keys[number]] = call.held[call.fixed_count + number]
        return True


cdef class InterpreterCalls:
    """The Interpreter methods that every run needs. A subclass has `_set_tensor` and `_get_tensor` for the rest."""

    cdef readonly CallGuard _guard
    cdef public BoundArrays _main

    def __cinit__(self):
        self._guard, self._main = CallGuard("Interpreter", RuntimeException), BoundArrays()

    @cython.binding(True)
    def set_tensor(self, tensor_index, value):
        number = PyNumber_Index(tensor_index)
        self._guard.enter()
        try:
            self._main.written = True
            array = self._main.arrays.get(number)
            if not (copy_if_alike(array, value) or copy_if_strings(array, value)):
                self._set_tensor(number, value)
            self._guard.writing(number)
        finally:
            self._guard.owner = 0

    @cython.binding(True)
    def invoke(self):
        self._guard.enter()
        try:
            self._guard.running()
            self._main.run()
        finally:
            self._guard.owner = 0

    @cython.binding(True)
    def get_tensor(self, tensor_index, subgraph_index=0):
        number = PyNumber_Index(tensor_index)
        self._guard.enter()
        try:
            if not subgraph_index:
                self._guard.reading(number)
                if (array := self._main.arrays.get(number)) is not None and array.ndim and array.dtype.isbuiltin == 1:
                    return copy_of(array)
            return self._get_tensor(number, subgraph_index)
        finally:
            self._guard.owner = 0


@cython.final
cdef class Binding:
    """The id of an input or an output, the class of its tensors, and their declared type and shape."""

    cdef object key, kind, dtype
    cdef TensorRecord form

    def __cinit__(self, key, kind, dtype, tuple shape):
        self.key, self.kind, self.dtype = key, kind, dtype
        self.form.rank, self.form.nbytes = len(shape), dtype.itemsize
        for axis, extent in enumerate(shape):
            self.form.shape[axis] = extent
            self.form.nbytes *= extent

    cdef object array_of(self, pair, char** data, int flags):
        """None unless the pair is (id, tensor) as declared, with memory that kernels can use. An input may be bare."""
        cdef TensorRecord form
        if type(pair) is not tuple or len(<tuple>pair) != 2:
            return None
        key, tensor = <tuple>pair
        is_bare = type(tensor) is ndarray and flags != PyBUF_WRITABLE
        if not ((is_bare or isinstance(tensor, self.kind)) and key == self.key):
            return None
        array = tensor if is_bare else tensor.array
        if (dtype := array.dtype) is not self.dtype and dtype != self.dtype:
            return None
        return array if view_of(array, data, &form, flags) and same_form(&form, &self.form) else None


@cython.final
cdef class TensorCall:
    """EnqueueWorkload on lists of (binding id, tensor) that are in the order of the bindings, and as declared."""

    cdef Call call
    cdef list inputs, outputs
    cdef bint busy

    def __cinit__(self, Call call, list inputs, list outputs):
        self.call, self.inputs, self.outputs = call, inputs, outputs

    def run(self, inputs, outputs):
        """Returns False, having done nothing, for any other tensors, and while another thread is in here."""
        cdef MemoryClaim claim = MemoryClaim.__new__(MemoryClaim, inputs, outputs, RuntimeException)
        claim.enter()
        if self.busy:
            claim.release()
            return False
        self.busy = True
        try:
            return self.bind(inputs, self.inputs) and self.bind(outputs, self.outputs) and <bint>self.call.complete()
        finally:
            self.call.release()
            self.busy = False
            claim.release()

    cdef bint bind(self, pairs, list bindings) except -1:
        cdef Py_ssize_t number
        cdef Binding binding
        cdef char* data
        cdef bint is_input = bindings is self.inputs
        if type(pairs) is not list or len(<list>pairs) != len(bindings):
            return False
        for number, pair in enumerate(tuple(pairs)):
            binding = bindings[number]
            if (array := binding.array_of(pair, &data, 0 if is_input else PyBUF_WRITABLE)) is None:
                return False
            if self.call.snapshots is not None and is_input:
                self.call.bind_input(number, array)
            elif is_input:
                self.call.held[number] = array
                self.call.point_input(number, data, &binding.form)
            else:
                self.call.held[self.call.fixed_count + number] = array
                self.call.point_output(number, data, &binding.form)
        return True
