"""What lowerings add their steps to."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from armpy._kernels.signatures.codes import Arithmetic
from armpy._kernels.signatures.common import Rows
from armpy._kernels.signatures.fields import Kernel
from armpy.backends.compiler.memory import WeightAllocator
from armpy.backends.compiler.places import Buffer, Place, Places
from armpy.backends.compiler.weights import SharedConstants
from armpy.backends.cpu.machine import Variant
from armpy.network.graph import AnyLayer, Graph
from armpy.value import Array, Shape, Value, in_order

T = TypeVar("T")

_PACKED = SharedConstants()  # for the whole process, so that interpreters of one model share their weights


class ImageLoop:
    """Steps that run once for each image of a batch."""

    def __init__(self, images: int) -> None:
        self.images = images


class Fault(NamedTuple):
    """What is wrong with the data if a kernel objects to it. `sizes` takes the place of {} in the text."""

    text: str
    sizes: Shape = ()


class Step(NamedTuple):
    """One call of a kernel. The last three fields and `label` are for the profiler and for errors."""

    label: str
    kernel: Kernel
    operands: Sequence[Place | Array | None]
    instruction_set: str
    when: int
    rows: Rows | None
    loop: ImageLoop | None
    fault: Fault | None
    is_dense_copy: bool
    layer: AnyLayer
    multiply_adds: int
    arithmetic: Arithmetic | None


class Builder(Places):
    layer: AnyLayer
    threads = 1
    """For packing."""
    rounds_to_bfloat16 = False
    """Whether float products may: fast math is asked for, and the CPU has the instructions."""

    def __init__(self, graph: Graph, variant: Variant, allocator: WeightAllocator, rectified: set[Value]) -> None:
        super().__init__([*graph.inputs, *graph.outputs])
        self.sizes_vary = graph.sizes_vary
        self.variant, self.allocator, self.rectified = variant, allocator, rectified
        self.steps: list[Step] = []
        self.kept: list[object] = []
        self.derived: dict[Hashable, Any] = {}
        """Intermediate results that several layers can share, such as a quantized copy of their input."""
        self._when = 1
        self.loop: ImageLoop | None = None

    def operand(self, value: Value) -> Place | Array | None:
        """Where a value is: an array for a constant, None for an absent one."""
        if value.stored is None or value in self._places:
            return self.place(value)
        return in_order(value.data) if value else None

    def shared(self, source: Array | None, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` derives from a constant, made once for all plans. The key must have all else that it uses."""
        assert source is not None
        entry = _PACKED.shared(source, (self.variant.name, key), make)
        self.kept.append(entry)
        made: T = entry.made
        return made

    def has_shared(self, source: Array | None, key: Hashable) -> bool:
        return _PACKED.has(source, (self.variant.name, key))

    def add(
        self,
        label: str,
        kernel: Kernel,
        *,
        rows: Rows | None = None,
        fault: Fault | None = None,
        is_dense_copy: bool = False,
        multiply_adds: int = 0,
        arithmetic: Arithmetic | None = None,
        variant: Variant | None = None,
    ) -> None:
        placed = list(map(vars(kernel).get, kernel.declaration().operand_names))
        for index, each in enumerate(placed):
            if isinstance(each, Value):
                placed[index] = self._places.get(each) or self.operand(each)
        name, layer = (variant or self.variant).name, self.layer
        step = Step(
            label,
            kernel,
            placed,
            name,
            self._when,
            rows,
            self.loop,
            fault,
            is_dense_copy,
            layer,
            multiply_adds,
            arithmetic,
        )
        self.steps.append(step)

    @contextlib.contextmanager
    def when(self, condition: int) -> Iterator[None]:
        """The steps added inside run only at the sizes that meet a symbolic condition. They may make no views."""
        outer, self._when = self._when, self._when & condition
        yield
        self._when = outer

    @contextlib.contextmanager
    def for_each_image(self, images: int, outside: Mapping[Value, Value]) -> Iterator[None]:
        """`outside` has the whole batch behind each of one image's values that is made or read outside the loop."""
        for own, whole in outside.items():
            stride = 0 if own.shape is whole.shape else own.nbytes
            self._places[own] = Place(Buffer.part_of(self.place(whole), own.nbytes, stride))
            if whole in self.rectified:
                self.rectified.add(own)
        self.loop = ImageLoop(images)
        yield
        self.loop = None
