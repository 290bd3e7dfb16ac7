"""Rotary position embeddings."""

from __future__ import annotations

from armpy._kernels.signatures import transformers as kernels
from armpy.backends.compiler.strided import View
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.formats import walk
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.lowerings.movement import place_of
from armpy.rewrites.rotary import Rotary


@lowers(Rotary)
def lower_rotary(layer: Rotary) -> Lowered:
    def emit(builder: Builder) -> None:
        firsts = zip((layer.output, *layer.inputs), (first.offset for first, _ in layer.halves), strict=True)
        target, source, cosines, sines = (place_of(builder, View(value, 4 * offset, ())) for value, offset in firsts)
        strides = [tuple(4 * each[array] for _, each in layer.loops) for array in range(len(layer.halves))]
        kernel = kernels.Rotary(
            target=target,
            source=source,
            cosines=cosines,
            sines=sines,
            walk=walk(tuple(extent for extent, _ in layer.loops), strides),
            second_halves=[4 * (second.offset - first.offset) for first, second in layer.halves],
            count=layer.count,
            interleaved=layer.is_interleaved,
            factors=layer.factors,
        )
        builder.add("rotary", kernel)

    return emit
