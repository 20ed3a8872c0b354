"""Copies an image file without its metadata, which may name the patient.

Only what is needed to decode it is kept, and the coded pixels are not touched, so the copy is as large as the file.
"""

import io
import re
import struct

from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from .codestreams import TRUNCATED, strip_jpeg, strip_png
from .files import decode, open_photo, orientation, translate_image_errors
from .tiff import strip_tiff
from .unfinished import ends_in_zeros

_BMP_V5_HEADER = 124  # bytes; only this version has a colour profile


def _orientation_exif(image: Image.Image, data: bytes) -> bytes:
    """Return EXIF data that holds only the orientation, or no bytes if the image is upright."""
    exif_orientation = orientation(image, data)
    if exif_orientation == 1:
        return b""
    exif = Image.Exif()
    exif[Tag.Orientation] = exif_orientation
    return exif.tobytes()


def _prefix(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise ValueError(TRUNCATED)
    return data[:size]


def _strip_bmp(data: bytes, image: Image.Image) -> bytes:
    """Return a BMP without what follows its pixels and without its colour profile, since either can hold text."""
    tile = image.tile[0]  # type: ignore[attr-defined]
    (header_size,) = struct.unpack_from("<I", data, 14)
    if tile.codec_name == "raw":
        pixel_bytes = tile.args[1] * image.height
    else:
        (pixel_bytes,) = struct.unpack_from("<I", data, 34)
    copy = bytearray(_prefix(data, tile.offset + pixel_bytes))
    struct.pack_into("<I", copy, 2, len(copy))
    if header_size == _BMP_V5_HEADER:
        start, size = struct.unpack_from("<II", data, 126)
        profile = slice(14 + start, min(14 + start + size, tile.offset))
        copy[profile] = bytes(len(copy[profile]))
        copy[70:74] = b"BGRs"  # the colour space is now sRGB
        copy[126:134] = bytes(8)
    return bytes(copy)


def _strip_ppm(data: bytes, image: Image.Image) -> bytes:
    if data[1:2] not in b"456":  # its pixels are text, and comments may be anywhere
        return re.sub(rb"#[^\r\n]*", b"", data)
    pixel_offset = image.tile[0].offset  # type: ignore[attr-defined]
    header = re.sub(rb"#[^\r\n]*", b"", data[:pixel_offset])
    if image.mode == "1":
        row_bytes = (image.width + 7) // 8
    else:
        sample_bytes = 2 if int(header.split()[-1]) > 255 else 1
        row_bytes = image.width * len(image.getbands()) * sample_bytes
    return header + _prefix(data[pixel_offset:], row_bytes * image.height)


def without_metadata(data: bytes) -> bytes:
    """Return a copy of an image file that holds only what is needed to decode it."""
    image = open_photo(io.BytesIO(data))
    if ends_in_zeros(data):
        decode(data)  # this refuses a file that is still being written, before any of it is sent
    if image is None:
        from .dicom import strip_dicom  # slow to import

        return strip_dicom(data)
    with translate_image_errors():
        if isinstance(image, TiffImageFile):
            return strip_tiff(data, image.tag_v2)
        if image.format == "BMP":
            return _strip_bmp(data, image)
        if image.format == "PPM":
            return _strip_ppm(data, image)
        if image.format == "PNG":
            return strip_png(data, _orientation_exif(image, data))
        return strip_jpeg(data, _orientation_exif(image, data))
