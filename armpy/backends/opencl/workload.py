"""A schedule with memory: its kernels have their arguments bound, so a run only enqueues."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from armpy._kernels.arena import plan_arena
from armpy.backends.compiler.places import Buffer, Lifetime, Place
from armpy.backends.handles import ITensorHandle
from armpy.backends.opencl.abi import packed
from armpy.backends.opencl.device import Device, as_bytes
from armpy.backends.opencl.schedule import Fault, LocalMemory, Schedule, Step, Tensor
from armpy.backends.opencl.shutdown import holding_off_exit
from armpy.backends.opencl.tuning import Group, Tuner, launch_sizes
from armpy.backends.workloads import Event, IWorkload
from armpy.errors import InvalidArgumentException

_CACHE_LINE = 128
_NO_FAULT = np.array([np.iinfo(np.int32).max], np.int32)
_TIMINGS = 3


def allocate(device: Device, buffers: dict[Buffer, Lifetime]) -> dict[Buffer, tuple[Any, int]]:
    """Each buffer's memory and offset. Those that would end beyond the largest arena are planned again, in another."""
    memory: dict[Buffer, tuple[Any, int]] = {}
    while waiting := [buffer for buffer in buffers if buffer not in memory]:
        offsets, _ = plan_arena([buffers[buffer] for buffer in waiting], _CACHE_LINE)
        planned = zip(waiting, offsets, strict=True)
        placed = [(buffer, at) for buffer, at in planned if not at or at + buffer.size <= device.largest_buffer]
        arena = device.allocate(max(at + buffer.size for buffer, at in placed))
        memory |= {buffer: (arena, at) for buffer, at in placed}
    return memory


class GpuWorkload(IWorkload):
    def __init__(
        self,
        device: Device,
        schedule: Schedule,
        tuner: Tuner,
        inputs: Sequence[ITensorHandle],
        outputs: Sequence[ITensorHandle],
    ) -> None:
        self._device, self._schedule = device, schedule
        self._memory = allocate(device, schedule.lifetimes())
        self._inputs, self._outputs = self._edges(inputs, schedule.inputs), self._edges(outputs, schedule.outputs)
        self._fault = device.allocate(_NO_FAULT.nbytes)
        self._causes: dict[int, str] = {}
        self._launches = []
        with device.doing("prepare a network"):
            for number, step in enumerate(schedule.steps):
                kernel = step.program.new_kernel()
                for index, argument in enumerate(self._arguments(number, step)):
                    kernel.set_arg(index, argument)
                group = tuner.group(step, functools.partial(self._seconds, step, kernel))
                self._launches.append((kernel, *launch_sizes(step, group)))
        tuner.save()

    def _locate(self, place: Place) -> tuple[Any, int]:
        buffer, offset = place.resolved()
        memory, start = self._memory[buffer]
        return memory, start + offset

    def _edges(self, handles: Sequence[ITensorHandle], places: Sequence[Place]) -> list[tuple[Any, ...]]:
        return [(h, *self._locate(place)) for h, place in zip(handles, places, strict=True) if h.value.size]

    def _arguments(self, number: int, step: Step) -> Iterator[Any]:
        for argument in step.arguments:
            if isinstance(argument, Tensor):
                in_arena = isinstance(argument.memory, Place)
                memory, offset = self._locate(argument.memory) if in_arena else (argument.memory, 0)
                yield from (memory, struct.pack("=iifi", offset, argument.type, argument.scale, argument.zero))
            elif isinstance(argument, Fault):
                if argument.cause:
                    self._causes[number] = f"{step.layer}: {argument.cause}"
                yield from (self._fault, np.int32(number))
            elif isinstance(argument, LocalMemory):
                yield cl.LocalMemory(argument.nbytes)
            elif isinstance(argument, tuple):
                yield packed(argument)
            elif isinstance(argument, float):
                yield np.float32(argument)
            else:
                yield np.int32(argument) if isinstance(argument, (int, np.integer)) else argument

    def _seconds(self, step: Step, kernel: Any, group: Group) -> float:
        """Whatever the arena holds will do as the input: kernels check the indices that they read."""
        queue, sizes = self._device.timed_queue, launch_sizes(step, group)
        events = [cl.enqueue_nd_range_kernel(queue, kernel, *sizes) for _ in range(_TIMINGS)]
        queue.finish()
        return min(map(_duration, events))

    @holding_off_exit()
    def Execute(self) -> None:
        self._run(self._device.queue)

    @holding_off_exit()
    def ExecuteTimed(self) -> Sequence[Event]:
        uploads, launches, downloads = self._run(self._device.timed_queue)
        steps = [
            Event(step.layer.name, step.program.name, _duration(event), step.multiply_adds, step.bytes_moved)
            for step, event in zip(self._schedule.steps, launches, strict=True)
        ]
        return [_transfer("upload", uploads, self._inputs), *steps, _transfer("download", downloads, self._outputs)]

    def _run(self, queue: Any) -> tuple[list[Any], list[Any], list[Any]]:
        """A transfer's event waits when it is dropped, so all are kept until the one wait."""
        copy, failed = functools.partial(cl.enqueue_copy, queue, is_blocking=False), _NO_FAULT.copy()
        results = {handle: np.empty(handle.value.shape, handle.value.dtype) for handle, *_ in self._outputs}
        with self._device.doing("run a network"):
            uploads = [copy(memory, as_bytes(h.Map()), dst_offset=offset) for h, memory, offset in self._inputs]
            if self._causes:
                uploads.append(copy(self._fault, _NO_FAULT))
            launches = [cl.enqueue_nd_range_kernel(queue, *launch) for launch in self._launches]
            downloads = [copy(as_bytes(results[h]), memory, src_offset=offset) for h, memory, offset in self._outputs]
            if self._causes:
                downloads.append(copy(failed, self._fault))
            if events := downloads or launches or uploads:
                events[-1].wait()
        if cause := self._causes.get(failed.item()):
            raise InvalidArgumentException(cause)
        for handle, result in results.items():
            handle.Import(result)
        return uploads, launches, downloads


def _duration(event: Any) -> float:
    return float(event.profile.end - event.profile.start) * 1e-9


def _transfer(name: str, events: list[Any], edges: list[tuple[Any, ...]]) -> Event:
    return Event("", name, sum(map(_duration, events)), bytes_moved=sum(handle.value.nbytes for handle, *_ in edges))
