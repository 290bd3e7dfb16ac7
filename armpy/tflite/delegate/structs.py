"""The C structs in which LiteRT keeps operators' options, as data.

A struct's fields are one string of `name:type`, in C's order and with the schema's names.

| Type | In C |
|---|---|
| `i`, `q`, `f`, `?` | int, int64_t, float, bool |
| `e` | an enum that has an "unknown" before the schema's first member |
| `T` | a tensor type |
| `[i]`, `[q]` | room for eight numbers, then how many are used |
| `<q>` | room for eight numbers, with one used for each axis of the first input |
| `*f` | a count, then a pointer to that many floats |

Last fields that old runtimes lack and no translation needs, such as `quantized_bias_type`, are not read.
FULLY_CONNECTED's `quant_spec` is read where the runtime's struct has it.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import struct
from collections.abc import Iterator
from typing import Any

from armpy.errors import UnimplementedException
from armpy.flatbuffer.fields import field_defaults
from armpy.system import MALLOC_SIZE
from armpy.tflite.delegate.tensors import type_name_of
from armpy.tflite.options import OPTION_TABLES
from armpy.tflite.storage import TYPE_NAMES

_ROOM = 8
_FORMATS = {"e": "i", "T": "i", "[i]": f"{_ROOM}ii", "[q]": f"{_ROOM}qi", "<q>": f"{_ROOM}q", "*f": "iP"}
_ACTIVATION = "fused_activation_function:i"
_ASYMMETRIC = "asymmetric_quantize_inputs:?"
_WINDOW = "padding:e stride_w:i stride_h:i"
_DILATION = "dilation_w_factor:i dilation_h_factor:i"
_CELL = f"{_ACTIVATION} cell_clip:f proj_clip:f"

_STRUCTS = {
    "CONV_2D": f"{_WINDOW} {_ACTIVATION} {_DILATION}",
    "DEPTHWISE_CONV_2D": f"{_WINDOW} depth_multiplier:i {_ACTIVATION} {_DILATION}",
    "CONV_3D CONV_3D_TRANSPOSE": f"{_WINDOW} stride_d:i {_DILATION} dilation_d_factor:i {_ACTIVATION}",
    "TRANSPOSE_CONV": f"{_WINDOW} {_ACTIVATION}",
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": f"{_WINDOW} filter_width:i filter_height:i {_ACTIVATION}",
    "FULLY_CONNECTED": f"{_ACTIVATION} weights_format:i keep_num_dims:? {_ASYMMETRIC}",
    "BATCH_MATMUL": f"adj_x:? adj_y:? {_ASYMMETRIC}",
    "SVDF": f"rank:i {_ACTIVATION} {_ASYMMETRIC}",
    "RNN": f"{_ACTIVATION} {_ASYMMETRIC}",
    "UNIDIRECTIONAL_SEQUENCE_RNN": f"time_major:? {_ACTIVATION} {_ASYMMETRIC}",
    "BIDIRECTIONAL_SEQUENCE_RNN": f"time_major:? {_ACTIVATION} merge_outputs:? {_ASYMMETRIC}",
    "LSTM": f"{_CELL} kernel_type:i {_ASYMMETRIC}",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": f"{_CELL} time_major:? {_ASYMMETRIC} diagonal_recurrent_tensors:?",
    "BIDIRECTIONAL_SEQUENCE_LSTM": f"{_CELL} merge_outputs:? time_major:? {_ASYMMETRIC}",
    "ADD SUB": f"{_ACTIVATION} pot_scale_int16:?",
    "MUL DIV L2_NORMALIZATION": _ACTIVATION,
    "CONCATENATION": f"axis:i {_ACTIVATION}",
    "SOFTMAX": "beta:f",
    "LEAKY_RELU": "alpha:f",
    "GELU": "approximate:?",
    "LOCAL_RESPONSE_NORMALIZATION": "radius:i bias:f alpha:f beta:f",
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "align_corners:? half_pixel_centers:?",
    "RESHAPE": "new_shape:[i]",
    "SQUEEZE": "squeeze_dims:[i]",
    "SPACE_TO_DEPTH DEPTH_TO_SPACE": "block_size:i",
    "GATHER": "axis:i batch_dims:i",
    "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL": "keep_dims:?",
    "STRIDED_SLICE": "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?",
    "SPLIT SPLIT_V": "num_splits:i",
    "PACK": "values_count:i axis:i",
    "UNPACK": "num:i axis:i",
    "ONE_HOT": "axis:i",
    "MIRROR_PAD": "mode:e",
    "REVERSE_SEQUENCE": "seq_dim:i batch_dim:i",
    "CUMSUM": "exclusive:? reverse:?",
    "CAST": "in_data_type:T out_data_type:T",
    "ARG_MAX ARG_MIN": "output_type:T",
    "SHAPE": "out_type:T",
    "UNIQUE": "idx_out_type:T",
    "FAKE_QUANT": "min:f max:f num_bits:i narrow_range:?",
    "SPARSE_TO_DENSE": "validate_indices:?",
    "BUCKETIZE": "boundaries:*f",
    "LSH_PROJECTION": "type:i",
    "SKIP_GRAM": "ngram_size:i max_skip_size:i include_all_ngrams:?",
    "EMBEDDING_LOOKUP_SPARSE": "combiner:i",
    "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL": "seed:i seed2:i",
    "REDUCE_WINDOW": "reduce_function:i",
    "STABLEHLO_RNG_BIT_GENERATOR": "algorithm:e",
    "STABLEHLO_PAD": "edge_padding_low:<q> edge_padding_high:<q> interior_padding:<q>",
    "STABLEHLO_GATHER": (
        "offset_dims:[q] collapsed_slice_dims:[q] start_index_map:[q] index_vector_dim:q slice_sizes:[q] "
        "indices_are_sorted:?"
    ),
}
STRUCTS = {code: fields for codes, fields in _STRUCTS.items() for code in codes.split()}

_WITH_QUANT_SPEC = struct.Struct("16xPi")
_PIPE_BYTES = 4096  # what any pipe holds
_allocated_bytes = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)((MALLOC_SIZE, ctypes.CDLL(None)))


def read_options(code: str, address: int, input_rank: int) -> dict[str, Any]:
    """A builtin's options, as the file reader gives them. The address is that of its struct, or 0."""
    if code not in OPTION_TABLES:
        return {}
    if code not in STRUCTS:
        raise UnimplementedException("it refers to a subgraph or a resource, which LiteRT does not show to a delegate")
    options = field_defaults(OPTION_TABLES[code][2])
    if address:
        fields, layout = _parsed(STRUCTS[code])
        numbers = iter(layout.unpack(ctypes.string_at(address, layout.size)))
        options.update({name: _option(kind, numbers, input_rank) for name, kind in fields})
        if code == "FULLY_CONNECTED":
            options["quant_spec"] = _quant_spec(address)
    return options


