"""What a camera photographs: the user's files, or the built-in retina."""

from contextlib import suppress
from importlib import resources
from pathlib import Path

import cv2
import numpy as np

from ..retina import files
from ..retina.findings import jpeg
from ..retina.photo import UnusablePhotoError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".ppm", ".dcm")
_UNREADABLE = (".heic", ".heif", ".webp", ".avif", ".jp2", ".jxl")  # these must not be passed over in silence


def is_photograph(path: Path) -> bool:
    """By its name, so that a damaged one is reported, or by its content, as DICOM files often have no suffix."""
    if path.name[0] == "." or path.name.upper() == "DICOMDIR" or path.is_dir():
        return False
    if path.suffix.lower() in _SUFFIXES + _UNREADABLE:
        return True
    if path.is_file():
        with suppress(UnusablePhotoError, OSError), path.open("rb") as file:
            files.open_photo(file)
            return True
    return False


def listing(path: Path) -> list[Path]:
    """One file, or the images directly in a folder."""
    if not path.is_dir():
        return [path]
    if found := sorted(filter(is_photograph, path.iterdir())):
        return found
    raise UnusablePhotoError(f"{path} holds no {', '.join(_SUFFIXES)} file")


def photographs_in(path: Path) -> list[Path]:
    """Each is opened, so that a bad one is named before a run."""
    found = listing(path)
    for file in found:
        if not file.is_file():
            raise UnusablePhotoError(f"{file} is not a file" if file.exists() else f"{file} does not exist")
        try:
            with file.open("rb") as stream:
                files.open_photo(stream)
        except UnusablePhotoError as error:
            raise UnusablePhotoError(f"{file}: {error}") from None
    return found


def built_in_photograph() -> bytes:
    """A healthy left eye, 1411 pixels square, by Mikael Häggström (CC0)."""
    return (resources.files("skimage") / "data" / "retina.jpg").read_bytes()


def built_in_variants(seed: int, count: int) -> list[bytes]:
    """Mirrored, turned and exposed differently, so that uploads and answers differ."""
    rgb = files.decode(built_in_photograph(), at_least=2048)
    height, width = rgb.shape[:2]
    random = np.random.default_rng(seed)
    variants = []
    for _ in range(count):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-15, 15), random.uniform(0.94, 1))
        moved = cv2.warpAffine(cv2.flip(rgb, 1) if random.random() < 0.5 else rgb, move, (width, height))
        curve = 255 * np.linspace(0, 1, 256) ** random.uniform(0.85, 1.2) * random.uniform(0.8, 1)
        variants.append(jpeg(cv2.LUT(moved, curve.astype(np.uint8)), 95))
    return variants
