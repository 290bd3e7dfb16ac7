"""Files, functions and graphs, whole and damaged."""

import pickle

import numpy as np
import pytest

from armpy.errors import ArmnnException, FileNotFoundException, ParseException

from .graphs import assert_agrees, assert_close, model_of, noise, onnx, ort, session_of

PRODUCT = "(float[2, 64] x) => (y) { y = MatMul(x, w) }"
LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def saved_with_data(folder, location):
    folder.mkdir()
    model = model_of(PRODUCT, w=noise(64, 32))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="data")
    model.graph.initializer[0].external_data[0].value = location
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_is_read_from_the_models_folder(tmp_path):
    path = saved_with_data(tmp_path / "model", "data")
    options = ort.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    for session in (ort.InferenceSession(path), ort.InferenceSession(path.read_bytes(), options)):
        assert_close(session.run(None, {"x": noise(2, 64)}), [noise(2, 64) @ noise(64, 32)])
    with pytest.raises(FileNotFoundException, match="must be given by its path"):
        ort.InferenceSession(path.read_bytes())


@pytest.mark.parametrize("location", ["missing", "../outside", "{}/outside", "link", "linked/outside"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    path = saved_with_data(tmp_path / "model", location.format(tmp_path))
    (path.parent / "data").rename(tmp_path / "outside")
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "linked").symlink_to(tmp_path)
    with pytest.raises(FileNotFoundException, match="tensor 'w' has its data in"):
        ort.InferenceSession(path)


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    path, snapshot = saved_with_data(tmp_path / "blobs", "weights"), tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(path)
    (snapshot / "weights").symlink_to(path.parent / "data")
    (y,) = ort.InferenceSession(snapshot / "model.onnx").run(None, {"x": noise(2, 64)})
    assert_close([y], [noise(2, 64) @ noise(64, 32)])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Split<num_outputs = 1000000000>(long)", "cannot have 1000000000 outputs"),
        ("parts = SplitToSequence(long) y = SequenceLength(parts)", "would make over"),
        ("y = RNN<hidden_size = 1, clip = 1.0>(long, x, x)", "would take over"),
        ('y = com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x, "", "", "", "", "", x)', "only its first 8"),
    ],
)
def test_an_operator_that_asks_for_too_much_is_refused(body, reason, monkeypatch):
    monkeypatch.setattr("armpy.rewrites.specialize.MAX_INLINED_OPERATORS", 100)
    with pytest.raises(ArmnnException, match=reason):
        session_of(f"(float[1, 1, 1] x) => (y) {{ long = Expand(x, shape) {body} }}", shape=[10**9, 1, 1])


def test_external_data_that_is_cut_short_is_refused(tmp_path):
    path = saved_with_data(tmp_path / "model", "data")
    (path.parent / "data").write_bytes(b"short")
    with pytest.raises(ArmnnException, match="tensor 'w'"):
        ort.InferenceSession(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundException, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")


def test_a_file_that_is_cut_short_anywhere_gets_an_error():
    whole = model_of(PRODUCT, w=noise(64, 32)).SerializeToString()
    last_needed = whole.rindex(b"com.microsoft") - 6
    for end in [*range(80), *range(last_needed - 80, last_needed)]:
        with pytest.raises(ParseException):
            ort.InferenceSession(whole[:end])


def test_a_changed_byte_gives_a_result_or_one_of_armpys_errors():
    text = """(float[n, 2, 4, 4] x) => (y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w) s = Shape(c)
        f = Flatten<axis = 1>(c) e = Elu<alpha = 0.5>(f) y = Reshape(e, s) }"""
    whole, rng = model_of(text, w=noise(1, 2, 3, 3)).SerializeToString(), np.random.default_rng(0)
    refused = 0
    for position in range(len(whole)):
        for byte in (0, 255, whole[position] ^ 1, rng.integers(256)):
            try:
                session = ort.InferenceSession(whole[:position] + bytes([byte]) + whole[position + 1 :])
                session.get_inputs(), session.get_outputs(), session.run(None, {"x": noise(1, 2, 4, 4)})
            except ArmnnException:
                refused += 1
    assert refused > len(whole)


def test_every_unknown_operator_is_listed_with_its_domain_and_opset():
    text = f"""(float[2] x, bool c) => (y) {{
        a = Frobnicate(x) b = local.Known(a)
        y = If<then_branch = t () => (r) {{ r = com.microsoft.Twiddle(b) }},
               else_branch = e () => (r) {{ r = Neg(b) }}>(c) }}
        {LOCAL} Known (x) => (y) {{ y = local.Unknown(x) }}"""
    with pytest.raises(ParseException) as caught:
        session_of(text)
    assert str(caught.value).endswith(
        "'Frobnicate' of 'ai.onnx', opset 21; 'Twiddle' of 'com.microsoft', opset 1; 'Unknown' of 'local', opset 1"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "no node gives tensor 'z'"),
        ("a = Relu(y) y = Relu(a)", "cycle"),
        ("y = Relu<slope = 1.0>(x)", "no attribute 'slope'"),
        ("y = Flatten<axis = 1.0>(x)", "axis must be of type INT"),
        ("y = Add(x)", "needs input 1"),
        ("y = Cast(x)", "needs the attribute to"),
        ("y = IsNaN(x)", r"declared tensor\(float\), and is tensor\(bool\)"),
        ("y = Transpose<perm = [0, 0]>(x)", r"operator Transpose #0 with inputs float32\[2\]"),
    ],
)
def test_a_node_that_is_wrong_is_refused_with_the_cause(body, message):
    with pytest.raises(ArmnnException, match=message):
        session_of(f"(float[2] x) => (float[2] y) {{ {body} }}")


