"""What the delegate takes, and how its partitions share tensors with LiteRT's own kernels."""

import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import KERNEL_SETS, open_in_litert, run
from armpy.conformance.delegate import NO_FALLBACK, delegate_runs, open_with_delegate
from armpy.tflite.reader import Model

WITH_REFERENCE = {"backends": "CpuAcc,CpuRef"}


def partition_count(interpreter):
    return sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


def zeros_for(interpreter):
    return [np.zeros(detail["shape"], detail["dtype"]) for detail in interpreter.get_input_details()]


def assert_agrees_with_litert(interpreter, content, feeds):
    alone = open_in_litert(content)
    for feed in feeds:
        with delegate_runs():
            results = run(interpreter, feed)
        for got, want in zip(results, run(alone, feed), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4, strict=True)


@pytest.mark.parametrize("kernels", KERNEL_SETS)
def test_a_declined_node_runs_in_litert_between_two_native_partitions(partly_declined, kernels):
    interpreter = open_with_delegate(partly_declined, {}, kernels)
    for x, shape in [([1, -2, 3, -4], [2, 2]), ([1, -2, 3], [3, 1]), ([5, -6, 7, -8, 9, 0], [2, 3])]:
        with delegate_runs(natively=True):
            (result,) = run(interpreter, [np.float32(x), np.int32(shape)])
        assert result.tolist() == (-np.abs(x)).reshape(shape).tolist()


def test_a_shape_that_the_backend_refuses_later_falls_to_the_reference():
    model = ModelBuilder()
    model.op("CONCATENATION", [model.input((2,)), model.input((2,))], axis=0)
    with delegate_runs():
        assert run(open_with_delegate(model.build(), {}), [np.float32([]), np.float32([1, 2])])[0].tolist() == [1, 2]


def test_shapes_that_only_stand_in_for_unknown_ones_do_not_get_a_node_declined():
    model = ModelBuilder()
    model.op("RESHAPE", [model.input((1,), signature=[-1]), [-1, 3]])
    with pytest.raises(RuntimeError, match="RESHAPE #0"):  # from the allocation, and not from the selection
        open_with_delegate(model.build(), WITH_REFERENCE | NO_FALLBACK)
    interpreter = open_with_delegate(model.build(), WITH_REFERENCE | NO_FALLBACK, allocate=False)
    with delegate_runs(natively=True):
        assert run(interpreter, [np.arange(6, dtype=np.float32)])[0].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("is_output", [False, True])
def test_weights_widened_in_one_partition_reach_a_later_one_as_constants_with_no_copy(is_output):
    model = ModelBuilder()
    x, shape = model.input((8,)), model.input([2, 4])
    weights = model.op("DEQUANTIZE", [model.constant((3, 4), "float16")], model.tensor("float32", (3, 4), name="wide"))
    rows = model.op("RESHAPE", [x, shape], model.tensor("float32", (2, 4)))
    model.output(model.op("FULLY_CONNECTED", [rows, weights, None]), *[weights] * is_output)
    interpreter = open_with_delegate(model.build(), {})
    with delegate_runs(natively=True):
        assert_agrees_with_litert(interpreter, model.build(), model.feeds())
    assert partition_count(interpreter) == 2
    (shape,) = (detail["shape"] for detail in interpreter.get_tensor_details() if detail["name"] == "wide")
    assert shape.tolist() == ([3, 4] if is_output else [0])


def test_a_constant_that_litert_reads_is_left_for_litert_to_make(caplog):
    model = ModelBuilder()
    weights = model.op("DEQUANTIZE", [model.constant((4,), "float16")], model.tensor("float32", (4,)))
    model.op("RESHAPE", [weights, model.input([2, 2])])
    model.op("ADD", [model.input((4,)), weights])
    assert_agrees_with_litert(open_with_delegate(model.build(), {}), model.build(), model.feeds())
    assert "declines DEQUANTIZE #0: it makes a constant for a node that stays with LiteRT" in caplog.text


def test_a_reshape_whose_shape_input_is_never_written_stays_with_litert():
    model = ModelBuilder()
    model.op("ABS", [model.op("RESHAPE", [model.input((4,)), model.tensor("int32")], new_shape=[2, 2])])
    assert_agrees_with_litert(open_with_delegate(model.build(), WITH_REFERENCE), model.build(), model.feeds())


def test_an_output_that_follows_from_shapes_changes_with_them():
    model = ModelBuilder()
    x = model.input((2, 3), later=[(4, 1), (2, 3)])
    model.output(model.op("SHAPE", [x], "int32", out_type="int32"), model.op("ABS", [x]))
    with delegate_runs(natively=True):
        assert_agrees_with_litert(open_with_delegate(model.build(), {}), model.build(), model.feeds())


def test_each_signature_is_delegated(backend):
    model = ModelBuilder()
    for graph, code in ((model, "NEG"), (model.subgraph(), "ABS")):
        graph.op(code, [graph.input((2,))])
        graph.signature_key = code
    interpreter = open_with_delegate(model.build(), {"backends": backend} | NO_FALLBACK)
    for key, expected in (("NEG", [-1, 2, -3]), ("ABS", [1, 2, 3])):
        with delegate_runs():
            assert interpreter.get_signature_runner(key)(x0=np.float32([1, -2, 3]))["y0"].tolist() == expected


def test_recurrent_state_lives_in_literts_variable_tensors(backend):
    model = ModelBuilder()
    x, state = model.input((1, 1)), model.variable((1, 1), name="state")
    model.op("RNN", [x, [[1.0]], [[2.0]], [0.0], state])
    interpreter = open_with_delegate(model.build(), {"backends": f"{backend},CpuRef"} | NO_FALLBACK)
    (index,) = (detail["index"] for detail in interpreter.get_tensor_details() if detail["name"] == "state")

    def step():
        with delegate_runs():
            return run(interpreter, [np.float32([[1]])])[0].item()

    assert [step(), step(), step(), interpreter.get_tensor(index).item()] == [1, 3, 7, 7]
    interpreter.set_tensor(index, np.float32([[10]]))
    assert step() == 21
    interpreter.reset_all_variables()
    assert step() == 1


def test_each_bench_model_is_one_partition_that_needs_no_python(shared, caplog):
    for path in sorted(shared.glob("models/bench/*.tflite")):
        interpreter = open_with_delegate(path.read_bytes(), {})
        with delegate_runs(natively=True):
            run(interpreter, zeros_for(interpreter))
        assert partition_count(interpreter) == 1, path.name
    assert not caplog.records


def test_zoo_models_need_no_fallback_but_for_control_flow_and_resources(shared):
    for path in sorted(shared.glob("models/zoo/*.tflite")):
        content = path.read_bytes()
        if not {"IF", "WHILE", "VAR_HANDLE"} & {op.code for op in Model(content).subgraph(0).operators}:
            interpreter = open_with_delegate(content, WITH_REFERENCE | NO_FALLBACK)
            with delegate_runs():
                run(interpreter, zeros_for(interpreter))
