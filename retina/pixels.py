"""The size limits and pixel conversions that the decoders of ordinary images and of DICOM share."""

import io
import math

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from .field import field_fraction
from .photo import Array, UnusablePhotoError

MAX_FILE_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
TOO_MANY_PIXELS = f"the image has more than {MAX_PIXELS // 10**6} megapixels"
_MIN_FIELD_FRACTION = 0.65  # of the decoded long side; a field of view spans two thirds of a camera's usual frame
_SAMPLED_VALUES = 100_000
_HOT_PIXEL_FRACTION = 0.002  # enough for a whole hot column


def check_pixel_limit(width: int, height: int) -> None:
    """Raise UnusablePhotoError if an image of this size has more than MAX_PIXELS."""
    if width * height > MAX_PIXELS:
        raise UnusablePhotoError(TOO_MANY_PIXELS)


def to_uint8(pixels: Array) -> Array:
    """Return the top eight of the bits that an image uses, as uint8.

    Cameras keep 10, 12 or 14 bits in 16 without saying so, and the top eight of all 16 would be nearly black.
    Hot pixels, and a caption or frame at the highest value, do not count towards the bits that are in use.
    """
    if pixels.dtype == np.uint8:
        return pixels
    step = max(1, math.isqrt(pixels.size // _SAMPLED_VALUES))
    sample = pixels[::step, ::step]
    highest = sample.max()
    values = sample[(sample > 0) & (sample < highest)]
    if values.size:
        highest = np.quantile(values, 1 - _HOT_PIXEL_FRACTION, method="higher")
    used_bits = int(highest).bit_length()
    shifted = pixels >> max(used_bits + used_bits % 2 - 8, 0)
    return np.clip(shifted, 0, 255, out=shifted).astype(np.uint8)


def composite_on_black(rgb: Array, alpha: Array) -> Array:
    """Blacken what is transparent. An alpha channel that is the same everywhere is taken to be unused."""
    opaque = alpha.max()
    if alpha.min() == opaque:
        return rgb
    return (rgb * (alpha[..., None] / np.float32(opaque))).round().astype(rgb.dtype)


def pillow_pixels(image: Image.Image) -> Array:
    """Decode an image of up to 8 bits a channel to upright RGB."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"))
        return np.ascontiguousarray(composite_on_black(rgba[..., :3], rgba[..., 3]))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _reduced_jpeg(image: JpegImageFile, at_least: float) -> Array:
    scale = at_least / max(image.size)
    image.draft("RGB", (math.ceil(image.width * scale - 1e-6), math.ceil(image.height * scale - 1e-6)))
    return pillow_pixels(image)


def decode_jpeg(image: JpegImageFile, data: bytes, at_least: int) -> tuple[Array, tuple[int, ...]]:
    """Return the pixels of a JPEG, reduced as far as its field of view allows, and its full height and width.

    `image` is `data`, newly opened.
    """
    short, long = sorted(image.size)
    rgb = _reduced_jpeg(image, at_least)
    reduced = max(rgb.shape[:2])
    if reduced < long:
        fraction = field_fraction(rgb)
        if fraction * reduced < _MIN_FIELD_FRACTION * at_least:  # the photograph is a small part of a page
            rgb = _reduced_jpeg(JpegImageFile(io.BytesIO(data)), at_least / fraction)
    if rgb.shape[1] >= rgb.shape[0]:
        return rgb, (short, long)
    return rgb, (long, short)
