"""Operators that read a table at positions which a tensor gives."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor
from armpy.layers.gather import EmbeddingLookup, Gather, GatherDescriptor, GatherNd
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Value


@describes(Gather, "GATHER")
def gather(op: OperatorView, table: Value, indices: Value) -> GatherDescriptor:
    return GatherDescriptor(op.options["axis"], op.options["batch_dims"])


@describes(GatherNd, "GATHER_ND")
def gather_nd(op: OperatorView, table: Value, indices: Value) -> Descriptor:
    return Descriptor()


@translates("EMBEDDING_LOOKUP")
def embedding_lookup(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    indices, table = op.inputs
    if table is not None and table.value.dtype == op.outputs[0].value.dtype:
        return net.add(Gather, GatherDescriptor(), [table, indices], op.outputs)
    return net.add(EmbeddingLookup, Descriptor(), [table, indices], op.outputs)
