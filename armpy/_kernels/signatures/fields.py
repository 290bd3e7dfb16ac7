"""The types of fields, and where a C compiler puts them."""

import functools
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, Any, ClassVar, NamedTuple, Self, dataclass_transform, get_args, get_origin


class Kind(IntEnum):
    COUNT = 0
    OFFSET = 1
    INT = 2
    BOOL = 3
    FLOAT = 4
    DOUBLE = 5
    ENUM = 6
    STRUCT = 7
    ARRAY = 8


class Role(IntEnum):
    SOURCE = 0
    TARGET = 1
    TABLE = 2


Count = Annotated[int, Kind.COUNT]
"""64 bits, not negative. It may be a symbolic size, and so may an Offset. A plain `int` has 32 bits, and is fixed."""
Offset = Annotated[int, Kind.OFFSET]
Double = Annotated[float, Kind.DOUBLE]
Source = Annotated[object, Role.SOURCE]
"""An operand that the kernel reads: a value, a place in memory or a constant array. With a default it may be absent."""
Target = Annotated[object, Role.TARGET]
Table = Annotated[object, Role.TABLE]
"""An operand that the kernel's `reshape` makes."""

ZEROS: Any = ()
"""The default of a struct or an array that may be left out."""
DERIVED: Any = object()
"""The default of a field that the kernel's `reshape` fills in, and that may not be given."""
REQUIRED: Any = object()

_SCALARS = {int: Kind.INT, bool: Kind.BOOL, float: Kind.FLOAT}


class Field(NamedTuple):
    """`inner` is an enum's or a struct's class, or an array's first element. A short array is filled with zeros."""

    name: str
    kind: int
    offset: int
    size: int
    alignment: int
    default: Any
    inner: Any


class Operand(NamedTuple):
    name: str
    role: int
    optional: bool


class Declaration(NamedTuple):
    fields: tuple[Field, ...]
    operands: tuple[Operand, ...]
    size: int
    alignment: int
    operand_names: tuple[str, ...]


_EMPTY = Declaration((), (), 0, 4, ())


@dataclass_transform(kw_only_default=True)
class Struct:
    """Fields are given by keyword. They are checked when a table is made of them."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    def replace(self, **fields: Any) -> Self:
        return type(self)(**self.__dict__ | fields)

    @classmethod
    @functools.cache
    def declaration(cls) -> Declaration:
        """A subclass starts with the fields and operands of its first base. It may declare an operand again."""
        return _lay_out(cls)


class Kernel(Struct):
    """`module` names the file in `_kernels/vector` that implements it or, without `vector`, the one in `_kernels`."""

    module: ClassVar[str]
    vector: ClassVar[bool]

    def __init_subclass__(cls, module: str = "", vector: bool = True) -> None:
        cls.module, cls.vector = module, vector


def _lay_out(struct: type[Struct]) -> Declaration:
    base = struct.__bases__[0]
    assert issubclass(base, Struct)
    known = _EMPTY if base in (Struct, Kernel) else base.declaration()
    fields, alignment = list(known.fields), known.alignment
    operands = dict(zip(known.operand_names, known.operands, strict=True))
    end = fields[-1].offset + fields[-1].size if fields else 0
    defaults = vars(struct)
    for name, annotation in struct.__annotations__.items():
        kind, size, own_alignment, inner = _USUAL.get(id(annotation)) or _described(annotation)
        if size:
            end += -end % own_alignment
            fields.append(Field(name, kind, end, size, own_alignment, defaults.get(name, REQUIRED), inner))
            end, alignment = end + size, max(alignment, own_alignment)
        else:
            operands[name] = Operand(name, inner, name in defaults)
    return Declaration(tuple(fields), tuple(operands.values()), end + -end % alignment, alignment, tuple(operands))


def _described(annotation: Any) -> tuple[int, int, int, Any]:
    """(kind, size, alignment, inner). An operand has no size, and its role is `inner`."""
    if not isinstance(annotation, type):
        (note,) = annotation.__metadata__
        if isinstance(note, Role):
            return 0, 0, 1, int(note)
        if isinstance(note, Kind):
            return int(note), 8, 8, None
        assert get_origin(annotation.__origin__) is Sequence
        kind, size, alignment, inner = _described(*get_args(annotation.__origin__))
        return int(Kind.ARRAY), note * size, alignment, Field("", kind, 0, size, alignment, REQUIRED, inner)
    if issubclass(annotation, Struct):
        return int(Kind.STRUCT), annotation.declaration().size, annotation.declaration().alignment, annotation
    return int(_SCALARS.get(annotation, Kind.ENUM)), 4, 4, annotation


# By identity, since hashing an annotation takes as long as describing it.
_USUAL = {id(each): _described(each) for each in (int, bool, float, Count, Offset, Source, Target, Table)}
