"""What a model may cost before it is refused, and how the cost of loading grows."""

import gc
import json
import subprocess
import sys
import time
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armpy import limits
from armpy.conformance.builder import ModelBuilder
from armpy.tflite import register_custom_operator

from ..litert_schema import pack, unpacked

THROUGH_BOTH_INTERFACES = """
    def interpreter():
        loaded = Interpreter(model_content=content)
        loaded.allocate_tensors()
        loaded.invoke()

    def runtime():
        import numpy as np
        optimized, _ = ann.Optimize(ITfLiteParser().CreateNetworkFromBinary(content))
        runtime = ann.IRuntime()
        network, _ = runtime.LoadNetwork(optimized)
        runtime.EnqueueWorkload(network, [(0, np.float32([0]))], [(0, ann.Tensor())])

    for interface in (interpreter, runtime):
        start = time.process_time()
        try:
            interface()
        except ann.ArmnnException as error:
            print(time.process_time() - start, error)
"""


def with_input_shape(shape, type="float32"):
    m = ModelBuilder()
    m.output(m.input((1,), type))
    model = unpacked(m.subgraphs)
    model.subgraphs[0].tensors[0].shape = shape
    return pack(model)


def tiled(count, code="NEG"):
    """From one element to `count`, and back."""
    m = ModelBuilder()
    x = m.op("TILE", [m.op("RESHAPE", [m.input((1,)), [1, 1]]), [1 << 10, count >> 10]])
    m.op("REDUCE_MAX", [m.op(code, [x] if code == "NEG" else [x, 0]), [0, 1]])
    return m.build()


def with_many(add_to_subgraph, count):
    """The entries are never read, so they may be zeros."""
    builder = flatbuffers.Builder()
    entries = builder.CreateNumpyVector(np.zeros(count, np.uint32))

    class Subgraph:
        def Pack(self, builder):
            schema.SubGraphStart(builder)
            add_to_subgraph(builder, entries)
            return schema.SubGraphEnd(builder)

    builder.Finish(schema.ModelT(3, [], [Subgraph()]).Pack(builder), b"TFL3")
    return bytes(builder.Output())


def nested(depth):
    """Each subgraph calls the next from both of its branches."""
    m = ModelBuilder()
    graphs = [m, *(m.subgraph() for _ in range(depth))]
    for graph, inner in zip(graphs, [*graphs[1:], None], strict=True):
        x = graph.input((1,))
        if inner:
            graph.op(
                "IF", [graph.op("LESS", [x, 1.0], "bool"), x], x, then_subgraph_index=inner, else_subgraph_index=inner
            )
        else:
            graph.op("NEG", [x])
    return m.build()


TOO_MUCH = {
    "rank is past the limit": lambda: with_input_shape([1] * (limits.MAX_RANK + 1)),
    f"limit of {limits.MAX_TENSOR_BYTES} bytes": lambda: with_input_shape([limits.MAX_TENSOR_BYTES // 4 + 1]),
    f"and {limits.MAX_TENSOR_BYTES} bytes": lambda: tiled(limits.MAX_TENSOR_BYTES),
    "operators, and the limit": lambda: with_many(schema.SubGraphAddOperators, limits.MAX_OPERATORS + 1),
    "tensors, and the limit": lambda: with_many(schema.SubGraphAddTensors, limits.MAX_TENSORS + 1),
    f"over {limits.MAX_SUBGRAPH_NESTING} deep": lambda: nested(limits.MAX_SUBGRAPH_NESTING + 1),
    "not enough memory": lambda: tiled(1 << 28),
    "not enough memory for": lambda: tiled(1 << 28, "CUMSUM"),
}


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_a_model_past_a_limit_is_refused_within_a_second_under_a_memory_cap(capped, cause):
    refusals = [line.split(" ", 1) for line in capped(THROUGH_BOTH_INTERFACES, TOO_MUCH[cause]())]
    assert len(refusals) == 2
    for seconds, message in refusals:
        assert cause in message
        assert float(seconds) < 1


def test_subgraphs_may_nest_up_to_the_limit(load):
    assert load(nested(limits.MAX_SUBGRAPH_NESTING))(np.float32([0.5])) == -0.5


def test_weights_that_overflow_give_no_warning(load, m, recwarn):
    weights = m.constant(np.full((4, 4), 127), "int8", scale=3e38, zero_point=0)
    m.op("BATCH_MATMUL", [m.input((2, 4), "qint16"), weights])
    load(m.build())
    assert not recwarn.list


def chain(m, x, length):
    for _ in range(length // 2):
        x = m.op("ABS", [m.op("ADD", [x, m.constant([1.0, 1.0])])])
    return length // 2


def views(m, x, length):
    for _ in range(length // 2):
        x = m.op("RESHAPE", [m.op("RESHAPE", [x, [2, 1]]), [2]])
    return 0


def fan(m, x, length):
    m.op("ADD_N", [m.op("ADD", [x, m.constant([1.0, 1.0])]) for _ in range(length)])
    return length


def stages(m, x, length):
    for _ in range(length // 2):
        x = m.op("ABS", [m.op("Same", [x])])
    return 0


_BUILT = {}


def seconds_to_load_and_run(load, build, length):
    if (build, length) not in _BUILT:
        m = ModelBuilder()
        expected = build(m, m.input((2,)), length)
        _BUILT[build, length] = m.build(), expected
    content, expected = _BUILT[build, length]
    gc.disable()  # a full collection would charge this model for all that the test process holds
    try:
        start = time.thread_time()
        assert load(content)(np.zeros(2, np.float32)).tolist() == [expected] * 2
        return time.thread_time() - start
    finally:
        gc.enable()


@pytest.mark.wide
@pytest.mark.parametrize("build", [chain, views, fan, stages])
def test_loading_is_linear_from_1_000_to_10_000_layers(load, build):
    register_custom_operator("Same", lambda op, x: x)
    small, large = (seconds_to_load_and_run(load, build, length) for length in (1000, 10_000))
    assert large < 30 * small  # quadratic work would take 100 times as long


@pytest.mark.wide
def test_1_000_damaged_models_run_or_are_refused():
    command = [sys.executable, Path(__file__).parents[2] / "tools" / "fuzz_models.py", "--count", "1000"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    outcomes = json.loads(result.stdout)
    assert outcomes["ran"] > 250
    assert outcomes["refused"] > 250
