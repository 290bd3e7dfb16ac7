"""Operators that move or index data refuse what does not fit, and say why."""

import tracemalloc

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.errors import InvalidArgumentException, LayerValidationException

# In the tables below, a tuple is the shape of a float input and anything else is a constant.
MISFITS = [
    ("RESHAPE", [(2, 3), [4, -1]], {}, r"6 elements cannot take the shape \[4, -1\]"),
    ("RESHAPE", [(2, 3), [-1, -1]], {}, "cannot take the shape"),
    ("RESHAPE", [(2, 3), [-2, -3]], {}, "cannot take the shape"),
    ("SQUEEZE", [(2, 1)], {"squeeze_dims": [0]}, "must have size 1"),
    ("EXPAND_DIMS", [(2,), 2], {}, "axis 2 is out of range"),
    ("BROADCAST_TO", [(2, 3), [2, 4]], {}, r"does not broadcast to \[2, 4\]"),
    ("BROADCAST_TO", [(1,), [-3]], {}, "negative dimension"),
    ("TILE", [(2, 3), [2]], {}, "a multiple, 0 or more, for each axis"),
    ("TILE", [(2, 3), [2**20, 2**20]], {}, "past the limit"),
    ("TRANSPOSE", [(2, 3), [1, 1]], {}, "not a permutation"),
    ("SLICE", [(2, 3), [1, 1], [1, 3]], {}, r"size \[1, 3\] at \[1, 1\] does not fit in \[2, 3\]"),
    ("SLICE", [(2, 3), [0.0, 0.0], [1, 1]], {}, "input 1 must hold integers"),
    ("STRIDED_SLICE", [(4,), [0], [2], [0]], {}, "a stride is 0"),
    ("STRIDED_SLICE", [(4,), [4], [5], [1]], {"shrink_axis_mask": 1}, "index 4 is outside an axis of size 4"),
    ("STRIDED_SLICE", [(4,), [0, 0], [1, 1], [1, 1]], {}, "slices 2 axes"),
    ("STRIDED_SLICE", [(4,), [0, 0], [1, 1], [1, 1]], {"ellipsis_mask": 3}, "more than one ellipsis"),
    ("REVERSE_V2", [(2, 3), [1, -3]], {}, "axis -3 is out of range"),
    ("REVERSE_SEQUENCE", [(2, 3), [1, 1, 1]], {"seq_dim": 1}, "needs 2 lengths"),
    ("CONCATENATION", [(2, 3), (3, 3)], {"axis": 1}, "must differ only along axis 1"),
    ("CONCATENATION", [(2,), [1, 2]], {}, "same type"),
    ("PACK", [(2,), (3,)], {"values_count": 2}, r"must have shape \[2\]"),
    ("UNPACK", [(2, 3)], {"num": 1}, "one element for each of the 1 outputs"),
    ("PAD", [(2, 3), [[1, 1]]], {}, "padding must be 2 pairs"),
    ("PAD", [(2,), [[1, -1]]], {}, "not negative"),
    ("MIRROR_PAD", [(3,), [[3, 0]]], {"mode": "REFLECT"}, "too short for Reflect"),
    ("MIRROR_PAD", [(3,), [[0, 4]]], {"mode": "SYMMETRIC"}, "too short for Symmetric"),
    ("DILATE", [(3,), [0], 0.0], {}, "a dilation, 1 or more"),
    ("SPACE_TO_DEPTH", [(1, 3, 2, 1)], {"block_size": 2}, "must divide by block size 2"),
    ("DEPTH_TO_SPACE", [(1, 1, 1, 4)], {"block_size": 0}, "must be positive"),
    ("GATHER", [(3,), (2,)], {}, "indices must be integers"),
    ("GATHER", [(2, 3), [[0], [1], [2]]], {"axis": 1, "batch_dims": 1}, "first 1 axes must match"),
    ("GATHER_ND", [(3,), [[0, 0]]], {}, "2 coordinates are too many"),
    ("DYNAMIC_UPDATE_SLICE", [(3,), (4,), [0]], {}, "does not fit"),
    ("MATRIX_SET_DIAG", [(2, 3), (3,)], {}, r"diagonals must have shape \[2\]"),
    ("UNSORTED_SEGMENT_SUM", [(3,), [0, 1], 2], {}, "must begin with that of the segment ids"),
    ("RANGE", [0, 5, -1], {}, "never get from 0 to 5"),
    ("RANGE", [0, 5, 0], {}, "steps of 0"),
]

