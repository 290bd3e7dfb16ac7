"""`SaveCachedNetwork` and `CachedNetworkFilePath`."""

import gc
import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy.backends.cpu import CpuBackend
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.calls import tensor
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import run
from armpy.conformance.delegate import open_with_delegate
from armpy.optimizer.saved import digests, records, store
from armpy.tflite import CompiledModel, Interpreter
from armpy.tflite.compiled_options import Options

from .networks import Builder, some_of_each


@pytest.fixture
def plan(tmp_path):
    return tmp_path / "model.plan"


@pytest.fixture
def compiled(monkeypatch):
    """A graph for each time that CpuAcc has planned."""
    graphs, compile = [], CpuBackend.compile
    monkeypatch.setattr(CpuBackend, "compile", lambda self, graph: graphs.append(graph) or compile(self, graph))
    return graphs


def options(plan, saves=True, **more):
    return {"CpuAcc": {"CachedNetworkFilePath": str(plan), "SaveCachedNetwork": saves, **more}}


def cnn(seed=0, stride=1):
    m = ModelBuilder(seed)
    x = m.input((1, 6, 6, 8), signature=(-1, -1, -1, 8))
    m.op("CONV_2D", [x, m.constant((8, 3, 3, 8)), m.constant((8,))], stride_w=stride, stride_h=1)
    return m.build(), m.feeds()[0]


def interpreter(content, given=()):
    made = Interpreter(model_content=content, backend_options=given)
    made.allocate_tensors()
    return made


def through_the_interpreter(content, arrays, given):
    return run(interpreter(content, given), arrays)


def through_a_runtime(network, arrays, given):
    runtime = ann.IRuntime()
    optimized, _ = ann.Optimize(
        network, ["CpuAcc"], runtime.GetDeviceSpec(), ann.OptimizerOptions(m_ModelOptions=given)
    )
    outputs = ann.make_output_tensors((key, ann.TensorInfo()) for key in optimized.program.output_ids)
    inputs = list(zip(optimized.program.input_ids, arrays, strict=True))
    runtime.EnqueueWorkload(runtime.LoadNetwork(optimized)[0], inputs, outputs)
    return ann.workload_tensors_to_ndarray(outputs)


def through_the_parser(content, arrays, given):
    return through_a_runtime(ann.ITfLiteParser().CreateNetworkFromBinary(content), arrays, given)


def through_the_delegate(content, arrays, given):
    keys = {"CachedNetworkFilePath": "cached-network-filepath", "SaveCachedNetwork": "save-cached-network"}
    return run(open_with_delegate(content, {keys[name]: str(value) for name, value in given["CpuAcc"].items()}), arrays)


def through_a_compiled_model(content, arrays, given):
    model = CompiledModel.from_buffer(content, options=Options(backend_options=given))
    (x,), (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
    x.write(arrays[0])
    model.run_by_index(0, [x], [y])
    return [y.array]


INTERFACES = [through_the_interpreter, through_a_compiled_model, through_the_parser, through_the_delegate]


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_saved_plan_gives_the_same_bits_without_planning(interface, plan, compiled):
    content, arrays = cnn()
    want = interface(content, arrays, options(plan, saves=False))
    assert not plan.exists()
    np.testing.assert_equal(interface(content, arrays, options(plan)), want)
    saved, count = plan.read_bytes(), len(compiled)
    for saves in (True, False):
        np.testing.assert_equal(interface(content, arrays, options(plan, saves)), want)
    assert (len(compiled), plan.read_bytes()) == (count, saved)


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("change", [{"seed": 1}, {"stride": 2}], ids=str)
def test_another_models_plan_is_replaced(interface, change, plan, compiled):
    interface(*cnn(), options(plan))
    size, (content, arrays) = plan.stat().st_size, cnn(**change)
    gc.collect()
    want = through_the_interpreter(content, arrays, {})
    for expected in (1, 0):
        compiled.clear()
        np.testing.assert_equal(interface(content, arrays, options(plan)), want)
        assert len(compiled) == expected
    assert plan.stat().st_size < 1.5 * size


@pytest.mark.parametrize("case", some_of_each(operator_cases(), 1000), ids=lambda case: case.name)
def test_every_kind_of_model_runs_from_its_saved_plans(case, plan):
    model = case.model()
    content, feeds = model.build(), model.feeds()
    first, second = (interpreter(content, options(plan)) for _ in range(2))
    want = [run(first, arrays) for arrays in feeds]
    for loaded in (second, interpreter(content, options(plan, saves=False))):
        found = [run(loaded, arrays) for arrays in feeds]
        if model.tolerance != "random":
            np.testing.assert_equal(found, want)


def test_a_built_network_is_keyed_by_its_weights_and_descriptors(plan, compiled):
    def scaled(weight, bound):
        net = Builder()
        x = net.add("FullyConnected", [net.input("x", (1, 1))], ann.FullyConnectedDescriptor(), tensor([[weight]]))
        clamp = ann.ActivationDescriptor(ann.ActivationFunction.BoundedReLu, bound)
        return through_a_runtime(net.output("y", net.add("Activation", [x], clamp)), [np.float32([[2]])], options(plan))

    assert [scaled(*each)[0].item() for each in [(2.0, 9), (2.0, 9), (3.0, 9), (3.0, 5), (3.0, 5)]] == [4, 4, 6, 5, 5]
    assert len(compiled) == 3


def test_an_onnx_session_saves_its_plans(plan, compiled):
    onnx, ort = pytest.importorskip("onnx"), pytest.importorskip("armpy.onnx")

    def results(weight):
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["": 17]> g (float[N, 64] x) => (float[N, 64] y) { y = MatMul(x, w) }'
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((64, 64), weight, np.float32), "w"))
        session = ort.InferenceSession(model.SerializeToString(), backend_options=options(plan))
        found = [session.run(None, {"x": np.ones((rows, 64), np.float32)})[0][-1, 0] for rows in (2, 3)]
        return [*found, pickle.loads(pickle.dumps(session)).run(None, {"x": np.ones((1, 64), np.float32)})[0][0, 0]]

    assert results(1) == [64] * 3
    compiled.clear()
    assert (results(1), compiled) == ([64] * 3, [])
    assert results(2) == [128] * 3


