"""The Fourier transform of real matrices: along the rows, and then down the columns. And audio features."""

from __future__ import annotations

import math

import numpy as np

from armpy._kernels.signatures.rare import Cepstrum
from armpy._kernels.signatures.reductions import FourierColumns, FourierRows, Spectrogram
from armpy.backends.compiler.lowering import need_type
from armpy.backends.cpu.builder import Builder
from armpy.backends.cpu.lowering import Lowered, lowers, need
from armpy.backends.cpu.recipe import Recipe
from armpy.layers.signal import AudioSpectrogram, Mfcc, Rfft2d
from armpy.value import Array, is_float32

_LONGEST = 1 << 16  # scratch holds two vectors for each point
_MOST_COSINES = 1 << 22


def _roots_of_unity(length: int) -> Array:
    """Quarter turns are exact, so that bins which cancel come out as zero."""
    roots = np.exp(-2j * np.pi / length * np.arange(length)).view(np.float64)
    return np.where(np.abs(roots) < 1e-15, 0, roots)


def _bit_reversal(length: int) -> Array:
    return np.arange(length, dtype=np.int32).reshape((2,) * (length.bit_length() - 1)).T.ravel()


@lowers(Rfft2d)
def lower_fourier(layer: Rfft2d) -> Lowered:
    height, width, source, target = layer.descriptor.m_Height, layer.descriptor.m_Width, layer.input, layer.output
    need_type(is_float32(source), source)
    need(height.bit_count() == width.bit_count() == 1, "the lengths must be powers of two")
    need(max(height, width) <= _LONGEST, f"a length is above {_LONGEST}")
    bins, only_rows = target.shape[-1], height == source.shape[-2] == 1
    rows = target if only_rows else target.like((*source.shape[:-1], bins))
    remainders = rows.like()

    def emit_rows(builder: Builder) -> None:
        kernel = FourierRows(
            target=rows,
            source=source,
            roots=_roots_of_unity(width),
            reversal=_bit_reversal(max(width // 2, 1)),
            remainders=None if only_rows else remainders,
            matrices=1,
            lines=math.prod(rows.shape[:-1]),
            length=width,
            held=source.shape[-1],
            kept=bins,
        )
        builder.add("FFT", kernel)

    def emit_columns(builder: Builder) -> None:
        kernel = FourierColumns(
            target=target,
            source=rows,
            roots=_roots_of_unity(height),
            reversal=_bit_reversal(height),
            remainders=remainders,
            matrices=math.prod(target.shape[:-2]),
            lines=bins,
            length=height,
            held=source.shape[-2],
            kept=height,
        )
        builder.add("FFT", kernel)

    return [emit_rows] if only_rows else [emit_rows, emit_columns]


@lowers(AudioSpectrogram)
def lower_spectrogram(layer: AudioSpectrogram) -> Lowered:
    d, recipe, length, (channels, frames, bins) = layer.descriptor, Recipe(layer), layer.length, layer.output.shape
    need(length <= _LONGEST, f"the window is longer than {_LONGEST}")
    kernel = Spectrogram(
        target=layer.output,
        source=recipe.transposed(layer.input, (1, 0)),
        roots=_roots_of_unity(length),
        reversal=_bit_reversal(length // 2),
        window=np.pad(layer.window(), (0, length - d.m_WindowSize)),
        matrices=channels,
        lines=frames,
        length=length,
        held=d.m_WindowSize,
        kept=bins,
        samples=layer.input.shape[0],
        stride=d.m_Stride,
        squared=bool(d.m_MagnitudeSquared),
    )
    return recipe.step("spectrogram", kernel)


@lowers(Mfcc)
def lower_cepstrum(layer: Mfcc) -> Lowered:
    d, (channels, frames, bins), used = layer.descriptor, layer.input.shape, layer.bins()
    need(d.m_NumFilters * d.m_NumCoefficients <= _MOST_COSINES, f"its transform has more than {_MOST_COSINES} terms")
    kernel = Cepstrum(
        target=layer.output,
        source=layer.input,
        positions=np.append(layer.positions(), 0),  # never empty
        cosines=layer.cosines(),
        frames=channels * frames,
        bins=bins,
        first_bin=used.start,
        used_bins=len(used),
        filters=d.m_NumFilters,
        coefficients=d.m_NumCoefficients,
    )
    return Recipe(layer).step("cepstrum", kernel)
