import numpy as np
import pytest

from armpy.conformance.builder import ModelBuilder
from armpy.optimizer.placement import Preferences
from armpy.runtime.direct import direct_call
from armpy.tflite.networks import Networks
from armpy.tflite.reader import Model


def program_of(model, backend="CpuAcc"):
    networks = Networks(Model(model.build()))
    main = networks.model.subgraph(0)
    return networks.program(main, main.inputs, main.outputs, Preferences([backend, "CpuRef"], {}))


def test_the_runner_is_mapped_to_the_inputs_and_outputs_of_the_program():
    model = ModelBuilder()
    measured, subtrahend, minuend = (model.input((3,)) for _ in range(3))
    difference = model.op("SUB", [minuend, subtrahend])
    model.output(model.op("SHAPE", [measured], "int32"), difference, difference)
    call = direct_call(program_of(model), [(5,), (2,), (2,)])
    assert (sorted(call.inputs), call.outputs) == ([1, 2], [None, 2, 2])
    arrays, result = [None, np.float32([1, 2]), np.float32([10, 30])], np.zeros(2, np.float32)
    call.runner.run([arrays[position] for position in call.inputs], [result])
    assert result.tolist() == [9, 28]


@pytest.mark.parametrize("obstacle", ["reference", "computed parameter", "forwarded input"])
def test_a_program_that_needs_python_has_no_direct_call(obstacle):
    model = ModelBuilder()
    x, shape = model.input((4,)), model.input([2, 2])
    y = model.op("RESHAPE", [x, shape if obstacle == "computed parameter" else [2, 2]])
    model.output(y, *[shape] * (obstacle == "forwarded input"))
    assert direct_call(program_of(model, "CpuRef" if obstacle == "reference" else "CpuAcc"), [(4,), (2,)]) is None
