"""Write the kernels' signatures as Cython, for the build: write_includes.py FILE.pxi...

`structs.pxi` gets the enums, the arithmetics' traits and the structs that kernels share. `NAME.signatures.pxi` gets
the structs of the kernels in NAME.pyx, and a number for each of their operands.
"""

import sys
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

from signatures import codes, combining, elementwise, gemm, movement, rare, recurrent, reductions, transformers, windows  # noqa: F401
from signatures.fields import Field, Kernel, Kind, Struct

_C_TYPES = {
    Kind.COUNT: "Py_ssize_t",
    Kind.OFFSET: "Py_ssize_t",
    Kind.INT: "int",
    Kind.BOOL: "bint",
    Kind.FLOAT: "float",
    Kind.DOUBLE: "double",
}


def _declaration(field: Field, name: str) -> str:
    if field.kind == Kind.ARRAY:
        return _declaration(field.inner, f"{name}[{field.size // field.inner.size}]")
    return f"{_C_TYPES.get(Kind(field.kind)) or field.inner.__name__} {name}"


def _struct(struct: type[Struct]) -> Iterator[str]:
    yield f"cdef struct {struct.__name__}:"
    yield from (f"    {_declaration(field, field.name)}" for field in struct.declaration().fields)


def _members(struct: type[Struct]) -> list[type[Struct]]:
    elements = [field.inner if field.kind == Kind.ARRAY else field for field in struct.declaration().fields]
    return [field.inner for field in elements if field.kind == Kind.STRUCT]


def _descendants(base: type[Struct]) -> list[type[Struct]]:
    return list(dict.fromkeys(each for child in base.__subclasses__() for each in (child, *_descendants(child))))


def _traits() -> Iterator[str]:
    for name, kind in codes.Traits.__annotations__.items():
        if kind is not str:
            *others, last = [(code.name, int(getattr(codes.TRAITS[code], name))) for code in codes.Arithmetic]
            choices = "".join(f"{value} if arithmetic == {code} else " for code, value in others)
            yield f"cdef inline int {name}(Arithmetic arithmetic) noexcept nogil:"
            yield f"    return {choices}{last[1]}"


def _shared() -> Iterator[str]:
    for enum in codes.Code.__subclasses__():
        yield f"cdef enum {enum.__name__}:"
        yield from (f"    {member.name} = {member.value}" for member in enum)
    yield from _traits()
    shared = [struct for struct in _descendants(Struct) if not issubclass(struct, Kernel)]
    for struct in TopologicalSorter({struct: _members(struct) for struct in shared}).static_order():
        if struct.declaration().fields:
            yield from _struct(struct)


def _of_module(module: str) -> Iterator[str]:
    numbers: dict[str, int] = {}
    for kernel in _descendants(Kernel):
        if issubclass(kernel, Kernel) and kernel.module == module:
            yield from _struct(kernel)
            for number, operand in enumerate(kernel.declaration().operands):
                if numbers.setdefault(operand.name, number) != number:
                    sys.exit(f"the kernels of {module} have the operand {operand.name} in two places")
    yield "cdef enum:"
    yield from (f"    {name.upper()} = {number}" for name, number in numbers.items())


for path in map(Path, sys.argv[1:]):
    lines = _shared() if path.name == "structs.pxi" else _of_module(path.name.partition(".")[0])
    text = "".join(f"{line}\n" for line in lines)
    if not path.exists() or path.read_text() != text:  # or every module would be compiled again
        path.write_text(text)
