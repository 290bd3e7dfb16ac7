"""Arm NN's own format."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armpy as ann
from armpy.armnn import reader, schema
from armpy.armnn.serializer import expressible, serialized
from armpy.armnn.writer import graph_table
from armpy.conformance.calls import layer_cases, tensor
from armpy.conformance.compare import open_in_litert, run
from armpy.conformance.contract import compare
from armpy.conformance.routes import build
from armpy.flatbuffer.fields import parsed
from armpy.flatbuffer.reader import FlatBuffer
from armpy.flatbuffer.writer import Table, packed

from .networks import Builder, read, results, some_of_each

RNG = np.random.default_rng(0)
NOT_IN_THE_SCHEMA = "m_InputIntermediateScale|this one wraps"


def floats(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def depthwise(weights=None):
    net = Builder()
    x = net.input("image", (1, 5, 5, 3))
    descriptor = ann.DepthwiseConvolution2dDescriptor(m_DataLayout=ann.DataLayout.NHWC)
    if weights is None:
        return net.output("y", net.add("DepthwiseConvolution2d", [x, net.input("weights", (1, 2, 2, 6))], descriptor))
    return net.output("y", net.add("DepthwiseConvolution2d", [x], descriptor, tensor(weights)))


def versions(content):
    file = FlatBuffer(memoryview(content))
    return tuple(file.rows([file.root(schema.GRAPH)["versions"]], schema.VERSIONS)[0].values())


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["as built", "rewritten"])
@pytest.mark.parametrize("case", some_of_each(layer_cases(), 7), ids=lambda case: case.name)
def test_a_layer_comes_back_with_its_oracles_results(case, is_rewritten):
    call = case.call()
    network, layer = build(call)
    arrays = [given.array for given in call.inputs if not given.info.IsConstant()]
    if is_rewritten and layer.type in ("Switch", "Merge"):
        with pytest.raises(ann.UnimplementedException, match="control flow"):
            serialized(network, {0: arrays[0].shape})
        return
    try:
        content = serialized(network, {0: arrays[0].shape} if is_rewritten and arrays else None).content
    except ann.UnimplementedException as error:
        assert re.search(NOT_IN_THE_SCHEMA, str(error))
        return
    for got, want in zip(results(read(content), arrays), call.expected, strict=True):
        compare(call, got, want.array, bool(want.info.to_value().quantization), "an output")


@pytest.mark.parametrize(
    "name", ["blazeface_mlkit_v1", "ssd_slim_120x160x1_v1_int8", "tiny_kws_int8", "tiny_resnet8_f32"]
)
def test_arm_nns_own_files_agree_with_litert(shared, name):
    content = next(shared.glob(f"models/*/{name}.tflite")).read_bytes()
    theirs = open_in_litert(content)
    (source,), rng = theirs.get_input_details(), np.random.default_rng(1)
    x = (rng.random(source["shape"]) * (1 if source["dtype"] == np.float32 else 127)).astype(source["dtype"])
    deserializer = ann.IDeserializer()
    network = deserializer.CreateNetworkFromBinary(shared / "armnn" / "files" / f"{name}.armnn")
    names = [layer.name for layer in network.layers if layer.type == "Output"]
    expected = dict(zip((detail["name"] for detail in theirs.get_output_details()), run(theirs, [x]), strict=True))
    assert deserializer.GetNetworkInputBindingInfo(0, source["name"])[1].GetShape() == x.shape
    for again in (network, read(serialized(network).content), ann.ITfLiteParser().CreateNetworkFromBinary(content)):
        for got, want in zip(results(again, [x]), map(expected.get, names), strict=True):
            np.testing.assert_allclose(got, want.astype(float), 0, 1e-4 * abs(want).max() if x.itemsize > 1 else 1)


def test_the_tables_are_the_schemas(shared):
    text = re.sub("//.*", "", (shared / "armnn" / "files" / "ArmnnSchema.fbs").read_text())
    bodies = dict(re.findall(r"(?:table|enum|union) (\w+)[^{]*{([^}]*)}", text))
    members = {name: re.findall(r"([A-Za-z]\w*)", body) for name, body in bodies.items()}
    codes = {"uint": "I", "int": "i", "float": "f", "bool": "?", "[uint]": "[I]", "[int]": "[i]", "[UintVector]": "[t]"}

    def fields(table):
        return re.findall(r"(\w+):([\w\[\]]+)\s*(?:= ([^;]+))?;", bodies[table])

    assert [f"{table.name}Layer" for table in schema.BY_TAG.values()] == members["Layer"]
    for kind, ours in schema.ENUMS.items():
        assert [member.name for member in ours] == members[kind.__name__]
    for table in schema.BY_TAG.values():
        assert members["LayerType"][table.layer_type] == table.name
        parts = {name: kind for name, kind, _ in fields(f"{table.name}Layer")}
        assert [field.name.replace("params", "inputParams") for field in parsed(table.fields)] == list(parts)
        theirs = [name.lower() for name, *_ in fields(parts["inputParams"])] if table.params else []
        assert [field.name[2:].lower() for field in parsed(table.params)] == theirs
        described = fields(parts["descriptor"]) if table.descriptor and table.name != "Splitter" else []
        for ours, (name, kind, default) in zip(parsed(table.descriptor), described, strict=bool(described)):
            assert ours.kind == codes.get(kind, "b") or name == "targetShape"
            assert name.lower().endswith(ours.name.removeprefix("m_").lower()[-3:]) or name == "numViews"
            number = members[kind].index(default) if default and kind in members else default or 0
            assert (ours.default or 0) == np.float32({"true": 1, "false": 0}.get(number, number))


def test_a_built_network_keeps_its_layers_names_and_bindings(tmp_path):
    net = Builder()
    x, y = net.input("x", (-1, 4), ann.DataType.QAsymmU8, 0.5, 3), net.input("y\x1b", (), ann.DataType.QAsymmU8, 2.0)
    descriptor = ann.ElementwiseBinaryDescriptor(ann.BinaryOperation.SqDiff)
    total = net.add("ElementwiseBinary", [x, y], descriptor, info=x.GetTensorInfo(), name="é")
    net.output("first", total)
    network, serializer, deserializer = net.output("second", y), ann.ISerializer(), ann.IDeserializer()
    serializer.Serialize(network)
    stream = io.BytesIO()
    assert serializer.SaveSerializedToStream(stream)
    serializer.SaveSerializedToStream(path := tmp_path / "model.armnn")
    for source in (path, str(path), stream.getvalue(), bytearray(stream.getvalue()), io.BytesIO(stream.getvalue())):
        again = deserializer.CreateNetworkFromBinary(source)
        described = [[(each.type, each.name, each.GetParameters()) for each in n.layers] for n in (again, network)]
        assert described[0] == described[1]
        assert deserializer.GetNetworkInputBindingInfo(0, "x") == (7, x.GetTensorInfo())
        assert deserializer.GetNetworkOutputBindingInfo(0, "second") == (2, y.GetTensorInfo())
    with pytest.raises(ann.ParseException, match=r"no input named 'first'; it has \['x'"):
        deserializer.GetNetworkInputBindingInfo(0, "first")


def test_constant_weights_take_the_form_that_every_version_reads():
    x, weights = floats(1, 5, 5, 3), floats(1, 2, 2, 6)
    held, fed = serialized(depthwise(weights)).content, serialized(depthwise()).content
    assert (versions(held), versions(fed)) == ((1, 0, 0), (1, 1, 1))
    assert weights.reshape(2, 2, 3, 2).transpose(3, 2, 0, 1).tobytes() in held
    np.testing.assert_array_equal(results(read(held), [x]), results(read(fed), [x, weights]))


def test_the_first_files_list_their_inputs_by_index():
    table = graph_table(expressible(depthwise()))
    table.values["versions"].values["binding_ids"] = 0
    table.values.update(input_ids=[1, 0], output_ids=[3])
    network = read(packed(table, schema.IDENTIFIER))
    assert [(each.name, each.GetParameters().m_BindingId) for each in network.layers[:2]] == [
        ("weights", 8),
        ("image", 7),
    ]


@pytest.mark.parametrize(("name", "expected"), [("Abs", [4, 0.25]), ("Rsqrt", [0.5, 2])])
def test_a_deprecated_layer_is_read_as_its_successor(name, expected):
    net = Builder()
    table = graph_table(expressible(net.output("y", net.add("Floor", [net.input("x", (2,))]))))
    table.values["layers"][1].values["tag"] = next(tag for tag, each in schema.BY_TAG.items() if each.name == name)
    assert results(read(packed(table, schema.IDENTIFIER)), [np.float32([4, 0.25])])[0].tolist() == expected


def test_a_convolution_with_groups_is_split_since_arm_nn_has_none():
    net, x = Builder(), floats(1, 4, 5, 5)
    network = net.output(
        "y",
        net.add("Convolution2d", [net.input("x", x.shape)], ann.Convolution2dDescriptor(), tensor(floats(6, 2, 3, 3))),
    )
    again = read(serialized(network).content)
    assert [layer.type for layer in again.layers].count("Convolution2d") == 2
    np.testing.assert_allclose(results(again, [x]), results(network, [x]), atol=1e-5)


def test_layers_that_the_format_lacks_are_listed_in_one_error(m, tmp_path):
    x = m.input((4, 4))
    m.op("TOPK_V2", [m.op("CUMSUM", [x, 0]), 2], ["float32", "int32"])
    m.op("WHERE", [x], "int64")
    serializer = ann.ISerializer()
    with pytest.raises(ann.UnimplementedException, match=r"Where 'WHERE #2'.*CumulativeSum 'CUMSUM #0'.*TopK"):
        serializer.Serialize(ann.ITfLiteParser().CreateNetworkFromBinary(m.build()))
    with pytest.raises(ann.InvalidArgumentException, match="call Serialize first"):
        serializer.SaveSerializedToStream(tmp_path / "model.armnn")
    assert not list(tmp_path.iterdir())


def part(table, *path):
    for key in path:
        table = (table.values if isinstance(table, Table) else table)[key]
    return table.values


WEIGHTED = ("layers", 1, "layer")
DAMAGE = {
    "of kind 200": (("layers", 1), {"tag": 200}),
    "feature versions": (("versions",), {"weights_layout": 2}),
    "does not name each Input": ((), {"input_ids": [7, 7]}),
    "has no descriptor": (WEIGHTED, {"descriptor": None}),
    "no DataLayout of the schema": ((*WEIGHTED, "descriptor"), {"m_DataLayout": 9}),
    r"\(0, 1\) input and output slots": ((*WEIGHTED, "base"), {"inputs": []}),
    "earlier layer has its index": ((*WEIGHTED, "base"), {"index": 0}),
    "output 5 of layer 0, and there is none": ((*WEIGHTED, "base", "inputs", 0), {"connection": 5 << 32}),
    "is not connected": ((*WEIGHTED, "base", "inputs", 0), {"connection": None}),
    "not numbered from 0": ((*WEIGHTED, "base", "inputs", 0), {"index": 1}),
    "has 4 bytes": ((*WEIGHTED, "weights", "data"), {"data": [1]}),
    "type 50 is unknown": ((*WEIGHTED, "weights", "info"), {"type": 50}),
    "past the limit of 16": ((*WEIGHTED, "weights", "info"), {"dimensions": [1] * 17}),
    "past the limit of 4294967296 bytes": ((*WEIGHTED, "weights", "info"), {"dimensions": [1 << 31] * 2}),
    "5 scales do not fit": ((*WEIGHTED, "weights", "info"), {"scales": [1] * 5}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused_with_the_cause(cause):
    table, (path, fields) = graph_table(expressible(depthwise(floats(1, 2, 2, 6)))), DAMAGE[cause]
    part(table, *path).update(fields)
    with pytest.raises(ann.ParseException, match=cause):
        read(packed(table, schema.IDENTIFIER))


def test_a_file_that_is_cut_short_or_of_another_format_is_refused(m, monkeypatch):
    content = serialized(depthwise(floats(1, 2, 2, 6))).content
    for length in range(0, len(content) - 8, 7):
        with pytest.raises(ann.ParseException):
            read(content[:length])
    with pytest.raises(ann.ParseException, match="this is a TFLite model"):
        read(m.build())
    monkeypatch.setattr(reader, "MAX_OPERATORS", 2)
    with pytest.raises(ann.ParseException, match="it has 3 layers"):
        read(content)


@pytest.mark.wide
def test_300_damaged_files_run_or_are_refused():
    tool = Path(__file__).parents[2] / "tools" / "fuzz_models.py"
    command = [sys.executable, tool, "--format", "armnn", "--count", "300"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert min(json.loads(result.stdout).values()) > 50
