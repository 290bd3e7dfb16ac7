"""Constants."""

from armpy.conformance.calls import ARMNN_TYPES, Call, Rng, layer_case, sample


@layer_case(type=[*ARMNN_TYPES, "bfloat16", "int32", "int64", "bool"])
def constant(rng: Rng, type: str) -> Call:
    value = sample(rng, (2, 3, 4), type, -50, 50)
    return Call("AddConstantLayer", value, inputs=[], expected=[value], tolerance="exact")
