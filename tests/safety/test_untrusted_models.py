"""A damaged or hostile file gets a clear error, in bounded time and memory."""

import tracemalloc

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.compare import check
from armpy.errors import FileNotFoundException, LayerValidationException, ParseException
from armpy.tflite import Interpreter, ITfLiteParser, reader

from ..litert_schema import pack, unpacked


def chain(length):
    m = ModelBuilder()
    x = m.input((2, 3), "qint8")
    for _ in range(length):
        x = m.op("ADD", [x, m.constant((3,), "qint8")])
    return m


def assert_refused(content, cause):
    with pytest.raises(ParseException, match=cause):
        ITfLiteParser().CreateNetworkFromBinary(content)
    with pytest.raises(ValueError, match=cause):
        Interpreter(model_content=content).allocate_tensors()


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "not a regular file"), ("\0", "null")])
def test_a_path_that_is_no_file_is_named(tmp_path, name, cause):
    with pytest.raises(FileNotFoundException, match=f"{tmp_path.name}.*{cause}"):
        ITfLiteParser().CreateNetworkFromBinaryFile(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        Interpreter(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"abc", "cut short"), (b"\x89PNG" * 9, "not a TFLite")]
)
def test_other_files_are_refused(content, cause):
    assert_refused(content, cause)


def test_a_file_cut_anywhere_is_refused():
    content = chain(1).build()
    for size in range(1, len(content) - 3, 3):
        assert_refused(content[:size], "cut short")


def change(path, **fields):
    def apply(model):
        target = model
        for step in path:
            target = target[step] if isinstance(step, int) else getattr(target, step)
        for name, value in fields.items():
            setattr(target, name, value)

    return apply


