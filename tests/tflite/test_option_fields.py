"""No field of an operator's options is ignored by accident."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import operator_cases
from armpy.conformance.compare import open_in_armpy, open_in_litert, run
from armpy.conformance.delegate import NO_FALLBACK, open_with_delegate
from armpy.errors import ParseException
from armpy.tflite import reader
from armpy.tflite.options import OPTION_TABLES
from armpy.tflite.registry import TRANSLATIONS

from ..litert_schema import camel_case, options_table

_RECURRENT = "RNN LSTM SVDF " + " ".join(
    f"{way}DIRECTIONAL_SEQUENCE_{cell}" for way in ("UNI", "BI") for cell in ("RNN", "LSTM")
)
NO_EFFECT = {
    "it chooses among roundings that the contract covers": {
        "asymmetricQuantizeInputs": f"FULLY_CONNECTED BATCH_MATMUL {_RECURRENT}",
        "potScaleInt16": "ADD SUB",
        "quantizedBiasType": "CONV_2D FULLY_CONNECTED TRANSPOSE_CONV",
    },
    "it repeats what the tensors say": {
        "depthMultiplier": "DEPTHWISE_CONV_2D",
        "diagonalRecurrentTensors": "UNIDIRECTIONAL_SEQUENCE_LSTM",
        "idxOutType": "UNIQUE",
        "inDataType": "CAST",
        "outDataType": "CAST",
        "keyDtype": "HASHTABLE",
        "valueDtype": "HASHTABLE",
        "numSplits": "SPLIT_V",
    },
    "it is a promise about the indices": {
        "indicesAreSorted": "STABLEHLO_GATHER STABLEHLO_SCATTER",
        "uniqueIndices": "STABLEHLO_SCATTER",
        "validateIndices": "SPARSE_TO_DENSE",
    },
    "the decomposition defines the result": dict.fromkeys(
        ("name", "compositeAttributes", "compositeAttributesFormat", "version"), "STABLEHLO_COMPOSITE"
    ),
}
LISTED = {(code, name) for fields in NO_EFFECT.values() for name, codes in fields.items() for code in codes.split()}
# test_schema_tables holds OPTION_TABLES to the whole schema.
FIELDS = {(code, name) for code in OPTION_TABLES for name in vars(options_table(code))}


def test_every_field_in_the_schema_is_read_or_has_no_effect(monkeypatch):
    """An operator with no translation is refused, whatever its options."""
    unread = {(code, name) for code, name in FIELDS if code in TRANSLATIONS}

    class Watched(dict):
        def __getitem__(self, name):
            self.get(name)
            return super().__getitem__(name)

        def get(self, name, default=None):
            unread.discard((self.code, camel_case(name)))
            return super().get(name, default)

    def watched_options(file, operators, codes, custom, only=None):
        watched = list(map(Watched, read_options(file, operators, codes, custom, only)))
        for options, code in zip(watched, codes, strict=True):
            options.code = code
        return watched

    read_options = reader._options
    monkeypatch.setattr(reader, "_options", watched_options)
    for case in operator_cases():
        model, wanted = case.model(), {code for code, _ in unread - LISTED}
        if any(op.code in wanted for graph in model.subgraphs for op in graph.operators):
            run(open_in_armpy(model.build()), model.feeds()[0])
    assert unread == LISTED


@pytest.mark.parametrize("code", sorted(OPTION_TABLES.keys() - TRANSLATIONS.keys()))
def test_an_operator_whose_options_nothing_reads_is_refused(code):
    m = ModelBuilder()
    m.op(code, [m.input((2,))])
    with pytest.raises(ValueError, match=code):
        open_in_armpy(m.build())


def fully_connected(type="qint2", depth=32, **options):
    m = ModelBuilder()
    m.op("FULLY_CONNECTED", [m.input((2, depth)), m.constant((4, depth), type, axis=0), None], **options)
    return m.build()


def spec(**changes):
    return flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 1.5} | changes)


REFUSED = {
    "'int3_fp32' is not one of": {"quant_spec": spec(spec="int3_fp32"), "type": "qint8"},
    "None is not one of": {"quant_spec": b"abc"},
    "act_dilation of 0 or more, and has -1": {"quant_spec": spec(act_dilation=-1)},
    "act_dilation of 0 or more, and has nan": {"quant_spec": spec(act_dilation=np.nan)},
    "act_dilation of 0 or more, and has None": {"quant_spec": spec(act_dilation=None)},
    "int2 weights": {"quant_spec": spec(), "type": "qint4"},
    "a multiple of 32": {"quant_spec": spec(), "depth": 48},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_quant_spec_that_litert_refuses_is_refused_through_both_interfaces(cause):
    content = fully_connected(**REFUSED[cause])
    with pytest.raises(RuntimeError):
        open_in_litert(content, "builtin")
    with pytest.raises(ParseException, match=cause):
        open_in_armpy(content)
    with pytest.raises((ValueError, RuntimeError), match=cause):
        open_with_delegate(content, NO_FALLBACK)


@pytest.mark.parametrize(
    ("name", "enum"),
    [
        ("fused_activation_function", schema.ActivationFunctionType),
        ("weights_format", schema.FullyConnectedOptionsWeightsFormat),
    ],
)
def test_an_enum_past_the_schemas_last_member_is_refused(name, enum):
    unknown = sum(not member.startswith("_") for member in vars(enum))
    m = ModelBuilder()
    x, weights = m.input((1, 16), "quint8"), m.constant((4, 16), "quint8")
    m.op("FULLY_CONNECTED", [x, weights, None], **{name: unknown})
    with pytest.raises(ParseException, match=f" {unknown} is"):
        open_in_armpy(m.build())


def test_zero_points_in_a_product_into_int32_are_refused():
    m = ModelBuilder()
    m.op("BATCH_MATMUL", [m.input((4, 4), "qint8", scale=0.1, zero_point=z) for z in (0, 3)], "int32")
    with pytest.raises(ParseException, match="zero points"):
        open_in_armpy(m.build())
