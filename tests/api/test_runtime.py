import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy.backends.ref import RefBackend
from armpy.conformance.builder import ModelBuilder
from armpy.conformance.calls import tensor


@pytest.fixture
def loaded(bench, backend):
    bench.dense()
    return bench.load([backend])


def unaligned(x):
    array = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    array[...] = x
    return array


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


@pytest.mark.parametrize(
    "arrange", [np.asfortranarray, lambda x: x.repeat(2, 1)[:, ::2], unaligned, read_only, np.ravel, lambda x: x[None]]
)
def test_an_input_may_lie_in_memory_in_any_way(loaded, x, arrange):
    np.testing.assert_array_equal(loaded.run(arrange(x))[0], loaded.expected(x))


def test_a_later_run_leaves_an_earlier_result_alone(loaded, x):
    (first,) = loaded.run(x)
    loaded.run(-x)
    np.testing.assert_array_equal(first, loaded.expected(x))


def test_an_output_tensor_can_be_the_same_runs_input(loaded, x):
    state = [(0, ann.Tensor(ann.TensorInfo((2, 3)), x.copy()))]
    for _ in range(2):
        loaded.runtime.EnqueueWorkload(loaded.id, state, state)
    np.testing.assert_array_equal(state[0][1].array, loaded.expected(loaded.expected(x)))


def test_outputs_may_repeat_an_input_a_constant_or_each_other(bench, backend, x):
    source = bench.input((2, 3))
    doubled = bench.feed(bench.net.AddAdditionLayer(), source, source)
    for layer in (doubled, source, bench.net.AddConstantLayer(tensor([7])), doubled):
        bench.output(layer)
    for _ in range(2):
        results = bench.load([backend]).run(x)
        assert [result.tolist() for result in results] == [(2 * x).tolist(), x.tolist(), [7], (2 * x).tolist()]
        results[2][0] = 0


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([(0, tensor(np.zeros((3, 2), np.float32)))], r"input 0 \('x0'\) is float32\[2, 3\], .* float32\[3, 2\]"),
        ([(0, tensor(np.zeros((2, 3), np.int8)))], r"is float32\[2, 3\], and was given int8"),
        ([(0, np.zeros((2, 3)))], r"input 0 \('x0'\) is float32\[2, 3\], and was given float64"),
        ([(0, "text")], "must be a tensor from make_input_tensors, not str"),
        ([np.zeros((2, 3), np.float32)], r"must be \(binding id, tensor\) pairs"),
        ([], r"has inputs \[0\], and was given \[\]"),
        ([(1, np.zeros(1))], r"has inputs \[0\], and was given \[1\]"),
        ([(0, np.zeros(1))] * 2, r"was given \[0, 0\]"),
    ],
)
def test_a_wrong_input_is_named_and_the_network_still_works(loaded, x, inputs, message):
    with pytest.raises(ann.InvalidArgumentException, match=message):
        loaded.runtime.EnqueueWorkload(loaded.id, inputs, loaded.new_outputs())
    np.testing.assert_array_equal(loaded.run(x)[0], loaded.expected(x))


@pytest.mark.parametrize("output", [ann.Tensor(ann.TensorInfo((2, 2))), tensor(np.zeros((2, 3), np.float32))])
def test_a_wrong_output_tensor_is_named(loaded, x, output):
    with pytest.raises(ann.InvalidArgumentException, match="output 0"):
        loaded.runtime.EnqueueWorkload(loaded.id, [(0, x)], [(0, output)])


def test_unknown_dimensions_take_their_size_from_each_runs_tensors(bench, backend):
    bench.dense((-1, 3))
    bench.load([backend])
    binding, outputs = (0, bench.runtime.GetInputTensorInfo(bench.id, 0)), bench.new_outputs()
    for rows in (1, 5, 2):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        bench.runtime.EnqueueWorkload(bench.id, ann.make_input_tensors([binding], [x]), outputs)
        np.testing.assert_array_equal(ann.workload_tensors_to_ndarray(outputs)[0], bench.expected(x), strict=True)
        assert outputs[0][1].GetShape() == (rows, 3)
    with pytest.raises(ann.InvalidArgumentException, match=r"is float32\[-1, 3\], and was given float32\[3, 2\]"):
        bench.run(np.zeros((3, 2), np.float32))


def test_a_parsed_input_takes_any_shape_that_its_signature_allows(bench, backend, x):
    model = ModelBuilder()
    model.op("RELU", [model.input((1, 3), signature=(-1, 3))])
    bench.net, bench.output_count = ann.ITfLiteParser().CreateNetworkFromBinary(model.build()), 1
    np.testing.assert_array_equal(bench.load([backend]).run(x)[0], x.clip(0))
    with pytest.raises(ann.InvalidArgumentException, match=r"was given float32\[3, 2\]"):
        bench.run(x.T)


