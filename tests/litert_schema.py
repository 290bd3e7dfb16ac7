"""A built model as the objects of LiteRT's own schema module, which a test may alter before it calls `pack`."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from armpy.conformance.serialize import serialize
from armpy.tflite.options import OPTION_TABLES


def unpacked(graphs):
    return schema.ModelT.InitFromPackedBuf(bytearray(serialize(graphs)))


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def options_table(code):
    """An empty table of the class that a builtin's options have."""
    union, tag, _ = OPTION_TABLES[code]
    tags = vars(schema.BuiltinOptions if union == 1 else schema.BuiltinOptions2)
    return getattr(schema, next(name for name in tags if tags[name] == tag) + "T")()


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
