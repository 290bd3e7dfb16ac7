"""Transforms and audio features. An option that a custom operator leaves out is 0, as in LiteRT."""

from armpy.frontend.view import OperatorView
from armpy.layers.signal import (
    AudioSpectrogram,
    AudioSpectrogramDescriptor,
    HadamardRotation,
    HadamardRotationDescriptor,
    Mfcc,
    MfccDescriptor,
    Rfft2d,
    Rfft2dDescriptor,
)
from armpy.tflite.registry import describes
from armpy.value import Array, Value


def _whole(op: OperatorView, *names: str) -> list[int]:
    return [int(op.options.get(name, 0)) for name in names]


@describes(Rfft2d, "RFFT2D", reads=[1])
def rfft2d(op: OperatorView, x: Value, lengths: Array) -> Rfft2dDescriptor:
    height, width = map(int, lengths.flat)
    return Rfft2dDescriptor(height, width)


@describes(AudioSpectrogram, "AudioSpectrogram")
def audio_spectrogram(op: OperatorView, audio: Value) -> AudioSpectrogramDescriptor:
    window, stride, squared = _whole(op, "window_size", "stride", "magnitude_squared")
    return AudioSpectrogramDescriptor(window, stride, bool(squared))


@describes(Mfcc, "Mfcc", reads=[1])
def mfcc(op: OperatorView, spectrogram: Value, rate: Array) -> MfccDescriptor:
    lower, upper = _whole(op, "lower_frequency_limit", "upper_frequency_limit")
    filters, coefficients = _whole(op, "filterbank_channel_count", "dct_coefficient_count")
    return MfccDescriptor(int(rate.item()), lower, upper, filters, coefficients)


@describes(HadamardRotation, "aeq.hadamard_rotation")
def hadamard_rotation(op: OperatorView, x: Value) -> HadamardRotationDescriptor:
    """LiteRT ignores the operator's random_binary_vector."""
    return HadamardRotationDescriptor(*_whole(op, "hadamard_size"))
