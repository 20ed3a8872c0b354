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
from PIL.ExifTags import Base as Tag
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from . import tiff
from .codestreams import CUT_SHORT, bare_png, png_chunks
from .field import field_share
from .photo import Array, UnusablePhotoError
from .unfinished import ends_in_zeros, require_finished

MAX_FILE_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM")
_DECODE_AT_LEAST = 640  # long side; leaves enough pixels across the field once the surround is cut away
_LEAST_FIELD = 0.65  # of that; a field of view spans two thirds of a camera's usual frame
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SAMPLED_VALUES = 100_000
_HOT_SHARE = 0.002  # of the pixels: enough for a whole hot column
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
_OPPOSITE_TURN = {6: 8, 8: 6}  # every other orientation undoes itself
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
    except (OSError, ValueError, SyntaxError, TypeError, KeyError, struct.error, cv2.error) as error:
        raise UnusablePhotoError(f"the image is damaged: {error}") from None


def open_photo(file: BinaryIO) -> Image.Image | None:
    """Reads the header alone, and refuses what is past the limits. None stands for DICOM."""
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise UnusablePhotoError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    if is_dicom(file):
        return None
    with reading():
        try:
            image = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            file.seek(0)
            if file.read(4).startswith(_SIGNATURES):
                raise ValueError("its header is cut short, or describes pixels that are not supported") from None
            raise
        require_pixels(*image.size)
        if isinstance(image, TiffImageFile):  # a tile is decompressed whole, however small the image is
            require_pixels(image.tag_v2.get(Tag.TileWidth, 0), image.tag_v2.get(Tag.TileLength, 0))
    if image.mode == "F":
        raise UnusablePhotoError("images of floating-point numbers are not supported")
    return image


