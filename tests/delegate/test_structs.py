"""Each C struct gives the options that the same operator has in a file."""

import ctypes
import struct

import pytest
from ai_edge_litert import interpreter as litert

from armpy.conformance.builder import ModelBuilder
from armpy.errors import UnimplementedException
from armpy.tflite import delegate_path
from armpy.tflite.delegate import nodes, structs
from armpy.tflite.delegate.structs import STRUCTS, read_options
from armpy.tflite.options import OPTION_TABLES
from armpy.tflite.reader import Model

UNREAD = {"quantized_bias_type"}
ENUMS = {"padding": 1, "mode": 1, "weights_format": 1, "kernel_type": 1, "fused_activation_function": 3}
ENUMS |= {"type": 2, "combiner": 2, "algorithm": 1, "reduce_function": 4, "in_data_type": 9}


def schema_fields(code):
    fields = [field.partition("=")[0].split(":") for field in OPTION_TABLES[code][2].split() if field != "-"]
    return {name: kind for name, kind in fields if name not in UNREAD}


def telling_value(name, kind, position):
    """No default, and unlike its neighbours'."""
    if name in ENUMS or name.endswith("type"):
        return ENUMS.get(name, 4)
    if kind[0] == "[":
        return [position + 10, position + 20, position + 30]
    return {"?": True, "y": b"spec", "f": position + 0.5}.get(kind, position + 10)


@pytest.mark.parametrize(("code", "field"), [(code, field) for code in STRUCTS for field in schema_fields(code)])
def test_a_struct_agrees_with_the_file(code, field, monkeypatch):
    """One field at a time is set among the flags and enums, which have too few values to differ."""
    fields = schema_fields(code)
    options = {name: telling_value(name, kind, position) for position, (name, kind) in enumerate(fields.items())}
    options |= {name: 0 for name, kind in fields.items() if kind in "?b" and name != field and name != "idx_out_type"}
    model = ModelBuilder()
    model.op(code, [model.input((1, 2, 3))], **options)
    content, seen = model.build(), []
    monkeypatch.setattr(nodes, "read_options", lambda *given: seen.append(read_options(*given)) or seen[-1])
    litert.Interpreter(model_content=content, experimental_delegates=[litert.load_delegate(delegate_path())])
    assert seen[-1] == Model(content).subgraph(0).operators[0].options
    assert seen[-1][field]


def test_a_runtime_whose_struct_ends_before_quant_spec_is_safe(monkeypatch):
    memory = ctypes.create_string_buffer(struct.pack("16xPi", 8, 40))  # what follows the struct is not a pointer
    monkeypatch.setattr(structs, "_allocated_bytes", lambda address: 24)
    assert read_options("FULLY_CONNECTED", ctypes.addressof(memory), 2)["quant_spec"] == b""
    monkeypatch.setattr(structs, "_allocated_bytes", lambda address: 40)
    with pytest.raises(UnimplementedException, match="cannot be read"):
        read_options("FULLY_CONNECTED", ctypes.addressof(memory), 2)
