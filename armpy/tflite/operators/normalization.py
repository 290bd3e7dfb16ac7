"""Normalization operators."""

from collections.abc import Sequence

from armpy.frontend.translation import Translator
from armpy.frontend.view import OperatorView
from armpy.layers.descriptor import DataLayout
from armpy.layers.normalization import (
    L2Normalization,
    L2NormalizationDescriptor,
    Normalization,
    NormalizationDescriptor,
)
from armpy.network.slots import IOutputSlot
from armpy.tflite.activation import activated
from armpy.tflite.registry import translates


@translates("L2_NORMALIZATION")
def l2_normalization(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = L2NormalizationDescriptor(m_DataLayout=DataLayout.NHWC)
    if (x := op.inputs[0]) and x.value.quantization:
        descriptor.m_Eps = x.value.scale**2  # LiteRT sums whole steps, so only a vector of zeros is too short
    return activated(net, op, net.add(L2Normalization, descriptor, op.inputs, op.outputs))


@translates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(net: Translator, op: OperatorView) -> Sequence[IOutputSlot]:
    descriptor = NormalizationDescriptor(
        m_NormSize=2 * op.options["radius"] + 1,
        m_Alpha=op.options["alpha"],
        m_Beta=op.options["beta"],
        m_K=op.options["bias"],
        m_DataLayout=DataLayout.NHWC,
    )
    return net.add(Normalization, descriptor, op.inputs, op.outputs)
