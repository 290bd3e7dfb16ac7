"""Each spelling becomes the fused kernel, with no copy around it, and gives what its layers give on CpuRef."""

from unittest import mock

import numpy as np
import pytest

from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.machine import chosen_variant
from armpy.tflite import Interpreter

from ..cpu.harness import assert_same_bits, check
from ..cpu.models import edge, pick
from ..cpu.test_any_shape import alone, outcome
from . import spellings
from .spellings import causal_mask, part, reshape, times, transpose


def steps(model):
    return [label for label in check(model) if label not in ("scan", "merge")]


def test_tensorflow_with_a_padding_mask(drawn):
    length, heads, depth = 1 + edge(drawn, 129), pick(drawn, 1, 3), 1 + edge(drawn, 65)
    operands = [drawn.input((2, length, heads, depth)) for _ in range(3)]
    mask = drawn.input(np.float32(-1e9 * (np.arange(length) > [[length // 3], [length]])).reshape(2, 1, 1, length))
    spellings.tensorflow_attention(drawn, *operands, mask, depth)
    assert steps(drawn) == ["attention"]


@pytest.mark.parametrize("length", [1, 2, 21])
@pytest.mark.parametrize("spelling", ["repeated", "capped", "transposed"])
def test_grouped_heads_over_a_cache(drawn, spelling, length):
    groups, depth, positions = pick(drawn, 1, 2, 3), pick(drawn, 8, 20, 64, 80), pick(drawn, 40, 300, 700)
    heads, first = groups * pick(drawn, 1, 3, 4), pick(drawn, 0, positions // 2, positions - length)
    mask = drawn.input(causal_mask(first, length, positions, pick(drawn, 0, 5, 37), pick(drawn, -np.inf, -3e38)))
    sizes = heads, groups, length, depth
    if spelling == "transposed":
        shapes = (1, heads, length, depth), (1, groups, positions, depth), (1, groups, depth, positions)
        spellings.transposed_cache_attention(drawn, *map(drawn.input, shapes), mask, *sizes)
    else:
        shapes = (1, length, heads, depth), *[(1, positions, groups, depth)] * 2
        spellings.pytorch_attention(drawn, *map(drawn.input, shapes), mask, *sizes, cap=(spelling == "capped") * 1.5)
    assert steps(drawn) == ["attention"]


@pytest.mark.parametrize("taken_by", ["SLICE", "UNPACK", "STRIDED_SLICE", "GATHER"])
def test_slices_of_one_product(model, taken_by):
    joint = transpose(model, reshape(model, model.input((2, 19, 3 * 4 * 8)), 2, 19, 3, 4, 8), 2, 0, 3, 1, 4)
    take = {
        "SLICE": lambda i: reshape(model, part(model, joint, 5, 0, i, 1), 2, 4, 19, 8),
        "STRIDED_SLICE": lambda i: model.op("STRIDED_SLICE", [joint, [i], [i + 1], [1]], shrink_axis_mask=1),
        "GATHER": lambda i: model.op("GATHER", [joint, np.int32(i)], axis=0),
    }.get(taken_by)
    queries, keys, values = map(take, range(3)) if take else model.op("UNPACK", [joint], [joint] * 3, num=3, axis=0)
    logits = model.op("BATCH_MATMUL", [queries, keys], adj_y=True)
    weights = model.op("SOFTMAX", [model.op("ADD", [logits, model.constant((4, 19, 19))])], beta=1.0)
    transpose(model, model.op("BATCH_MATMUL", [weights, values]), 0, 2, 1, 3)
    assert steps(model) == ["attention"]


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
@pytest.mark.parametrize("length", [2, 20])
def test_rows_that_a_fill_hides_wholly_are_as_in_a_softmax(model, fill, length):
    hidden = model.rng.random((length, 40)) < 0.5
    hidden[1] = True
    logits = times(model, model.op("BATCH_MATMUL", [model.input((2, length, 8)), model.input((2, 8, 40))]), 30)
    logits = model.op("SELECT_V2", [model.input(hidden), np.float32(fill), logits], logits)
    model.op("BATCH_MATMUL", [model.op("SOFTMAX", [logits], beta=1.0), model.input((2, 40, 5))])
    assert steps(model)[-1] == "attention"


@pytest.mark.parametrize("change", ["weights are read", "mask is scaled", "softmax over queries", "values are scaled"])
def test_near_misses_keep_their_meaning(model, change):
    logits = model.op("BATCH_MATMUL", [model.input((2, 12, 8)), model.input((2, 8, 12))])
    logits = model.op("ADD", [logits, model.input((12, 12))])
    logits = transpose(model, logits, 0, 2, 1) if change == "softmax over queries" else logits
    weights = model.op("SOFTMAX", [logits], beta=2.0 if change == "mask is scaled" else 1.0)
    values = times(model, model.input((2, 12, 5)), 3) if change == "values are scaled" else model.input((2, 12, 5))
    model.output(model.op("BATCH_MATMUL", [weights, values]), *[weights] * (change == "weights are read"))
    assert ("attention" in steps(model)) == (change == "values are scaled")


@pytest.mark.parametrize("spelling", ["halves", "MUL", "NEG"])
def test_rotary_embeddings_read_and_write_through_transposes(drawn, spelling):
    length, heads, depth = pick(drawn, 1, 5, 18), pick(drawn, 1, 3), 2 + 2 * edge(drawn, 49)
    angles = [drawn.input((1, length, depth // (1 + (spelling == "halves")))) for _ in range(2)]
    joint = drawn.input((1, length, heads, 3 * depth))
    queries, keys, values = (part(drawn, joint, 4, 3, index * depth, depth) for index in range(3))

    def turned(x):
        x = transpose(drawn, x, 0, 2, 1, 3)
        if spelling == "halves":
            return transpose(drawn, spellings.rotary_in_halves(drawn, x, *angles, depth), 0, 2, 1, 3)
        return transpose(drawn, spellings.rotary_by_swapping(drawn, x, *angles, depth, spelling), 0, 2, 1, 3)

    spellings.tensorflow_attention(drawn, turned(queries), turned(keys), values, None, depth)
    assert steps(drawn) == ["rotary", "rotary", "attention"]


@pytest.mark.parametrize("swaps", [False, True])
def test_rotary_embeddings_that_turn_neighbours(drawn, swaps):
    _, length, _, depth = shape = 1, pick(drawn, 1, 5, 18), pick(drawn, 1, 3), 2 + 2 * edge(drawn, 49)
    angles = [drawn.input((length, 1, depth // (2 - swaps))) for _ in range(2)]
    queries = spellings.rotary_of_neighbours(drawn, drawn.input(shape), *angles, shape, swaps)
    spellings.tensorflow_attention(drawn, queries, drawn.input(shape), drawn.input(shape), None, depth)
    assert steps(drawn) == ["rotary", "attention"]


@pytest.mark.parametrize("hidden", [-100, -np.inf])
@pytest.mark.parametrize("is_reshaped", [False, True])
def test_a_bias_by_position_and_then_a_mask_by_window(model, is_reshaped, hidden):
    mask = np.float32(np.where(model.rng.random((4, 1, 25, 25)) < 0.3, hidden, 0))
    logits = model.op("BATCH_MATMUL", [model.input((8, 3, 25, 8)), model.input((8, 3, 8, 25))])
    logits = model.op("ADD", [model.constant((3, 25, 25)), logits])
    if is_reshaped:
        logits = reshape(model, model.op("ADD", [reshape(model, logits, 2, 4, 3, 25, 25), mask]), 8, 3, 25, 25)
    else:
        logits = model.op("ADD", [model.input(mask[0]), logits])
    model.op("BATCH_MATMUL", [model.op("SOFTMAX", [logits], beta=1.0), model.input((8, 3, 25, 8))])
    assert steps(model) == ["add"] * (not is_reshaped) + ["attention"]


@pytest.mark.parametrize("mask_batch", [None, 1, 5])
@pytest.mark.parametrize("key_batch", [1, 5])
def test_a_batch_goes_through_attention_one_sentence_at_a_time(model, monkeypatch, mask_batch, key_batch):
    monkeypatch.setattr(chosen_variant(), "l2_bytes", 16 << 10)
    joint = model.op("TANH", [model.input((5, 20, 3, 48))])
    queries, values = part(model, joint, 4, 3, 0, 16), part(model, joint, 4, 3, 32, 16)
    keys = model.input((key_batch, 20, 3, 16))
    mask = model.input((mask_batch, 1, 1, 20)) if mask_batch else model.constant((20,))
    attended = model.op("ABS", [spellings.tensorflow_attention(model, queries, keys, values, mask, 16)])
    mixed = model.op("REVERSE_V2", [attended, [0]])  # which ends the loop
    model.op("NEG", [spellings.tensorflow_attention(model, mixed, mixed, mixed, mask, 16)])
    looped, add = set(), Builder.add

    def noting(builder, label, *arguments, **options):
        looped.add(builder.loop and label)
        add(builder, label, *arguments, **options)

    with mock.patch.object(Builder, "add", noting):
        check(model)
    assert "attention" in looped


def test_one_interpreter_gives_what_new_ones_give_at_any_length(model):
    x, angles, cache = model.input((1, 5, 2, 8)), model.input((5, 1, 4)), model.input((1, 9, 2, 8))
    queries = spellings.rotary_in_halves(model, x, angles, model.op("NEG", [angles]), 8)
    spellings.tensorflow_attention(model, queries, cache, cache, model.input((5, 9)), 8)
    content = model.build()
    interpreter = Interpreter(model_content=content)
    for length, positions in [(5, 9), (6, 300), (2, 2), (1, 400), (8, 8), (70, 1), (3, 260), (17, 33)]:
        shapes = (1, length, 2, 8), (length, 1, 4), (1, positions, 2, 8), (length, positions)
        arrays = [model.random(shape) for shape in shapes]
        assert_same_bits(outcome(interpreter, arrays), alone(content, arrays))
