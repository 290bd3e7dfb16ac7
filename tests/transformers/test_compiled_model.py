"""CompiledModel against LiteRT's, and buffers that are both an input and an output."""

import contextlib
import ctypes
import mmap
import signal
import time
from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy import tflite
from armpy.backends.compiler import memory
from armpy.conformance.compare import run
from armpy.tflite import CompiledModel, HardwareAccelerator, Interpreter, TensorBuffer

from .decoder import Decoder, decoder, exported


@pytest.fixture
def litert():
    return pytest.importorskip("ai_edge_litert.compiled_model")


def filled(compiled, feed):
    inputs = compiled.create_input_buffers(0)
    for buffer, array in zip(inputs, feed, strict=True):
        buffer.write(array)
    return inputs


def contents(buffer):
    details = buffer.get_tensor_details()
    return buffer.read(int(np.prod(details["shape"])), details["dtype"]).reshape(details["shape"])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("window", [0, 6])
def test_generating_in_place_follows_litert(model, litert, transposed, window):
    sizes = decoder(model, Decoder(transposed=transposed))
    content, logits = model.build(), []
    for engine in (tflite, litert):
        compiled = engine.CompiledModel.from_buffer(content)
        inputs = compiled.create_input_buffers(0)
        for cache in inputs[3:]:
            cache.write(np.zeros(cache.get_tensor_details()["shape"], np.float32))
        outputs = [compiled.create_output_buffers(0)[0], *inputs[3:]]
        for position in range(sizes.positions):
            for buffer, array in zip(inputs, sizes.step(position, window), strict=False):
                buffer.write(array)
            compiled.run_by_index(0, inputs, outputs)
            logits.append(contents(outputs[0]))
    np.testing.assert_allclose(*np.split(np.array(logits), 2), atol=1e-4)


def test_a_cache_in_place_is_not_copied(model):
    """A write to any page but the one that gets the new row would fault."""
    cache = model.input((64, 1024))
    table = model.op("GATHER", [model.constant((5, 1024)), model.input(np.int32([3]))], axis=0)  # it may object
    updated = model.op("DYNAMIC_UPDATE_SLICE", [cache, table, model.input(np.int32([0, 0]))])
    model.output(updated, model.op("SUM", [updated, [0]]))
    compiled, (feed,) = CompiledModel.from_buffer(model.build()), model.feeds()
    expected = run(allocated(model.build()), feed)
    with first_row_writable(feed[0]) as guarded:
        inputs = [TensorBuffer.create_from_host_memory(guarded), *filled(compiled, feed)[1:]]
        outputs = [inputs[0], compiled.create_output_buffers(0)[1]]
        compiled.run_by_index(0, inputs, outputs)
        np.testing.assert_array_equal(guarded, expected[0])
        np.testing.assert_array_equal(contents(outputs[1]), expected[1])
        inputs[1].write(np.int32([5]))
        guarded[0] = 0
        with pytest.raises(RuntimeError, match="out of range"):
            compiled.run_by_index(0, inputs, outputs)
        assert not guarded[0].any()

    runtime = ann.IRuntime()
    network = ann.ITfLiteParser().CreateNetworkFromBinary(model.build())
    network_id, _ = runtime.LoadNetwork(ann.Optimize(network, ["CpuAcc"], runtime.GetDeviceSpec())[0])
    with first_row_writable(feed[0]) as guarded:
        tensor = ann.Tensor(runtime.GetOutputTensorInfo(network_id, 0), guarded)
        imported = runtime.ImportInputs(network_id, [(0, tensor)]), runtime.ImportOutputs(network_id, [(0, tensor)])
        outputs = ann.make_output_tensors([(1, runtime.GetOutputTensorInfo(network_id, 1))])
        runtime.EnqueueWorkload(network_id, [(1, feed[1]), (2, feed[2])], outputs, *imported)
        np.testing.assert_array_equal(guarded, expected[0])


@contextlib.contextmanager
def first_row_writable(array):
    guarded = np.frombuffer(mmap.mmap(-1, array.nbytes), array.dtype).reshape(array.shape)
    guarded[...] = array
    skipped = max(mmap.PAGESIZE, array[0].nbytes)
    rest = ctypes.c_void_p(guarded.ctypes.data + skipped), ctypes.c_size_t(array.nbytes - skipped)
    assert not ctypes.CDLL(None).mprotect(*rest, mmap.PROT_READ)
    yield guarded


def allocated(content, **options):
    interpreter = Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter


GRAPHS = {
    "swap": lambda m, a, b: [b, a],
    "transpose": lambda m, a, b: [m.op("TRANSPOSE", [a, [1, 0]]), m.op("BATCH_MATMUL", [a, b])],
    "crossed": lambda m, a, b: [m.op("NEG", [b]), m.op("TANH", [a])],
    "old cache is read later": lambda m, a, b: [new := update(m, a, b), m.op("SUB", [new, a])],
    "update from itself": lambda m, a, b: [update(m, a, a), b],
    "two updates of one": lambda m, a, b: [update(m, a, b), update(m, a, m.op("NEG", [b]))],
}


def update(m, cache, source):
    start = m.op("CAST", [m.op("RESHAPE", [m.op("SLICE", [m.op("ABS", [source]), [0, 0], [1, 2]]), [2]])], "int32")
    return m.op("DYNAMIC_UPDATE_SLICE", [cache, m.op("SLICE", [source, [0, 0], [5, 20]]), start])


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("order", [1, -1])
def test_one_buffer_as_input_and_output_is_right_in_any_graph(model, backend, graph, order):
    model.output(*GRAPHS[graph](model, model.input((20, 20), high=9), model.input((20, 20), high=9)))
    content, (feed,) = model.build(), model.feeds()
    with mock.patch.object(tflite.Options, "backends", [backend, "CpuRef"]):
        compiled = CompiledModel.from_buffer(content)
    buffers = filled(compiled, feed)
    compiled.run_by_index(0, buffers, buffers[::order])
    for buffer, expected in zip(buffers[::order], run(allocated(content, backends=["CpuRef"]), feed), strict=True):
        np.testing.assert_allclose(contents(buffer), expected, atol=1e-4)


def test_a_signal_waits_until_a_cache_in_place_is_whole(model):
    caches = [model.input((8, 512)) for _ in range(2)]
    start, x, weights = model.input(np.int32([1, 0])), model.input((4096, 512)), model.constant((512, 512), high=0)
    first = model.op("DYNAMIC_UPDATE_SLICE", [caches[0], np.ones((1, 512), np.float32), start])
    x = model.op("ADD", [x, model.op("SLICE", [first, [0, 0], [1, 512]])])
    for _ in range(6):
        x = model.op("FULLY_CONNECTED", [x, weights, None], fused_activation_function="RELU6")
    model.output(first, model.op("DYNAMIC_UPDATE_SLICE", [caches[1], model.op("SLICE", [x, [0, 0], [1, 512]]), start]))
    compiled, (feed,) = CompiledModel.from_buffer(model.build()), model.feeds()
    inputs = filled(compiled, feed)
    compiled.run_by_index(0, inputs, compiled.create_output_buffers(0))
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon(lambda: compiled.run_by_index(0, inputs, inputs[:2]))
    changed = [not np.array_equal(contents(buffer), array) for buffer, array in zip(inputs[:2], feed, strict=False)]
    assert changed[0] == changed[1]


def interrupt_soon(work):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        work()
        time.sleep(5)
    finally:
        signal.signal(signal.SIGALRM, earlier)


def test_the_details_are_those_of_litert(shared, litert):
    path = str(shared / "models/zoo/toy_model_with_kv_cache_multi_signature.tflite")
    ours, theirs = (engine.CompiledModel.from_file(path) for engine in (tflite, litert))
    questions = {
        "get_signature_list": (),
        "get_num_signatures": (),
        "is_fully_accelerated": (),
        "get_signature_by_index": (1,),
        "get_signature_index": ("none",),
        "get_input_tensor_details": ("signature_2",),
        "get_output_tensor_details": ("signature_1",),
        "get_input_buffer_requirements": (2, 1),
        "get_output_buffer_requirements": (1,),
    }
    for name, arguments in questions.items():
        assert getattr(ours, name)(*arguments) == getattr(theirs, name)(*arguments), name