def test_the_options_the_instruction_set_and_the_build_are_in_the_key(plan, compiled, monkeypatch):
    content, _ = cnn()

    def plans(**more):
        compiled.clear()
        interpreter(content, options(plan, **more))
        return len(compiled)

    assert [plans(), plans(NumberOfThreads=2), plans(FastMathEnabled=True)] == [1, 0, 1]
    monkeypatch.setattr(CpuBackend, "machine", ("another", 1))
    assert [plans(), plans()] == [1, 0]
    monkeypatch.setattr(store, "build_digest", lambda: b"another")
    assert [plans(), plans()] == [1, 0]


def test_the_build_is_known_by_its_installers_record_or_else_by_its_files(tmp_path, monkeypatch):
    source, record = tmp_path / "armpy/layers/a.py", tmp_path / f"armpy-{ann.__version__}.dist-info/RECORD"
    monkeypatch.setattr(digests.version, "__file__", str(tmp_path / "armpy/version.py"))
    found = set()
    for path, text in [(source, "a"), (source, "ab"), (record, "a"), (record, "b")]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        found |= {digests.build_digest.__wrapped__() for _ in range(2)}
    assert len(found) == 4


def test_plans_for_changing_shapes_are_saved_with_one_copy_of_the_weights(m, plan, compiled):
    m.op("FULLY_CONNECTED", [m.input((1, 6, 256)), m.constant((256, 256)), None])
    content = m.build()
    feeds = [[np.random.default_rng(size).random((1, size, 256), np.float32)] for size in (6, 4, 5, 7)]
    first = interpreter(content, options(plan))
    size = plan.stat().st_size
    want = [run(first, arrays) for arrays in feeds]
    compiled.clear()
    second = interpreter(content, options(plan))
    np.testing.assert_equal([run(second, arrays) for arrays in feeds], want)
    assert not compiled
    assert plan.stat().st_size - size < len(content) / 4


