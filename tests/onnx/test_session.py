"""ONNX Runtime's Python interface."""

import json
import multiprocessing
import pickle
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from armpy.errors import ArmnnException, InvalidArgumentException

from .graphs import assert_close, model_of, noise, onnx, onnxruntime, ort, peer_of, plans_of, session_of

TEXT = "(float[n, 64] x) => (float[n, 32] y, float[n, 64] same) { y = MatMul(x, w) same = Identity(x) }"
W = noise(64, 32)


@pytest.fixture
def model():
    return model_of(TEXT, w=W)


@pytest.fixture
def session(model):
    return ort.InferenceSession(model.SerializeToString())


def test_a_model_comes_from_a_path_or_from_any_buffer(model, tmp_path):
    onnx.save(model, path := tmp_path / "m.onnx")
    for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        assert_close(ort.InferenceSession(source).run(["y"], {"x": noise(3, 64)}), [noise(3, 64) @ W])


def test_inputs_outputs_and_metadata_are_described_as_in_onnx_runtime():
    model = model_of("(float[n, ?, 3] x, seq(int64[]) s, string t) => (bool[n, ?, 3] y) { y = IsNaN(x) }")
    model.producer_name, model.doc_string, model.graph.doc_string = "maker", "about", "the graph"
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    session, peer = ort.InferenceSession(model.SerializeToString()), peer_of(model)
    for method in ("get_inputs", "get_outputs"):
        assert getattr(session, method)() == [(each.name, each.type, each.shape) for each in getattr(peer, method)()]
    assert session.get_modelmeta() == tuple(getattr(peer.get_modelmeta(), name) for name in ort.ModelMetadata._fields)


def test_the_options_have_onnx_runtimes_fields_and_defaults():
    for kind in ("SessionOptions", "RunOptions"):
        own, peer = getattr(ort, kind)(), getattr(onnxruntime, kind)()
        fields = {name: getattr(peer, name) for name in dir(peer) if name[0] != "_"}
        for name, default in fields.items():
            assert callable(default) or getattr(own, name) == getattr(default, "value", default)
        with pytest.raises(AttributeError):
            own.intra_op_threads = 2


def test_any_list_of_providers_is_accepted(model):
    providers = [("CUDAExecutionProvider", {"device_id": 0}), *ort.get_available_providers()]
    assert ort.InferenceSession(model.SerializeToString(), None, providers).get_providers() == ["CPUExecutionProvider"]


def test_backends_choose_where_layers_run(model, backend):
    session = ort.InferenceSession(model.SerializeToString(), backends=[backend])
    assert_close(session.run(["y"], {"x": noise(3, 64)}), [noise(3, 64) @ W])
    assert {record.backend for record in session.placement()} == {backend}


def test_outputs_come_in_the_order_asked_and_share_no_memory(model, backend):
    session = ort.InferenceSession(model.SerializeToString(), backends=[backend])
    same, y = session.run(["same", "y"], {"x": (x := noise(2, 64))})
    session.run(None, {"x": x + 1})
    assert not np.shares_memory(same, x)
    assert_close([same, y], [x, x @ W])


def test_lists_and_strided_arrays_are_taken(session):
    x = noise(64, 5).T
    for given in (x, x.tolist()):
        assert_close(session.run(["y"], {"x": given}), [x @ W])


def test_the_first_plan_serves_every_size_that_the_model_leaves_free(session):
    session.run(None, {"x": noise(7, 64)})
    first = plans_of(session)
    session.run(None, {"x": noise(19, 64)})
    assert plans_of(session) == first


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, r"Required inputs \(\['x'\]\) are missing"),
        (None, {"x": noise(1, 64), "z": noise(1)}, "Invalid input name: 'z'"),
        (["z"], {"x": noise(1, 64)}, "Invalid output name: 'z'"),
        ("y", {"x": noise(1, 64)}, "must be a list"),
        (None, [noise(1, 64)], "must map names"),
        (None, {"x": noise(1, 64, dtype=float)}, r"Actual: \(tensor\(double\)\) , expected: \(tensor\(float\)\)"),
        (None, {"x": noise(1, 63)}, r"invalid dimensions for input: 'x'. Got: \[1, 63\] Expected: \[None, 64\]"),
        (None, {"x": noise(64)}, "Invalid rank for input: 'x'"),
        (None, {"x": 1.0}, "was given a float"),
        (None, {"x": [[1], [1, 2]]}, "input 'x' takes tensor"),
    ],
)
def test_a_wrong_call_says_what_is_wrong_and_the_session_goes_on(session, names, feed, message):
    for _ in range(2):
        with pytest.raises(InvalidArgumentException, match=message):
            session.run(names, feed)
        assert_close(session.run(["y"], {"x": noise(1, 64)}), [noise(1, 64) @ W])


def test_an_input_with_a_default_may_be_fed():
    session = session_of("(float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }", b=noise(2, seed=1))
    assert [each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())] == ["x", "b"]
    assert_close(session.run(None, {"x": noise(2), "b": noise(2)}), [2 * noise(2)])
    assert_close(session.run(None, {"x": noise(2)}), [noise(2) + noise(2, seed=1)])


