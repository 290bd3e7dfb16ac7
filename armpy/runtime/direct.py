"""A whole program as one native call, for callers that want no Python between their arrays and the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from armpy.backends.handles import allocated
from armpy.optimizer.program import Planner, Program
from armpy.value import Shape, Value


class DirectCall(NamedTuple):
    """`runner` is a `_kernels.engine.Runner`, whose tensors are its inputs and then its outputs."""

    runner: Any
    results: list[Value]
    """The program's outputs, with their shapes."""
    inputs: list[int]
    """For each of the runner's inputs, the position of the program's input that it is. Unread ones are left out."""
    outputs: list[int | None]
    """For each of the program's outputs, the runner's tensor that holds it. Several may name the same one.

    None stands for a constant, which `Program.prepare_outputs` gives.
    """

    @property
    def output_order(self) -> list[int]:
        """For each of the runner's outputs, the program's output that it is. Empty unless they pair off."""
        tensors = range(len(self.inputs), len(self.inputs) + len(self.outputs))
        pair_off = self.runner.output_count == len(tensors) and set(self.outputs) == set(tensors)
        positions = {tensor: position for position, tensor in enumerate(self.outputs)}
        return [positions[tensor] for tensor in tensors] if pair_off else []


def direct_call(program: Program, shapes: Sequence[Shape]) -> DirectCall | None:
    """A new runner for these input shapes. None unless the program is one stage that a backend runs natively."""
    if len(program.planners) != 1:
        return None
    return stage_call(program.planners[0], program.inputs, program.outputs, shapes)


def stage_call(
    planner: Planner, inputs: Sequence[Value], outputs: Sequence[Value], shapes: Sequence[Shape]
) -> DirectCall | None:
    """The same for one stage, as if it were a program with these inputs and outputs."""
    stage = planner.stage
    if stage.host_layer or stage.keyed:
        return None
    position = {value: index for index, value in enumerate(inputs)}
    fed = [position[value] for value in stage.graph.inputs]
    plan = planner.plan([shapes[index] for index in fed], [])
    if len(plan.steps) != 1:
        return None
    ((backend, layer),) = plan.steps
    if not backend.runs_natively:
        return None
    concrete = dict(zip(stage.graph.inputs + stage.graph.outputs, plan.graph.inputs + plan.graph.outputs, strict=True))
    results = [concrete.get(value, value) for value in outputs]
    tensor = {value: number for number, value in enumerate(layer.inputs + layer.outputs)}
    if any(value.is_constant for value in layer.inputs) or not all(v.is_constant or v in tensor for v in results):
        return None
    memory = backend.CreateTensorHandleFactory()
    handles = ([allocated(memory.CreateTensorHandle, v) for v in side] for side in (layer.inputs, layer.outputs))
    runner = backend.CreateWorkloadFactory().CreateLayerWorkload(layer, *handles).native
    source = dict(zip(plan.graph.inputs, fed, strict=True))
    return DirectCall(runner, results, [source[value] for value in layer.inputs], list(map(tensor.get, results)))
