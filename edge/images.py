"""What a camera photographs: the user's files, or the built-in retina."""

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from ..retina import photo
from ..retina.findings import jpeg

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".ppm")


def photographs_in(path: Path) -> list[Path]:
    """One file, or the images directly in a folder. Each is opened, so that a bad one is named before a run."""
    found = [path]
    if path.is_dir():
        found = sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != ".")
        if not found:
            raise photo.UnusablePhotoError(f"{path} holds no {', '.join(_SUFFIXES)} file")
    for file in found:
        if not file.is_file():
            raise photo.UnusablePhotoError(f"{file} is not a file" if file.exists() else f"{file} does not exist")
        try:
            with file.open("rb") as stream:
                photo.open_photo(stream)
        except photo.UnusablePhotoError as error:
            raise photo.UnusablePhotoError(f"{file}: {error}") from None
    return found


def built_in_photograph() -> bytes:
    """A healthy left eye, 1411 pixels square, by Mikael Häggström (CC0)."""
    return (files("skimage") / "data" / "retina.jpg").read_bytes()


def built_in_variants(seed: int, count: int) -> list[bytes]:
    """Mirrored, turned and exposed differently, so that uploads and answers differ."""
    rgb = photo.decode(built_in_photograph(), at_least=2048)
    height, width = rgb.shape[:2]
    random = np.random.default_rng(seed)
    variants = []
    for _ in range(count):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-15, 15), random.uniform(0.94, 1))
        moved = cv2.warpAffine(cv2.flip(rgb, 1) if random.random() < 0.5 else rgb, move, (width, height))
        curve = 255 * np.linspace(0, 1, 256) ** random.uniform(0.85, 1.2) * random.uniform(0.8, 1)
        variants.append(jpeg(cv2.LUT(moved, curve.astype(np.uint8)), 95))
    return variants
