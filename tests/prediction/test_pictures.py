"""A picture gives the same pixels however it was saved."""

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from armpy.prediction import Predictor
from armpy.prediction.errors import InputError
from armpy.prediction.inputs.reader import File

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = COLOUR[..., 0]


@pytest.fixture
def seen(echo):
    def call(source, **options):
        prediction = Predictor(echo((1, 6, 8, 3)).build(), normalize="raw", **options)(source)
        return prediction.arrays[0][0].round(), " ".join(prediction.report["notes"])

    return call


@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("dtype", "white", "note"),
    [
        ("u2", 65535, None),
        ("u2", 4095, "12 bits"),
        (">u2", 1023, "10 bits"),
        ("u2", 255, "8 bits"),
        ("i4", 65535, None),
        ("u4", 2**32 - 1, None),
        ("f2", 1, None),
        ("f4", 1, None),
        ("f4", 255, None),
        ("f8", 4095, "12 bits"),
    ],
)
def test_a_deep_tiff_has_the_pixels_of_the_clean_one(seen, tmp_path, clean, dtype, white, note):
    samples = clean / 255 * white
    samples = (samples if "f" in dtype else samples.round()).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", samples, compression="zlib", photometric="rgb" if clean.ndim == 3 else None)
    pixels, notes = seen(tmp_path / "a.tif")
    assert (pixels == np.atleast_3d(clean)).all()
    assert (note in notes) if note else "--white" not in notes


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("u2", 4095), ("f4", 1), ("f8", 1)])
def test_a_deep_tiffs_tags_are_obeyed(seen, tmp_path, dtype, white):
    def pixels(clean, **tags):
        samples = clean / 255 * white
        tifffile.imwrite(tmp_path / "a.tif", (samples if white == 1 else samples.round()).astype(dtype), **tags)
        return seen(tmp_path / "a.tif")[0]

    alpha = np.where(GREY > 99, 255, 0)
    with_alpha = np.dstack([COLOUR, alpha])
    assert (pixels(~GREY, photometric="miniswhite")[..., 0] == GREY).all()
    assert (pixels(np.rot90(COLOUR), photometric="rgb", extratags=[(274, "H", 1, 6)]) == COLOUR).all()
    assert (pixels(with_alpha, photometric="rgb", extrasamples=["unspecified"]) == COLOUR).all()
    on_white = np.where(alpha[..., None], COLOUR, 255)
    assert (pixels(with_alpha, photometric="rgb", extrasamples=["unassalpha"]) == on_white).all()
    if white == 1:
        with pytest.raises(InputError, match="neither grey nor RGB"):
            pixels(with_alpha, photometric="separated")


