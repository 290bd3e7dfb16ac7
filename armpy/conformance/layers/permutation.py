"""Permute and Transpose, with a mapping that is not its own inverse."""

import numpy as np

from armpy import PermutationVector, PermuteDescriptor, TransposeDescriptor
from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, encoded, layer_case, real, sample

_MAPPING = PermutationVector((0, 2, 3, 1))


@layer_case(type=ARMNN_TYPES, accelerated=True)
def permute_sends_each_axis_to_its_position(rng: Rng, type: str) -> Call:
    x = sample(rng, (2, 3, 4, 5), type)
    y = encoded(np.einsum("abcd->adbc", real(x)), x)
    return Call("AddPermuteLayer", PermuteDescriptor(_MAPPING), inputs=[x], expected=[y], tolerance="exact")


@layer_case(type=ARMNN_TYPES, accelerated=True)
def transpose_takes_each_axis_from_its_source(rng: Rng, type: str) -> Call:
    x = sample(rng, (2, 3, 4, 5), type)
    y = encoded(np.einsum("abcd->acdb", real(x)), x)
    return Call("AddTransposeLayer", TransposeDescriptor(_MAPPING), inputs=[x], expected=[y], tolerance="exact")