def test_options_fix_sizes_replace_initializers_and_save_the_model(model, tmp_path):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(-W))
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [3, 64]
    for each in (session, onnxruntime.InferenceSession(options.optimized_model_filepath)):
        assert_close(each.run(["y"], {"x": noise(3, 64)}), [noise(3, 64) @ -W])


def test_a_size_is_fixed_by_its_denotation_as_in_onnx_runtime(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    for engine in (ort, onnxruntime):
        options = engine.SessionOptions()
        options.add_free_dimension_override_by_denotation("data_batch", 3)
        assert engine.InferenceSession(model.SerializeToString(), options).get_inputs()[0].shape == [3, 64]


def test_bytes_are_taken_as_another_type_as_in_onnx_runtime():
    bits = np.zeros((2, 3), np.uint16)
    for engine in (ort, onnxruntime):
        value = engine.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)
        assert (value.data_type(), value.shape(), value.tensor_size_in_bytes()) == ("tensor(bfloat16)", [2, 3], 12)
        assert (value.data_ptr(), value.is_sparse_tensor(), value.is_tensor_sequence()) == (bits.ctypes.data, 0, 0)


def test_profiling_writes_a_chrome_trace(model, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = ort.InferenceSession(model.SerializeToString(), options)
    session.run(None, {"x": noise(3, 64)})
    with open(session.end_profiling()) as file:
        assert "MatMul" in {event["args"]["op_name"] for event in json.load(file)}
    assert session.end_profiling() == ""


def test_a_terminated_run_does_not_start(session):
    with pytest.raises(ArmnnException, match="terminate"):
        session.run(None, {"x": noise(1, 64)}, ort.RunOptions(terminate=True))


def test_an_asynchronous_run_reports_its_result_or_its_error(session):
    reports = queue.Queue()
    session.run_async(["y"], {"x": noise(1, 64)}, lambda *report: reports.put(report), "mine")
    results, *rest = reports.get(timeout=60)
    assert_close(results, [noise(1, 64) @ W])
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *report: reports.put(report), None)
    assert "missing" in reports.get(timeout=60)[2]


def test_a_binding_reads_and_writes_the_callers_memory(session):
    binding, x, y = session.io_binding(), noise(3, 64), np.zeros((3, 32), np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("same")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        assert_close([y, *binding.copy_outputs_to_cpu()], [x @ W, x, x @ W])
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    binding.bind_cpu_input("x", noise(4, 64))
    with pytest.raises(InvalidArgumentException, match=r"'y' has shape \[3, 32\], and cannot take \[4, 32\]"):
        session.run_with_iobinding(binding)


def test_one_value_may_be_both_an_input_and_an_output():
    session = session_of("(float[64, 64] x) => (float[64, 64] y) { y = Transpose(x) }")
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_shape_and_type([64, 64], np.float32)
    value.update_inplace(noise(64, 64))
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_close([value.numpy()], [noise(64, 64).T], 0)


def test_ort_values_go_in_and_come_out(session):
    (y,) = session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(noise(2, 64))})
    assert (y.shape(), y.data_type(), y.device_name(), y.is_tensor()) == ([2, 32], "tensor(float)", "cpu", True)
    assert_close([y.numpy()], [noise(2, 64) @ W])


def test_threads_run_one_session_on_their_own_shapes(session):
    def work(rows):
        assert_close(session.run(["y"], {"x": noise(rows, 64)}), [noise(rows, 64) @ W])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, [*range(1, 40)] * 5))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_its_parents_session(session):
    def work():
        assert_close(session.run(["y"], {"x": noise(300, 64)}), [noise(300, 64) @ W])

    work()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_pickled_session_needs_no_files_and_continues_its_random_stream(tmp_path):
    model = model_of("(float[n, 64] x) => (y, r) { y = MatMul(x, w) r = RandomNormalLike(x) }", w=W)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="data")
    session, feed = ort.InferenceSession(tmp_path / "m.onnx"), {"x": noise(2, 64)}
    session.run(None, feed)
    saved = pickle.dumps(session)
    (tmp_path / "data").unlink()
    assert_close(pickle.loads(saved).run(None, feed), session.run(None, feed), 0)


def test_the_standard_backend_runs_a_model_and_a_node(model):
    from armpy.onnx import backend

    assert_close(backend.prepare(model).run(noise(2, 64))[:1], [noise(2, 64) @ W])
    assert_close(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [noise(3)]), [-noise(3)])
    assert backend.is_compatible(model) and not backend.supports_device("CUDA")


def test_tflite_needs_no_onnx_and_its_absence_names_the_extra():
    script = "import sys; sys.modules['onnx'] = None; import armpy.tflite; print('fine'); import armpy.onnx"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.stdout == "fine\n" and "pip install 'armpy[onnx]'" in result.stderr
