"""Random numbers."""

from __future__ import annotations

from armpy._kernels.signatures.codes import Distribution
from armpy._kernels.signatures.rare import RandomClasses, RandomWords
from armpy.backends.cpu.lowering import Lowered, lowers
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.random import MultinomialDraw, NormalDraw, RngAlgorithm, RngBitGenerator, UniformDraw


@lowers(UniformDraw)
def lower_draw(layer: UniformDraw) -> Lowered:
    kernel = RandomWords(
        target=layer.output,
        source=layer.input,
        next_state=layer.outputs[1],
        count=layer.output.size,
        distribution=Distribution.NORMAL_FLOATS if isinstance(layer, NormalDraw) else Distribution.UNIFORM_FLOATS,
        state_size=3,
        stream_at=1,
        counter_at=2,
    )
    return Recipe(layer).step("random", kernel)


@lowers(MultinomialDraw)
def lower_multinomial(layer: MultinomialDraw) -> Lowered:
    recipe, (state, logits), (target, next_state) = Recipe(layer), layer.inputs, layer.outputs
    kernel = RandomClasses(
        target=target,
        source=state,
        next_state=next_state,
        logits=recipe.real(logits),
        rows=logits.shape[0],
        classes=logits.shape[1],
        samples=target.shape[1],
        advance=layer.advance,
        itemsize=target.dtype.itemsize,
    )
    return recipe.step("multinomial", kernel)


@lowers(RngBitGenerator)
def lower_bits(layer: RngBitGenerator) -> Lowered:
    (next_state, bits), state_size = layer.outputs, int(layer.input.size)
    kernel = RandomWords(
        target=bits,
        source=layer.input,
        next_state=next_state,
        count=bits.size * (bits.dtype.itemsize // 4),
        distribution=Distribution.RAW_BITS,
        is_threefry=layer.descriptor.m_Algorithm == RngAlgorithm.Threefry,
        state_size=state_size,
        stream_at=2 if state_size == 3 else 0,
        counter_at=1,
    )
    return Recipe(layer).step("random", kernel)
