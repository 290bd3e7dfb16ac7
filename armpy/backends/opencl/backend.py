"""GpuAcc's answers to the optimizer. A partition becomes one workload, which takes and gives host memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from armpy.backends.compiler.lowering import CompilingBackend
from armpy.backends.compiler.weights import SharedConstants
from armpy.backends.handles import ITensorHandle
from armpy.backends.interface import Support
from armpy.backends.opencl import lowerings  # noqa: F401 - importing registers them
from armpy.backends.opencl.chains import LINKS, with_chains
from armpy.backends.opencl.choice import chosen_device
from armpy.backends.opencl.lowering import LOWERINGS, emit
from armpy.backends.opencl.lowerings.elementwise import convert
from armpy.backends.opencl.schedule import Builder, Schedule
from armpy.backends.opencl.tuning import Tuner
from armpy.backends.opencl.workload import GpuWorkload
from armpy.layers.elementwise import Select
from armpy.network.graph import AnyLayer, Graph
from armpy.options import BackendOptions
from armpy.rewrites.fusion import fuse
from armpy.rewrites.integer_layers import with_integer_layers
from armpy.rewrites.transformers import with_transformer_layers
from armpy.value import Value


def _has_64_bits(value: Value) -> bool:
    return value.dtype.itemsize == 8


class GpuBackend(CompilingBackend[Schedule]):
    lowerings = LOWERINGS

    def __init__(self) -> None:
        self._device = chosen_device()
        self._constants = SharedConstants()
        self.Configure({})

    def GetId(self) -> str:
        return "GpuAcc"

    def GetCapabilities(self) -> BackendOptions:
        return BackendOptions(self.GetId(), [*super().GetCapabilities(), ("HasFp16", True)])

    def Configure(self, options: Mapping[str, Any]) -> None:
        self._halves = bool(options.get("ReduceFp32ToFp16"))
        self._tuner = Tuner(self._device.identity, options)

    def IsLayerSupported(self, layer: AnyLayer) -> Support:
        values = *layer.inputs, *layer.outputs
        if not self._device.has_long and isinstance(layer, (*LINKS, Select)) and any(map(_has_64_bits, values)):
            return Support(False, "the device has no 64-bit integers")
        if any(value.nbytes > self._device.largest_buffer for value in values):
            return Support(False, f"a tensor is larger than the {self._device.largest_buffer} bytes of a buffer")
        return super().IsLayerSupported(layer)

    def compile(self, graph: Graph) -> Schedule:
        builder = Builder(self._device, self._constants, self._halves)
        inputs = [builder.exact(value) for value in graph.inputs]
        builder.layer = graph.layers[0]
        for value, given in zip(graph.inputs, inputs, strict=True):
            if builder.stored(value) is not value:
                convert(builder, builder.raw(value), given, value.size)
        in_integers = with_integer_layers(graph, self.IsLayerSupported)
        for builder.layer in with_chains(fuse(with_transformer_layers(in_integers))).layers:
            emit(builder, builder.layer)
        outputs = [builder.exact(value) for value in graph.outputs]
        for value, wanted in zip(graph.outputs, outputs, strict=True):
            if builder.stored(value) is not value:
                convert(builder, wanted, builder.raw(value), value.size)
        schedule = Schedule(builder.steps, [t.memory for t in inputs], [t.memory for t in outputs], builder.kept)
        for buffer in schedule.lifetimes():  # a padded copy may be larger than any of the network's tensors
            self._device.check_size(buffer.size)
        return schedule

    def bind(
        self, compiled: Schedule, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> GpuWorkload:
        return GpuWorkload(self._device, compiled, self._tuner, inputs, outputs)
