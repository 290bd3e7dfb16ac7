"""Steps, checked against their kernels' signatures and flattened into records. A table holds no address.

Its *image* has the records and the kernels' parameters. A *patch* names a place in it that takes a symbolic size.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from armpy._kernels.sizes cimport Size

from armpy._kernels.signatures.common import Rows
from armpy._kernels.signatures.fields import DERIVED, REQUIRED, ZEROS, Kind, Role
from armpy._kernels.sizes import example, is_fixed

cdef int COUNT = Kind.COUNT, OFFSET = Kind.OFFSET, INT = Kind.INT, BOOL = Kind.BOOL, FLOAT = Kind.FLOAT
cdef int DOUBLE = Kind.DOUBLE, ENUM = Kind.ENUM, STRUCT = Kind.STRUCT, TARGET = Role.TARGET, TABLE = Role.TABLE

assert Rows.declaration().size == sizeof(RowsRecord)

cdef dict declarations_by_kind = {}


cdef inline declaration_of(kind):
    return declarations_by_kind.get(kind) or declarations_by_kind.setdefault(kind, kind.declaration())


cdef class Table:
    """It is read-only, so any number of runners may share it.

    A step has a `kernel`, the `instruction_set` to run it with, its `operands` in order, and `when`, `rows`, `loop`
    and `fault`. An operand is None, a constant array or a place. A loop has `images`. `tensors` are values.
    """

    def __cinit__(
        self, list steps, list tensors, Py_ssize_t input_count, Trace trace, Py_ssize_t threads, Py_ssize_t l2_bytes,
        Costs costs
    ):
        cdef Py_ssize_t index, axis, parameters, operand_count = 0, parameter_bytes = 0
        cdef StepRecord* record
        cdef OperandRecord* operand_record
        cdef TensorRecord* tensor
        cdef dict kernels = {}, buffers = {}, loops = {}
        self.trace, self.sections, self.input_count = trace, [], input_count
        self.threads, self.l2_bytes, self.costs = threads, l2_bytes, costs
        declarations = [declaration_of(type(step.kernel)) for step in steps]
        for step, declaration in zip(steps, declarations):
            operand_count += len(step.operands)
            parameter_bytes += (<Py_ssize_t>declaration.size + 7) // 8 * 8
            if step.loop is not None:
                loops.setdefault(step.loop, len(loops))
        self.steps = self.reserve(len(steps), sizeof(StepRecord))
        self.operands = self.reserve(operand_count, sizeof(OperandRecord))
        self.tensors = self.reserve(len(tensors), sizeof(TensorRecord))
        self.loops = self.reserve(len(loops), sizeof(LoopRecord))
        parameters = self.reserve(parameter_bytes, 1).start
        self.buffers = self.reserve(operand_count, sizeof(BufferRecord))
        self.image = <char*>PyMem_Calloc(self.image_bytes + 1, 1)
        if not self.image:
            raise MemoryError
        for index, value in enumerate(tensors):
            tensor = <TensorRecord*>(self.image + self.tensors.start) + index
            if (shape := value.shape) and len(shape) > MAX_RANK:
                raise ValueError(f"a tensor has at most {<int>MAX_RANK} axes")
            tensor.rank = len(shape)
            self.put_size(&tensor.nbytes, value.nbytes, False)
            for axis in range(tensor.rank):
                self.put_size(&tensor.shape[axis], shape[axis], False)
        for loop, index in loops.items():
            self.put_size(&(<LoopRecord*>(self.image + self.loops.start))[index].images, loop.images, False)
        operand_count = 0
        for index, step in enumerate(steps):
            record = <StepRecord*>(self.image + self.steps.start) + index
            declaration, kind = declarations[index], type(step.kernel)
            record.kernel = kernels.setdefault((kind, step.instruction_set), len(kernels))
            record.parameters = parameters
            record.first_operand, record.operand_count = operand_count, len(step.operands)
            record.loop, record.may_object = loops.get(step.loop, -1), bool(step.fault)
            record.is_dense_copy = step.is_dense_copy
            self.put_size(&record.when, step.when, False)
            if step.rows is not None:
                self.put_struct(<char*>&record.rows, step.rows, Rows)
            self.put_struct(self.image + parameters, step.kernel, kind)
            parameters += (<Py_ssize_t>declaration.size + 7) // 8 * 8
            for operand, (name, role, optional) in zip(step.operands, declaration.operands, strict=True):
                operand_record = <OperandRecord*>(self.image + self.operands.start) + operand_count
                operand_count += 1
                if operand is None:
                    if not optional:
                        raise TypeError(f"{kind.__name__} needs the operand {name}")
                    continue
                self.put_operand(operand_record, operand, buffers, step.loop, loops)
                if role == TABLE or role == TARGET and operand_record.home == CONSTANT:
                    raise TypeError(f"{kind.__name__} writes to its operand {name}")
                if operand_record.home == CONSTANT:
                    record.constant_bytes += operand_record.size
        self.kernels = list(kernels)
        self.buffers.count = len(buffers)
        self.image_bytes = self.buffers.start + len(buffers) * sizeof(BufferRecord)

    def __dealloc__(self):
        PyMem_Free(self.image)
        PyMem_Free(self.patches)

    cdef Section reserve(self, Py_ssize_t count, Py_ssize_t size) noexcept:
        self.image_bytes += count * size
        return Section(self.image_bytes - count * size, count)

    cdef int put_operand(self, OperandRecord* record, operand, dict buffers, loop, dict loops) except -1:
        cdef BufferRecord* buffer_record
        if not isinstance(operand, tuple):
            if not operand.flags.c_contiguous:
                raise TypeError("a constant must be a C-contiguous array")
            record.home, record.index, record.size = CONSTANT, len(self.sections), operand.nbytes
            self.sections.append(operand)
            return 0
        buffer, offset = operand.resolved()
        self.put_size(&record.size, buffer.size, False)
        if buffer.whole is not None:
            self.put_size(&record.stride, buffer.stride, False)
            (buffer, offset), loop = buffer.whole.moved(offset).resolved(), None
        self.put_size(&record.offset, offset, True)
        if buffer.constant is not None:
            return self.put_operand(record, buffer.constant, buffers, loop, loops)
        if buffer.tensor >= 0:
            if buffer.tensor >= self.tensors.count:
                raise ValueError(f"there is no tensor {buffer.tensor}")
            record.home, record.index = TENSOR, buffer.tensor
            return 0
        if buffer not in buffers:
            buffer_record = <BufferRecord*>(self.image + self.buffers.start) + len(buffers)
            buffer_record.loop = loops.get(loop, -1)
            self.put_size(&buffer_record.size, buffer.size, False)
        record.home, record.index = BUFFER, buffers.setdefault(buffer, len(buffers))
        return 0

    cdef int put_size(self, Py_ssize_t* place, size, bint signed) except -1:
        cdef void* grown
        place[0] = example(size) if type(size) is Size else size
        if place[0] < 0 and not signed:
            raise ValueError(f"{size} is negative")
        if type(size) is not Size:
            return 0
        if (<Size>size).trace is not self.trace:
            if is_fixed(size):
                return 0
            raise ValueError("the size belongs to another plan")
        if self.patch_count == self.patch_capacity:
            grown = PyMem_Realloc(self.patches, (2 * self.patch_count + 64) * sizeof(Patch))
            if not grown:
                raise MemoryError
            self.patches, self.patch_capacity = <Patch*>grown, 2 * self.patch_count + 64
        self.patches[self.patch_count] = Patch(<char*>place - self.image, (<Size>size).form)
        self.patch_count += 1
        return 0

    cdef int put_struct(self, char* place, given, kind) except -1:
        if type(given) is not kind:
            raise TypeError(f"it takes a {kind.__name__}, not {type(given).__name__}")
        cdef dict values = given.__dict__
        cdef tuple fields, operands
        cdef Py_ssize_t known = 0
        fields, operands, _, _, _ = declaration_of(kind)
        for each in fields:
            field = <tuple>each
            name, default = field[0], field[5]
            value = values.get(name, REQUIRED)
            if value is not REQUIRED and default is not DERIVED:
                known += 1
            elif (value := default) is REQUIRED:
                raise TypeError(f"{kind.__name__} needs the parameter {name}")
            if value is not ZEROS and value is not DERIVED:
                try:
                    self.put_field(place + <Py_ssize_t>field[2], value, field)
                except (TypeError, ValueError, OverflowError) as error:
                    raise type(error)(f"{kind.__name__}.{name}: {error}") from None
        for each in operands:
            known += (<tuple>each)[0] in values
        if known != len(values):
            names = {field[0] for field in (*fields, *operands) if getattr(kind, field[0], None) is not DERIVED}
            raise TypeError(f"{kind.__name__} takes no {', '.join(sorted(values.keys() - names))}")
        return 0

    cdef int put_field(self, char* place, given, tuple field) except -1:
        cdef int kind = field[1]
        cdef Py_ssize_t size
        if kind == COUNT or kind == OFFSET:
            self.put_size(<Py_ssize_t*>place, given, kind == OFFSET)
        elif kind == INT:
            (<int32_t*>place)[0] = given
        elif kind == BOOL:
            (<int32_t*>place)[0] = <bint>given
        elif kind == FLOAT:
            (<float*>place)[0] = given
        elif kind == DOUBLE:
            (<double*>place)[0] = given
        elif kind == ENUM:
            (<int32_t*>place)[0] = given if type(given) is field[6] else field[6](given)
        elif kind == STRUCT:
            self.put_struct(place, given, field[6])
        else:
            size = (<tuple>field[6])[3]
            if len(given) * size > <Py_ssize_t>field[3]:
                raise ValueError(f"it takes at most {field[3] // size} elements, not {len(given)}")
            for element in given:
                self.put_field(place, element, <tuple>field[6])
                place += size
        return 0


cdef struct Saved:
    # A table's fields, but for its objects and its threads. The image and the patches follow.
    Py_ssize_t input_count, l2_bytes, image_bytes, patch_count
    Costs costs
    Section steps, operands, buffers, tensors, loops


def saved_table(Table table not None):
    cdef Saved saved = Saved(
        table.input_count, table.l2_bytes, table.image_bytes, table.patch_count, table.costs,
        table.steps, table.operands, table.buffers, table.tensors, table.loops,
    )
    patches = (<char*>table.patches)[:table.patch_count * sizeof(Patch)] if table.patch_count else b""
    return (<char*>&saved)[:sizeof(Saved)] + table.image[:table.image_bytes] + patches


def restored_table(bytes contents, Trace trace, list kernels, list sections, Py_ssize_t threads):
    """Nothing is checked, so the contents must be what `saved_table` gave in this build."""
    cdef Saved saved
    cdef const char* place = contents
    memcpy(&saved, place, sizeof(Saved))
    cdef Table table = Table([], [], saved.input_count, trace, threads, saved.l2_bytes, saved.costs)
    table.kernels, table.sections, table.image_bytes = kernels, sections, saved.image_bytes
    table.steps, table.operands, table.buffers = saved.steps, saved.operands, saved.buffers
    table.tensors, table.loops = saved.tensors, saved.loops
    PyMem_Free(table.image)
    table.image = <char*>PyMem_Calloc(saved.image_bytes + 1, 1)
    table.patches = <Patch*>PyMem_Calloc(saved.patch_count + 1, sizeof(Patch))
    if not (table.image and table.patches):
        raise MemoryError
    memcpy(table.image, place + sizeof(Saved), saved.image_bytes)
    memcpy(table.patches, place + sizeof(Saved) + saved.image_bytes, saved.patch_count * sizeof(Patch))
    table.patch_count = table.patch_capacity = saved.patch_count
    return table
