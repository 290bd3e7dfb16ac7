"""A sound as a model's input."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from armpy.prediction.errors import InputError
from armpy.prediction.model import Input
from armpy.quantization import saturate
from armpy.value import Array, divide_up

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".w64")
RATES = range(100, 1_000_001)
_FULL_SCALE = 1 << 15
_LOUDEST = 16  # a recorder's floats may pass 1
_INTEGER_BITS = (16, 24, 32)
_BLOCK_SAMPLES = 1 << 18
_MOST_SAMPLES = 1 << 30


class Sound(NamedTuple):
    """`samples` has a column for each channel, from -1 to 1."""

    samples: Array
    rate: int
    recorded_rate: int
    notes: tuple[str, ...] = ()


class Windows(NamedTuple):
    """A sound as one array for each run. `edges` has their starts in seconds, and then the sound's end."""

    arrays: Array
    edges: Array


def sample_axis(wanted: Input, rate: int | None) -> int | None:
    """Where an input has its samples. With no rate to tell that it takes sound, only a plain row counts."""
    value = wanted.value
    long = [axis for axis, (n, free) in enumerate(zip(value.shape, wanted.signature, strict=True)) if n > 1 or free < 0]
    if long[:1] == [0] and len(long) > 1 and value.shape[0] <= 1:  # an open batch
        del long[0]
    if len(long) != 1 or not (value.dtype.kind == "f" or value.dtype == "int16" or (rate and value.quantization)):
        return None
    return long[0] if rate or (value.rank <= 2 and long[0] == value.rank - 1) else None


def decode_sound(name: str, content: bytes, rate: int | None, channels: int) -> Sound:
    """At `rate`, if there is one. Another number of channels than `channels` is mixed to one."""
    import soundfile  # it is slow to import

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            if file.samplerate not in RATES:
                raise InputError(f"{name} has {file.samplerate} samples a second, which is out of range")
            step = max(_BLOCK_SAMPLES // file.channels, 1)

            def blocks() -> Iterator[Array]:
                while len(block := file.read(step, "float32", always_2d=True)):
                    yield block if file.channels == channels else block.mean(axis=1, keepdims=True)

            kept = channels if file.channels == channels else 1
            samples = _resampled(name, blocks(), file.samplerate, rate or file.samplerate, kept)
            return _in_range(name, Sound(samples, rate or file.samplerate, file.samplerate))
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name} is not a readable WAV, FLAC, Ogg or MP3 file: {error.error_string}") from error


def _in_range(name: str, sound: Sound) -> Sound:
    """Programs often store integer samples as floats, without scaling them."""
    if (peak := max(sound.samples.max(initial=0), -sound.samples.min(initial=0))) <= _LOUDEST:
        return sound
    bits = next((bits for bits in _INTEGER_BITS if peak < 1 << bits), _INTEGER_BITS[-1])
    note = f"{name} goes up to {peak:.0f} where 1 is full scale, so its floats are read as {bits}-bit integers"
    return sound._replace(samples=sound.samples / np.float32(1 << bits - 1), notes=(note,))


def _resampled(name: str, blocks: Iterable[Array], old: int, new: int, channels: int) -> Array:
    """A block at a time, since an hour of stereo at 48 kHz is six times what a speech model needs of it."""
    import soxr

    stream = soxr.ResampleStream(old, new, channels) if old != new else None
    parts, count = [np.empty((0, channels), np.float32)], 0
    for block in blocks:
        count += block.size * new // old
        if count > _MOST_SAMPLES:
            raise InputError(f"{name} has more than {_MOST_SAMPLES} samples; cut it into parts")
        if not np.isfinite(block).all():
            raise InputError(f"{name} has samples that are not finite")
        parts.append(stream.resample_chunk(block) if stream else block)
    return np.concatenate([*parts, stream.resample_chunk(parts[0], last=True)] if stream else parts)


def in_windows(name: str, sound: Sound, wanted: Input, axis: int, channels: int) -> Windows:
    """End to end, with silence after the last. An input of any length takes the whole sound."""
    value, frames = wanted.value, len(sound.samples)
    if not frames:
        raise InputError(f"{name} has no samples")
    length = frames * channels if wanted.signature[axis] < 0 else value.shape[axis]
    if length % channels:
        raise InputError(f"input {value.name!r}, {value}, cannot hold the {channels} channels that the model asks for")
    step = length // channels
    padded = np.zeros((divide_up(frames, step) * step, channels), np.float32)
    padded[:frames] = sound.samples
    rows = padded.reshape(-1, *(length if n == axis else 1 for n in range(value.rank)))
    is_real = value.dtype.kind == "f" or value.quantization
    arrays = value.encode(rows) if is_real else saturate(np.rint(rows * _FULL_SCALE), value.dtype)
    return Windows(arrays, np.append(np.arange(0, frames, step), frames) / sound.rate)