def test_a_colour_png_with_12_bits_in_16(seen, tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows = b"".join(b"\0" + (row.astype(int) << 4).astype(">u2").tobytes() for row in COLOUR)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    assert (seen(tmp_path / "a.png")[0] == COLOUR).all()


def test_white_settles_a_dark_picture(seen, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(np.uint16) << 4)
    pixels, notes = seen(tmp_path / "a.tif", white=65535)
    assert (pixels[..., 0] == GREY >> 4).all()
    assert "--white" not in notes


@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_white_holds_for_a_bright_picture(seen, tmp_path, clean):
    tifffile.imwrite(tmp_path / "a.tif", clean.astype(np.uint16) << 7, photometric="rgb" if clean.ndim == 3 else None)
    assert (seen(tmp_path / "a.tif", white=32767)[0] == np.atleast_3d(clean)).all()


def test_one_mean_serves_every_channel(echo):
    (pixels,) = Predictor(echo((1, 6, 8, 3)).build(), mean=0.5, std=0.25)(COLOUR).arrays[0]
    np.testing.assert_allclose(pixels, (COLOUR / 255 - 0.5) * 4, atol=1e-6)


def test_a_picture_with_no_pixels_is_refused(seen):
    with pytest.raises(InputError, match="no pixels"):
        seen(Image.new("RGB", (0, 4)))


def test_signed_values_span_black_to_white_and_missing_ones_spoil_no_others(seen, tmp_path):
    samples = np.float32(GREY / 127.5 - 1)
    samples[0, :4] = -1, 1, np.nan, -3e38
    tifffile.imwrite(tmp_path / "a.tif", samples)
    pixels, notes = seen(tmp_path / "a.tif")
    assert (pixels[1:, :, 0] == GREY[1:]).all()
    assert "runs from -1 to 1" in notes


def test_a_tiff_of_many_bands_is_refused(seen, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((6, 8, 9), np.float32), planarconfig="contig")
    with pytest.raises(InputError, match="not one grey or RGB picture"):
        seen(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.tif", "floats.tif"])
def test_further_frames_are_not_dropped_in_silence(seen, tmp_path, name):
    if name == "floats.tif":
        tifffile.imwrite(tmp_path / name, np.float32([COLOUR, ~COLOUR]), photometric="rgb")
    else:
        Image.fromarray(COLOUR).save(tmp_path / name, save_all=True, append_images=[Image.fromarray(~COLOUR)])
    pixels, notes = seen(tmp_path / name)
    assert (pixels == COLOUR).all()
    assert "only the first" in notes


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["avif", "gif", "jpeg", "npy", "png", "tiff", "webp"])
def test_a_damaged_file_is_read_or_is_an_input_error(echo, kind):
    predictor, file, rng = Predictor(echo((1, 6, 8, 3)).build()), io.BytesIO(), np.random.default_rng(0)
    if kind == "npy":
        np.save(file, np.float32(COLOUR))
    else:
        Image.fromarray(COLOUR).save(file, kind)
    read = 0
    for turn in range(200):
        damaged = bytearray(file.getvalue())
        damaged[rng.integers(min(len(damaged), 300))] = rng.integers(256)
        with contextlib.suppress(InputError):
            (feed,) = predictor.read(
                File(f"a.{kind}", bytes(damaged[: rng.integers(len(damaged)) if turn % 2 else None]))
            )
            read += feed.array.shape == (1, 6, 8, 3)
    assert 0 < read < 200


def test_what_is_transparent_is_white(seen):
    picture = Image.new("RGBA", (8, 6))
    picture.putpixel((0, 0), (9, 9, 9, 255))
    assert seen(picture)[0][0, :2, 0].tolist() == [9, 255]


def test_an_array_of_bytes_is_a_picture_and_one_of_floats_is_the_tensor(echo):
    predictor = Predictor(echo((1, 3, 6, 8)).build(), normalize="unit")
    planes = np.float32(COLOUR.transpose(2, 0, 1) / 255)
    assert (predictor(COLOUR).arrays[0] == planes).all()
    assert (predictor(planes).arrays[0] == planes).all()


def test_a_large_jpeg_that_is_decoded_small_is_close_to_the_whole_one(seen, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # on its side
    upright = Image.fromarray(COLOUR).resize((640, 480), Image.Resampling.BICUBIC)
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert abs(seen(tmp_path / "a.jpg")[0] - seen(upright)[0]).max() <= 2


@pytest.mark.parametrize(("fit", "row"), [("stretch", [0, 0, 255, 255]), ("letterbox", [114] * 4), ("crop", [255] * 4)])
def test_a_picture_is_stretched_letterboxed_or_cropped(echo, fit, row):
    picture = Image.new("L", (400, 100), 255)
    picture.paste(0, (0, 0, 120, 100))
    top = Predictor(echo((1, 16, 16, 1), "uint8").build(), fit=fit)(picture).arrays[0][0, 0, :, 0]
    assert top[[0, 1, -2, -1]].tolist() == row


def test_an_input_that_leaves_its_size_open_takes_the_pictures(m, wide):
    m.op("NEG", [m.input((1, 1, 1, 3), signature=(1, -1, -1, 3))])
    assert Predictor(m.build())(wide).arrays[0].shape == (1, 128, 256, 3)
