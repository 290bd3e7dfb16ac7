"""Memory, transfers, errors and the profiler."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.compare import run
from armpy.tflite import Interpreter

from ..cpu.models import convolve
from .harness import Loaded

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def stack(model):
    """Six convolutions, each of whose tensors has 4096 bytes."""
    y = model.input((1, 8, 8, 16))
    for _ in range(6):
        y = convolve(model, y, 16, 16, 3)
    return model


def spy(owner, name):
    """Records the calls of a function or a method, with `self` among the arguments."""
    original = getattr(owner, name)
    return mock.patch.object(owner, name, mock.create_autospec(lambda *args, **options: None, side_effect=original))


def test_a_run_copies_only_at_its_edges_and_allocates_nothing(stack):
    import pyopencl as cl

    loaded, (feed,) = Loaded(stack.build()), stack.feeds()
    with spy(cl, "enqueue_copy") as copies, spy(cl, "Buffer") as buffers, spy(cl.Event, "wait") as waits:
        loaded.run(feed)
    assert [call.kwargs["is_blocking"] for call in copies.call_args_list] == [False, False]
    assert (buffers.call_count, waits.call_count) == (0, 1)


def test_tensors_share_one_arena(stack, gpu):
    with spy(type(gpu), "allocate") as allocate:
        Loaded(stack.build())
    assert sum(call.args[1] for call in allocate.call_args_list) < 3 * 4096


def test_a_new_shape_reuses_the_weights(stack, gpu):
    interpreter = Interpreter(model_content=stack.build(), backends=["GpuAcc"])
    interpreter.allocate_tensors()
    with spy(type(gpu), "upload") as upload:
        (result,) = run(interpreter, [stack.random((2, 5, 5, 16))])
    assert result.shape == (2, 5, 5, 16)
    assert max(call.args[1].size for call in upload.call_args_list) < 3 * 3 * 16 * 16


def test_a_tensor_larger_than_a_buffer_goes_to_the_next_backend(stack, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "largest_buffer", 4000)
    interpreter = Interpreter(model_content=stack.build(), backends=["GpuAcc", "CpuRef"])
    interpreter.allocate_tensors()
    assert {record.backend for record in interpreter.placement()} == {"CpuRef"}
    assert "larger than the 4000 bytes" in interpreter.placement()[0].refusals["GpuAcc"]


def test_a_failed_allocation_names_the_size_and_the_device(stack, gpu):
    import pyopencl as cl

    failing = mock.patch.object(cl, "Buffer", side_effect=cl.MemoryError("out of memory"))
    with failing, pytest.raises(ann.RuntimeException, match=r"allocate \d+ bytes on .*out of memory") as raised:
        Loaded(stack.build())
    assert gpu.name in str(raised.value)


@pytest.mark.parametrize("index", [np.int32(-1), np.int32(5), np.int64(2**32 + 1)], ids=repr)
def test_a_bad_index_names_its_layer_and_the_next_call_works(model, index):
    table = model.constant((5, 3))
    model.op("GATHER", [table, model.input(np.array([0, 0], index.dtype))])
    loaded = Loaded(model.build())
    with pytest.raises(ann.InvalidArgumentException, match=r"Gather layer .* out of range for \[5\]"):
        loaded.run([np.array([1, index], index.dtype)])
    np.testing.assert_array_equal(loaded.run([np.array([4, 1], index.dtype)])[0], table.data[[4, 1]])


def test_concurrent_calls_do_not_mix(stack):
    loaded, feeds = Loaded(stack.build()), [stack.feeds()[0] for _ in range(24)]
    expected = [loaded.run(feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(loaded.run, feeds)), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_no_hang(stack):
    loaded, (feed,) = Loaded(stack.build()), stack.feeds()

    def child():
        with pytest.raises(ann.ClRuntimeUnavailableException, match="forked"):
            loaded.run(feed)
        assert "GpuAcc" not in ann.IRuntime().GetDeviceSpec().GetSupportedBackends()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_the_profiler_has_the_device_time_of_each_launch(stack, plain_tiles):
    loaded = Loaded(stack.build())
    assert loaded.labels(stack.feeds()[0]) == ["upload", *["gemm"] * 6, "download"]
    (timed,) = loaded.runtime.GetProfiler(loaded.id).runs
    launches = [event for _, event in timed.steps[1:-1]]
    assert all(event.seconds > 0 and event.multiply_adds == 8 * 8 * 16 * 3 * 3 * 16 for event in launches)
    assert sum(event.seconds for event in launches) < timed.seconds
    assert len({event.name for event in launches}) == 6