def test_an_opset_from_the_future_is_refused():
    with pytest.raises(ParseException, match="opset 99"):
        session_of("(float[2] x) => (y) { y = Relu(x) }", opset=99)


def test_nodes_may_come_in_any_order():
    assert_agrees(model_of("(float[2] x) => (y) { y = Add(a, b) b = Exp(a) a = Neg(x) }"), {"x": noise(2)})


def test_local_functions_take_attributes_defaults_and_each_other():
    text = f"""(float[n] x) => (y, z) {{ y = local.Twice<slope = 0.5>(x) z = local.Twice(x) }}
        {LOCAL} Twice <slope: float = 0.25> (x) => (y) {{ a = local.Once<s: float = @slope>(x) y = local.Once(a) }}
        {LOCAL} Once <s> (x) => (y) {{ y = LeakyRelu<alpha: float = @s>(x) }}"""
    x = noise(9)
    assert_close(session_of(text).run(None, {"x": x}), [np.where(x < 0, x * a * 0.01, x) for a in (0.5, 0.25)])


def test_functions_that_recurse_or_multiply_without_end_are_refused(monkeypatch):
    monkeypatch.setattr("armpy.onnx.reader.MAX_INLINED_OPERATORS", 500)
    with pytest.raises(ParseException, match="calls itself"):
        session_of(f"(float[2] x) => (y) {{ y = local.F(x) }} {LOCAL} F (x) => (y) {{ y = local.F(x) }}")
    levels = [f"{LOCAL} F{n} (x) => (y) {{ a = local.F{n + 1}(x) y = local.F{n + 1}(a) }}" for n in range(25)]
    last = f"{LOCAL} F25 (x) => (y) {{ y = Neg(x) }}"
    with pytest.raises(ParseException, match="expand to over 500 nodes"):
        session_of(" ".join(["(float[2] x) => (y) { y = local.F0(x) }", *levels, last]))


@pytest.mark.parametrize("dims", [[1 << 40], [-1], [1] * 17, [5]])
def test_a_tensor_whose_shape_is_not_its_datas_is_refused(dims):
    model = model_of("(float[2] x) => (y) { y = Add(x, w) }", w=noise(1))
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ParseException, match="tensor 'w'"):
        ort.InferenceSession(model.SerializeToString())


def test_a_sparse_initializer_is_made_dense_within_the_limit():
    def with_shape(*dims):
        model = model_of("(float[1] x) => (y) { y = Add(x, w) }")
        parts = onnx.numpy_helper.from_array(noise(2), "w"), onnx.numpy_helper.from_array(np.array([[0, 1], [1, 2]]))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, dims))
        return model

    assert_agrees(with_shape(2, 3), {"x": noise(1)})
    with pytest.raises(ParseException, match="times the file's size"):
        ort.InferenceSession(with_shape(1 << 14, 1 << 14).SerializeToString())


def test_float16_is_computed_in_float32_and_rounded_where_the_model_casts():
    text = """(float16[n, 64] x, float[1] f) => (float16[n, 32] y, float[1] g) {
        p = MatMul(x, w) y = Tanh(p) h = Cast<to = 10>(f) g = Cast<to = 1>(h) }"""
    x, w = noise(3, 64, dtype="f2"), noise(64, 32, dtype="f2")
    got = session_of(text, w=w).run(None, {"x": x, "f": noise(1)})
    assert_close(got[:1], [np.tanh(x.astype(float) @ w).astype("f2")], 1e-3)
    assert_close(got[1:], [noise(1).astype("f2").astype("f4")], 0)


def test_the_weights_of_a_convolution_serve_other_operators_too(backend):
    text = """(float[1, 32, 9] x, float[32, 32, 3] z, int64[2] i) => (y, t, sum, rows, w) {
        y = Conv(x, w) t = ConvTranspose(x, w) sum = Add(z, w) rows = Gather(w, i) }"""
    feed = {"x": noise(1, 32, 9), "z": noise(32, 32, 3, seed=1), "i": np.array([5, -1])}
    session = assert_agrees(model_of(text, w=noise(32, 32, 3)), feed, backend=backend)
    assert_close(pickle.loads(pickle.dumps(session)).run(None, feed), session.run(None, feed), 0)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    "convolution",
    [
        "real = DequantizeLinear(w, s) y = Conv(x, real)",
        "real = DequantizeLinear<axis = 0>(w, scales) y = Conv(x, real)",
        "real = DequantizeLinear<axis = 1>(w, scales) y = ConvTranspose(x, real)",
        "sums = ConvInteger(q, w) y = Cast<to = 1>(sums)",
        "y = QLinearConv(q, s, zero, w, s, weight_zero, step, zero)",
    ],
)
def test_integer_weights_are_reordered_where_they_lie(backend, convolution, dtype):
    text = f"""(float[1, 48, 9] x, uint8[1, 48, 9] q, int64[2] i) => (y, rows, w) {{
        {convolution} rows = Gather(w, i) }}"""
    weights = np.random.default_rng(0).integers(0, 64, (48, 48, 3)).astype(dtype)
    scales = {"s": np.float32(0.01), "step": np.float32(0.1), "scales": np.linspace(0.01, 0.02, 48, dtype="f4")}
    model = model_of(text, w=weights, **scales, zero=np.uint8(0), weight_zero=np.zeros((), dtype))
    feed = {"x": noise(1, 48, 9), "q": weights[:9, :, 0].T[None].astype("u1"), "i": np.array([5, -1])}
    assert_agrees(model, feed, backend=backend, steps=int("QLinear" in convolution))
    file = ort.files.ModelFile(model.SerializeToString())
    stored = next(array for tensor, array in file.initializers() if tensor.name == "w")
    assert np.moveaxis(stored, 0 if "ConvTranspose" in convolution else 1, -1).flags.c_contiguous
