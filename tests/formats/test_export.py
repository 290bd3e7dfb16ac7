"""Export to .tflite, with LiteRT running the result."""

import io
import re
import zipfile

import numpy as np
import pytest

import armpy as ann
from armpy.conformance.calls import layer_cases, tensor
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import check_interpreter, open_in_armpy, open_in_litert, run
from armpy.conformance.contract import compare
from armpy.conformance.routes import build
from armpy.tflite import export
from armpy.tflite.exporter.models import rewritten
from armpy.tflite.reader import Model

from .networks import Builder, in_litert, results, some_of_each

RNG = np.random.default_rng(0)
REFUSED = "adjoint|Lstm 'layer' .the format has no such layer|its axes are computed|control flow"
RELU = ann.ActivationDescriptor(ann.ActivationFunction.ReLu)


def floats(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def codes(content):
    return [op.code for op in Model(content).subgraph(0).operators]


def padding(amount):
    return dict.fromkeys(("m_PadLeft", "m_PadRight", "m_PadTop", "m_PadBottom"), amount)


def channels_first_cnn(shape=(1, 3, 8, 8)):
    net, descriptor = Builder(), ann.Convolution2dDescriptor(m_BiasEnabled=True, **padding(1))
    x = net.add("Convolution2d", [net.input("image", shape)], descriptor, tensor(floats(4, 3, 3, 3)), tensor(floats(4)))
    statistics = [tensor(floats(4) + 2) for _ in range(4)]
    x = net.add(
        "Activation", [net.add("BatchNormalization", [x], ann.BatchNormalizationDescriptor(), *statistics)], RELU
    )
    y = net.add("Convolution2d", [x], descriptor, tensor(floats(4, 4, 3, 3)), tensor(floats(4)))
    y = net.add("Activation", [net.add("Addition", [x, y])], RELU)
    pool = ann.Pooling2dDescriptor(m_PoolWidth=3, m_PoolHeight=3, m_StrideX=2, m_StrideY=2, **padding(1))
    return net.output("features", net.add("Pooling2d", [y], pool))


@pytest.mark.parametrize("case", some_of_each(layer_cases(), 7), ids=lambda case: case.name)
def test_a_layer_gives_its_oracles_results_in_litert(case):
    call = case.call()
    arrays = [given.array for given in call.inputs if not given.info.IsConstant()]
    try:
        content = export(build(call)[0])
    except ann.UnimplementedException as error:
        assert re.search(REFUSED, str(error))
        return
    # LiteRT's Python has no bfloat16, its clamps lose NaN, and it leaves unused detections unwritten.
    in_armpy = "bfloat16" in case.name or case.name.startswith(("detection", "conversion.cast_to_float16"))
    for kernels in ("builtin", "xnnpack"):
        found = run(open_in_armpy(content), arrays) if in_armpy else in_litert(content, arrays, kernels)
        for got, want in zip(found, call.expected, strict=True):
            compare(call, got, want.array, bool(want.info.to_value().quantization), f"an output of {kernels}")


@pytest.mark.parametrize("case", some_of_each(operator_cases(), 13), ids=lambda case: case.name)
def test_a_model_that_is_written_again_keeps_its_results(case):
    model = case.model()
    model.patterns, content = (), model.build()
    first = [x.shape for x in model.feeds()[0]]
    if any([x.shape for x in feed] != first for feed in model.feeds()) or model.tolerance == "recurrent":
        model.tolerance = "type" if model.tolerance == "recurrent" else model.tolerance
        model.runs = 1
        for x in model.inputs:
            del x.samples[1:]
    again = rewritten(Model(content), dict(enumerate(first)), False).content
    kernels = "xnnpack" if "blockwise" in case.name else model.kernels
    check_interpreter(model, content, open_in_armpy(again) if model.oracle else open_in_litert(again, kernels))


def test_a_channels_first_network_has_transposes_only_at_its_edges():
    network, x = channels_first_cnn(), floats(1, 3, 8, 8)
    (want,), inner = results(network, [x]), ["CONV_2D", "CONV_2D", "ADD", "PAD", "MAX_POOL_2D"]
    kept, moved = export(network), export(network, channels_last=True)
    assert codes(kept) == ["TRANSPOSE", *inner, "TRANSPOSE"]
    np.testing.assert_allclose(in_litert(kept, [x])[0], want, atol=1e-5)
    assert codes(moved) == inner
    np.testing.assert_allclose(in_litert(moved, [x.transpose(0, 2, 3, 1)])[0], want.transpose(0, 2, 3, 1), atol=1e-5)
    assert export(ann.ITfLiteParser().CreateNetworkFromBinary(moved), channels_last=True) == export(
        ann.ITfLiteParser().CreateNetworkFromBinary(moved)
    )
    assert codes(rewritten(Model(kept), None, True).content) == inner


def test_inputs_and_outputs_keep_their_names_order_and_types():
    net = Builder()
    z, unused = net.input("z", (2,), ann.DataType.QAsymmU8, 0.5, 3), net.input("a", (), ann.DataType.Signed64)
    real = net.add("Dequantize", [z])
    for name, slot in [("real", real), ("copy", z), ("again", real), ("", net.add("Constant", [], tensor([1.5])))]:
        network = net.output(name, slot)
    interpreter = open_in_litert(export(network))
    found = [(d["name"], d["dtype"], d["quantization"]) for d in interpreter.get_input_details()]
    assert found == [(z.owner.name, np.uint8, (0.5, 3)), (unused.owner.name, np.int64, (0, 0))]
    assert [d["name"] for d in interpreter.get_output_details()] == ["real", "copy", "again", "output_0"]
    named = interpreter.get_signature_runner()(z=np.uint8([3, 7]), a=np.array(0))
    np.testing.assert_equal(named, {"real": [0, 2], "copy": [3, 7], "again": [0, 2], "output_0": [1.5]})


def test_open_dimensions_are_fixed_by_shapes():
    network = channels_first_cnn((-1, 3, -1, -1))
    with pytest.raises(ann.InvalidArgumentException, match=r"'image' has the shape \[-1, 3, -1, -1\]"):
        export(network)
    with pytest.raises(ann.InvalidArgumentException, match="no input 'picture'"):
        export(network, shapes={"picture": (1,)})
    x = floats(2, 3, 5, 6)
    np.testing.assert_allclose(
        in_litert(export(network, shapes={"image": x.shape}), [x]), results(network, [x]), atol=1e-5
    )
    assert open_in_litert(export(channels_first_cnn((-1, 3, 8, 8)))).get_input_details()[0]["shape"][0] == 1


def test_uint8_with_a_scale_for_each_channel_runs_in_int8_inside():
    net, descriptor = Builder(), ann.Convolution2dDescriptor(m_DataLayout=ann.DataLayout.NHWC)
    info = ann.TensorInfo((1, 4, 4, 3), ann.DataType.QAsymmU8, 0.02, 120)
    x = net.input("x", info)
    for _ in range(2):
        weights = tensor(RNG.integers(-127, 128, (3, 1, 1, 3), np.int8), [0.004, 0.003, 0.005], axis=0)
        x = net.add("Activation", [net.add("Convolution2d", [x], descriptor, weights, info=info)], RELU)
    network, arrays = net.output("y", x), [RNG.integers(0, 256, (1, 4, 4, 3), np.uint8)]
    content = export(network)
    assert codes(content) == ["QUANTIZE", "CONV_2D", "CONV_2D", "QUANTIZE"]
    np.testing.assert_allclose(in_litert(content, arrays), np.array(results(network, arrays), int), atol=1)


def test_layers_that_cannot_be_written_are_listed_and_no_file_is_left(tmp_path):
    net = Builder()
    x = net.input("x", (2, 2))
    y = net.add("BatchMatMul", [x, x], ann.BatchMatMulDescriptor(m_AdjointX=True), name="adjugate")
    network = net.output("y", net.add("StandIn", [y], ann.StandInDescriptor(1, 1), info=x.GetTensorInfo(), name="mine"))
    with pytest.raises(ann.UnimplementedException, match=r"BatchMatMul 'adjugate' \(.*StandIn 'mine' \("):
        export(network, tmp_path / "model.tflite")
    with pytest.raises(ann.FileNotFoundException, match="cannot write"):
        export(channels_first_cnn(), tmp_path / "absent" / "model.tflite")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        *("bench/tiny_kws_int8", "bench/dtln_f32", "zoo/blazeface_mlkit_v1", "zoo/keyword_scrambled"),
        *("zoo/trained_lstm_int8", "zoo/lyra_lyragan", "zoo/toy_model_with_kv_cache_multi_signature"),
        "zoo/mobilenet_v1_0.25_224_1_metadata_1",
    ],
)
def test_real_models_keep_their_results_signatures_and_labels(shared, name):
    content = (shared / "models" / f"{name}.tflite").read_bytes()
    again = rewritten(Model(content), None, False).content
    old, new = open_in_litert(content, "xnnpack"), open_in_litert(again, "xnnpack")
    assert new.get_signature_list() == old.get_signature_list()
    for before, after in zip(*([*it.get_input_details(), *it.get_output_details()] for it in (old, new)), strict=True):
        np.testing.assert_equal(after | {"index": 0}, before | {"index": 0})
    for _ in range(2):
        arrays = [(RNG.random(d["shape"]) * 2).astype(d["dtype"]) for d in old.get_input_details()]
        for got, want in zip(run(new, arrays), run(old, arrays), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-5 * np.abs(want).max())
    if "metadata" in name:
        assert zipfile.ZipFile(io.BytesIO(again)).read("labels.txt") == zipfile.ZipFile(io.BytesIO(content)).read(
            "labels.txt"
        )
