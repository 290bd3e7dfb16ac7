"""`CreateWorkload`: one layer as a workload over the caller's tensor handles, on any backend."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from armpy.backends.handles import ITensorHandle, ScopedTensorHandle, allocated, contents
from armpy.backends.single_layer.graph import held_tensors, kind_named, operand, single_layer
from armpy.backends.workloads import IWorkload
from armpy.errors import InvalidArgumentException
from armpy.layers.catalog import default_descriptor
from armpy.layers.descriptor import Descriptor
from armpy.network.graph import AnyLayer, Graph
from armpy.tensor import TensorInfo


class WorkloadInfo(Descriptor):
    """An info for each of a queue descriptor's inputs and outputs. An input whose info is constant is read once."""

    m_InputTensorInfos: list[TensorInfo] = []
    m_OutputTensorInfos: list[TensorInfo] = []


class QueueDescriptor(Descriptor):
    """A layer's descriptor and tensor handles. Each layer has a subclass, such as `Convolution2dQueueDescriptor`.

    That adds Arm NN's fields for constant tensors, such as `m_Weight`. They may follow in `m_Inputs` instead.
    """

    layer_type: ClassVar[str] = ""
    m_Parameters: Any = None
    m_Inputs: list[ITensorHandle] = []
    m_Outputs: list[ITensorHandle] = []

    def __init__(self, *values: Any, **fields: Any) -> None:
        super().__init__(*values, **fields)
        if self.m_Parameters is None and self.layer_type:
            self.m_Parameters = default_descriptor(kind_named(self.layer_type))


@functools.cache
def queue_descriptor_class(layer_type: str) -> type[QueueDescriptor]:
    fields = dict.fromkeys(held_tensors(kind_named(layer_type)))
    namespace = {**fields, "__annotations__": dict.fromkeys(fields, "ITensorHandle | None"), "layer_type": layer_type}
    return type(f"{layer_type}QueueDescriptor", (QueueDescriptor,), namespace)


class LayerFactory(Protocol):
    """The part of an IWorkloadFactory that a queued workload is built on."""

    def CreateLayerWorkload(
        self, layer: AnyLayer, inputs: Sequence[ITensorHandle], outputs: Sequence[ITensorHandle]
    ) -> IWorkload: ...

    def CreateTensorHandle(self, info: TensorInfo) -> ITensorHandle: ...


class QueuedWorkload(IWorkload):
    """Validates at once. Arm NN's callers fill constant handles after CreateWorkload, so the first run reads those."""

    def __init__(self, factory: LayerFactory, layer_type: str, queue: QueueDescriptor, info: WorkloadInfo) -> None:
        _check_handles("input", queue.m_Inputs, info.m_InputTensorInfos)
        _check_handles("output", queue.m_Outputs, info.m_OutputTensorInfos)
        self._factory, self._kind = factory, kind_named(layer_type)
        self._descriptor = (queue.m_Parameters or default_descriptor(self._kind)).replace()
        held: list[ITensorHandle | None] = [queue.fields().get(name) for name in held_tensors(self._kind)]
        while held and held[-1] is None:
            held.pop()
        self._inputs, self._outputs = [*queue.m_Inputs, *held], list(queue.m_Outputs)
        # The first input is never taken for a constant, or the backend would be left with nothing to do.
        self._declared: list[tuple[TensorInfo | None, bool]] = [
            (TensorInfo(given), index > 0 and given.IsConstant()) for index, given in enumerate(info.m_InputTensorInfos)
        ]
        self._declared += [(handle.GetTensorInfo() if handle else None, True) for handle in held]
        self._output_infos = [TensorInfo(given) for given in info.m_OutputTensorInfos]
        self._bind(self._graph(with_data=False))
        self._ready = False

    def Execute(self) -> None:
        if not self._ready:
            if any(constant for _, constant in self._declared):
                self._bind(self._graph(with_data=True))
            for workload in self._workloads:
                workload.PostAllocationConfigure()
            self._ready = True
        for workload in self._workloads:
            workload.Execute()
        for handle, value in zip(self._outputs, self._results, strict=True):
            if value.is_constant:
                handle.CopyInFrom(value.data)
            elif isinstance(handle, ScopedTensorHandle):  # it may hold a view of an input
                handle.CopyInFrom(handle.Map())

    def _graph(self, with_data: bool) -> Graph:
        inputs = [
            operand(info, constant, contents(handle) if with_data and constant and handle else None)
            for handle, (info, constant) in zip(self._inputs, self._declared, strict=True)
        ]
        return single_layer(self._kind, self._descriptor, inputs, self._output_infos)

    def _bind(self, graph: Graph) -> None:
        given = [*zip(graph.inputs, self._inputs, strict=False), *zip(graph.outputs, self._outputs, strict=True)]
        handles = {value: handle for value, handle in given if handle and not value.is_constant}
        self._workloads: list[IWorkload] = []
        self._results = graph.outputs
        for layer in graph.layers:
            for value in (*layer.inputs, *layer.outputs):
                if value not in handles:
                    handles[value] = allocated(self._factory.CreateTensorHandle, value)
            inputs, outputs = ([handles[value] for value in side] for side in (layer.inputs, layer.outputs))
            self._workloads.append(self._factory.CreateLayerWorkload(layer, inputs, outputs))


def _check_handles(side: str, handles: Sequence[ITensorHandle], infos: Sequence[TensorInfo]) -> None:
    if len(handles) != len(infos):
        raise InvalidArgumentException(f"there are {len(handles)} {side} handles and {len(infos)} {side} infos")
    for index, (handle, info) in enumerate(zip(handles, infos, strict=True)):
        value = info.to_value()
        if (handle.value.shape, handle.value.dtype) != (value.shape, value.dtype):
            raise InvalidArgumentException(f"{side} handle {index} holds {handle.value}, and its info says {value}")
