"""Fourier and Hadamard transforms, and audio features."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.value import Array, Shape, Value


class Rfft2dDescriptor(Descriptor):
    m_Height: int = 1
    m_Width: int = 1


class Rfft2d(Layer[Rfft2dDescriptor]):
    """The Fourier transform of the last two axes, cropped or padded with zeros to the given size."""

    def default_output(self, index: int) -> Value:
        return Value((), np.complex128 if self.input.dtype == np.float64 else np.complex64)

    def infer(self) -> list[Shape]:
        height, width = self.descriptor.m_Height, self.descriptor.m_Width
        require(self.input.rank >= 2 and self.input.dtype.char in "fd", "it takes float32 or float64 of rank 2 or more")
        require(height > 0 and width > 0, f"the transform's size {height} x {width} must be positive")
        return [(*self.input.shape[:-2], height, width // 2 + 1)]

    def reference(self, x: Array) -> Array:
        if not x.size:
            return np.zeros(self.output.shape)
        height, width = self.descriptor.m_Height, self.descriptor.m_Width
        rows = np.fft.rfft(x.astype(np.float64), width)
        # Audio models transform one row at a time, and the second pass would cost them as much as the first.
        return rows[..., :1, :] if height == 1 else np.fft.fft(rows, height, axis=-2)


class AudioSpectrogramDescriptor(Descriptor):
    m_WindowSize: int = 2
    m_Stride: int = 1
    m_MagnitudeSquared: bool = False


class AudioSpectrogram(Layer[AudioSpectrogramDescriptor]):
    """From [samples, channels] to [channels, frames, bins]: Hann windows, padded to a power of two."""

    @property
    def length(self) -> int:
        return 1 << (self.descriptor.m_WindowSize - 1).bit_length()

    def window(self) -> Array:
        return np.hanning(self.descriptor.m_WindowSize + 1)[:-1]

    def infer(self) -> list[Shape]:
        window, stride = self.descriptor.m_WindowSize, self.descriptor.m_Stride
        require(self.input.rank == 2 and self.input.dtype == np.float32, "it takes float32 [samples, channels]")
        require(window >= 2 and stride >= 1, f"the window ({window}) must be 2 or more, and the stride ({stride}) 1")
        samples, channels = self.input.shape
        return [(channels, max(0, (samples - window) // stride + 1), self.length // 2 + 1)]

    def reference(self, audio: Array) -> Array:
        if not self.output.size:
            return np.zeros(self.output.shape)
        frames = sliding_window_view(audio.T, self.descriptor.m_WindowSize, axis=1)[:, :: self.descriptor.m_Stride]
        magnitudes = np.abs(np.fft.rfft(frames * self.window(), self.length))
        return magnitudes**2 if self.descriptor.m_MagnitudeSquared else magnitudes


class MfccDescriptor(Descriptor):
    m_SampleRate: int = 16000
    m_LowerFrequency: float = 20
    m_UpperFrequency: float = 4000
    m_NumFilters: int = 40
    m_NumCoefficients: int = 13


class Mfcc(Layer[MfccDescriptor]):
    """Mel-frequency cepstral coefficients of a spectrogram of squared magnitudes."""

    def infer(self) -> list[Shape]:
        d = self.descriptor
        require(self.input.rank == 3 and self.input.dtype == np.float32, "it takes float32 [channels, frames, bins]")
        require(self.input.shape[2] >= 2 and d.m_SampleRate > 0, "it needs two bins and a positive sample rate")
        require(0 <= d.m_LowerFrequency < d.m_UpperFrequency, "the lower frequency must be from 0 up to the upper")
        require(self.bins().stop <= self.input.shape[2], "the upper frequency is above half of the sample rate")
        require(0 < d.m_NumCoefficients <= d.m_NumFilters, "it needs from one coefficient to one for each filter")
        return [(*self.input.shape[:2], d.m_NumCoefficients)]

    @property
    def _bin_width(self) -> float:
        return 0.5 * self.descriptor.m_SampleRate / (self.input.shape[2] - 1)

    def bins(self) -> range:
        d = self.descriptor
        return range(int(1.5 + d.m_LowerFrequency / self._bin_width), int(d.m_UpperFrequency / self._bin_width) + 1)

    def positions(self) -> Array:
        """Of the bins among the filters, which are triangles whose peaks are evenly spaced on the mel scale."""
        d = self.descriptor
        frequencies = d.m_LowerFrequency, d.m_UpperFrequency, np.array(self.bins(), int) * self._bin_width
        low, high, mels = (np.log1p(hz / 700) for hz in frequencies)
        return np.asarray(np.clip((mels - low) / (high - low) * (d.m_NumFilters + 1) - 1, -1, d.m_NumFilters))

    def cosines(self) -> Array:
        """The transform from the filters' logarithms to the coefficients."""
        count = self.descriptor.m_NumFilters
        angles = np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(self.descriptor.m_NumCoefficients))
        return np.asarray(np.cos(angles) * np.sqrt(2 / count))

    def reference(self, spectrogram: Array) -> Array:
        triangles = np.maximum(1 - np.abs(self.positions()[:, None] - np.arange(self.descriptor.m_NumFilters)), 0)
        energies = np.sqrt(spectrogram[..., np.array(self.bins(), int)].astype(np.float64)) @ triangles
        return np.log(np.maximum(energies, 1e-12)) @ self.cosines()


class HadamardRotationDescriptor(Descriptor):
    m_Size: int = 1


class HadamardRotation(Layer[HadamardRotationDescriptor]):
    """The orthonormal Walsh-Hadamard transform of each block of `m_Size` along the last axis."""

    def infer(self) -> list[Shape]:
        size = self.descriptor.m_Size
        require(self.input.rank and self.input.dtype == np.float32, "it takes float32 of rank 1 or more")
        require(size > 0 and size.bit_count() == 1, f"the block size {size} must be a power of two")
        require(self.input.shape[-1] % size == 0, f"the block size {size} must divide the last axis")
        return [self.input.shape]

    def reference(self, x: Array) -> Array:
        for level in range(self.descriptor.m_Size.bit_length() - 1):
            pairs = x.reshape(-1, 2, 1 << level)
            x = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1)
        return x.reshape(self.output.shape) * self.descriptor.m_Size**-0.5
