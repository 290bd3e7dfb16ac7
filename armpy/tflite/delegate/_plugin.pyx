"""The library that LiteRT loads: its entry points and callbacks, and LiteRT's structs as Python objects."""

from cpython.buffer cimport PyBUF_READ, PyBUF_WRITE
from cpython.exc cimport PyErr_SetInterrupt
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from armpy._kernels.calls cimport Call
from armpy._kernels.slots cimport DONE, FAILED, NOT_NATIVE, RESHAPED, Outcome
from armpy._kernels.table cimport MAX_RANK, TensorRecord
from armpy.tflite.delegate cimport abi

from armpy.backends.registry import failure_text
from armpy.errors import RuntimeException
from armpy.system import SYSTEM
from armpy.tflite.delegate.partition import Partition
from armpy.tflite.delegate.selection import Selection
from armpy.tflite.delegate.settings import apply_options

cdef extern from * nogil:
    """
    _Static_assert(sizeof(void*) == 8, "the delegate's structs are laid out for 64-bit platforms");

    /* LiteRT only opens this file, perhaps a copy of it, so the work is left to the module that Python imports. */
    __attribute__((visibility("default")))
    void* tflite_plugin_create_delegate(char** keys, char** values, int count, void (*report)(const char*)) {
        PyGILState_STATE gil = PyGILState_Ensure();
        PyObject* module = PyImport_ImportModule("armpy.tflite.delegate._plugin");
        PyObject* address = module ? PyObject_CallMethod(module, "create", "nni", keys, values, count) : NULL;
        void* delegate = address ? PyLong_AsVoidPtr(address) : NULL;
        if (!delegate) {
            PyObject *type, *error, *traceback;
            PyErr_Fetch(&type, &error, &traceback);
            PyObject* text = PyObject_Str(error);
            const char* message = text ? PyUnicode_AsUTF8(text) : NULL;
            PyErr_Clear();
            if (report) report(message ? message : "armpy could not make its delegate");
            Py_XDECREF(text); Py_XDECREF(type); Py_XDECREF(error); Py_XDECREF(traceback);
        }
        Py_XDECREF(address); Py_XDECREF(module);
        PyGILState_Release(gil);
        return delegate;
    }

    /* An interpreter may still use a delegate after this call, so none is freed. See `create`. */
    __attribute__((visibility("default"))) void tflite_plugin_destroy_delegate(void* delegate) {}
    """
    bint Py_IsInitialized()
    size_t atomic_add "__sync_fetch_and_add"(size_t*, size_t)
    size_t atomic_exchange "__atomic_exchange_n"(size_t*, size_t, int)
    const int ACQUIRE_RELEASE "__ATOMIC_ACQ_REL"

cdef size_t native_count = 0, python_count = 0
cdef dict delegates = {}
cdef dict selections = {}  # by context, from a delegate's Prepare to the kernels' init inside it
cdef size_t generation = 1  # grows in a forked child, where the threads that were inside kernels are gone


def _count_fork():
    global generation
    generation += 1


SYSTEM.after_fork(_count_fork)


cdef tuple integers(const abi.IntArray* array):
    return () if array == NULL else tuple([(<int*>array.data)[index] for index in range(array.size)])


cdef abi.IntArray* new_array(numbers) except NULL:
    cdef abi.IntArray* array = <abi.IntArray*>calloc(len(numbers) + 2, sizeof(int))
    if array == NULL:
        raise MemoryError
    for number in numbers:
        (<int*>array.data)[array.size] = number
        array.size += 1
    return array


cdef str text_at(const char* text):
    return "" if text == NULL else text.decode("utf-8", "replace")


cdef class Tensor:
    """One of a subgraph's tensors as it is now. Use it only inside a callback."""

    cdef abi.Context* context
    cdef readonly int number

    cdef abi.TensorRecord* record(self) noexcept:
        return self.context.tensors + self.number  # the array moves when LiteRT adds tensors

    @property
    def name(self):
        return text_at(self.record().name)

    @property
    def type(self):
        return self.record().type

    @type.setter
    def type(self, int code):
        self.record().type = code

    @property
    def shape(self):
        return integers(self.record().dims)

    @property
    def signature(self):
        return integers(self.record().dims_signature)

    @property
    def allocation(self):
        return self.record().allocation_type

    @property
    def is_variable(self):
        return self.record().is_variable != 0

    @property
    def quantization_type(self):
        return self.record().quantization_type if self.record().quantization else 0

    def affine(self):
        cdef abi.AffineQuantization* found = <abi.AffineQuantization*>self.record().quantization
        scales = (<char*>found.scales.data)[: 4 * found.scales.size] if found.scales else b""
        zero_points = (<char*>found.zero_points.data)[: 4 * found.zero_points.size] if found.zero_points else b""
        return scales, zero_points, found.axis

    def blockwise(self):
        cdef abi.BlockwiseQuantization* found = <abi.BlockwiseQuantization*>self.record().quantization
        return found.scales_tensor, found.zero_points_tensor, found.block_size

    def sparsity(self):
        cdef abi.Sparsity* found = self.record().sparsity
        if found == NULL:
            return None
        levels = [
            (level.format, level.dense_size, integers(level.segments), integers(level.indices))
            for level in found.levels[: found.level_count]
        ]
        return integers(found.traversal_order), integers(found.block_map), levels

    def memory(self, bint writable=False):
        cdef abi.TensorRecord* record = self.record()
        if record.data == NULL:
            return bytearray()
        return PyMemoryView_FromMemory(record.data, record.bytes, PyBUF_WRITE if writable else PyBUF_READ)

    def move_to_heap(self, int allocation):
        if self.record().allocation_type == abi.ARENA:
            self.record().data = NULL
        self.record().allocation_type = allocation

    def resize(self, shape):
        if self.context.ResizeTensor(self.context, self.record(), new_array(shape)) != abi.OK:
            raise RuntimeException(f"LiteRT cannot resize tensor {self.number} to {list(shape)}")


