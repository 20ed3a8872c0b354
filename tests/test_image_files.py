"""Every kind of file gives the same pixels, and none of its names leave the edge."""

import contextlib
import io

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE, dicom, saved
from PIL import Image, ImageDraw, PngImagePlugin

from opticnerve.edge.splits import submission_for
from opticnerve.proto import SPLITS
from opticnerve.retina import files
from opticnerve.retina.metadata import without_metadata
from opticnerve.retina.photo import UnusablePhotoError

NAME = "Roe^Jane"
WIDE = EYE.crop((0, 30, 700, 670))
RGB = np.asarray(WIDE)


def exif(turn=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x013B] = turn, NAME
    return tags


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, description=NAME, photometric="rgb", **options)
    return file.getvalue()


def png16(pixels):
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()


TEXT = PngImagePlugin.PngInfo()
TEXT.add_text("Patient", NAME)
DEEP = RGB.astype(np.uint16)
JPEG = saved(WIDE, format="JPEG", quality=95, exif=exif(), comment=NAME, xmp=NAME.encode(), icc_profile=NAME.encode())
FILES = {
    "JPEG with a trailer": JPEG + NAME.encode(),
    "turned progressive JPEG": saved(
        WIDE.rotate(90, expand=True), format="JPEG", quality=95, exif=exif(6), progressive=True, restart_marker_rows=2
    ),
    "CMYK JPEG": saved(WIDE.convert("CMYK"), format="JPEG", quality=95, exif=exif()),
    "turned PNG": saved(WIDE.rotate(-90, expand=True), format="PNG", pnginfo=TEXT, exif=exif(8), compress_level=1),
    "16-bit PNG": png16(DEEP * 257),
    "12 bits in a 16-bit PNG": png16(DEEP * 16),
    "turned LZW TIFF": saved(WIDE.rotate(180), format="TIFF", compression="tiff_lzw", exif=exif(3)),
    "JPEG in TIFF": saved(WIDE, format="TIFF", compression="jpeg", quality=95, description=NAME),
    "tiled BigTIFF": tiff(RGB, tile=(128, 128), compression="zlib", bigtiff=True),
    "turned 16-bit TIFF": tiff(np.rot90(DEEP * 257), byteorder=">", rowsperstrip=64, extratags=[(274, "H", 1, 6)]),
    "BMP": saved(Image.fromarray(RGB), format="BMP") + NAME.encode(),
    "PPM": f"P6\n# {NAME}\n700 640\n255\n".encode() + RGB.tobytes(),
    "16-bit PPM": f"P6 700 640 # {NAME}\n4095\n".encode() + (DEEP * 16).astype(">u2").tobytes(),
    "DICOM": dicom(RGB, PatientName=NAME, PatientID=NAME),
    "16-bit DICOM": dicom(DEEP * 257, PatientName=NAME),
    "JPEG in DICOM": dicom(RGB, JPEG, PatientName=NAME),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_upright_pixels_and_so_does_its_bare_copy(kind):
    rgb, shape = files.decode_with_shape(data := FILES[kind])
    assert shape == rgb.shape[:2] == RGB.shape[:2]
    assert abs(rgb.astype(int) - RGB).mean() <= (1.5 if "JPEG" in kind else 0)
    bare = without_metadata(data)
    assert NAME.encode() not in bare
    assert (files.decode(bare) == rgb).all()
    assert len(bare) == pytest.approx(len(data), abs=1000)


def test_a_reduced_jpeg_still_knows_its_upright_size():
    rgb, shape = files.decode_with_shape(saved(WIDE.resize((2801, 2000)), format="JPEG", exif=exif(6)))
    assert (shape, rgb.shape[:2]) == ((2801, 2000), (701, 500))


def test_grey_of_16_bits_is_read_either_way_up():
    grey = DEEP[..., 1] * 257
    for data in (
        dicom(grey),
        dicom(65535 - grey, PhotometricInterpretation="MONOCHROME1"),
        saved(Image.fromarray(grey), format="PNG"),
    ):
        assert (files.decode(data) == RGB[..., 1:2]).all()


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("kind", ["JPEG with a trailer", "JPEG in DICOM"])
def test_no_split_sends_a_name(segmenter, split, kind):
    assert NAME.encode() in FILES[kind]
    assert NAME.encode() not in submission_for(FILES[kind], split, segmenter).SerializeToString()


def test_a_name_printed_beside_the_field_is_not_sent_either(segmenter):
    ImageDraw.Draw(captioned := EYE.copy()).text((12, 12), NAME, "white")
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
def test_a_damaged_file_gives_pixels_or_a_reason(data, at, junk, cut):
    damaged = data[:at] + junk + (b"" if cut else data[at + len(junk) :])
    for step in (bytes, without_metadata):
        with contextlib.suppress(UnusablePhotoError):
            assert files.decode(step(damaged)).shape[2] == 3
