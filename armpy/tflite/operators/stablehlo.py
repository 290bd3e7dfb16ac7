"""The StableHLO operators that LiteRT runs, less those that call a subgraph or draw random bits."""

from collections.abc import Sequence

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.stablehlo import (
    Combiner,
    GatherSlices,
    InteriorPad,
    InteriorPadDescriptor,
    ReduceWindow,
    ReduceWindowDescriptor,
    ScatterSlices,
    SlicesDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Array, Value

_COMBINERS: dict[tuple[str, ...], Combiner] = {
    (): Combiner.Replace,
    **dict.fromkeys([("ADD",), ("STABLEHLO_ADD",)], Combiner.Add),
    **dict.fromkeys([("MUL",), ("STABLEHLO_MULTIPLY",)], Combiner.Mul),
    **dict.fromkeys([("MINIMUM",), ("STABLEHLO_MINIMUM",)], Combiner.Minimum),
    **dict.fromkeys([("MAXIMUM",), ("STABLEHLO_MAXIMUM",)], Combiner.Maximum),
    **dict.fromkeys([("LOGICAL_AND",), ("STABLEHLO_AND",)], Combiner.All),
    ("LOGICAL_OR",): Combiner.Any,
}


def _combiner(net: Translator, subgraph: int) -> Combiner:
    codes = tuple(op.code for op in net.subgraphs.operators(subgraph))
    if codes not in _COMBINERS:
        raise ValueError(f"its body must be one addition, product, minimum, maximum, and or or, not {list(codes)}")
    return _COMBINERS[codes]


def _lists(op: OperatorView, *names: str) -> list[Sequence[int]]:
    return [tuple(map(int, op.options[name])) for name in names]


@describes(InteriorPad, "STABLEHLO_PAD")
def pad(op: OperatorView, x: Value, filler: Value) -> InteriorPadDescriptor:
    return InteriorPadDescriptor(*_lists(op, "edge_padding_low", "edge_padding_high", "interior_padding"))


@describes(ReduceWindow, "REDUCE_WINDOW", reads=[2, 3, 4])
def reduce_window(op: OperatorView, x: Value, initial: Value, *geometry: Array) -> ReduceWindowDescriptor:
    window, strides, dilations = (sizes.tolist() for sizes in geometry)
    return ReduceWindowDescriptor(Combiner(op.options["reduce_function"]), window, strides, dilations)


@translates("STABLEHLO_REDUCE_WINDOW")
def padded_reduce_window(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    names = "window_dimensions", "window_strides", "window_dilations", "base_dilations", "padding"
    window, strides, dilations, spread, edges = _lists(op, *names)
    ones = (1,) * len(window)
    edges, gaps = edges or (0, 0) * len(window), [step - 1 for step in spread or ones]
    x, initial = (net.slot(tensor) for tensor in op.inputs if tensor)
    if any(edges) or any(gaps):
        (x,) = net.add(InteriorPad, InteriorPadDescriptor(edges[0::2], edges[1::2], gaps), [x, initial], op.outputs)
    function = _combiner(net, op.options["body_subgraph_index"])
    descriptor = ReduceWindowDescriptor(function, window, strides or ones, dilations or ones)
    return net.add(ReduceWindow, descriptor, [x, initial], op.outputs)


@describes(GatherSlices, "STABLEHLO_GATHER")
def gather(op: OperatorView, operand: Value, indices: Value) -> SlicesDescriptor:
    window, collapsed, indexed, sizes = _lists(
        op, "offset_dims", "collapsed_slice_dims", "start_index_map", "slice_sizes"
    )
    return SlicesDescriptor(window, collapsed, indexed, op.options["index_vector_dim"], sizes)


@translates("STABLEHLO_SCATTER")
def scatter(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    window, collapsed, indexed = _lists(
        op, "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"
    )
    function = _combiner(net, op.options["update_computation_subgraph_index"])
    descriptor = SlicesDescriptor(window, collapsed, indexed, op.options["index_vector_dim"], m_Function=function)
    return net.add(ScatterSlices, descriptor, op.inputs, op.outputs)