def eight_bits(pixels: Array) -> Array:
    """Cameras keep 10, 12 or 14 bits in 16 without saying so, and the top eight of those would be nearly black.

    Hot pixels, and a caption or frame at the highest value, do not count towards the bits that are in use.
    """
    if pixels.dtype == np.uint8:
        return pixels
    step = max(1, math.isqrt(pixels.size // _SAMPLED_VALUES))
    sample = pixels[::step, ::step]
    highest = sample.max()
    values = sample[(sample > 0) & (sample < highest)]
    used = int(np.quantile(values, 1 - _HOT_SHARE, method="higher") if values.size else highest).bit_length()
    shifted = pixels >> max(used + used % 2 - 8, 0)
    return np.clip(shifted, 0, 255, out=shifted).astype(np.uint8)


def _deep(image: Image.Image, data: bytes) -> bool:
    """Whether it has more than 8 bits a channel, which Pillow would cut or clip."""
    if isinstance(image, TiffImageFile):
        return bool(np.max(image.tag_v2.get(Tag.BitsPerSample, 1)) > 8)
    if image.format == "PPM":  # Pillow reads only the plainest kind at any speed
        return image.mode == "I" or image.tile[0].codec_name != "raw"  # type: ignore[attr-defined]
    return image.format == "PNG" and data[24] == 16


def orientation(image: Image.Image, data: bytes) -> int:
    """Return the EXIF orientation, from 1 for upright to 8."""
    if image.format == "PNG" and b"eXIf" not in data and "Raw profile type exif" not in image.info:
        return 1  # asking a PNG for EXIF that it lacks would decode it
    turn = image.getexif().get(Tag.Orientation, 1)
    return int(turn) if turn in range(1, 9) else 1


def _turned(pixels: Array, turn: int) -> Array:
    """Return the pixels of an image with this EXIF orientation, upright."""
    if turn == 1:
        return pixels
    return np.asarray(Image.fromarray(pixels).transpose(_TO_UPRIGHT[turn]))


def _on_black(rgb: Array, alpha: Array) -> Array:
    """Whatever lies under transparency is no part of the picture. An alpha that is the same everywhere is unused."""
    opaque = alpha.max()
    if alpha.min() == opaque:
        return rgb
    return (rgb * (alpha[..., None] / np.float32(opaque))).round().astype(rgb.dtype)


def _deep_pixels(image: Image.Image, data: bytes) -> Array:
    """Return 8-bit RGB as the file stores it, which may not be upright."""
    if isinstance(image, TiffImageFile):
        encoded = tiff.planes(data, image.tag_v2)
    elif image.format == "PNG":
        encoded = [bare_png(data)]  # so that no compressed text is inflated
    else:
        encoded = [data]
    planes = []
    for file in encoded:
        if (plane := cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise UnusablePhotoError("the image is damaged or cut short")
        planes.append(plane)
    samples = np.dstack(planes) if len(planes) > 1 else np.atleast_3d(planes[0])
    colours = samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]
    if samples.shape[2] in (2, 4) and image.has_transparency_data:
        colours = _on_black(colours, samples[..., -1])
    rgb = eight_bits(colours)
    if isinstance(image, TiffImageFile) and image.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        rgb = 255 - rgb
    if rgb.shape[2] == 1:
        return cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
    if len(planes) == 1:
        return cv2.cvtColor(rgb, cv2.COLOR_BGR2RGB)
    return rgb


def _pillow_pixels(image: Image.Image) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return np.ascontiguousarray(_on_black(rgba[..., :3], rgba[..., 3]))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _reduced_jpeg(image: JpegImageFile, at_least: float) -> Array:
    scale = at_least / max(image.size)
    image.draft("RGB", (math.ceil(image.width * scale - 1e-6), math.ceil(image.height * scale - 1e-6)))
    return _pillow_pixels(image)


def decode_jpeg(image: JpegImageFile, data: bytes, at_least: int) -> tuple[Array, tuple[int, ...]]:
    """Return the pixels of a JPEG, reduced as far as its field of view allows, and its full height and width.

    `image` is `data`, newly opened.
    """
    short, long = sorted(image.size)
    rgb = _reduced_jpeg(image, at_least)
    if (reduced := max(rgb.shape[:2])) < long:
        share = field_share(rgb)
        if share * reduced < _LEAST_FIELD * at_least:  # the photograph is a small part of a page
            rgb = _reduced_jpeg(JpegImageFile(io.BytesIO(data)), at_least / share)
    return rgb, (short, long) if rgb.shape[1] >= rgb.shape[0] else (long, short)


def decode(data: bytes, at_least: int = _DECODE_AT_LEAST) -> Array:
    """A JPEG is reduced while it decodes, to no less than `at_least` on its long side."""
    return decode_with_shape(data, at_least)[0]


def decode_with_shape(data: bytes, at_least: int = _DECODE_AT_LEAST) -> tuple[Array, tuple[int, ...]]:
    """The pixels, and the height and width of the upright photograph before any reduction."""
    image = open_photo(file := io.BytesIO(data))
    if image is None:
        from . import dicom  # slow to import

        return dicom.pixels(data, at_least)
    with reading():
        if isinstance(image, JpegImageFile):
            if data.rfind(b"\xff\xd9", file.tell()) < 0:  # libjpeg could take zeros in place of the end for pixels
                raise ValueError(CUT_SHORT)
            return decode_jpeg(image, data, at_least)
        if image.format == "PNG":
            list(png_chunks(data))  # Pillow stops at the last pixel, and would not miss the rest
        bottom_up = image.format == "BMP" and image.tile[0].args[-1] < 0  # type: ignore[attr-defined]
        turn = orientation(image, data)
        rgb = _turned(_deep_pixels(image, data), turn) if _deep(image, data) else _pillow_pixels(image)
    if ends_in_zeros(data):
        stored = _turned(rgb, _OPPOSITE_TURN.get(turn, turn))
        require_finished(stored[::-1] if bottom_up else stored)
    return rgb, rgb.shape[:2]
