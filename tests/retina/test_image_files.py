"""Every kind of file gives the same pixels, and no patient's name in it leaves the edge."""

import contextlib
import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE, dicom, saved
from PIL import Image, ImageDraw, PngImagePlugin
from PIL.ExifTags import Base as Tag

from opticnerve.edge.splits import submission_for
from opticnerve.proto import SPLITS
from opticnerve.retina import files
from opticnerve.retina.metadata import without_metadata
from opticnerve.retina.photo import UnusablePhotoError
from opticnerve.retina.pixels import to_uint8

NAME = "Roe^Jane"
WIDE = EYE.crop((0, 30, 700, 670))
RGB = np.asarray(WIDE)


def exif(orientation=1):
    tags = Image.Exif()
    tags[Tag.Orientation] = orientation
    tags[Tag.Artist] = NAME
    return tags


def tiff(pixels, photometric="rgb", **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, description=NAME, photometric=photometric, **options)
    return file.getvalue()


def png16(pixels):
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


TEXT = PngImagePlugin.PngInfo()
TEXT.add_text("Patient", NAME)
RGB_16_BIT = RGB.astype(np.uint16)
JPEG = saved(WIDE, format="JPEG", quality=95, exif=exif(), comment=NAME, xmp=NAME.encode(), icc_profile=NAME.encode())
FILES = {
    "JPEG with a trailer": JPEG + NAME.encode(),
    "turned progressive JPEG": saved(
        WIDE.rotate(90, expand=True), format="JPEG", quality=95, exif=exif(6), progressive=True, restart_marker_rows=2
    ),
    "CMYK JPEG": saved(WIDE.convert("CMYK"), format="JPEG", quality=95, exif=exif()),
    "turned PNG": saved(WIDE.rotate(-90, expand=True), format="PNG", pnginfo=TEXT, exif=exif(8), compress_level=1),
    "16-bit PNG": png16(RGB_16_BIT * 257),
    "12 bits in a 16-bit PNG": png16(RGB_16_BIT * 16),
    "turned LZW TIFF": saved(WIDE.rotate(180), format="TIFF", compression="tiff_lzw", exif=exif(3)),
    "JPEG in TIFF": saved(WIDE, format="TIFF", compression="jpeg", quality=95, description=NAME),
    "tiled BigTIFF": tiff(RGB, tile=(128, 128), compression="zlib", bigtiff=True),
    "turned 16-bit TIFF": tiff(
        np.rot90(RGB_16_BIT * 257), byteorder=">", rowsperstrip=64, extratags=[(274, "H", 1, 6)]
    ),
    "planar TIFF": tiff(RGB.transpose(2, 0, 1), planarconfig="separate"),
    "planar 16-bit TIFF": tiff((RGB_16_BIT * 257).transpose(2, 0, 1), planarconfig="separate", rowsperstrip=50),
    "planar tiled 12-bit TIFF": tiff(
        (RGB_16_BIT * 16).transpose(2, 0, 1), planarconfig="separate", tile=(64, 64), compression="zlib", predictor=True
    ),
    "BMP": saved(Image.fromarray(RGB), format="BMP") + NAME.encode(),
    "PPM": f"P6\n# {NAME}\n700 640\n255\n".encode() + RGB.tobytes(),
    "PPM with a trailer": saved(WIDE, format="PPM") + NAME.encode(),
    "16-bit PPM": f"P6 700 640 # {NAME}\n4095\n".encode() + (RGB_16_BIT * 16).astype(">u2").tobytes(),
    "DICOM": dicom(RGB, PatientName=NAME, PatientID=NAME),
    "16-bit DICOM": dicom(RGB_16_BIT * 257, PatientName=NAME),
    "JPEG in DICOM": dicom(RGB, JPEG, PatientName=NAME),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_upright_pixels_and_so_does_its_stripped_copy(kind):
    data = FILES[kind]
    rgb, shape = files.decode_with_shape(data)
    assert shape == rgb.shape[:2] == RGB.shape[:2]
    assert abs(rgb.astype(int) - RGB).mean() <= (1.5 if "JPEG" in kind else 0)
    stripped = without_metadata(data)
    assert NAME.encode() not in stripped
    assert (files.decode(stripped) == rgb).all()
    assert len(stripped) == pytest.approx(len(data), abs=1000)


def test_a_reduced_jpeg_still_knows_its_upright_size():
    rgb, shape = files.decode_with_shape(saved(WIDE.resize((2801, 2000)), format="JPEG", exif=exif(6)))
    assert (shape, rgb.shape[:2]) == ((2801, 2000), (701, 500))


def test_grey_of_16_bits_is_read_either_way_up():
    grey = RGB_16_BIT[..., 1] * 257
    for data in (
        dicom(grey),
        dicom(65535 - grey, PhotometricInterpretation="MONOCHROME1"),
        saved(Image.fromarray(grey), format="PNG"),
        saved(Image.fromarray(grey), format="TIFF"),
        tiff(65535 - grey, photometric="miniswhite"),
    ):
        assert (files.decode(data) == RGB[..., 1:2]).all()


@given(st.sampled_from([10, 12, 14]), st.integers(0, 2**32), st.sampled_from(["pixels", "column", "caption"]))
def test_hot_pixels_do_not_darken_an_image_of_high_bit_depth(bits, seed, kind):
    rng = np.random.default_rng(seed)
    hot = np.zeros(RGB.shape[:2], bool)
    if kind == "pixels":
        hot.flat[rng.integers(hot.size, size=rng.integers(1, 200))] = True
    elif kind == "column":
        hot[:, rng.integers(700)] = True
    else:
        hot[:60] = True
    deep = RGB_16_BIT << (bits - 8)
    deep[hot] = rng.integers(2**bits, 2**16, (hot.sum(), 3)) if kind == "pixels" else 2**16 - 1
    rgb = to_uint8(deep)
    assert (rgb[~hot] == RGB[~hot]).all()
    assert (rgb[hot] == 255).all()


def with_transparency(kind, hidden):
    alpha = cv2.circle(np.zeros(RGB.shape[:2], np.uint8), (350, 320), 300, 255, -1)
    rgba = np.dstack([np.where(alpha[..., None] > 0, RGB, hidden).astype(np.uint8), alpha])
    deep = rgba.astype(np.uint16) * 257
    if kind == "16-bit PNG":
        return cv2.imencode(".png", deep[..., [2, 1, 0, 3]])[1].tobytes(), alpha
    if kind == "16-bit TIFF":
        return tiff(deep, extrasamples=["unassalpha"]), alpha
    if kind == "planar TIFF":
        return tiff(deep.transpose(2, 0, 1), extrasamples=["unassalpha"], planarconfig="separate"), alpha
    if kind == "colour key":
        return saved(Image.fromarray(rgba[..., :3]), format="PNG", transparency=hidden, compress_level=1), alpha
    return saved(Image.fromarray(rgba), format=kind), alpha


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "16-bit PNG", "16-bit TIFF", "planar TIFF", "colour key"])
def test_what_is_transparent_is_black(kind):
    data, alpha = with_transparency(kind, hidden=(0, 200, 255))
    for copy in (data, without_metadata(data)):
        assert (files.decode(copy) == RGB * (alpha[..., None] > 0)).all()


