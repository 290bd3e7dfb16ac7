"""Every way in which a file stores a tensor."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_array_equal, assert_equal

from armpy.conformance.compare import run
from armpy.tflite import Interpreter
from armpy.tflite.reader import Model
from armpy.tflite.storage import HANDLE_TYPES, TYPE_NAMES

from ..litert_schema import pack, unpacked

TYPES = [name.lower() for name in TYPE_NAMES if name not in HANDLE_TYPES]
SHAPES = [(), (0, 2), (7,), (2, 3, 4)]


def first_value(model):
    return Model(pack(model)).subgraph(0).tensors[0].value


def constant_model(m, *contents, **traits):
    """The constant, and a model whose output it is."""
    tensor = m.constant(*contents, **traits)
    m.output(tensor)
    return tensor, unpacked(m.subgraphs)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("type", TYPES)
def test_constants_and_inputs_of_every_type_come_back_unchanged(m, type, shape):
    constant = m.constant(shape, type)
    m.output(constant, m.input(shape, type))
    interpreter = Interpreter(model_content=m.build())
    interpreter.allocate_tensors()
    (feed,) = m.feeds()
    for got, want in zip(run(interpreter, feed), [constant.data, *feed], strict=True):
        if type.startswith("float8"):  # they come back as their bytes
            got = got.view(want.dtype)
        assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())


@pytest.mark.parametrize("type", [*TYPES, "qint8", "quint8", "qint16", "resource", "variant"])
def test_details_and_constants_are_literts(both, m, type):
    m.output(m.input((2, 4), type) if type.upper() in HANDLE_TYPES else m.constant((2, 4), type))
    ours, theirs = both(m.build(), allocate=False)
    assert_equal(ours.get_output_details(), theirs.get_output_details())
    if type.upper() not in HANDLE_TYPES:
        assert_array_equal(ours.get_tensor(0), theirs.get_tensor(0), strict=True)


@pytest.mark.parametrize("given", [np.array(["é", ""]), np.array([b"a\0b", b"c"]), np.array([b"a\0", "b"], object)])
def test_strings_come_as_text_or_bytes(both, m, given):
    m.op("GATHER", [m.input((2,), "string"), [1, 0]])
    ours, theirs = (run(interpreter, [given])[0].tolist() for interpreter in both(m.build()))
    assert ours == theirs


def test_an_object_that_is_no_string_is_refused(both, m):
    m.output(m.input((1,), "string"))
    with pytest.raises(ValueError, match="only str and bytes"):
        run(both(m.build())[0], [np.array([1], object)])


def test_a_float_tensors_quantization_is_only_in_its_details(both, m):
    _, model = constant_model(m, (2,), "float32", scale=0.5, zero_point=3)
    assert first_value(model).quantization is None
    assert both(pack(model))[0].get_output_details()[0]["quantization"] == (0.5, 3)


@pytest.mark.parametrize("traits", [{"axis": 0}, {"axis": 1}, {"block_size": 4}], ids=str)
def test_scales_by_axis_or_block_reach_the_value_and_the_details(both, m, traits):
    tensor, model = constant_model(m, (2, 8), "qint4", **traits)
    value = Model(pack(model)).subgraph(0).tensors[-1].value
    assert_array_equal(value.decode(value.data), tensor.value.decode(tensor.data))
    assert_equal(*(interpreter.get_tensor_details() for interpreter in both(pack(model))))


def test_a_block_may_span_rows_and_have_a_zero_point(m):
    m.output(m.constant(np.ones((4, 4), np.int8)), m.constant([[1.0, 2], [3, 4]]), m.constant([[0, 0], [0, -1]]))
    model = unpacked(m.subgraphs)
    model.subgraphs[0].tensors[0].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(1, 2, 0, [2, 2]),
    )
    value = first_value(model)
    assert_array_equal(value.decode(value.data), np.kron([[1, 2], [3, 8]], np.ones((2, 2))))


@pytest.mark.parametrize("padding", range(4))
@pytest.mark.parametrize("type", ["float32", "int64", "complex128"])
def test_a_buffer_may_follow_the_flatbuffer_at_any_alignment(m, type, padding):
    tensor, model = constant_model(m, (5,), type)
    model.buffers[1] = schema.BufferT(None, 1024 + padding, tensor.data.nbytes)
    value = Model(pack(model).ljust(1024 + padding, b"\0") + tensor.encoded()).subgraph(0).tensors[0].value
    assert value.stored.flags.aligned
    assert_array_equal(value.data, tensor.data)


def test_custom_options_may_follow_the_flatbuffer(m):
    m.op("Mine", [m.input((1,))], size=3)
    model = unpacked(m.subgraphs)
    operator = model.subgraphs[0].operators[0]
    options, operator.customOptions = bytes(operator.customOptions), None
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 1024, len(options)
    assert Model(pack(model).ljust(1024, b"\0") + options).subgraph(0).operators[0].options == {"size": 3}


def sparse_levels(walked, compressed, index_type):
    """The levels and stored values of an array whose axes are in traversal order."""
    entries, levels = [walked], []
    tag = getattr(schema.SparseIndexVector, index_type)
    vector = getattr(schema, f"{index_type}T")
    for extent, is_compressed in zip(walked.shape, compressed, strict=True):
        kept = [[i for i in range(extent) if entry[i].any() or not is_compressed] for entry in entries]
        entries = [entry[i] for entry, indices in zip(entries, kept, strict=True) for i in indices]
        segments, indices = [*itertools.accumulate(map(len, kept), initial=0)], [*itertools.chain(*kept)]
        levels.append(
            schema.DimensionMetadataT(1, 0, tag, vector(segments), tag, vector(indices))
            if is_compressed
            else schema.DimensionMetadataT(0, extent)
        )
    return levels, np.array(entries, walked.dtype)


@pytest.mark.parametrize("type", ["float32", "float16", "int8"])
@pytest.mark.parametrize(
    ("blocks", "order", "compressed", "index_type"),
    [
        ({}, [0, 1], [0, 1], "Int32Vector"),
        ({}, [1, 0], [1, 1], "Uint16Vector"),
        ({}, [0, 1], [1, 0], "Uint8Vector"),
        ({1: 4}, [0, 1, 2], [0, 1, 0], "Uint8Vector"),
        ({0: 2, 1: 4}, [0, 1, 2, 3], [0, 1, 0, 0], "Int32Vector"),
    ],
)
def test_a_sparse_constant_is_densified_as_in_litert(both, m, type, blocks, order, compressed, index_type):
    dense = m.random((6, 8), type) * (m.rng.random((6, 8)) < 0.15)
    m.op("DENSIFY", [m.constant(dense)])
    rows, columns = blocks.get(0, 1), blocks.get(1, 1)
    tiled = dense.reshape(6 // rows, rows, 8 // columns, columns).transpose(0, 2, 1, 3)
    levels, values = sparse_levels(tiled.squeeze().transpose(order), compressed, index_type)
    model = unpacked(m.subgraphs)
    model.buffers[1].data = values.view(np.uint8)
    model.subgraphs[0].tensors[0].sparsity = schema.SparsityParametersT(order, list(blocks) or None, levels)
    ours, theirs = both(pack(model))
    assert_array_equal(run(ours, [])[0], dense)
    assert_array_equal(run(theirs, [])[0], dense)
    assert_equal(ours.get_tensor_details()[0], theirs.get_tensor_details()[0])
