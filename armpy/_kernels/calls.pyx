"""EnqueueWorkload's usual case, with no Python between the caller's tensors and the kernels."""

from armpy._kernels.engine cimport Runner


cdef class TensorCall:
    """Runs on lists of (binding id, tensor) that are in order, and exactly of the planned shapes and types.

    A binding is (id, class of its tensors, dtype, shape, the runner's tensor or -1 for an input that it does not read).
    """

    cdef Runner runner
    cdef list inputs, outputs
    cdef bint busy

    def __cinit__(self, Runner runner, list inputs, list outputs):
        self.runner, self.inputs, self.outputs = runner, inputs, outputs

    def run(self, inputs, outputs):
        """Returns False, having done nothing, for any other tensors, and while another thread is in here."""
        cdef list arrays = []  # keeps them alive while the GIL is released
        if self.busy:
            return False
        self.busy = True
        try:
            if not (self.bind(inputs, self.inputs, arrays) and self.bind(outputs, self.outputs, arrays)):
                return False
            if self.outputs_overlap():
                return False
            self.runner.execute(NULL)
            return True
        finally:
            self.busy = False

    cdef int bind(self, pairs, list bindings, list arrays) except -1:
        cdef Py_ssize_t index
        cdef tuple binding
        if type(pairs) is not list or len(<list>pairs) != len(bindings):
            return False
        for index in range(len(bindings)):
            pair, binding = (<list>pairs)[index], bindings[index]
            if type(pair) is not tuple or len(<tuple>pair) != 2 or not isinstance((<tuple>pair)[1], binding[1]):
                return False
            binding_id, tensor = <tuple>pair
            array = tensor.array
            if not (binding_id == binding[0] and array.dtype == binding[2] and array.shape == binding[3]):
                return False
            arrays.append(array)
            if <Py_ssize_t>binding[4] >= 0 and not self.runner.bind(binding[4], array):
                return False
        return True

    cdef bint outputs_overlap(self) noexcept:
        cdef char** starts = self.runner.tensors
        cdef Py_ssize_t* sizes = self.runner.tensor_bytes
        cdef Py_ssize_t output, other
        for output in range(self.runner.input_count, self.runner.input_count + self.runner.output_count):
            for other in range(output):
                if starts[output] < starts[other] + sizes[other] and starts[other] < starts[output] + sizes[output]:
                    return True
        return False