def test_an_alpha_channel_that_was_never_filled_in_is_ignored():
    unused = Image.fromarray(np.dstack([RGB, np.zeros_like(RGB[..., 0])]))
    assert (files.decode(saved(unused, format="TIFF")) == RGB).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.85])
@pytest.mark.parametrize("full_size", [False, True])
def test_a_partly_written_file_is_refused_even_if_it_has_its_full_size(kind, fraction, full_size):
    whole = FILES[kind]
    part = whole[: int(fraction * len(whole))].ljust(len(whole) if full_size else 0, b"\0")
    for step in (files.decode, without_metadata):
        with pytest.raises(UnusablePhotoError, match=r"damaged|cut short|cannot be decoded"):
            step(part)


@pytest.mark.parametrize("kind", ["BMP", "PPM", "TIFF"])
@pytest.mark.parametrize("rows", [(0, 700), (70, 630), (50, 610)])
def test_a_whole_file_may_end_in_black(kind, rows):
    field = cv2.circle(np.zeros((700, 700), np.uint8), (350, 350), 335, 1, -1)
    field[: rows[0]] = 0
    field[rows[1] :] = 0
    rgb = np.asarray(EYE) * field[..., None]
    assert (files.decode(saved(Image.fromarray(rgb), format=kind)) == rgb).all()


