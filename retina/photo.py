"""From an image file to the square, upright picture of the retina that every model sees."""

import io
import math
from dataclasses import dataclass
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Array = NDArray[Any]
Box = tuple[float, float, float, float]  # left, top, width and height, as shares of the photograph's own

SIZE = 512
MAX_FILE_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "PPM")
_DECODE_AT_LEAST = 640  # long side; leaves SIZE pixels across the field once the surround is cut away
_SURVEY = 128  # the field and its lighting are smooth, so both are found on a picture this small


class UnusablePhotoError(ValueError):
    """The file cannot be read, or shows nothing that can be graded."""


@dataclass(frozen=True)
class Eye:
    """The field of view, centred in a square."""

    rgb: Array
    field: Array  # 1 inside the field of view
    box: Box


def open_photo(file: BinaryIO) -> Image.Image:
    """Read the header alone, and refuse what is past the limits."""
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        raise UnusablePhotoError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB")
    too_large = UnusablePhotoError(f"the image has more than {MAX_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        raise UnusablePhotoError(f"not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} image") from None
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError) as error:
        raise UnusablePhotoError(f"the image is damaged: {error}") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    if image.mode[0] in "IF":  # Pillow would clip these to white
        raise UnusablePhotoError("greyscale images of more than 8 bits are not supported")
    return image


def decode(data: bytes, at_least: int = _DECODE_AT_LEAST) -> Array:
    """Upright RGB pixels. A JPEG is reduced while it decodes, to no less than `at_least` on its long side."""
    image = open_photo(io.BytesIO(data))
    scale = at_least / max(image.size)
    image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    try:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, ValueError, SyntaxError) as error:
        raise UnusablePhotoError(f"the image is damaged: {error}") from None


def resize(pixels: Array, width: int, height: int) -> Array:
    shrinking = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _field_outline(rgb: Array) -> Array:
    """The convex outline of whatever differs from the corners, in pixels. Surrounds are black, grey or white."""
    step = max(1, min(max(rgb.shape[:2]) // (2 * _SURVEY), *rgb.shape[:2]))
    small = cv2.medianBlur(np.ascontiguousarray(rgb[step // 2 :: step, step // 2 :: step]), 3)
    height, width = small.shape[:2]
    inset = min(height, width) // 50
    surround = np.median(small[np.ix_([inset, -inset - 1], [inset, -inset - 1])], axis=(0, 1))
    red, green, blue = cv2.split(cv2.absdiff(small, np.array([*surround, 0.0])))
    contrast = cv2.max(cv2.max(red, green), blue)
    centre = contrast[height // 4 : height - height // 4, width // 4 : width - width // 4]
    inside = (contrast > max(4, 0.17 * np.median(centre))).astype(np.uint8)
    inside = cv2.morphologyEx(inside, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)).astype(np.uint8)  # captions, notches
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = cv2.convexHull(max(contours, key=cv2.contourArea)) if contours else None
    if outline is None or cv2.contourArea(outline) < max(0.05 * height * width, 100):
        raise UnusablePhotoError("no field of view was found")
    return outline[:, 0] * step + step // 2


def _in_pixels(box: Box, height: int, width: int) -> list[int]:
    return [round(share * side) for share, side in zip(box, (width, height) * 2, strict=True)]


def cut(pixels: Array, box: Box, size: int) -> Array:
    """The part of `pixels` inside an eye's box, black where the box overhangs, as a square of `size`."""
    height, width = pixels.shape[:2]
    left, top, across, down = _in_pixels(box, height, width)
    inside = pixels[max(top, 0) : top + down, max(left, 0) : left + across]
    margins = (max(-top, 0), max(top + down - height, 0), max(-left, 0), max(left + across - width, 0))
    return resize(cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT), size, size)


def paste(plane: Array, box: Box, shape: tuple[int, ...]) -> Array:
    """The reverse of `cut`: an eye's plane in its place on a photograph of this shape."""
    left, top, across, down = _in_pixels(box, *shape)
    move = np.array([[1, 0, left], [0, 1, top]], np.float32)
    return cv2.warpAffine(resize(plane, across, down), move, shape[::-1], flags=cv2.INTER_NEAREST)


def crop(rgb: Array, size: int = SIZE) -> Eye:
    outline = _field_outline(rgb)
    low, high = outline.min(axis=0), outline.max(axis=0)
    side = int((high - low).max()) + 2
    left, top = (int(corner) for corner in (low + high + 1 - side) // 2)
    height, width = rgb.shape[:2]
    box = (left / width, top / height, side / width, side / height)
    field = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(field, np.round((outline - (left, top)) * size / side).astype(np.int32), (1,))
    return Eye(cut(rgb, box, size), field, box)


def lighting(eye: Eye) -> Array:
    """The local mean colour, taken inside the field only so that the dark surround does not bleed in."""
    small = resize(eye.rgb, _SURVEY, _SURVEY).astype(np.float32)
    weight = cv2.erode(resize(eye.field, _SURVEY, _SURVEY), np.ones((3, 3), np.uint8)).astype(np.float32)
    total = cv2.GaussianBlur(small * weight[..., None], (0, 0), _SURVEY / 32)
    mean = total / (cv2.GaussianBlur(weight, (0, 0), _SURVEY / 32)[..., None] + 1e-6)
    return resize(mean, *eye.field.shape)


def flatten(rgb: Array, light: Array, field: Array) -> Array:
    """Local contrast, alike across cameras. All channels share one divisor: a dark blue channel is mostly noise."""
    brightness = cv2.transform(light, np.array([[1 / 3, 1 / 3, 1 / 3, 8]], np.float32))
    gain = 8 * field.astype(np.float32) / brightness
    contrast = cv2.multiply(cv2.subtract(rgb, light, dtype=cv2.CV_32F), cv2.merge([gain] * 3))
    return np.clip(contrast, -4, 4, out=contrast)