GRAPH = ("subgraphs", 0)
OPERATOR, INPUT, CONSTANT = (*GRAPH, "operators", 0), (*GRAPH, "tensors", 0), (*GRAPH, "tensors", 1)
NO_ENTRIES = schema.DimensionMetadataT(1, 0, 1, schema.Int32VectorT([0, 0]), 1, schema.Int32VectorT([]))
STRAY_ENTRY = schema.DimensionMetadataT(1, 0, 1, schema.Int32VectorT([0, 1]), 1, schema.Int32VectorT([3]))
DAMAGE = {
    "schema version is 2": change((), version=2),
    "no subgraph": change((), subgraphs=[]),
    "names tensor 7": change((), signatureDefs=[schema.SignatureDefT([schema.TensorMapT("x", 7)], [], "key")]),
    "names tensor 9": change(GRAPH, outputs=[9]),
    "names tensor -2": change(OPERATOR, inputs=[0, -2]),
    "names tensor -1": change(OPERATOR, outputs=[-1]),
    "operator code 5": change(OPERATOR, opcodeIndex=5),
    "read before it is written": change(OPERATOR, inputs=[0, 2]),
    "BUILTIN 5000": change(("operatorCodes", 0), builtinCode=5000),
    "type 99": change(INPUT, type=99),
    "negative dimension": change(INPUT, shape=[-3]),
    "rank is past the limit": change(INPUT, shape=[1] * 17),
    r"limit of \d+ bytes": change(INPUT, shape=[1 << 30, 1 << 30]),
    "buffer 8": change(CONSTANT, buffer=8),
    "holds 3 elements, and its shape needs 4": change(CONSTANT, shape=[4]),
    "other files": change(CONSTANT, externalBuffer=1),
    "2 scales do not fit": change((*CONSTANT, "quantization"), scale=[1, 1], zeroPoint=[0, 0]),
    "1 scales and 2 zero points": change((*CONSTANT, "quantization"), zeroPoint=[0, 0]),
    "refers to byte": change(("buffers", 1), data=None, offset=1 << 40, size=3),
    "sparse indices": change(CONSTANT, sparsity=schema.SparsityParametersT([0], None, [STRAY_ENTRY])),
    "times its size": change(CONSTANT, shape=[1 << 30], sparsity=schema.SparsityParametersT([0], None, [NO_ENTRIES])),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_each_kind_of_damage_is_named(cause):
    model = unpacked(chain(1).subgraphs)
    DAMAGE[cause](model)
    assert_refused(pack(model), cause)


def test_unsupported_operators_of_all_subgraphs_are_listed_at_once(m):
    inner = m.subgraph()
    inner.op("FlexErf", [inner.input((1,))])
    m.op("Mine\x1b[2J", [m.op("DELEGATE", [m.input((1,))])])
    assert_refused(m.build(), r"DELEGATE, FlexErf, 'Mine\\x1b\[2J'. Flex operators need TensorFlow")


def test_a_model_with_an_unknown_custom_operator_can_be_inspected(m):
    m.op("FlexErf", [m.input((1,))])
    interpreter = Interpreter(model_content=m.build())
    assert interpreter._get_ops_details()[0]["op_name"] == "FlexErf"
    with pytest.raises(RuntimeError, match="FlexErf"):
        interpreter.allocate_tensors()


def test_a_custom_operator_cannot_pass_for_a_builtin():
    model = unpacked(chain(1).subgraphs)
    model.operatorCodes[0] = schema.OperatorCodeT(32, "ADD", 1, 32)
    assert_refused(pack(model), "CUSTOM ADD")


def test_a_subgraph_that_calls_itself_is_refused(m):
    m.op("IF", [m.input((), "bool")], then_subgraph_index=0, else_subgraph_index=0)
    assert_refused(m.build(), "calls itself")


@pytest.mark.parametrize("part", ["OPERATORS", "TENSORS"])
def test_counts_past_the_limits_are_refused(monkeypatch, part):
    monkeypatch.setattr(reader, f"MAX_{part}", 2)
    assert_refused(chain(3).build(), f"{part.lower()}, and the limit is 2")


def test_tables_that_share_one_long_name_cannot_fill_memory():
    builder = flatbuffers.Builder()
    shared = schema.TensorT(name="n" * 100_000).Pack(builder)

    class Again:
        def Pack(self, builder):
            return shared

    builder.Finish(schema.ModelT(3, [], [schema.SubGraphT([Again()] * 10_000)]).Pack(builder), b"TFL3")
    assert_refused(bytes(builder.Output()), "times its size")


@pytest.mark.parametrize(
    ("code", "inputs", "cause"),
    [
        ("TILE", lambda x: [x, [True]], "input 1 must hold integers, not bool"),
        ("TOPK_V2", lambda x: [x, 2.0], "input 1 must hold integers, not float32"),
        ("SUM", lambda x: [x, [0] * 70_000], "70000 parameters; the limit is 65536"),
        ("FILL", lambda x: [None, 1.0], "an input that it needs is absent"),
        ("CONCATENATION", lambda x: [x, None], "an input that it needs is absent"),
    ],
)
def test_a_parameter_that_is_absent_or_of_the_wrong_kind_is_named(load, m, code, inputs, cause):
    m.op(code, inputs(m.input((4,))), "float32")
    with pytest.raises(LayerValidationException, match=cause):
        load(m.build())


def test_a_float16_layer_with_a_float32_result_keeps_its_activation(load, m):
    x, strides = m.input((1, 1, 1, 2, 1), "float16"), {f"stride_{axis}": 1 for axis in "dhw"}
    m.op("CONV_3D", [x, np.full((1,) * 5, 4, np.float32)], "float32", fused_activation_function="RELU6", **strides)
    assert load(m.build())(np.float16([1, 2]).reshape(x.shape)).ravel().tolist() == [4, 6]


def test_a_random_tensor_with_too_many_axes_is_refused(load, m):
    m.op("RANDOM_UNIFORM", [m.input((17,), "int32")], "float32")
    with pytest.raises(RuntimeError, match="17 axes, and the limit"):
        load(m.build())(np.ones(17, np.int32))


def test_a_huge_string_input_is_not_filled(m):
    m.output(m.input((1,), "string"))
    m.inputs[0].shape = (1 << 28,)
    with pytest.raises(RuntimeError, match="strings, and the limit"):
        Interpreter(model_content=m.build()).allocate_tensors()


def test_loading_does_not_compute_a_huge_constant(m):
    m.op("FILL", [[1 << 14, 1 << 14], 1.0], "float32")
    content = m.build()
    tracemalloc.start()
    ITfLiteParser().CreateNetworkFromBinary(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 24


def test_a_constant_too_large_to_fold_is_made_by_the_run(m, backend):
    m.op("REDUCE_MAX", [m.op("FILL", [[1 << 11, 1 << 12], 3.0], "float32"), [0, 1]])
    check(m, backend)
