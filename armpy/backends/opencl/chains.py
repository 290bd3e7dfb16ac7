"""Join elementwise layers into chains, so that the float32 tensors between them never reach memory."""

from __future__ import annotations

import numpy as np

from armpy.backends.opencl.lowering import is_wide
from armpy.layers.activation import Activation
from armpy.layers.conversion import Cast, Dequantize, Quantize
from armpy.layers.elementwise import Comparison, ElementwiseBinary, ElementwiseUnary
from armpy.network.graph import AnyLayer, Graph
from armpy.rewrites.driver import Replacement, Uses, rewrite, rule
from armpy.rewrites.fused import Composite, Swish, WithEpilogue
from armpy.value import Value

MOST_TENSORS = 4
_MOST_LAYERS = 24  # whose links fit the 1 KiB of constant memory that even an embedded device has
LINKS = (Activation, Swish, ElementwiseUnary, ElementwiseBinary, Comparison, Cast, Quantize, Dequantize)


class Chain(Composite):
    """Elementwise layers with one output shape, of which each takes the result of the one before."""


def links_of(layer: AnyLayer | None) -> list[AnyLayer]:
    """The elementwise layers that a layer consists of, if it is nothing else."""
    if isinstance(layer, Chain) or (isinstance(layer, WithEpilogue) and isinstance(layer.core, ElementwiseBinary)):
        return list(layer.parts)
    return [layer] if isinstance(layer, LINKS) else []


def is_number(value: Value) -> bool:
    """Whether a link holds it as a parameter, so that it is not one of the chain's tensors."""
    return value.is_constant and value.size == 1


def _fits(chain: Chain) -> bool:
    tensors = {value for value in chain.inputs if not is_number(value)}
    is_short = len(tensors) <= MOST_TENSORS and len(chain.parts) <= _MOST_LAYERS
    return is_short and not any(map(is_wide, (*chain.inputs, chain.output)))


@rule(*LINKS, WithEpilogue)
def _extend(layer: AnyLayer, uses: Uses) -> Replacement:
    later = links_of(layer)
    for value in later[0].inputs if later else ():
        private = uses.counts[value] == later[0].inputs.count(value)
        if private and value.dtype == np.float32 and value.shape == layer.output.shape:
            chain = Chain([*links_of(uses.makers.get(value)), *later])
            if len(chain.parts) > len(later) and _fits(chain):
                return [chain]
    return None


def with_chains(graph: Graph) -> Graph:
    return rewrite(graph, [_extend])
