"""Transforms and audio features."""

from armpy.conformance.builder import ModelBuilder
from armpy.conformance.cases import case


@case(shape=[(4, 8), (2, 3, 5), (2, 1, 1, 20)], lengths=[[4, 8], [2, 2], [1, 16], [8, 32]], accelerated="CpuAcc")
def rfft2d(m: ModelBuilder, shape: tuple[int, ...], lengths: list[int]) -> None:
    m.op("RFFT2D", [m.input(shape), lengths], "complex64")


@case(accelerated="CpuAcc")
def rfft2d_with_computed_lengths(m: ModelBuilder) -> None:
    m.op("RFFT2D", [m.input((2, 4, 6)), m.input([4, 8], later=[[2, 4]])], "complex64")


@case(shape=[(9, 1, 512), (3, 1, 400), (2, 16, 32), (2, 12, 50)], accelerated="CpuAcc")
def rfft2d_keeps_quiet_bins(m: ModelBuilder, shape: tuple[int, ...]) -> None:
    """The logarithm of a spectrum, as audio models take it."""
    spectrum = m.op("RFFT2D", [m.input(shape), [1 << (size - 1).bit_length() for size in shape[1:]]], "complex64")
    m.op("LOG", [m.op("ADD", [m.op("COMPLEX_ABS", [spectrum], "float32"), [1e-6]])])


@case(window=[2, 16, 25, 200], stride=[3, 40], squared=[False, True])
def audio_spectrogram(m: ModelBuilder, window: int, stride: int, squared: bool) -> None:
    m.op("AudioSpectrogram", [m.input((100, 2))], window_size=window, stride=stride, magnitude_squared=squared)


@case(bins=[17, 257], band=[(20, 4000), (0, 8000), (300, 3400)], counts=[(40, 13), (6, 6)])
def mfcc(m: ModelBuilder, bins: int, band: tuple[int, int], counts: tuple[int, int]) -> None:
    m.op(
        "Mfcc",
        [m.input((2, 3, bins), low=0), m.input([16000], later=[[22050]])],
        lower_frequency_limit=band[0],
        upper_frequency_limit=band[1],
        filterbank_channel_count=counts[0],
        dct_coefficient_count=counts[1],
    )


@case(shape=[(3, 256), (2, 2, 128)], size=[1, 8, 128], accelerated="CpuAcc")
def hadamard_rotation(m: ModelBuilder, shape: tuple[int, ...], size: int) -> None:
    signs = m.rng.choice([-1, 1], size).tolist()
    output = m.tensor("float32", shape)
    m.op("aeq.hadamard_rotation", [m.input(shape)], output, hadamard_size=size, random_binary_vector=signs)
