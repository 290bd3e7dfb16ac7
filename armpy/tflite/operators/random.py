"""Operators that draw random numbers."""

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.random import (
    Multinomial,
    RandomDescriptor,
    RandomStandardNormal,
    RandomUniform,
    RngAlgorithm,
    RngBitGenerator,
    RngBitGeneratorDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.registry import describes, translates
from armpy.value import Value

_LAYERS = {"RANDOM_UNIFORM": RandomUniform, "RANDOM_STANDARD_NORMAL": RandomStandardNormal, "MULTINOMIAL": Multinomial}


@translates(*_LAYERS)
def random(net: Translator, op: OperatorView) -> list[IOutputSlot]:
    descriptor = RandomDescriptor(op.options["seed"], op.options["seed2"], (net.subgraph_number, op.number))
    return net.add(_LAYERS[op.code], descriptor, op.inputs, op.outputs)


@describes(RngBitGenerator, "STABLEHLO_RNG_BIT_GENERATOR")
def rng_bit_generator(op: OperatorView, state: Value) -> RngBitGeneratorDescriptor:
    """Only the output's recorded shape says how many bits to draw."""
    return RngBitGeneratorDescriptor(RngAlgorithm(op.options["algorithm"]), op.outputs[1].value.shape)