cdef class Subgraph:
    cdef abi.Context* context
    cdef readonly list leases  # on its constants, while the delegate is applied
    cdef size_t entered  # the generation of the call that is inside one of its partitions, or 0

    @property
    def threads(self):
        return self.context.recommended_threads

    def tensors(self):
        cdef Tensor tensor
        found = [Tensor.__new__(Tensor) for _ in range(self.context.tensor_count)]
        for number, tensor in enumerate(found):
            tensor.context, tensor.number = self.context, number
        return found

    def nodes(self):
        cdef abi.IntArray* plan
        cdef abi.Node* node
        cdef abi.Registration* kind
        if self.context.GetExecutionPlan(self.context, &plan) != abi.OK:
            raise RuntimeException("LiteRT does not show its execution plan")
        found = []
        for number in integers(plan):
            if self.context.GetNodeAndRegistration(self.context, number, &node, &kind) != abi.OK:
                raise RuntimeException(f"LiteRT does not show node {number}")
            custom = node.custom_data[: node.custom_data_size] if node.custom_data else b""
            tensors = integers(node.inputs), integers(node.outputs), integers(node.intermediates)
            name = text_at(kind.custom_name)
            found.append((number, kind.builtin_code, name, *tensors, <size_t>node.builtin_data, custom))
        return found

    def partition_outputs(self, nodes):
        cdef abi.DelegateParams* partitions
        cdef int count
        cdef abi.IntArray* numbers = new_array(nodes)
        cdef int status = self.context.PreviewDelegatePartitioning(self.context, numbers, &partitions, &count)
        free(numbers)
        if status != abi.OK:
            raise RuntimeException("LiteRT cannot partition the subgraph")
        return [integers(partition.outputs) for partition in partitions[:count]]


cdef class Kernel:
    """A partition, and the call that runs it without Python if it has one."""

    cdef Subgraph subgraph
    cdef list leases
    cdef object partition
    cdef bint is_idle, has_call
    cdef Call call
    cdef abi.IntArray* tensors  # LiteRT's number for each of the call's inputs and outputs, or -1 for one left out

    def __dealloc__(self):
        free(self.tensors)

    cdef bint enter(self) noexcept nogil:
        """False while another call is in the arena. LiteRT's signature runners do not keep threads apart."""
        return atomic_exchange(&self.subgraph.entered, generation, ACQUIRE_RELEASE) != generation

    cdef void leave(self) noexcept nogil:
        atomic_exchange(&self.subgraph.entered, 0, ACQUIRE_RELEASE)

    cdef int prepare(self) except -1:
        free(self.tensors)
        self.is_idle, self.has_call, self.tensors = False, False, NULL
        self.call, tensors, is_idle = self.partition.prepare()
        self.tensors = new_array(tensors)
        self.is_idle, self.has_call = is_idle, self.call is not None
        return 0

    cdef bint point_at_tensors(self, abi.Context* context) noexcept nogil:
        """False if an input has no data. The arena moves, so this is done on every call."""
        cdef int index, number, axis
        cdef const abi.TensorRecord* tensor
        cdef TensorRecord form
        cdef char* data
        for index in range(self.tensors.size):
            number, data, form.rank, form.nbytes = (<int*>self.tensors.data)[index], NULL, -1, 0
            tensor = context.tensors + number
            if number >= 0 and (tensor.data or not tensor.bytes) and tensor.dims and tensor.dims.size <= MAX_RANK:
                data, form.rank, form.nbytes = tensor.data, tensor.dims.size, tensor.bytes
                for axis in range(form.rank):
                    form.shape[axis] = (<int*>tensor.dims.data)[axis]
            if index >= self.call.input_count:
                self.call.point_output(index - self.call.input_count, data, &form)
            elif form.rank < 0:
                return False
            else:
                self.call.point_input(index, data, &form)
        return True

    cdef int invoke(self, abi.Context* context) noexcept nogil:
        cdef Outcome outcome = DONE
        cdef int index
        if not self.is_idle:
            outcome = self.call.execute() if self.has_call and self.point_at_tensors(context) else NOT_NATIVE
        if outcome == RESHAPED:
            outcome = DONE
            for index in range(self.call.output_count):
                if (<int*>self.tensors.data)[self.call.input_count + index] >= 0:
                    outcome = outcome if self.call.outputs[index].is_filled else RESHAPED
        if outcome != DONE:
            return self.finish_in_python(context, outcome)
        atomic_add(&native_count, 1)
        return abi.OK

    cdef int finish_in_python(self, abi.Context* context, Outcome outcome) noexcept with gil:
        try:
            if outcome == FAILED:
                raise self.call.take_error()
            if outcome == NOT_NATIVE:
                self.partition.invoke()
            for index in range(self.call.output_count if outcome == RESHAPED else 0):
                if not self.call.outputs[index].is_filled:
                    self.partition.deliver(index, self.call.result(index))
        except BaseException as error:
            return report(context, error)
        atomic_add(&python_count if outcome == NOT_NATIVE else &native_count, 1)
        return abi.OK


