"""Attention, from simpler layers."""

from armpy.backends.compiler.attention import attention_in_parts
from armpy.backends.cpu.lowering import lowers
from armpy.layers.attention import Attention

lowers(Attention)(attention_in_parts)
