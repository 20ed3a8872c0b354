"""Recognises a file that was given its full size before its pixels were written, as network copies often are.

Its end is still zeros, which an uncompressed format reads as valid pixels.
"""

import cv2
import numpy as np

from .photo import Array, UnusablePhotoError

_ZERO_TAIL = bytes(256)
_SAMPLED_COLUMNS = 128  # at least this many of each row are sampled
_MIN_CONTRAST = 16  # levels by which a pixel of the picture differs from an unwritten one


def ends_in_zeros(data: bytes) -> bool:
    """Return whether the file's end is all zeros, as that of a partly written file would be."""
    return data.endswith(_ZERO_TAIL)


def _stops_abruptly(row_peaks: Array, widths: Array, widest: int) -> bool:
    """Return whether a channel stops abruptly. By row, the arrays give its peak and the picture's width."""
    if not widths.any():
        return False
    end = np.flatnonzero(row_peaks)[-1] + 1
    if end < 3:
        return False
    earlier, previous, last = widths[end - 3 : end]
    if previous < 0.3 * widest:  # it had narrowed to its end
        return False
    if 0 < last < previous - 0.1 * widest and abs(earlier - previous) < 0.02 * widest:  # it stops within a row
        return True
    # A field of view ends as it began: in an arc, or in the straight edge that the camera cuts on both sides.
    start = np.flatnonzero(widths)[0]
    lopsided = len(widths) - end > start + 0.08 * len(widths)
    return bool(lopsided and previous > widths[start : start + 3].max() + 0.1 * widest)


def require_fully_written(stored_rows: Array) -> None:
    """Raise UnusablePhotoError if the picture breaks off where the writing of its file stopped.

    `stored_rows` are the RGB pixels of a file that ends in zeros, in the order in which the file holds them.
    """
    blank = stored_rows[-1, -1]
    step = max(1, stored_rows.shape[1] // _SAMPLED_COLUMNS)
    difference = cv2.absdiff(stored_rows[:, ::step], np.array([*blank, 0.0]))
    planes = [difference[..., channel] for channel in range(3)]  # a file may hold one after the other
    widths = [np.count_nonzero(plane > _MIN_CONTRAST, axis=1) for plane in planes]
    widest = int(np.max(widths))
    for plane, plane_widths in zip(planes, widths, strict=True):
        if _stops_abruptly(plane.max(axis=1), plane_widths, widest):
            raise UnusablePhotoError("the image is damaged: it breaks off into zeros, like a partly written file")
