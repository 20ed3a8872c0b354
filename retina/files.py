"""Decodes an image file to upright 8-bit RGB pixels. The format is recognised by content, and not by name."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from .codestreams import TRUNCATED, png_chunks, strip_png
from .photo import Array, UnusablePhotoError
from .pixels import (
    MAX_FILE_BYTES,
    TOO_MANY_PIXELS,
    check_pixel_limit,
    composite_on_black,
    decode_jpeg,
    pillow_pixels,
    to_uint8,
)
from .tiff import split_planes
from .unfinished import ends_in_zeros, require_fully_written

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM")
_DECODE_AT_LEAST = 640  # long side; leaves enough pixels across the field once the surround is cut away
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO = 0
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_INVERSE_ORIENTATION = {6: 8, 8: 6}  # every other orientation undoes itself


def read(path: Path) -> bytes:
    """Return a file's bytes, but at most one byte more than MAX_FILE_BYTES."""
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise UnusablePhotoError("not a file")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise UnusablePhotoError(f"cannot be read: {error.strerror}") from None


def is_dicom(file: BinaryIO) -> bool:
    """Return whether the file has DICOM's signature after its preamble."""
    file.seek(128)
    return file.read(4) == b"DICM"


@contextmanager
def translate_image_errors() -> Iterator[None]:
    """Turn the errors that Pillow and OpenCV raise within the block into UnusablePhotoError."""
    try:
        yield
    except UnusablePhotoError:
        raise
    except UnidentifiedImageError:
        raise UnusablePhotoError(f"not a {', '.join(_FORMATS)} or DICOM image") from None
    except Image.DecompressionBombError:
        raise UnusablePhotoError(TOO_MANY_PIXELS) from None
    except (OSError, ValueError, SyntaxError, TypeError, KeyError, struct.error, cv2.error) as error:
        raise UnusablePhotoError(f"the image is damaged: {error}") from None


def open_photo(file: BinaryIO) -> Image.Image | None:
    """Read an image's header and check it against the limits. Return None for a DICOM file."""
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise UnusablePhotoError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    if is_dicom(file):
        return None
    with translate_image_errors():
        try:
            image = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            file.seek(0)
            if file.read(4).startswith(_SIGNATURES):
                raise ValueError("its header is cut short, or describes pixels that are not supported") from None
            raise
        check_pixel_limit(*image.size)
        if isinstance(image, TiffImageFile):  # a tile is decompressed whole, however small the image is
            check_pixel_limit(image.tag_v2.get(Tag.TileWidth, 0), image.tag_v2.get(Tag.TileLength, 0))
    if image.mode == "F":
        raise UnusablePhotoError("images of floating-point numbers are not supported")
    return image


def _is_high_bit_depth(image: Image.Image, data: bytes) -> bool:
    """Return whether the image has more than 8 bits a channel, which Pillow would truncate or clip."""
    if isinstance(image, TiffImageFile):
        return bool(np.max(image.tag_v2.get(Tag.BitsPerSample, 1)) > 8)
    if image.format == "PPM":  # Pillow reads only the plainest kind at any speed
        return image.mode == "I" or image.tile[0].codec_name != "raw"  # type: ignore[attr-defined]
    return image.format == "PNG" and data[24] == 16


def orientation(image: Image.Image, data: bytes) -> int:
    """Return the EXIF orientation, from 1 for upright to 8."""
    if image.format == "PNG" and b"eXIf" not in data and "Raw profile type exif" not in image.info:
        return 1  # asking a PNG for EXIF that it lacks would decode it
    exif_orientation = image.getexif().get(Tag.Orientation, 1)
    return int(exif_orientation) if exif_orientation in range(1, 9) else 1


def _apply_orientation(pixels: Array, exif_orientation: int) -> Array:
    """Return the pixels of an image with this EXIF orientation, upright."""
    if exif_orientation == 1:
        return pixels
    return np.asarray(Image.fromarray(pixels).transpose(_TO_UPRIGHT[exif_orientation]))


def _high_bit_depth_pixels(image: Image.Image, data: bytes) -> Array:
    """Return 8-bit RGB as the file stores it, which may not be upright."""
    if isinstance(image, TiffImageFile):
        encoded = split_planes(data, image.tag_v2)
    elif image.format == "PNG":
        encoded = [strip_png(data)]  # so that no compressed text is inflated
    else:
        encoded = [data]
    planes = []
    for file in encoded:
        plane = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
        if plane is None:
            raise UnusablePhotoError("the image is damaged or cut short")
        planes.append(plane)
    samples = np.dstack(planes) if len(planes) > 1 else np.atleast_3d(planes[0])
    colours = samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]
    if samples.shape[2] in (2, 4) and image.has_transparency_data:
        colours = composite_on_black(colours, samples[..., -1])
    rgb = to_uint8(colours)
    if isinstance(image, TiffImageFile) and image.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        rgb = 255 - rgb
    if rgb.shape[2] == 1:
        return cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
    if len(planes) == 1:
        return cv2.cvtColor(rgb, cv2.COLOR_BGR2RGB)
    return rgb


def decode(data: bytes, at_least: int = _DECODE_AT_LEAST) -> Array:
    """Return upright RGB pixels. A JPEG is reduced while it decodes, to no less than `at_least` on its long side."""
    return decode_with_shape(data, at_least)[0]


def decode_with_shape(data: bytes, at_least: int = _DECODE_AT_LEAST) -> tuple[Array, tuple[int, ...]]:
    """Return what `decode` does, and the height and width of the upright photograph before any reduction."""
    file = io.BytesIO(data)
    image = open_photo(file)
    if image is None:
        from .dicom import decode_dicom  # slow to import

        return decode_dicom(data, at_least)
    with translate_image_errors():
        if isinstance(image, JpegImageFile):
            if data.rfind(b"\xff\xd9", file.tell()) < 0:  # libjpeg could take zeros in place of the end for pixels
                raise ValueError(TRUNCATED)
            return decode_jpeg(image, data, at_least)
        if image.format == "PNG":
            list(png_chunks(data))  # Pillow stops at the last pixel, and would not miss the rest
        bottom_up = image.format == "BMP" and image.tile[0].args[-1] < 0  # type: ignore[attr-defined]
        exif_orientation = orientation(image, data)
        if _is_high_bit_depth(image, data):
            rgb = _apply_orientation(_high_bit_depth_pixels(image, data), exif_orientation)
        else:
            rgb = pillow_pixels(image)
    if ends_in_zeros(data):
        stored = _apply_orientation(rgb, _INVERSE_ORIENTATION.get(exif_orientation, exif_orientation))
        require_fully_written(stored[::-1] if bottom_up else stored)
    return rgb, rgb.shape[:2]
