"""Reads OCT angiography (OCTA) volumes from the user's files, and simulates others."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence

from ..proto import MAX_VOLUME_BYTES
from ..proto import wire_pb2 as wire
from ..retina.files import translate_image_errors
from ..retina.photo import Array, UnusablePhotoError
from ..retina.pixels import to_uint8

SUFFIXES = (".npy", ".tif", ".tiff")
SIDE = 304  # A usual scan is this many voxels high and wide.
_TOO_LARGE = f"it has more than {MAX_VOLUME_BYTES // 2**20} Mi voxels"


def _read_voxels(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        mapped: Array = np.lib.format.open_memmap(path, "r")
        return mapped
    with Image.open(path, formats=["TIFF"]) as stack:
        if stack.width * stack.height * getattr(stack, "n_frames", 1) > MAX_VOLUME_BYTES:
            raise ValueError(_TOO_LARGE)
        return np.stack([np.asarray(page) for page in ImageSequence.Iterator(stack)])


def read_volume(path: Path) -> Array:
    """Read a NumPy array or a multi-page TIFF, and return its 8-bit voxels by depth, height and width."""
    try:
        with translate_image_errors():
            voxels = _read_voxels(path)
        if voxels.ndim != 3 or not voxels.size or voxels.dtype.kind not in "ui":
            raise UnusablePhotoError("it must have three dimensions, and whole numbers")
        if voxels.size > MAX_VOLUME_BYTES:
            raise UnusablePhotoError(_TOO_LARGE)
    except UnusablePhotoError as error:
        raise UnusablePhotoError(f"its OCTA volume cannot be used: {error}") from None
    return to_uint8(voxels)


def path_for(photograph: Path, folder: Path) -> Path | None:
    """Return the volume in a folder that has a photograph's name, if there is one."""
    for lower_case in SUFFIXES:
        for suffix in (lower_case, lower_case.upper()):
            path = folder / f"{photograph.stem}{suffix}"
            if path.is_file() and path.resolve() != photograph.resolve():
                return path
    return None


def volume_for(photograph: Path, folder: Path) -> Array | None:
    """Read the volume in a folder that has a photograph's name, if there is one."""
    path = path_for(photograph, folder)
    return read_volume(path) if path else None


def simulated_volume(seed: int, depth: int, dropout: float = 0.1, side: int = SIDE) -> Array:
    """Return two capillary plexuses under speckle, with no flow in the fovea or in a `dropout` share of the area."""
    rng = np.random.default_rng(seed)

    def smooth_noise(scale: float) -> Array:
        noise = rng.standard_normal((side, side), np.float32)
        field: Array = cv2.GaussianBlur(noise, (0, 0), scale * side / SIDE)
        return field

    patches = smooth_noise(14)
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    perfused = (patches >= np.quantile(patches, dropout)) & (np.hypot(x, y) > 0.12)
    volume = rng.integers(0, 40, (depth, side, side), np.uint8)
    for start, end in ((0.1, 0.35), (0.5, 0.7)):
        mesh = smooth_noise(2)
        flow = 200 * ((abs(mesh) < 0.4 * mesh.std()) & perfused)
        volume[int(start * depth) : int(end * depth) + 1] += flow.astype(np.uint8)
    return volume


def as_submission(volume: Array) -> wire.Submission:
    """Return a submission that holds only this volume, to be merged into another."""
    return wire.Submission(octa=volume.tobytes(), octa_shape=volume.shape)