# Here the operand at the given position is an int32 input, with contents that fail and contents that work.
STRAYS = [
    ("GATHER", [(4, 2), [0, 3]], 1, [0, 4], "out of range"),
    ("GATHER", [(4, 2), [0, 3]], 1, [-1, 0], "out of range"),
    ("GATHER_ND", [(4, 2), [[3, 1]]], 1, [[0, 2]], "out of range"),
    ("GATHER_ND", [(4, 2), [[3, 1]]], 1, [[1, -1]], "out of range"),
    ("EMBEDDING_LOOKUP", [[3], (4, 2)], 0, [4], "out of range"),
    ("EMBEDDING_LOOKUP_SPARSE", [[3], [[0, 0]], [1, 1], (1,), (4, 2)], 0, [4], "out of range"),
    ("SPARSE_TO_DENSE", [[2, 0], [3], (2,), ()], 0, [0, 3], "out of range"),
    ("UNSORTED_SEGMENT_MAX", [(2,), [1, 0], 2], 1, [0, 2], "segment( 2)? is out of range"),
    ("SEGMENT_SUM", [(3,), [0, 1, 1]], 1, [0, 2, 2], "rise by at most 1"),
    ("REVERSE_V2", [(2, 3), [1]], 1, [2], "axis 2 is out of range"),
]


def one_operator(code, operands, options=None, computed=None):
    model = ModelBuilder()
    inputs = [model.input(x) if isinstance(x, tuple) or i == computed else x for i, x in enumerate(operands)]
    model.op(code, inputs, "float32", **options or {})
    return model


def allocated(model, backend):
    return open_in_armpy(model.build(), backend)


@pytest.mark.parametrize(("code", "operands", "options", "cause"), MISFITS)
def test_a_misfit_is_refused_with_the_operator_and_the_cause(code, operands, options, cause):
    with pytest.raises(LayerValidationException, match=f"{code} #0.*{cause}"):
        allocated(one_operator(code, operands, options), "CpuRef")


@pytest.mark.parametrize(("code", "operands", "position", "stray", "cause"), STRAYS)
def test_a_stray_index_fails_as_in_litert_and_the_next_call_works(backend, code, operands, position, stray, cause):
    model = one_operator(code, operands, computed=position)
    ours, (good,) = allocated(model, backend), model.feeds()
    bad = [np.array(stray, np.int32) if array.dtype == np.int32 else array for array in good]
    with pytest.raises(RuntimeError):
        run(open_in_litert(model.build()), bad)
    with pytest.raises(InvalidArgumentException, match=cause):
        run(ours, bad)
    np.testing.assert_allclose(run(ours, good)[0], run(open_in_litert(model.build()), good)[0], rtol=1e-6)


def test_a_sequence_longer_than_its_axis_is_an_error(backend):
    model = one_operator("REVERSE_SEQUENCE", [(2, 3), [1, 4]], {"seq_dim": 1}, computed=1)
    with pytest.raises(InvalidArgumentException, match=r"length( 4)? is more than"):
        run(allocated(model, backend), model.feeds()[0])


def test_shapes_that_do_not_broadcast_are_an_error(backend):
    model = ModelBuilder()
    model.op("BROADCAST_ARGS", [model.input([2, 3]), [4]])
    with pytest.raises(InvalidArgumentException, match=r"shapes.* do not broadcast"):
        run(allocated(model, backend), model.feeds()[0])


@pytest.mark.parametrize("lookup", ["GATHER", "GATHER_ND", "float16 GATHER", "int8 EMBEDDING_LOOKUP"])
def test_a_call_neither_copies_nor_converts_a_whole_table(backend, lookup):
    model, shape = ModelBuilder(), (4096, 64)
    indices = model.input([[7], [4095]] if lookup == "GATHER_ND" else [7, 4095])
    if lookup == "int8 EMBEDDING_LOOKUP":
        model.op("EMBEDDING_LOOKUP", [indices, model.constant(shape, "qint8", axis=0)], "float32")
    elif lookup == "float16 GATHER":
        model.op("GATHER", [model.op("DEQUANTIZE", [model.constant(shape, "float16")], "float32"), indices])
    else:
        model.op(lookup, [model.constant(shape), indices])
    interpreter, (feed,) = allocated(model, backend), model.feeds()
    run(interpreter, feed)
    tracemalloc.start()
    try:
        run(interpreter, feed)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4096 * 64 // 8
