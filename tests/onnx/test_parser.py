"""Arm NN's IOnnxParser."""

import io

import pytest

import armpy as ann

from .graphs import assert_close, model_of, noise, peer_of

MODEL = model_of(
    """(float[N, 3, H, 6] image, float[4] bias) => (float[N, 4, A, B] features, int64[2, K] places) {
        sums = Conv(image, weights, bias)
        features = Relu(sums)
        pooled = ReduceMax<keepdims = 0>(sums, axes)
        places = NonZero(pooled)
    }""",
    weights=noise(4, 3, 3, 3),
    axes=[2, 3],
)
SHAPES = {"image": ann.TensorShape([2, 3, 5, 6])}


def run(parser, network, *images, backends=("CpuAcc", "CpuRef")):
    runtime = ann.IRuntime()
    number, _ = runtime.LoadNetwork(ann.Optimize(network, list(backends), runtime.GetDeviceSpec())[0])
    inputs = list(map(parser.GetNetworkInputBindingInfo, ("image", "bias")))
    for image in images:
        outputs = ann.make_output_tensors(list(map(parser.GetNetworkOutputBindingInfo, ("features", "places"))))
        runtime.EnqueueWorkload(number, ann.make_input_tensors(inputs, [image, noise(4)]), outputs)
        wanted = peer_of(MODEL).run(None, {"image": image, "bias": noise(4)})
        assert_close(ann.workload_tensors_to_ndarray(outputs), wanted)


def test_input_shapes_fix_the_bindings(backend):
    parser = ann.IOnnxParser()
    network = parser.CreateNetworkFromBinary(MODEL.SerializeToString(), SHAPES)
    assert parser.GetNetworkInputBindingInfo("bias") == (1, ann.TensorInfo([4]))
    assert parser.GetNetworkInputBindingInfo("image") == (0, ann.TensorInfo([2, 3, 5, 6]))
    assert parser.GetNetworkOutputBindingInfo("features") == (0, ann.TensorInfo([2, 4, 3, 4]))
    assert parser.GetNetworkOutputBindingInfo("places") == (1, ann.TensorInfo([2, -1], ann.DataType.Signed64))
    run(parser, network, noise(2, 3, 5, 6), backends=[backend, "CpuRef"])


def test_a_size_that_stays_free_may_change_by_call():
    parser = ann.IOnnxParser()
    network = parser.CreateNetworkFromBinary(MODEL.SerializeToString())
    assert parser.GetNetworkInputBindingInfo("image")[1].GetShape() == [-1, 3, -1, 6]
    run(parser, network, noise(2, 3, 5, 6), noise(1, 3, 9, 6))


def test_files_and_text_are_parsed(tmp_path):
    (tmp_path / "binary").write_bytes(MODEL.SerializeToString())
    (tmp_path / "text").write_text(str(MODEL))
    parser = ann.IOnnxParser()
    for create, source in (
        (parser.CreateNetworkFromBinaryFile, tmp_path / "binary"),
        (parser.CreateNetworkFromTextFile, tmp_path / "text"),
        (parser.CreateNetworkFromString, str(MODEL)),
    ):
        run(parser, create(source, SHAPES), noise(2, 3, 5, 6))


def test_a_parsed_network_is_serialized():
    model = model_of("(float[1, 3, 5, 6] x) => (y) { y = Conv(x, weights) }", weights=noise(4, 3, 3, 3))
    serializer, reader = ann.ISerializer(), ann.IDeserializer()
    serializer.Serialize(ann.IOnnxParser().CreateNetworkFromBinary(model.SerializeToString()))
    serializer.SaveSerializedToStream(stream := io.BytesIO())
    runtime = ann.IRuntime()
    number, _ = runtime.LoadNetwork(ann.Optimize(reader.CreateNetworkFromBinary(stream.getvalue()))[0])
    outputs = ann.make_output_tensors([(0, ann.TensorInfo())])
    runtime.EnqueueWorkload(number, [(0, noise(1, 3, 5, 6))], outputs)
    assert_close(ann.workload_tensors_to_ndarray(outputs), peer_of(model).run(None, {"x": noise(1, 3, 5, 6)}))


@pytest.mark.parametrize(
    ("shapes", "problem"),
    [
        ({"picture": [1]}, "no input named 'picture'"),
        ({"image": [1, 4, 5, 6]}, r"cannot be \[1, 4, 5, 6\]"),
        ({"image": [1, 3, 0, 6]}, "not valid.*Conv"),
    ],
)
def test_a_wrong_shape_is_refused(shapes, problem):
    parser = ann.IOnnxParser()
    parser.CreateNetworkFromBinary(MODEL.SerializeToString())
    with pytest.raises(ann.ParseException, match=problem):
        parser.CreateNetworkFromBinary(MODEL.SerializeToString(), shapes)
    with pytest.raises(ann.ParseException, match="no model has been parsed"):
        parser.GetNetworkInputBindingInfo("image")


def test_wrong_names_files_and_text_are_refused(tmp_path):
    parser = ann.IOnnxParser()
    with pytest.raises(ann.FileNotFoundException):
        parser.CreateNetworkFromBinaryFile(tmp_path / "none.onnx")
    for text in ("graph { nodes", b"\xff"):
        with pytest.raises(ann.ParseException, match="no ONNX model"):
            parser.CreateNetworkFromString(text)
    parser.CreateNetworkFromBinary(MODEL.SerializeToString())
    with pytest.raises(ann.ParseException, match="no output named 'image'"):
        parser.GetNetworkOutputBindingInfo("image")
