"""StableHLO's operators."""

from typing import Any

import numpy as np

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case
from armpy.conformance.subgraphs import GraphBuilder


def combining_body(m: ModelBuilder, code: str | None, type: str) -> GraphBuilder:
    body = m.subgraph()
    old, new = body.input((), type), body.input((), type)
    body.output(body.op(code, [old, new]) if code else new)
    return body


def _sizes(m: ModelBuilder, count: int, low: int, high: int) -> list[int]:
    return list(m.shape(count, low, high))


@case(
    name=["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"],
    type=["float16", "float32", "float64", "int8", "qint8", "uint16", "int32", "uint64", "bool"],
)
@case(name=["AND"], type=["uint8", "int16", "int64", "bool"])
def elementwise(m: ModelBuilder, name: str, type: str) -> None:
    shape = m.shape(3)
    m.op(f"STABLEHLO_{name}", [m.input(shape, type), m.input(shape, type)])


@case(type=["int8", "int16", "int32"])
def shift_left(m: ModelBuilder, type: str) -> None:
    m.op("STABLEHLO_SHIFT_LEFT", [m.input((4, 5), type), m.input((4, 5), type, low=0, high=31)])


@case(type=["float32", "int8", "int64", "bool"], rank=[1, 2, 4], seeds=3, tolerance="exact")
def pad(m: ModelBuilder, type: str, rank: int) -> None:
    low, high, gaps = _sizes(m, rank, -2, 3), _sizes(m, rank, -2, 3), _sizes(m, rank, 0, 2)
    inputs = [m.input(m.shape(rank, 2, 6), type), m.input((), type)]
    m.op("STABLEHLO_PAD", inputs, edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)


@case(function=["ADD", "MUL", "MINIMUM", "MAXIMUM"], type=["float32", "float64", "int8", "uint8", "int32", "int64"])
@case(function=["ALL", "ANY"], type=["bool", "int16"], accelerated="CpuAcc")
def reduce_window(m: ModelBuilder, function: str, type: str) -> None:
    geometry = [np.array(m.shape(3, 1, 2), np.int64) for _ in range(3)]
    m.op("REDUCE_WINDOW", [m.input(m.shape(3, 3, 7), type), m.input((), type), *geometry], reduce_function=function)


@case(code=["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "MINIMUM"], type=["float32", "int32"], seeds=2)
@case(code=["STABLEHLO_AND", "LOGICAL_OR"], type=["bool"], accelerated="CpuAcc")
def padded_reduce_window(m: ModelBuilder, code: str, type: str) -> None:
    names = "window_dimensions", "window_strides", "base_dilations", "window_dilations"
    geometry: dict[str, Any] = {name: _sizes(m, 3, 1, 2) for name in names}
    inputs = [m.input(m.shape(3, 4, 7), type), m.input((), type)]
    body = combining_body(m, code, type)
    m.op("STABLEHLO_REDUCE_WINDOW", inputs, padding=_sizes(m, 6, -1, 2), body_subgraph_index=body, **geometry)


@case(window=[[2, 3], [5, 1]])
def reduce_window_with_defaults(m: ModelBuilder, window: list[int]) -> None:
    body = combining_body(m, "ADD", "float32")
    m.op("STABLEHLO_REDUCE_WINDOW", [m.input((4, 5)), 0.5], window_dimensions=window, body_subgraph_index=body)


class _Slices:
    """A random way to lay slices in an operand of rank 3, with some starts out of range."""

    def __init__(self, m: ModelBuilder, type: str, index_type: str) -> None:
        rng, batch = m.rng, m.shape(2, 1, 3)
        self.operand = m.input(m.shape(3, 3, 5), type)
        self.collapsed = sorted(rng.permutation(3)[: rng.integers(1, 3)].tolist())
        self.sizes = [1 if axis in self.collapsed else int(rng.integers(1, 4)) for axis in range(3)]
        self.indexed = rng.permutation(3)[: rng.integers(1, 4)].tolist()
        self.vector_axis = int(rng.integers(3))
        self.window = sorted(rng.permutation(5 - len(self.collapsed))[: 3 - len(self.collapsed)].tolist())
        index_shape = (*batch[: self.vector_axis], len(self.indexed), *batch[self.vector_axis :])
        self.indices = m.input(index_shape, index_type, low=-1, high=3)
        self.shape = list(batch)
        for axis, size in zip(self.window, np.delete(self.sizes, self.collapsed), strict=True):
            self.shape.insert(axis, size)


@case(
    type=["float32", "int8", "int64"], index_type=["int32", "int64"], seeds=4, tolerance="exact", accelerated="CpuAcc"
)
def gather(m: ModelBuilder, type: str, index_type: str) -> None:
    slices = _Slices(m, type, index_type)
    m.op(
        "STABLEHLO_GATHER",
        [slices.operand, slices.indices],
        m.tensor(type, slices.shape),
        offset_dims=slices.window,
        collapsed_slice_dims=slices.collapsed,
        start_index_map=slices.indexed,
        index_vector_dim=slices.vector_axis,
        slice_sizes=slices.sizes,
    )


@case(
    code=[None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"],
    types=[("float32", "int32"), ("int16", "int64"), ("bool", "int32")],
    seeds=2,
    runs=2,
    accelerated="CpuAcc",
)
def scatter(m: ModelBuilder, code: str | None, types: tuple[str, str]) -> None:
    slices = _Slices(m, *types)
    m.op(
        "STABLEHLO_SCATTER",
        [slices.operand, slices.indices, m.input(tuple(slices.shape), types[0])],
        update_window_dims=slices.window,
        inserted_window_dims=slices.collapsed,
        scatter_dims_to_operand_dims=slices.indexed,
        index_vector_dim=slices.vector_axis,
        update_computation_subgraph_index=combining_body(m, code, types[0]),
    )
