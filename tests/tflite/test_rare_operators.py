"""What the table, random, signal, text and StableHLO operators refuse, and properties that they keep."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import run
from armpy.errors import ArmnnException
from armpy.tflite import Interpreter

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def results(m):
    interpreter = Interpreter(model_content=m.build(), backends=["CpuRef"])
    interpreter.allocate_tensors()
    return run(interpreter, m.feeds()[0])


def table(m, keys=None, values=None):
    handle = m.op("HASHTABLE", [], "resource", table_id=0)
    if keys is not None:
        m.op("HASHTABLE_IMPORT", [handle, np.array(keys), values], [])
    return handle


def mfcc(m, rate=16000, coefficients=4):
    counts = {"filterbank_channel_count": 8, "dct_coefficient_count": coefficients}
    m.op("Mfcc", [m.input((1, 2, 33)), [rate]], upper_frequency_limit=4000, **counts)


def gather(m, **changes):
    rows = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}
    m.op("STABLEHLO_GATHER", [m.input((4, 3)), [3, 0]], **(rows | {"slice_sizes": [1, 3]} | changes))


def scatter(m, updates, code="STABLEHLO_ADD"):
    body = m.subgraph()
    body.op(code, [body.input(()), body.input(())])
    axes = {"inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
    inputs = [m.input([0.0, 0.0, 0.0]), [2, 0, 2, 3], updates]
    m.op("STABLEHLO_SCATTER", inputs, update_computation_subgraph_index=body, **axes)


REFUSALS = {
    "never filled": lambda m: m.op("HASHTABLE_FIND", [table(m), [b"a"], np.array([0])], "int64"),
    "maps int64 to object": lambda m: m.op("HASHTABLE_FIND", [table(m, [1], [b"a"]), [b"a"], np.array([0])], "int64"),
    "keys have shape": lambda m: m.op("HASHTABLE_SIZE", [table(m, [1, 2], [b"a"])], "int64"),
    "a row of values for each key": lambda m: m.op("HASHTABLE_LOOKUP", [[1], [1, 2], [0.5]], ["float32", "uint8"]),
    "is negative": lambda m: m.op("RANDOM_UNIFORM", [m.input([2, -1])], "float32"),
    "past .* bytes": lambda m: m.op("RANDOM_STANDARD_NORMAL", [m.input([1 << 20, 1 << 20])], "float32"),
    "past the limit": lambda m: m.op("RANDOM_UNIFORM", [[1 << 20, 1 << 20]], "float32"),
    "at least one class": lambda m: m.op("MULTINOMIAL", [m.input((2, 0)), 3], "int32"),
    "2 elements": lambda m: m.op("STABLEHLO_RNG_BIT_GENERATOR", [m.input((1,), "uint64")], ["uint64", "int32"]),
    "must be positive": lambda m: m.op("RFFT2D", [m.input((2, 2)), [0, 2]], "complex64"),
    r"stride \(0\)": lambda m: m.op("AudioSpectrogram", [m.input((9, 1))], window_size=4),
    "above half of the sample rate": lambda m: mfcc(m, rate=4000),
    "one for each filter": lambda m: mfcc(m, coefficients=9),
    "power of two": lambda m: m.op("aeq.hadamard_rotation", [m.input((2, 6))], hadamard_size=3),
    "n-gram size": lambda m: m.op("SKIP_GRAM", [m.input([b"a b"])]),
    "at most 32 bits": lambda m: m.op("LSH_PROJECTION", [m.input((1, 33)), [1]], "int32", type=1),
    "off by 2": lambda m: m.op(
        "NumericVerify",
        [m.input([4], "int8", scale=1, zero_point=0), [2.0]],
        "float32",
        tolerance=1,
        log_if_failed=True,
    ),
    "padding for each axis": lambda m: m.op("STABLEHLO_PAD", [m.input((2,)), 0.0]),
    "strides must be positive": lambda m: m.op("REDUCE_WINDOW", [m.input((4,)), 0.0, [2], [0], [1]], reduce_function=1),
    "does not fit axis 1": lambda m: gather(m, slice_sizes=[1, 4]),
    "out of range": lambda m: gather(m, start_index_map=[2]),
    "one slice of updates for each index": lambda m: scatter(m, [1.0]),
    "its body must be": lambda m: scatter(m, [1.0] * 4, "SUB"),
}


@pytest.mark.parametrize("problem", REFUSALS)
def test_bad_parameters_and_data_are_refused(problem):
    m = ModelBuilder()
    REFUSALS[problem](m)
    with pytest.raises(ArmnnException, match=problem):
        results(m)


def test_indices_may_leave_out_their_vector_axis():
    m = ModelBuilder()
    scatter(m, [1.0, 2.0, 4.0, 8.0])
    assert results(m)[0].tolist() == [2, 0, 5]


def test_unseeded_interpreters_draw_different_numbers():
    m = ModelBuilder()
    m.op("RANDOM_UNIFORM", [[8]], "float32")
    assert not np.array_equal(results(m), results(m))


@quick
@given(size=st.integers(1, 6), low=st.integers(-9, 4), high=st.integers(-9, 4), gap=st.integers(0, 3))
def test_padding_spreads_the_elements_and_then_crops(size, low, high, gap):
    m = ModelBuilder()
    inputs = [m.input(list(range(size))), -1]
    m.op("STABLEHLO_PAD", inputs, edge_padding_low=[low], edge_padding_high=[high], interior_padding=[gap])
    placed = {position * (gap + 1): position for position in range(size)}
    assert results(m)[0].tolist() == [placed.get(place, -1) for place in range(-low, max(placed) + 1 + high)]


@quick
@given(levels=st.integers(0, 7), rows=st.integers(0, 3))
def test_a_hadamard_rotation_is_its_own_inverse(levels, rows):
    m = ModelBuilder()
    x = m.input(m.random((rows, 128)))
    m.op(
        "aeq.hadamard_rotation",
        [m.op("aeq.hadamard_rotation", [x], hadamard_size=1 << levels)],
        hadamard_size=1 << levels,
    )
    np.testing.assert_allclose(results(m)[0], x.samples[0], atol=1e-5)
