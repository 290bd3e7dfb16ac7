"""The inputs of dynamic-range layers, which are quantized as they run."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.reductions import RowQuantization
from armpy._kernels.sizes import holds
from armpy.backends.compiler.places import Buffer, Place
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import element
from armpy.backends.cpu.geometry import aligned_rows
from armpy.value import Value


def quantized_rows(
    builder: Builder, source: Value, channels: int, signed: bool, by_image: bool = False
) -> tuple[Value, Place]:
    """The input of a dynamic-range layer as bytes, and the scale and zero point of each row, or each image."""
    key = "quantized rows", source, channels, signed, by_image
    if key not in builder.derived:
        rows, count = (
            (source.shape[0], math.prod(source.shape[1:])) if by_image else (source.size // channels, channels)
        )
        quantized = Value(source.shape, np.int8 if signed else np.uint8)
        encodings = Place(Buffer(8 * rows))
        kernel = RowQuantization(
            target=quantized,
            source=source,
            encodings=encodings,
            outer=rows,
            count=count,
            channels=channels,
            element=element(quantized),
        )
        is_by_row = not by_image and holds(source.shape[-1] == channels)
        builder.add("quantize rows", kernel, rows=aligned_rows(quantized, source, 1 << 1) if is_by_row else None)
        builder.derived[key] = quantized, encodings
    found: tuple[Value, Place] = builder.derived[key]
    return found