MISTAKES = [
    lambda e, c, i, o: c.get_input_tensor_details("none"),
    lambda e, c, i, o: c.create_input_buffer_by_name("<placeholder signature>", "none"),
    lambda e, c, i, o: c.create_output_buffers(2),
    lambda e, c, i, o: c.get_output_buffer_requirements(4),
    lambda e, c, i, o: c.run_by_index(0, [], o),
    lambda e, c, i, o: c.run_by_name("<placeholder signature>", {}, {}),
    lambda e, c, i, o: c.resize_input_tensor(0, [2, 5]),
    lambda e, c, i, o: c.resize_input_tensor(0, [-2, 4]),
    lambda e, c, i, o: c.resize_input_tensor_by_name("none", "x", [2, 4]),
    lambda e, c, i, o: i[0].write(np.zeros(5, np.float32)),
    lambda e, c, i, o: i[0].write(np.zeros(1)),
    lambda e, c, i, o: i[0].write([1.0]),
    lambda e, c, i, o: o[0].read(5, np.float32),
    lambda e, c, i, o: i[0].destroy() or c.run_by_index(0, i, o),
    lambda e, c, i, o: e.TensorBuffer.create_from_host_memory(np.zeros((4, 4), np.float32).T),
    lambda e, c, i, o: e.CompiledModel.from_buffer(b"no model at all"),
    lambda e, c, i, o: e.CompiledModel.from_buffer(b"", e.HardwareAccelerator.CPU, options=e.Options()),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_raises_what_litert_raises(model, litert, mistake):
    model.op("NEG", [model.input((1, 4), signature=(-1, 4))])
    content, kinds = model.build(), Exception
    for engine in (litert, tflite):
        compiled = engine.CompiledModel.from_buffer(content)
        with pytest.raises(kinds) as raised:
            mistake(engine, compiled, compiled.create_input_buffers(0), compiled.create_output_buffers(0))
        kinds = raised.type


def test_buffers_follow_a_resize_and_bring_their_own_shapes(model):
    model.op("NEG", [model.input((1, 4), signature=(-1, 4))])
    compiled = CompiledModel.from_buffer(model.build())
    short = filled(compiled, [np.float32([1, 2, 3, 4])]), compiled.create_output_buffers(0)
    compiled.resize_input_tensor(0, [3, 4])
    inputs, outputs = filled(compiled, [np.arange(12, dtype=np.float32)]), compiled.create_output_buffers(0)
    with pytest.raises(RuntimeError, match=r"float32\[3, 4\], and its buffer has 16 bytes"):
        compiled.run_by_index(0, inputs, short[1])
    for sources, targets in ((inputs, outputs), short):
        compiled.run_by_index(0, sources, targets)
        np.testing.assert_array_equal(contents(targets[0]), -contents(sources[0]))


def test_asking_for_the_gpu_puts_it_first():
    both = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    assert tflite.Options(both).backends == ["GpuAcc", "CpuAcc", "CpuRef"]
    assert tflite.Options(HardwareAccelerator.GPU).backends == ["GpuAcc"]


def test_a_runner_returns_new_caches_and_keeps_its_tensors_readable(model):
    sizes = decoder(model, Decoder(layers=1, positions=600))
    model.signature_key = "decode"
    interpreter = Interpreter(model_content=model.build())
    runner = interpreter.get_signature_runner()
    assert runner._caches[0]
    caches, history = [np.zeros(tensor.shape, np.float32) for tensor in model.inputs[3:]], []
    for position in range(4):
        results = runner(**{f"x{n}": x for n, x in enumerate([*sizes.step(position), *caches])})
        caches = [results["y1"], results["y2"]]
        history.append((caches[0][:, : position + 2], caches[0][:, : position + 2].copy()))
    for kept, copy in history:
        np.testing.assert_array_equal(kept, copy)
    number = runner.get_output_details()["y1"]["index"]
    np.testing.assert_array_equal(interpreter.get_tensor(number), caches[0])
    expected = caches[0].copy()
    interpreter.set_tensor(runner.get_input_details()["x1"]["index"], np.int32([9]))
    interpreter.invoke()
    np.testing.assert_array_equal(caches[0], expected)
    assert interpreter.get_tensor(number).any(axis=(0, 2, 3)).nonzero()[0].tolist() == [0, 1, 2, 9]


def test_a_runner_reuses_the_memory_of_caches_that_the_caller_has_dropped(monkeypatch):
    sizes, blocks, allocate = Decoder(layers=1, positions=600), [], memory.allocate
    interpreter = Interpreter(model_content=exported(sizes))
    runner = interpreter.get_signature_runner("decode")
    cache = {name: np.zeros(d["shape"], "f4") for name, d in runner.get_input_details().items() if "kv_" in name}
    for position in range(6):
        if position == 2:
            monkeypatch.setattr(memory, "allocate", lambda size: blocks.append(size) or allocate(size))
        cache = runner(**dict(zip(("tokens", "input_pos", "mask"), sizes.step(position), strict=True)), **cache)
        del cache["logits"]
    assert not blocks
    given, made = (
        details()["kv_cache_0"]["index"] for details in (runner.get_input_details, runner.get_output_details)
    )
    np.testing.assert_array_equal(interpreter.get_tensor(made, 1), cache["kv_cache_0"])
    with pytest.raises(ValueError, match="whose array is gone"):
        interpreter.get_tensor(given, 1)