cdef int report(abi.Context* context, error) noexcept:
    cdef bytes text = failure_text(error).encode("utf-8", "backslashreplace")
    context.ReportError(context, "armpy: %s\n", <const char*>text)
    if isinstance(error, KeyboardInterrupt):
        PyErr_SetInterrupt()  # LiteRT raises RuntimeError, which a loop might catch and carry on from
    return abi.FAILED


cdef void* init_kernel(abi.Context* context, const abi.DelegateParams* parameters, size_t _) noexcept with gil:
    cdef Kernel kernel
    try:
        kernel = Kernel()
        selection = selections[<size_t>context]
        kernel.partition = Partition(selection, integers(parameters.nodes), integers(parameters.outputs))
        kernel.subgraph = selection.subgraph
        kernel.leases = list(kernel.subgraph.leases)
    except BaseException as error:
        report(context, error)
        return NULL
    Py_INCREF(kernel)
    return <void*>kernel


cdef void free_kernel(abi.Context* context, void* kernel) noexcept nogil:
    if kernel != NULL and Py_IsInitialized():  # at exit it is too late to call Python
        release(kernel)


cdef void release(void* kernel) noexcept with gil:
    (<Kernel>kernel).leases = None
    Py_DECREF(<object>kernel)


cdef int report_busy(abi.Context* context) noexcept with gil:
    return report(context, RuntimeException("the interpreter is in use on another thread. Give each thread its own"))


cdef int prepare_kernel(abi.Context* context, abi.Node* node) noexcept with gil:
    if node.user_data == NULL:
        return report(context, RuntimeException("the partition could not be built"))
    cdef Kernel kernel = <Kernel>node.user_data
    if not kernel.enter():  # failing here also stops LiteRT from moving its arena under the run
        return report_busy(context)
    try:
        kernel.prepare()
    except BaseException as error:
        return report(context, error)
    finally:
        kernel.leave()
    return abi.OK


cdef int invoke_kernel(abi.Context* context, abi.Node* node) noexcept nogil:
    if not (<Kernel>node.user_data).enter():
        return report_busy(context)
    cdef int status = (<Kernel>node.user_data).invoke(context)
    (<Kernel>node.user_data).leave()
    return status


cdef int prepare_delegate(abi.Context* context, abi.Delegate* delegate) noexcept with gil:
    cdef abi.Registration registration
    memset(&registration, 0, sizeof(registration))
    registration.init, registration.free = init_kernel, free_kernel
    registration.prepare, registration.invoke = prepare_kernel, invoke_kernel
    registration.custom_name, registration.version = "armpy", 1
    cdef abi.IntArray* nodes = NULL
    cdef Subgraph subgraph = None
    try:
        subgraph = Subgraph()
        subgraph.context, subgraph.leases = context, []
        selection = selections[<size_t>context] = Selection(subgraph, <object>delegate.data)
        nodes = new_array(selection.taken)
        return context.ReplaceNodeSubsetsWithDelegateKernels(context, registration, nodes, delegate)
    except BaseException as error:
        return report(context, error)
    finally:
        free(nodes)
        selections.pop(<size_t>context, None)
        if subgraph is not None:
            subgraph.leases.clear()


def invocation_counts():
    return native_count, python_count


def create(size_t keys, size_t values, int count):
    """The address of the delegate for these options. There is one for each setting, and it lasts until exit."""
    settings = apply_options({text_at((<char**>keys)[i]): text_at((<char**>values)[i]) for i in range(count)})
    cdef abi.Delegate* delegate
    if settings not in delegates:
        delegate = <abi.Delegate*>calloc(2, sizeof(abi.Delegate))  # with zeros for fields yet to come
        if delegate == NULL:
            raise MemoryError
        Py_INCREF(settings)
        # The kernels set their outputs' shapes, so LiteRT need not prepare its own, which it may not even have.
        delegate.data, delegate.Prepare, delegate.flags = <void*>settings, prepare_delegate, abi.ALLOWS_DYNAMIC_TENSORS
        delegates[settings] = <size_t>delegate
    return delegates[settings]
