"""Variables and tables. A handle is a constant, so an access knows its variable unless a subgraph passes it on."""

import numpy as np

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import Descriptor
from armpy.layers.tables import HashtableFind, HashtableImport, HashtableLookup, HashtableSize
from armpy.layers.variables import AssignVariable, ReadVariable, VariableDescriptor
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import translates
from armpy.value import UNKNOWN_SHAPE, Value

_TABLE_LAYERS = {
    "HASHTABLE_FIND": HashtableFind,
    "HASHTABLE_IMPORT": HashtableImport,
    "HASHTABLE_SIZE": HashtableSize,
    "HASHTABLE_LOOKUP": HashtableLookup,
}


def _handle(net: Translator, number: int) -> list[IOutputSlot]:
    return [net.slot(Value.constant(np.array([number], np.int32)))]


@translates("VAR_HANDLE")
def var_handle(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    ids = net.subgraphs.variable_ids
    # Negative, to stay clear of the numbers that the file gives its tables.
    return _handle(net, ids.setdefault((op.options["container"], op.options["shared_name"]), -1 - len(ids)))


@translates("READ_VARIABLE")
def read_variable(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    # A file records a scalar and an unknown rank alike.
    descriptor = VariableDescriptor(m_ExpectedShape=op.outputs[0].value.shape or UNKNOWN_SHAPE)
    return net.add(ReadVariable, descriptor, op.inputs, op.outputs)


@translates("ASSIGN_VARIABLE")
def assign_variable(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    handle, value = op.inputs
    return net.add(AssignVariable, VariableDescriptor(), [value, handle], [])


@translates("HASHTABLE")
def hashtable(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return _handle(net, op.options["table_id"])


@translates(*_TABLE_LAYERS)
def table_access(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    return net.add(_TABLE_LAYERS[op.code], Descriptor(), op.inputs, op.outputs)
