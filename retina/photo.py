"""From a photograph's pixels to the square picture of the retina that every model sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from .field import field_outline

Array = NDArray[Any]
Box = tuple[float, float, float, float]  # left, top, width and height, as shares of the photograph's own

SIZE = 512  # across the field of view: the unit of every length
_SIDES = (640, 576, SIZE)
_MOST_SEGMENTED = 640 * 480  # pixels, which bounds the network's time
_SURVEY = 128  # lighting is smooth, so it is found on a picture this small


class UnusablePhotoError(InputError):
    """The file cannot be read, or shows nothing that can be graded."""


class UngradableError(UnusablePhotoError):
    """A retina, but too poor a photograph of it to measure."""


@dataclass(frozen=True)
class Eye:
    """The field of view, centred in a square."""

    rgb: Array
    field: Array  # 1 inside the field of view
    box: Box

    @cached_property
    def survey(self) -> Array:
        return resize(self.rgb, _SURVEY, _SURVEY).astype(np.float32)

    def masked(self) -> Array:
        """Black outside the field, where cameras print patients' names."""
        return cv2.copyTo(self.rgb, self.field)


def resize(pixels: Array, width: int, height: int) -> Array:
    shrinking = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _in_pixels(box: Box, height: int, width: int) -> list[int]:
    return [round(share * side) for share, side in zip(box, (width, height) * 2, strict=True)]


def _window(pixels: Array, left: int, top: int, across: int, down: int) -> Array:
    """Black where it overhangs."""
    height, width = pixels.shape[:2]
    inside = pixels[max(top, 0) : top + down, max(left, 0) : left + across]
    margins = (max(-top, 0), max(top + down - height, 0), max(-left, 0), max(left + across - width, 0))
    return cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT)


def cut(pixels: Array, box: Box, size: int) -> Array:
    """The part of `pixels` inside an eye's box, as a square of `size`."""
    return resize(_window(pixels, *_in_pixels(box, *pixels.shape[:2])), size, size)


def paste(plane: Array, box: Box, shape: tuple[int, ...]) -> Array:
    """The reverse of `cut`: an eye's plane in its place on a photograph of this shape."""
    left, top, across, down = _in_pixels(box, *shape)
    return _window(resize(plane, across, down), -left, -top, *shape[::-1])


def crop(rgb: Array, size: int | None = None) -> Eye:
    """Many cameras cut the top and bottom off the field. What that saves the segmenter is spent on a finer scale."""
    if (outline := field_outline(rgb)) is None:
        raise UnusablePhotoError("not a retina: no field of view was found")
    low, high = outline.min(axis=0), outline.max(axis=0)
    side = int((high - low).max()) + 2
    filled = (high - low).min() / side
    size = size or next(wide for wide in _SIDES if wide * wide * filled <= 0.97 * _MOST_SEGMENTED)
    left, top = (int(corner) for corner in (low + high + 1 - side) // 2)
    height, width = rgb.shape[:2]
    box = (left / width, top / height, side / width, side / height)
    field = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(field, np.round((outline - (left, top)) * size / side).astype(np.int32), (1,))
    return Eye(cut(rgb, box, size), field, box)


def lighting(eye: Eye) -> Array:
    """The local mean colour, taken inside the field only so that the dark surround does not bleed in."""
    weight = cv2.erode(resize(eye.field, _SURVEY, _SURVEY), np.ones((3, 3), np.uint8)).astype(np.float32)
    total = cv2.GaussianBlur(eye.survey * weight[..., None], (0, 0), _SURVEY / 32)
    mean = total / (cv2.GaussianBlur(weight, (0, 0), _SURVEY / 32)[..., None] + 1e-6)
    return resize(mean, *eye.field.shape)


def flatten(rgb: Array, light: Array, field: Array) -> Array:
    """Local contrast, alike across cameras. All channels share one divisor: a dark blue channel is mostly noise."""
    brightness = cv2.transform(light, np.array([[1 / 3, 1 / 3, 1 / 3, 8]], np.float32))
    gain = 8 * field.astype(np.float32) / brightness
    contrast = rgb.astype(np.float32)
    contrast -= light
    contrast *= cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB)
    return np.clip(contrast, -4, 4, out=contrast)
