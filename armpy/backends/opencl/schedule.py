"""A partition as a list of kernel launches over planned memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armpy.backends.compiler.places import Buffer, Lifetime, Place, Places, lifetimes
from armpy.backends.compiler.strided import merge_axes
from armpy.backends.compiler.weights import SharedConstants
from armpy.backends.opencl.abi import ALIGNMENT, TYPES, Type
from armpy.network.graph import AnyLayer
from armpy.value import Array, Shape, Value

if TYPE_CHECKING:  # the lowerings say what they support without pyopencl
    from armpy.backends.opencl.device import Device
    from armpy.backends.opencl.programs import Program


class Tensor(NamedTuple):
    """A kernel's TENSOR argument. `memory` is a Place, or an uploaded buffer."""

    memory: Any = None
    type: Type = Type.Absent
    scale: float = 1.0
    zero: int = 0
    nbytes: int = 0


class Fault(NamedTuple):
    """A kernel's FAULT argument: what it means if the kernel fails. With no cause, it cannot."""

    cause: str = ""


class LocalMemory(NamedTuple):
    """A kernel's `local` argument."""

    nbytes: int


class Step(NamedTuple):
    """One launch. An extent of None marks the axis whose work-items share one job."""

    layer: AnyLayer
    program: Program
    extents: Sequence[int | None]
    arguments: Sequence[Any]
    width: int
    """How wide a work-group should be along axis 0, if there are more axes."""
    multiply_adds: int
    group: Shape | None
    """The work-group, if the kernel depends on it. The extents then count work-groups."""

    @property
    def tensors(self) -> list[Tensor]:
        return [argument for argument in self.arguments if isinstance(argument, Tensor)]

    @property
    def bytes_moved(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors)


class Builder:
    """What lowerings add their steps to. With `halves`, it keeps every float32 tensor as float16."""

    def __init__(self, device: Device, constants: SharedConstants, halves: bool) -> None:
        from armpy.backends.opencl.programs import program

        self._program = functools.partial(program, device)
        self.device, self.halves = device, halves
        self.steps: list[Step] = []
        self.layer: AnyLayer | None = None
        self.kept: list[object] = []
        self._constants, self._places = constants, Places()
        self._halved: dict[Value, Value] = {}
        self._tables: dict[bytes, Any] = {}

    def stored(self, value: Value) -> Value:
        """The value in the type that the device holds it in."""
        if not (self.halves and value and value.dtype == np.float32):
            return value
        return self._halved.setdefault(value, Value(value.shape, np.float16, stored=value.stored))

    def exact(self, value: Value) -> Tensor:
        """The value in its own type, whatever `halves` says."""
        if not value:
            return Tensor()
        if value.stored is None:
            memory = self._places.place(value)
        else:
            memory = self.uploaded(value.stored, value.dtype, lambda: value.data)
        return Tensor(memory, TYPES.get(value.dtype.name, Type.Absent), nbytes=value.nbytes)

    def raw(self, value: Value) -> Tensor:
        """For a kernel that works on stored values."""
        return self.exact(self.stored(value))

    def real(self, value: Value) -> Tensor:
        """For a kernel that decodes what it loads and encodes what it stores. Constants keep their precision."""
        tensor = self.exact(value) if value.is_constant else self.raw(value)
        return tensor._replace(scale=value.scale, zero=value.zero_point)

    def uploaded(self, source: Array, key: Hashable, make: Callable[[], Array]) -> Any:
        """A buffer of what `make` derives from a constant. It goes up once for all of the network's plans."""
        with np.errstate(over="ignore"):  # float16 has its infinities for that
            entry = self._constants.shared(source, key, lambda: self.device.upload(make()))
        self.kept.append(entry)
        return entry.made

    def table(self, numbers: Any, dtype: Any = np.int32) -> Any:
        """A small buffer of parameters."""
        array = np.asarray(numbers, dtype)
        if (key := array.tobytes()) not in self._tables:
            self._tables[key] = self.device.upload(array)
        return self._tables[key]

    def walk(self, extents: Sequence[int], strides: Sequence[Shape]) -> tuple[Any, int]:
        """A kernel's WALK arguments, for up to four tensors' strides in elements."""
        extents, steps = merge_axes(extents, [*strides, *[(0,) * len(extents)] * (4 - len(strides))])
        rows = list(zip(extents, *steps, strict=True))[::-1] or [(1, 0, 0, 0, 0)]
        return self.table(rows), len(rows)

    def share_memory(self, target: Value, target_start: int, source: Value, source_start: int, count: int) -> bool:
        """Try to make a run of the target's elements the same memory as a run of the source's."""
        target, source = self.stored(target), self.stored(source)
        to, origin, size = (n * target.dtype.itemsize for n in (target_start, source_start, count))
        return to % ALIGNMENT == origin % ALIGNMENT == 0 and self._places.share_memory(target, to, source, origin, size)

    def program(self, kernel: str, **defines: int) -> Program:
        """Each distinct set of `defines` is another program to build, so most sizes and types are arguments."""
        return self._program(kernel, " ".join(f"-D{name}={int(value)}" for name, value in defines.items()))

    def launch(
        self,
        kernel: str,
        extents: Sequence[int | None],
        *arguments: Any,
        width: int = 0,
        multiply_adds: int = 0,
        group: Shape | None = None,
        **defines: int,
    ) -> None:
        if 0 not in extents:
            built = self.program(kernel, **defines)
            assert self.layer is not None
            self.steps.append(Step(self.layer, built, extents, arguments, width, multiply_adds, group))


class Schedule(NamedTuple):
    """The finished steps. It is read-only, and each concurrent call gets a workload with an arena of its own."""

    steps: list[Step]
    inputs: list[Place]
    outputs: list[Place]
    kept: list[object]

    def lifetimes(self) -> dict[Buffer, Lifetime]:
        uses: Iterable[Iterable[object]] = ([tensor.memory for tensor in step.tensors] for step in self.steps)
        return lifetimes([self.inputs, *uses, self.outputs])
