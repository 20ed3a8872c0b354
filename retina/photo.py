"""Crops a photograph to the square picture of the retina that every model sees, and normalises its contrast."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from .field import field_outline

Array = NDArray[Any]
Box = tuple[float, float, float, float]  # left, top, width and height, as fractions of the photograph's own

SIZE = 512  # pixels across the field of view, the scale at which every length is measured
_CROP_SIZES = (640, 576, SIZE)
_MAX_SEGMENTED_PIXELS = 640 * 480  # pixels, which bounds the network's time
_THUMBNAIL_SIZE = 128  # illumination is smooth, so it is estimated on a picture this small


class UnusablePhotoError(InputError):
    """The file cannot be read, or shows nothing that can be graded."""


class UngradableError(UnusablePhotoError):
    """The photograph shows a retina, but is too poor to measure."""


@dataclass(frozen=True)
class Eye:
    """A photograph's field of view, centred in a square."""

    rgb: Array
    field: Array  # 1 inside the field of view
    box: Box  # where the square lies on the photograph

    @cached_property
    def thumbnail(self) -> Array:
        """A small floating-point copy of `rgb`."""
        return resize(self.rgb, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE).astype(np.float32)

    def masked(self) -> Array:
        """Return `rgb` with everything outside the field blackened, because cameras print patients' names there."""
        return cv2.copyTo(self.rgb, self.field)


def resize(pixels: Array, width: int, height: int) -> Array:
    """Resize by area averaging when shrinking, and bilinearly otherwise."""
    shrinking = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _box_in_pixels(box: Box, height: int, width: int) -> list[int]:
    return [round(fraction * side) for fraction, side in zip(box, (width, height, width, height), strict=True)]


def _padded_window(pixels: Array, left: int, top: int, box_width: int, box_height: int) -> Array:
    """Return a window of the pixels, padded with black where it overhangs them."""
    height, width = pixels.shape[:2]
    inside = pixels[max(top, 0) : top + box_height, max(left, 0) : left + box_width]
    margins = (max(-top, 0), max(top + box_height - height, 0), max(-left, 0), max(left + box_width - width, 0))
    return cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT)


def crop_to_box(pixels: Array, box: Box, size: int) -> Array:
    """Return the part of `pixels` inside an eye's box, resized to a square of `size`."""
    return resize(_padded_window(pixels, *_box_in_pixels(box, *pixels.shape[:2])), size, size)


def paste(plane: Array, box: Box, shape: tuple[int, ...]) -> Array:
    """Return a plane of an eye in its place on a photograph of this shape. This reverses `crop_to_box`."""
    left, top, box_width, box_height = _box_in_pixels(box, *shape)
    return _padded_window(resize(plane, box_width, box_height), -left, -top, *shape[::-1])


def crop(rgb: Array, size: int | None = None) -> Eye:
    """Find the field of view, and return it centred in a square of `size`.

    Many cameras cut the top and bottom off the field. By default, the pixels that this saves the segmenter are spent
    on a finer scale.
    """
    outline = field_outline(rgb)
    if outline is None:
        raise UnusablePhotoError("not a retina: no field of view was found")
    low = outline.min(axis=0)
    high = outline.max(axis=0)
    side = int((high - low).max()) + 2
    filled = (high - low).min() / side
    if not size:
        size = next(option for option in _CROP_SIZES if option * option * filled <= 0.97 * _MAX_SEGMENTED_PIXELS)
    left, top = (int(corner) for corner in (low + high + 1 - side) // 2)
    height, width = rgb.shape[:2]
    box = (left / width, top / height, side / width, side / height)
    field = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(field, np.round((outline - (left, top)) * size / side).astype(np.int32), (1,))
    return Eye(crop_to_box(rgb, box, size), field, box)


def illumination(eye: Eye) -> Array:
    """Return the local mean colour, taken inside the field only so that the dark surround does not bleed in."""
    weight = cv2.erode(resize(eye.field, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE), np.ones((3, 3), np.uint8)).astype(
        np.float32
    )
    total = cv2.GaussianBlur(eye.thumbnail * weight[..., None], (0, 0), _THUMBNAIL_SIZE / 32)
    mean = total / (cv2.GaussianBlur(weight, (0, 0), _THUMBNAIL_SIZE / 32)[..., None] + 1e-6)
    return resize(mean, *eye.field.shape)


def normalise_contrast(rgb: Array, light: Array, field: Array) -> Array:
    """Return the contrast against the illumination `light`, which is comparable across cameras.

    All channels share one divisor, because a dark blue channel is mostly noise.
    """
    brightness = cv2.transform(light, np.array([[1 / 3, 1 / 3, 1 / 3, 8]], np.float32))
    gain = 8 * field.astype(np.float32) / brightness
    contrast = rgb.astype(np.float32)
    contrast -= light
    contrast *= cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB)
    return np.clip(contrast, -4, 4, out=contrast)