def test_a_bmp_loses_its_colour_profile():
    plain = saved(WIDE, format="BMP")
    path = NAME.encode()
    extension = bytes(16) + b"KNIL" + bytes(52) + struct.pack("<III", 124, len(path), 0)
    sizes = struct.pack("<I4xII", len(plain) + 84 + len(path), 138 + len(path), 124)
    data = b"BM" + sizes + plain[18:54] + extension + path + plain[54:]
    stripped = without_metadata(data)
    assert path not in stripped
    assert (files.decode(stripped) == RGB).all()


def test_a_jpeg_in_a_tiff_loses_its_own_comments():
    jpeg = saved(WIDE, format="JPEG", comment=NAME)
    file = io.BytesIO(tiff(RGB, rowsperstrip=len(RGB)) + jpeg)
    with tifffile.TiffFile(file) as opened:
        tags = opened.pages[0].tags
        tags["StripOffsets"].overwrite(len(file.getvalue()) - len(jpeg))
        tags["StripByteCounts"].overwrite(len(jpeg))
        tags["Compression"].overwrite(7)
        tags["PhotometricInterpretation"].overwrite(6)
    stripped = without_metadata(file.getvalue())
    assert NAME.encode() not in stripped
    assert abs(files.decode(stripped).astype(int) - RGB).mean() < 2


def test_a_huge_tile_of_a_small_tiff_is_refused():
    file = io.BytesIO(tiff(RGB[:16, :16], tile=(16, 16), compression="zlib"))
    with tifffile.TiffFile(file) as opened:
        for name in ("TileWidth", "TileLength"):
            opened.pages[0].tags[name].overwrite(20_000)
    with pytest.raises(UnusablePhotoError, match="megapixels"):
        files.decode(file.getvalue())


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("kind", ["JPEG with a trailer", "JPEG in DICOM"])
def test_no_split_sends_a_name(segmenter, split, kind):
    assert NAME.encode() in FILES[kind]
    assert NAME.encode() not in submission_for(FILES[kind], split, segmenter).SerializeToString()


def test_a_name_printed_beside_the_field_is_not_sent_either(segmenter):
    captioned = EYE.copy()
    ImageDraw.Draw(captioned).text((12, 12), NAME, "white")
    data = dicom(np.asarray(captioned), BurnedInAnnotation="YES")
    shrunk, segmented = (submission_for(data, split, segmenter) for split in ("shrink", "segment"))
    for picture in (shrunk.photograph, segmented.findings.picture):
        assert files.decode(picture)[:20, :30].max() < 5
    with pytest.raises(UnusablePhotoError, match="identify the patient"):
        submission_for(data, "raw", segmenter)


TINY = WIDE.resize((24, 20))
SMALL_FILES = [saved(TINY, format=kind) for kind in ("JPEG", "PNG", "TIFF", "BMP", "PPM")] + [dicom(np.asarray(TINY))]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(SMALL_FILES), st.integers(0, 600), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_gives_pixels_or_a_reason(data, offset, junk, cut):
    damaged = data[:offset] + junk
    if not cut:
        damaged += data[offset + len(junk) :]
    for step in (bytes, without_metadata):
        with contextlib.suppress(UnusablePhotoError):
            assert files.decode(step(damaged)).shape[2] == 3
