"""From an image file, whatever its name, to upright 8-bit RGB pixels."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from .photo import Array, UnusablePhotoError

MAX_FILE_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM")
_DECODE_AT_LEAST = 640  # long side; leaves enough pixels across the field once the surround is cut away
_TOO_MANY_PIXELS = f"the image has more than {MAX_PIXELS // 10**6} megapixels"


def read(path: Path) -> bytes:
    """No more than it takes to see that a file is too large."""
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise UnusablePhotoError("not a file")
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise UnusablePhotoError(f"cannot be read: {error.strerror}") from None


def is_dicom(file: BinaryIO) -> bool:
    file.seek(128)
    return file.read(4) == b"DICM"


def require_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnusablePhotoError(_TOO_MANY_PIXELS)


@contextmanager
def reading() -> Iterator[None]:
    """Turns what Pillow raises into reasons."""
    try:
        yield
    except UnusablePhotoError:
        raise
    except UnidentifiedImageError:
        raise UnusablePhotoError(f"not a {', '.join(_FORMATS)} or DICOM image") from None
    except Image.DecompressionBombError:
        raise UnusablePhotoError(_TOO_MANY_PIXELS) from None
    except (OSError, ValueError, SyntaxError, TypeError, KeyError, struct.error) as error:
        raise UnusablePhotoError(f"the image is damaged: {error}") from None


def open_photo(file: BinaryIO) -> Image.Image | None:
    """Reads the header alone, and refuses what is past the limits. None stands for DICOM."""
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise UnusablePhotoError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    if is_dicom(file):
        return None
    with reading():
        image = Image.open(file, formats=_FORMATS)
    require_pixels(*image.size)
    if image.mode == "F":
        raise UnusablePhotoError("images of floating-point numbers are not supported")
    return image


def eight_bits(pixels: Array) -> Array:
    """Cameras keep 10, 12 or 14 bits in 16 without saying so, and the top eight of those would be nearly black."""
    if pixels.dtype == np.uint8:
        return pixels
    used = int(pixels.max()).bit_length()
    return (np.maximum(pixels, 0) >> max(used + used % 2 - 8, 0)).astype(np.uint8)


def _deep(image: Image.Image, data: bytes) -> bool:
    """Whether it has more than 8 bits a channel, which Pillow would cut or clip."""
    if isinstance(image, TiffImageFile):
        return bool(np.max(image.tag_v2.get(BITSPERSAMPLE, 1)) > 8)
    if image.format == "PPM":  # Pillow reads only the plainest kind at any speed
        return image.mode == "I" or image.tile[0].codec_name != "raw"  # type: ignore[attr-defined]
    return image.format == "PNG" and data[24] == 16


def decode(data: bytes, at_least: int = _DECODE_AT_LEAST) -> Array:
    """A JPEG is reduced while it decodes, to no less than `at_least` on its long side."""
    return decode_with_shape(data, at_least)[0]


def decode_with_shape(data: bytes, at_least: int = _DECODE_AT_LEAST) -> tuple[Array, tuple[int, ...]]:
    """The pixels, and the height and width of the upright photograph before any reduction."""
    image = open_photo(io.BytesIO(data))
    if image is None:
        from . import dicom  # slow to import

        return (rgb := dicom.pixels(data)), rgb.shape[:2]
    with reading():
        if _deep(image, data):
            deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if deep is None:
                raise UnusablePhotoError("the image is damaged")
            return cv2.cvtColor(eight_bits(deep), cv2.COLOR_BGR2RGB), deep.shape[:2]
        short, long = sorted(image.size)
        lying = image.width >= image.height
        size = (at_least, math.ceil(short * at_least / long))
        image.draft("RGB", size if lying else size[::-1])
        ImageOps.exif_transpose(image, in_place=True)
        rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return rgb, (short, long) if image.width >= image.height else (long, short)
