"""Finds the photographs that a camera sends, which are the user's files or variants of a built-in retina."""

from contextlib import suppress
from importlib import resources
from pathlib import Path

import cv2
import numpy as np

from ..retina import files
from ..retina.findings import encode_jpeg
from ..retina.photo import UnusablePhotoError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".ppm", ".dcm")
# These formats cannot be read. They count as photographs so that they are reported instead of skipped.
_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".webp", ".avif", ".jp2", ".jxl")


def is_photograph(path: Path) -> bool:
    """Return whether a file is meant as a photograph.

    A known suffix is enough, so that a damaged file is reported. Other files are judged by their content, because
    DICOM files often have no suffix.
    """
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or path.is_dir():
        return False
    if path.suffix.lower() in _SUFFIXES + _UNSUPPORTED_SUFFIXES:
        return True
    if path.is_file():
        with suppress(UnusablePhotoError, OSError), path.open("rb") as file:
            files.open_photo(file)
            return True
    return False


def list_photographs(path: Path) -> list[Path]:
    """Return the photographs that are directly in a folder, sorted, or else the path itself."""
    if not path.is_dir():
        return [path]
    if found := sorted(filter(is_photograph, path.iterdir())):
        return found
    raise UnusablePhotoError(f"{path} holds no {', '.join(_SUFFIXES)} file")


def photographs_in(path: Path) -> list[Path]:
    """Return what `list_photographs` does, after opening each file, so that a bad one is reported before a run."""
    found = list_photographs(path)
    for file in found:
        if not file.exists():
            raise UnusablePhotoError(f"{file} does not exist")
        if not file.is_file():
            raise UnusablePhotoError(f"{file} is not a file")
        try:
            with file.open("rb") as stream:
                files.open_photo(stream)
        except UnusablePhotoError as error:
            raise UnusablePhotoError(f"{file}: {error}") from None
    return found


def built_in_photograph() -> bytes:
    """Return the JPEG of a healthy left eye, 1411 pixels square, by Mikael Häggström (CC0)."""
    return (resources.files("skimage") / "data" / "retina.jpg").read_bytes()


def built_in_variants(seed: int, count: int) -> list[bytes]:
    """Return the built-in photograph mirrored, rotated and exposed in different ways, so that uploads differ."""
    rgb = files.decode(built_in_photograph(), at_least=2048)
    height, width = rgb.shape[:2]
    rng = np.random.default_rng(seed)
    variants = []
    for _ in range(count):
        degrees = rng.uniform(-15, 15)
        scale = rng.uniform(0.94, 1)
        source = cv2.flip(rgb, 1) if rng.random() < 0.5 else rgb
        rotation = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
        rotated = cv2.warpAffine(source, rotation, (width, height))
        gamma = rng.uniform(0.85, 1.2)
        gain = rng.uniform(0.8, 1)
        tone_curve = 255 * np.linspace(0, 1, 256) ** gamma * gain
        variants.append(encode_jpeg(cv2.LUT(rotated, tone_curve.astype(np.uint8)), 95))
    return variants
