"""A sound as a model's input."""

from __future__ import annotations

import io
import wave

import click
import numpy as np

from armpy.prediction.model import Input
from armpy.value import Array

_FULL_SCALE = 1 << 15


def sound_as_input(name: str, content: bytes, wanted: Input) -> tuple[Array, str]:
    """The samples in the input's length and type, and what was done to them."""
    value = wanted.value
    if value.rank == 0 or value.shape[:-1] not in ((), (1,)) or not (value.dtype.kind == "f" or value.dtype == "int16"):
        raise click.ClickException(
            f"input {value.name!r} is {value}, which is not one row of float or 16-bit samples; "
            "give the features that the model takes as a .npy file"
        )
    samples, rate = _mono(name, content)
    length = samples.size if wanted.signature[-1] < 0 else value.size
    origin = f"{name}, at {rate} Hz"
    if length != samples.size:
        origin += f", {'cut' if length < samples.size else 'padded'} from {samples.size} samples"
    row = np.pad(samples[:length], (0, max(length - samples.size, 0))).reshape(*value.shape[:-1], length)
    real = value.dtype.kind == "f" or value.quantization
    return value.encode(row / _FULL_SCALE) if real else np.rint(row).astype(value.dtype), origin


def _mono(name: str, content: bytes) -> tuple[Array, int]:
    """The mean of the channels, and the samples a second."""
    problem = f"{name} is not a WAV file of 16-bit PCM"
    try:
        with wave.open(io.BytesIO(content)) as sound:
            if sound.getsampwidth() != 2:
                raise click.ClickException(f"{problem}: it has {8 * sound.getsampwidth()} bits a sample")
            frames = np.frombuffer(sound.readframes(sound.getnframes()), np.int16).reshape(-1, sound.getnchannels())
            return frames.mean(axis=1), sound.getframerate()
    except (wave.Error, EOFError, ValueError, RuntimeError) as error:
        raise click.ClickException(f"{problem}: {str(error) or 'it ends early'}") from error
