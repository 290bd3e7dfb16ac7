"""The work of loading is in proportion to the number of operators, whatever the graph's shape.

Work is counted in lines of Python, which unlike time are the same on every run.
"""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armpy._kernels.arena import plan_arena
from armpy.backends.compiler.places import Lifetime
from armpy.conformance.builder import ModelBuilder
from armpy.tflite import Interpreter

from .models import window_options


def joins(m, count):
    x = m.input((2,))
    for _ in range(count // 2):
        x = m.op("CONCATENATION", [x, m.op("ABS", [m.inputs[0]])], axis=0)


def joins_at_the_front(m, count):
    x = m.input((2,))
    for _ in range(count // 2):
        x = m.op("CONCATENATION", [m.op("ABS", [m.inputs[0]]), x], axis=0)


def slices_of_slices(m, count):
    x = m.op("ABS", [m.input((count + 1,))])
    for size in range(count, 0, -1):
        x = m.op("SLICE", [x, [1], [size]])


def one_wide_join(m, count):
    x = m.input((2,))
    m.op("CONCATENATION", [m.op("NEG", [x]) for _ in range(count)], axis=0)


def one_wide_split(m, count):
    parts = m.op("SPLIT", [0, m.op("ABS", [m.input((count, 2))])], ["float32"] * count, num_splits=count)
    m.op("PACK", [m.op("NEG", [part]) for part in parts], values_count=count, axis=1)


def half_of_a_split_is_read(m, count):
    parts = m.op("SPLIT", [0, m.input((count, 2))], ["float32"] * count, num_splits=count)
    weights = m.constant((2, 2))
    m.output(*[m.op("RELU", [m.op("FULLY_CONNECTED", [part, weights, None])]) for part in parts[count // 2 :]])


def branches(m, count):
    x, condition = m.input((2,)), m.input([True])
    for _ in range(count // 6):
        body = m.subgraph()
        body.op("NEG", [body.input((2,))])
        x = m.op("IF", [condition, x], x, then_subgraph_index=body, else_subgraph_index=body)


def one_wide_sum(m, count):
    x = m.input((2,))
    m.op("ADD_N", [m.op("NEG", [x]) for _ in range(count)])


def many_inputs_and_outputs(m, count):
    for _ in range(count):
        m.op("NEG", [m.input((2,))])


def gaps_that_are_too_small(m, count):
    """Every other small tensor is freed before the large ones are placed."""
    small, large = m.input((2,)), m.input((64,))
    made = [m.op("NEG", [small]) for _ in range(count // 2)]
    m.op("CONCATENATION", [m.op("ABS", [x]) for x in made[::2]], axis=0)
    m.op("CONCATENATION", [m.op("ABS", [x]) for x in [m.op("NEG", [large]) for _ in range(count // 4)]], axis=0)
    m.op("CONCATENATION", [m.op("ABS", [x]) for x in made[1::2]], axis=0)


def chain_of(code, type="float32", *constants, **options):
    def build(m, count):
        x = m.input((1, 4, 4, 4), type)
        for _ in range(count):
            x = m.op(code, [x, *constants], **options)

    return pytest.param(build, id=f"{code}-{type}")


def activations_after_a_convolution(m, count):
    x = m.op("CONV_2D", [m.input((1, 4, 4, 4)), m.constant((4, 1, 1, 4)), m.constant((4,))], **window_options())
    for _ in range(count):
        x = m.op("RELU6", [x])


def pruned_convolutions(m, count):
    x = m.input((1, 2, 2, 16))
    for _ in range(count // 2):
        weights = m.random((16, 1, 1, 16)) * (np.arange(16) < 8)
        x = m.op("RELU", [m.op("CONV_2D", [x, weights, m.constant((16,))], **window_options())])


def two_backends_in_turn(m, count):
    x = m.input((2,))
    for _ in range(count // 3):
        x = m.op("CAST", [m.op("REDUCE_MAX", [m.op("CAST", [x], "uint64"), [0]], keep_dims=True)], "float32")


def folded_constants(m, count):
    total = m.constant((2,))
    for _ in range(count):
        total = m.op("NEG", [total])
    m.op("ADD", [m.input((2,)), total])


def variables(m, count):
    x = m.input((1, 1))
    for _ in range(count // 2):
        x = m.op("RNN", [x, [[1.0]], [[1.0]], [0.0], m.variable((1, 1))])


def shapes_from_data(m, count):
    x, shape, kept = m.input((2,)), m.input([2]), []
    for _ in range(count // 4):
        x = m.op("NEG", [m.op("RESHAPE", [x, m.op("ABS", [shape])])])
        kept.append(x)
    m.op("CONCATENATION", kept, axis=0)


SHAPES = [joins, joins_at_the_front, slices_of_slices, one_wide_join, one_wide_split, one_wide_sum]
SHAPES += [many_inputs_and_outputs, gaps_that_are_too_small, activations_after_a_convolution, pruned_convolutions]
SHAPES += [half_of_a_split_is_read, branches, two_backends_in_turn, folded_constants, variables, shapes_from_data]
SHAPES += [chain_of("TANH"), chain_of("RELU", "qint8"), chain_of("HARD_SWISH", "qint8")]
SHAPES += [chain_of("TRANSPOSE", "float32", [0, 2, 3, 1]), chain_of("RESHAPE", "qint8", [1, 4, 4, 4])]
SHAPES += [chain_of("PAD", "float32", [[0, 0]] * 4), chain_of("MUL", "float32", [1.0])]


def lines_to_load(build, count):
    model, lines = ModelBuilder(), 0
    build(model, count)
    content, (feed,) = model.build(), model.feeds()

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        interpreter = Interpreter(model_content=content, num_threads=2)
        interpreter.allocate_tensors()
        for details, array in zip(interpreter.get_input_details(), feed, strict=True):
            interpreter.set_tensor(details["index"], array)
        for _ in range(3):  # the third call of a stateful model is bound anew
            interpreter.invoke()
    finally:
        sys.settrace(previous)
    return lines


@pytest.mark.parametrize("build", SHAPES)
def test_twice_the_operators_take_twice_the_work(build):
    lines_to_load(build, 24)  # imports
    small, medium, large = (lines_to_load(build, count) for count in (120, 240, 480))
    assert large - medium < 2.02 * (medium - small)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 12), st.integers(0, 5)), max_size=30))
def test_each_buffer_takes_the_lowest_gap_that_fits(spans):
    buffers = sorted((Lifetime(size, first, first + span) for size, first, span in spans), key=lambda b: b.first)
    offsets, top = plan_arena(buffers, 1)
    busy_until = np.full(1200, -1)
    for buffer, offset in zip(buffers, offsets, strict=True):
        assert offset == (busy_until < buffer.first).tobytes().index(b"\1" * buffer.size)
        busy_until[offset : offset + buffer.size] = buffer.last
    assert (busy_until[top:] < 0).all()