def _quant_spec(address: int) -> bytes:
    """No runtime says how long its struct is, so ask malloc. Its slack could pass for the field, with a stale pointer.

    The bytes therefore come through a pipe, which fails on a bad address where a copy would crash. A node that fails
    so stays with LiteRT.
    """
    if _allocated_bytes(address) < _WITH_QUANT_SPEC.size:
        return b""
    pointer, size = _WITH_QUANT_SPEC.unpack(ctypes.string_at(address, _WITH_QUANT_SPEC.size))
    if not pointer or size <= 0:
        return b""
    if size > _PIPE_BYTES:
        raise UnimplementedException(f"its quant_spec is longer than {_PIPE_BYTES} bytes")
    reading, writing = os.pipe()
    try:
        return os.read(reading, os.write(writing, (ctypes.c_char * size).from_address(pointer)))
    except OSError as error:
        raise UnimplementedException(f"its quant_spec cannot be read: {error.strerror}") from None
    finally:
        os.close(reading)
        os.close(writing)


@functools.cache
def _parsed(fields: str) -> tuple[list[list[str]], struct.Struct]:
    pairs = [field.split(":") for field in fields.split()]
    return pairs, struct.Struct("".join(_FORMATS.get(kind, kind) for _, kind in pairs))


def _option(kind: str, numbers: Iterator[Any], input_rank: int) -> Any:
    if kind[0] in "[<":
        room = tuple(itertools.islice(numbers, _ROOM))
        return room[: next(numbers) if kind[0] == "[" else input_rank]
    number = next(numbers)
    if kind == "*f":
        return struct.unpack(f"{number}f", ctypes.string_at(next(numbers), 4 * number))
    if kind == "T":
        return TYPE_NAMES.index(type_name_of(number)) if number else 0
    return number - 1 if kind == "e" else number
