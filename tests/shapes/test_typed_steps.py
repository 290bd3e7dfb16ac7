"""A table refuses a step that does not match its kernel's declaration."""

import numpy as np
import pytest

from armpy._kernels.arena import Arena
from armpy._kernels.signatures.codes import Element
from armpy._kernels.signatures.common import Affine
from armpy._kernels.signatures.elementwise import Conversion
from armpy.backends.compiler import memory
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.machine import chosen_variant
from armpy.backends.cpu.table import Table
from armpy.network.graph import Graph
from armpy.value import Value

SOURCE, TARGET = Value((4,), np.dtype(np.int8)), Value((4,), np.dtype(np.float32))
AFFINE = Affine(element=Element.FLOAT32, scale=0.5, offset=0.0)
SOUND = {"target": TARGET, "source": SOURCE, "count": 4, "element": Element.INT8, "zero": 0.0, "affine": AFFINE}


def table_of(fields):
    graph = Graph([], [SOURCE], [TARGET])
    builder = Builder(graph, chosen_variant(), memory.WeightAllocator(), set())
    builder.layer = None
    builder.add("convert", Conversion(**fields))
    return Table(graph, builder, 1)


def test_a_sound_step_runs():
    table, result = table_of(SOUND), np.zeros(4, np.float32)
    runner = table.new_runner()
    runner.arena = Arena(memory.allocate)
    runner.take_sizes(table.sizes)
    runner.run([np.int8([-2, 0, 1, 6])], [result])
    assert result.tolist() == [-1, 0, 0.5, 3]
    with pytest.raises(ValueError, match="tensor 1 must be 16"):
        runner.run([np.int8([-2, 0, 1, 6])], [result[:3]])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"cuont": 4}, "Conversion takes no cuont"),
        ({"bias": SOURCE}, "Conversion takes no bias"),
        ({"element": 99}, "Conversion.element: 99 is not a valid Element"),
        ({"count": -4}, "Conversion.count: -4 is negative"),
        ({"count": 2.5}, "Conversion.count: .*integer"),
        ({"count": 2**70}, "Conversion.count: "),
        ({"zero": "none"}, "Conversion.zero: .*real number"),
        ({"affine": (0, 0.5, 0.0)}, "Conversion.affine: it takes a Affine, not tuple"),
        ({"affine": AFFINE.replace(element=-1)}, "Affine.element: -1 is not a valid Element"),
        ({"target": np.zeros(4, np.float32)}, "Conversion writes to its operand target"),
        ({"source": np.zeros(8, np.int8)[::2]}, "C-contiguous"),
    ],
)
def test_a_wrong_field_is_named(wrong, message):
    with pytest.raises((TypeError, ValueError, OverflowError), match=message):
        table_of(SOUND | wrong)


@pytest.mark.parametrize("name", SOUND)
def test_a_missing_field_is_named(name):
    with pytest.raises(TypeError, match=f"Conversion needs the (operand|parameter) {name}"):
        table_of({key: value for key, value in SOUND.items() if key != name})
