"""The enums and records that the host and the kernels share. `declarations` writes them out in OpenCL C."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

LARGEST_GROUP = 256
ALIGNMENT = 16


class Type(IntEnum):
    Absent = 0
    Float = 1
    Half = 2
    Int8 = 3
    UInt8 = 4
    Int16 = 5
    Int32 = 6
    Int64 = 7


TYPES = {"float32": Type.Float, "float16": Type.Half, "int8": Type.Int8, "uint8": Type.UInt8, "bool": Type.UInt8}
TYPES |= {"int16": Type.Int16, "int32": Type.Int32, "int64": Type.Int64}

# Where a layer's enum has the operation, it has the same name here.
_OPERATIONS = """
    Identity Operand Truncate Select Expect
    BoundedReLu LeakyReLu HardSwish Sigmoid Swish Gelu GeluTanh Linear TanH Elu SoftReLu
    Abs Neg Square Sqrt Rsqrt Exp Log Erf Sin Cos Ceil Floor Round Sign
    Add Sub Mul Div Maximum Minimum SqDiff Prelu Power Atan2 FloorDiv FloorMod
    LogicalNot LogicalAnd LogicalOr BitwiseAnd BitwiseXor
    Equal NotEqual Less LessOrEqual Greater GreaterOrEqual
    Softmax LogSoftmax Standardization RmsNormalization L2Normalization
"""
OP = {name: code for code, name in enumerate(_OPERATIONS.split())}


class Window(NamedTuple):
    """A window over images of `height` by `width`, at `rows` by `columns` positions: `pixels` in all the images."""

    height: int
    width: int
    rows: int
    columns: int
    pixels: int
    channels: int
    size_y: int = 1
    size_x: int = 1
    stride_y: int = 1
    stride_x: int = 1
    dilation_y: int = 1
    dilation_x: int = 1
    top: int = 0
    left: int = 0


class Pitches(NamedTuple):
    """A GEMM reads `depth_vec4s` of each source pixel's `source_vec4s`. The rest are the target's strides."""

    source_vec4s: int
    depth_vec4s: int
    image: int
    row: int
    pixel: int


class Finish(NamedTuple):
    """From sums to results. Floats end with a function of parameters `a` and `b`.

    Bytes are rounded, offset by `zero`, clamped and looked up. With a residual, `a` and `b` then turn them into
    steps of the target, and the total has a clamp of its own.
    """

    function: int = OP["Identity"]
    a: float = 0.0
    b: float = 0.0
    zero: int = 0
    low: int = 0
    high: int = 0
    has_table: int = 0
    sum_low: int = 0
    sum_high: int = 0


class Link(NamedTuple):
    """One operation of a chain, on the value so far and on one of the tensors or, with no `operand`, on `a`."""

    op: int
    a: float = 0.0
    b: float = 0.0
    operand: int = -1
    swapped: int = 0


class Normalizing(NamedTuple):
    """`parameter` is a softmax's beta, or a norm's epsilon. `scale` is for the source, and the bounds for results."""

    op: int
    parameter: float = 0.0
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf


class Attending(NamedTuple):
    """Each of `groups` has `queries` that share their `keys`. A pitch leads to the next key, and a step along it."""

    groups: int
    queries: int
    keys: int
    depth: int
    value_depth: int
    key_pitch: int
    key_step: int
    value_pitch: int
    value_step: int
    aligned_keys: int
    """Whether they and the queries are made of whole, aligned vec4s."""
    aligned_values: int
    splits: int
    causal: int
    window: int
    first_position: int
    counts_from_end: int
    zero_hidden_rows: int
    scale: float = 1.0
    cap: float = 0.0


_RECORDS = (Window, Pitches, Finish, Link, Normalizing, Attending)


def _c_type(record: Any, field: str) -> str:
    return "float" if isinstance(record._field_defaults.get(field), float) else "int"


_LAYOUTS: dict[type, np.dtype[Any]] = {
    record: np.dtype([(field, f"{_c_type(record, field)}32") for field in record._fields]) for record in _RECORDS
}


def packed(numbers: tuple[Any, ...]) -> bytes:
    """A record as its struct, or a plain tuple as a vector of ints."""
    with np.errstate(over="ignore"):  # a bound beyond float32 is no bound
        return np.array(tuple(numbers), _LAYOUTS.get(type(numbers), np.int32)).tobytes()


def declarations() -> str:
    constants = {"LARGEST_GROUP": LARGEST_GROUP}
    constants |= {f"Type_{member.name}": member.value for member in Type} | {f"Op_{name}": OP[name] for name in OP}
    lines = [f"#define {name} {value}" for name, value in constants.items()]
    for record in _RECORDS:
        fields = " ".join(f"{_c_type(record, field)} {field};" for field in record._fields)
        lines.append(f"typedef struct {{ {fields} }} {record.__name__};")
    return "\n".join(lines) + "\n"