def test_a_file_that_is_cut_short_or_damaged_anywhere_is_rebuilt(plan, compiled):
    content, arrays = cnn()
    want = through_the_interpreter(content, arrays, options(plan))
    whole = plan.read_bytes()
    places = range(0, len(whole), len(whole) // 97)
    for damaged in [
        *(whole[:end] for end in places),
        *(whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in places),
    ]:
        plan.unlink()
        plan.write_bytes(damaged)
        np.testing.assert_equal(through_the_interpreter(content, arrays, options(plan, saves=False)), want)
        assert plan.read_bytes() == damaged
        np.testing.assert_equal(through_the_interpreter(content, arrays, options(plan)), want)
        compiled.clear()
        np.testing.assert_equal(through_the_interpreter(content, arrays, options(plan)), want)
        assert not compiled


def test_a_large_model_is_read_from_its_plan_only_while_both_have_the_same_bytes(m, tmp_path, plan):
    m.op("FULLY_CONNECTED", [m.input((1, 768)), m.constant(weights := np.full((768, 768), 3, np.float32)), None])
    content, path = m.build(), tmp_path / "model.tflite"

    def result():
        gc.collect()
        loaded = Interpreter(path, backend_options=options(plan))
        loaded.allocate_tensors()
        return run(loaded, [np.ones((1, 768), np.float32)])[0].sum(), loaded.get_tensor(1).sum()

    def changed(whole):
        last = whole.index(weights.tobytes()) + weights.nbytes - 4
        return whole[:last] + np.float32(4).tobytes() + whole[last + 4 :]

    path.write_bytes(content)
    want = (weights.sum(),) * 2
    assert [result(), result()] == [want] * 2
    whole = plan.read_bytes()
    plan.unlink()
    plan.write_bytes(changed(whole))
    assert [result(), result()] == [want] * 2
    assert plan.read_bytes() == whole
    path.write_bytes(changed(content))
    assert [result(), result()] == [(weights.sum() + 1,) * 2] * 2


def test_a_path_that_cannot_hold_a_plan_costs_only_a_warning(tmp_path, caplog):
    content, arrays = cnn()
    want = through_the_interpreter(content, arrays, {})
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "absent" / "model.plan", tmp_path / "pipe"):
        caplog.clear()
        with caplog.at_level(logging.WARNING, "armpy"):
            np.testing.assert_equal(through_the_interpreter(content, arrays, options(path)), want)
        assert "cannot be saved" in caplog.text
    assert (tmp_path / "pipe").is_fifo()


def test_a_model_is_never_overwritten_by_its_plan(tmp_path):
    content, _ = cnn()
    for name in ("model.tflite", "model"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ann.InvalidArgumentException, match="is a model"):
            interpreter(content, options(tmp_path / name))
        assert (tmp_path / name).read_bytes() == content


def test_a_writer_does_not_wait_for_another(plan):
    content, arrays = cnn()
    with records.locked(str(plan)):
        through_the_interpreter(content, arrays, options(plan))
    assert not plan.read_bytes()


def test_what_needs_the_layers_still_has_them(plan):
    m = ModelBuilder()
    inner = m.op("GATHER", [m.constant((4, 2)), m.input([1], "int32")])
    m.op("NEG", [inner])
    content, plain = m.build(), interpreter(m.build())
    interpreter(content, options(plan))
    saved = interpreter(content, options(plan))
    assert saved.placement() == plain.placement()
    np.testing.assert_equal(saved.get_tensor_details(), plain.get_tensor_details())
    errors = []
    for each in (saved, plain):
        with pytest.raises(ann.InvalidArgumentException) as caught:
            run(each, [np.int32([9])])
        run(each, [np.int32([2])])
        errors.append(str(caught.value))
    assert errors[0] == errors[1]
    np.testing.assert_equal(*([each.get_tensor(n) for n in range(4)] for each in (saved, plain)))
    runtime, given = ann.IRuntime(), ann.OptimizerOptions(m_ModelOptions=options(plan), m_ProfilingEnabled=True)
    for _ in range(2):
        optimized, _ = ann.Optimize(ann.ITfLiteParser().CreateNetworkFromBinary(content), options=given)
        network, _ = runtime.LoadNetwork(optimized)
        runtime.EnqueueWorkload(network, [(0, np.int32([2]))], [(0, ann.Tensor())])
        assert "GATHER #0" in runtime.GetProfiler(network).as_json()
        assert "Gather" in [layer.type for layer in optimized.layers]


WORKER = """
import sys, numpy as np
from armpy.tflite import Interpreter
def private():
    return int(next(line for line in open("/proc/self/status") if line.startswith("RssAnon")).split()[1]) << 10
before = private()
given = {"CpuAcc": {"CachedNetworkFilePath": sys.argv[2], "SaveCachedNetwork": True}}
it = Interpreter(sys.argv[1], num_threads=1, backend_options=given)
it.allocate_tensors()
it.set_tensor(0, np.ones((1, 2048), np.float32))
it.invoke()
print(private() - before, it.get_tensor(it.get_output_details()[0]["index"]).sum(), it.get_tensor(1).sum())
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads Linux's account of memory")
def test_processes_may_write_at_once_and_then_share_the_weights(m, tmp_path, plan):
    m.op("FULLY_CONNECTED", [m.input((1, 2048)), m.constant((2048, 2048)), None])
    (path := tmp_path / "model.tflite").write_bytes(m.build())

    def workers(count):
        command = [sys.executable, "-c", WORKER, path, plan]
        started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(count)]
        return [each.communicate()[0].split() for each in started]

    cold, ((private, *warm),) = workers(2), workers(1)
    assert [sums for _, *sums in cold] == [warm] * 2
    assert int(private) < path.stat().st_size / 3
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.plan", "model.tflite"]
