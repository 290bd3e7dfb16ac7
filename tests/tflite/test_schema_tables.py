"""armpy's tables of the TFLite schema, held against LiteRT's generated module."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from armpy.conformance.builder import ModelBuilder
from armpy.tflite.options import BUILTINS, ENUMS, OPTION_TABLES
from armpy.tflite.reader import Model
from armpy.tflite.storage import TYPE_NAMES

from ..litert_schema import camel_case, options_table, pack, unpacked

SAMPLES = {"i": -70000, "I": 70000, "q": -(2**40), "b": 2, "f": 0.375}


def members(enum):
    return {name: code for name, code in vars(enum).items() if not name.startswith("_")}


def model_with(code, **options):
    m = ModelBuilder()
    m.op(code, [m.input((1,))], **options)
    return unpacked(m.subgraphs)


def read_operator(model):
    return Model(pack(model)).subgraph(0).operators[0]


def sample(kind, salt):
    """A value that only this type can hold, and that differs from field to field."""
    if kind[0] == "[":
        return (True, False) if kind == "[?]" else (SAMPLES[kind[1]] + salt, SAMPLES[kind[1]])
    return {"s": f"text {salt}", "y": bytes([salt, 255])}.get(kind) or SAMPLES[kind] + salt


def test_operators_and_types_have_the_schemas_codes():
    assert {name: code for code, name in enumerate(BUILTINS)} == members(schema.BuiltinOperator)
    assert {name: code for code, name in enumerate(TYPE_NAMES)} == members(schema.TensorType)


def test_enums_have_the_schemas_members():
    names = """Padding ActivationFunctionType FullyConnectedOptionsWeightsFormat LSTMKernelType LSHProjectionType
        CombinerType MirrorPadMode RngAlgorithm ReduceWindowFunction StablehloComparisonDirection
        StablehloComparisonType"""
    for ours, name in zip(ENUMS.values(), names.split(), strict=True):
        for member, code in members(getattr(schema, name)).items():
            assert member.upper().endswith(ours.split()[code])


def test_every_table_that_has_fields_belongs_to_an_operator():
    names = {*members(schema.BuiltinOptions), *members(schema.BuiltinOptions2)} - {"NONE"}
    with_fields = {f"{name}T" for name in names if vars(getattr(schema, f"{name}T")())}
    assert {type(options_table(code)).__name__ for code in OPTION_TABLES} == with_fields


@pytest.mark.parametrize("code", OPTION_TABLES)
def test_options_left_out_have_the_schemas_defaults(code):
    found = {camel_case(name): value for name, value in read_operator(model_with(code)).options.items()}
    defaults = vars(options_table(code))
    assert list(found) == list(defaults)
    assert {name: value or None for name, value in found.items()} == {n: v or None for n, v in defaults.items()}


@pytest.mark.parametrize("code", OPTION_TABLES)
def test_every_option_is_written_and_read_as_the_schema_has_it(code):
    defaults = read_operator(model_with(code)).options
    kinds = dict(field.partition("=")[0].split(":") for field in OPTION_TABLES[code][2].split() if field != "-")
    for salt, (name, kind) in enumerate(kinds.items()):
        value = not defaults[name] if kind == "?" else sample(kind, salt)
        model = model_with(code, **{name: value})
        (operator,) = model.subgraphs[0].operators
        theirs = getattr(operator.builtinOptions or operator.builtinOptions2, camel_case(name))
        assert (theirs.decode() if kind == "s" else bytes(theirs) if kind == "y" else np.array(theirs).tolist()) == (
            list(value) if kind[0] == "[" else value
        )
        assert read_operator(model).options == defaults | {name: value}


def test_a_table_of_another_kind_counts_as_absent():
    model = model_with("CONV_2D", stride_w=3)
    model.operatorCodes[0].builtinCode = schema.BuiltinOperator.DEPTHWISE_CONV_2D
    assert read_operator(model).options["stride_w"] == 0


def test_an_old_file_names_its_operator_in_the_deprecated_field():
    model = model_with("TANH")
    model.operatorCodes[0].builtinCode = 0
    assert read_operator(model).code == "TANH"


def test_custom_options_are_a_map_where_they_hold_one():
    options = {"count": 3, "rate": 0.5, "on": True, "name": "a", "sizes": [1, 2], "inner": {"x": -1}}
    assert read_operator(model_with("Mine", **options)).options == options
    raw = np.array([1, 2, 2], np.int32).tobytes()
    operator = read_operator(model_with("Mine", custom_options=raw))
    assert (operator.options, operator.custom_options) == ({}, raw)
