"""OCT angiography volumes: the user's files, and simulated ones."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence

from ..proto import MAX_VOLUME_BYTES
from ..proto import wire_pb2 as wire
from ..retina.files import eight_bits, reading
from ..retina.photo import Array, UnusablePhotoError

SUFFIXES = (".npy", ".tif", ".tiff")
SIDE = 304  # of a usual scan, in voxels
_TOO_LARGE = f"it has more than {MAX_VOLUME_BYTES // 2**20} Mi voxels"


def _voxels(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        mapped: Array = np.lib.format.open_memmap(path, "r")
        return mapped
    with Image.open(path, formats=["TIFF"]) as stack:
        if stack.width * stack.height * getattr(stack, "n_frames", 1) > MAX_VOLUME_BYTES:
            raise ValueError(_TOO_LARGE)
        return np.stack([np.asarray(page) for page in ImageSequence.Iterator(stack)])


def read_volume(path: Path) -> Array:
    """A NumPy array or a TIFF of several pages, by depth, height and width."""
    try:
        with reading():
            voxels = _voxels(path)
        if voxels.ndim != 3 or not voxels.size or voxels.dtype.kind not in "ui":
            raise UnusablePhotoError("it must have three dimensions, and whole numbers")
        if voxels.size > MAX_VOLUME_BYTES:
            raise UnusablePhotoError(_TOO_LARGE)
    except UnusablePhotoError as error:
        raise UnusablePhotoError(f"its OCTA volume cannot be used: {error}") from None
    return eight_bits(voxels)


def path_for(photograph: Path, folder: Path) -> Path | None:
    named = (folder / f"{photograph.stem}{suffix}" for usual in SUFFIXES for suffix in (usual, usual.upper()))
    return next((path for path in named if path.is_file() and path.resolve() != photograph.resolve()), None)


def volume_for(photograph: Path, folder: Path) -> Array | None:
    path = path_for(photograph, folder)
    return read_volume(path) if path else None


def simulated_volume(seed: int, depth: int, dropout: float = 0.1, side: int = SIDE) -> Array:
    """Two capillary plexuses under speckle, with no flow in the fovea or in `dropout` of the area."""
    random = np.random.default_rng(seed)

    def smooth(scale: float) -> Array:
        field: Array = cv2.GaussianBlur(random.standard_normal((side, side), np.float32), (0, 0), scale * side / SIDE)
        return field

    patches, (y, x) = smooth(14), np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    perfused = (patches >= np.quantile(patches, dropout)) & (np.hypot(x, y) > 0.12)
    volume = random.integers(0, 40, (depth, side, side), np.uint8)
    for start, end in ((0.1, 0.35), (0.5, 0.7)):
        mesh = smooth(2)
        flow = 200 * ((abs(mesh) < 0.4 * mesh.std()) & perfused)
        volume[int(start * depth) : int(end * depth) + 1] += flow.astype(np.uint8)
    return volume


def as_fields(volume: Array) -> wire.Submission:
    return wire.Submission(octa=volume.tobytes(), octa_shape=volume.shape)