def test_imported_tensors_are_read_and_written_in_the_callers_memory(loaded, x):
    runtime, info, y = loaded.runtime, ann.TensorInfo((2, 3)), np.zeros((2, 3), np.float32)
    inputs = runtime.ImportInputs(loaded.id, [(0, ann.ConstTensor(info, x))])
    outputs = runtime.ImportOutputs(loaded.id, [(0, ann.Tensor(info, y))], ann.MemorySource.Malloc)
    x *= 2
    runtime.EnqueueWorkload(loaded.id, [], [], inputs, outputs)
    np.testing.assert_array_equal(y, loaded.expected(x))
    runtime.ClearImportedInputs(loaded.id, inputs)
    with pytest.raises(ann.InvalidArgumentException, match="no input was imported with id 0"):
        runtime.EnqueueWorkload(loaded.id, [], [], inputs, outputs)
    with pytest.raises(ann.MemoryImportException, match="not DmaBuf"):
        runtime.ImportInputs(loaded.id, [], ann.MemorySource.DmaBuf)


def test_concurrent_runs_of_one_network_give_their_own_answers_and_profiles(bench, backend):
    bench.dense((-1, 3))
    bench.load([backend], m_ProfilingEnabled=True)
    arrays = [np.full((1000 + number % 11, 3), number, np.float32) for number in range(100)]
    for enabled in (True, False):
        bench.runtime.GetProfiler(bench.id).EnableProfiling(enabled)
        with ThreadPoolExecutor(4) as pool:
            for x, (y,) in zip(arrays, pool.map(bench.run, arrays), strict=True):
                np.testing.assert_array_equal(y, bench.expected(x))
    runs = bench.runtime.GetProfiler(bench.id).runs
    assert len(runs) == 100
    assert len({len(run.steps) for run in runs}) == 1


def test_unloading_lets_a_run_finish_and_then_releases_the_backends_memory(bench, register, x):
    history, running, unloaded = [], threading.Event(), threading.Event()

    class Manager(ann.IMemoryManager):
        def Acquire(self):
            history.append("acquired")

        def Release(self):
            history.append("released")

    @register
    class Pooled(RefBackend):
        def CreateMemoryManager(self):
            return Manager()

    bench.dense()
    bench.load(["Pooled"], m_Debug=True)
    bench.runtime.RegisterDebugCallback(bench.id, lambda *_: (running.set(), unloaded.wait(10)))
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(bench.run, x)
        assert running.wait(10)
        bench.runtime.UnloadNetwork(bench.id)
        assert history == ["acquired"]
        unloaded.set()
    np.testing.assert_array_equal(result.result()[0], bench.expected(x))
    gc.collect()
    assert history == ["acquired", "released"]
    with pytest.raises(ann.InvalidArgumentException, match="no network is loaded with id 0"):
        bench.run(x)


def test_the_profiler_records_only_while_it_is_enabled(loaded, backend, x):
    profiler = loaded.runtime.GetProfiler(loaded.id)
    for enabled in (False, True, True, False):
        profiler.EnableProfiling(enabled)
        np.testing.assert_array_equal(loaded.run(x)[0], loaded.expected(x))
    inference, workloads = ann.get_profiling_data(profiler)
    assert (inference["time_unit"], len(inference["execution_time"])) == ("us", 2)
    assert {(each["backend"], len(each["execution_time"])) for each in workloads.values()} == {(backend, 2)}
    assert 0 < sum(each["execution_time"][0] for each in workloads.values()) <= inference["execution_time"][0]
    execute = json.loads(profiler.as_json())["ArmNN"]["inference_measurements_#1"]["Execute_#2"]
    for name, each in workloads.items():
        measurement = execute[name]["Wall clock time_#" + name.rpartition("#")[2]]
        assert measurement == {"type": "Measurement", "raw": each["execution_time"], "unit": "us"}
    assert len(profiler.event_log().splitlines()) == 2 + len(workloads)


def test_a_debug_callback_sees_each_layers_output_once_and_in_its_own_layout(bench, backend):
    image = np.arange(-12, 12, dtype=np.float32).reshape(1, 2, 3, 4)
    descriptor = ann.Pooling2dDescriptor(m_PoolWidth=2, m_PoolHeight=1, m_StrideX=2, m_StrideY=1)
    pool = bench.feed(bench.net.AddPooling2dLayer(descriptor), bench.input(image.shape))
    relu = bench.feed(bench.net.AddActivationLayer(ann.ActivationDescriptor(ann.ActivationFunction.ReLu)), pool)
    bench.output(relu)
    bench.load([backend], m_Debug=True)
    seen = []
    bench.runtime.RegisterDebugCallback(
        bench.id, lambda guid, slot, data: seen.append((guid, slot, data.Map().tolist()))
    )
    bench.run(image)
    pooled = image[..., 1::2]
    assert seen == [(pool.GetGuid(), 0, pooled.tolist()), (relu.GetGuid(), 0, pooled.clip(0).tolist())]


def test_without_a_callback_debugging_prints_or_saves_each_output(bench, x, capsys, tmp_path, monkeypatch):
    dense, _ = bench.dense()
    with pytest.raises(ann.InvalidArgumentException, match="m_Debug"):
        bench.runtime.RegisterDebugCallback(bench.load().id, print)
    bench.load(m_Debug=True).run(x)
    first, second = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["layerName"], first["data"], second["min"]) == ("dense", (x @ bench.WEIGHTS).tolist(), 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    bench.load(m_DebugToFile=True).run(x)
    saved = Path(bench.message.partition(" in ")[2]) / f"{dense.GetGuid()}_0.npy"
    np.testing.assert_array_equal(np.load(saved), x @ bench.WEIGHTS)
