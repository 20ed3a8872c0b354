"""Segments photographs into masks, and measures their biomarkers."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import cv2

from ..retina import files, photo
from ..retina.biomarkers import BIOMARKERS
from ..retina.findings import measure
from ..retina.masks import masks
from ..retina.segmenter import LAYERS, Segmenter
from .batch import BatchItem, OnRow, PathLike, Row, find_items, process
from .output_folder import OutputFolder

_segmenter = cache(Segmenter)
_DISC_COLUMNS = ("disc_x", "disc_y", "disc_diameter")
_SUFFIXES = tuple(f".{layer}.png" for layer in LAYERS)


def _disc_on_photograph(disc: photo.Array, box: photo.Box, shape: tuple[int, ...]) -> Row:
    """Return the disc's centre and diameter in the photograph's own pixels."""
    if not len(disc):
        return {}
    x, y, radius = disc.tolist()
    left, top, box_width, box_height = box
    height, width = shape
    centre_x = (left + (x + 0.5) / photo.SIZE * box_width) * width - 0.5
    centre_y = (top + (y + 0.5) / photo.SIZE * box_height) * height - 0.5
    diameter = 2 * radius / photo.SIZE * box_width * width
    return dict(zip(_DISC_COLUMNS, (centre_x, centre_y, diameter), strict=True))


def _segment_one(folder: OutputFolder | None, item: BatchItem) -> Row:
    rgb, shape = files.decode_with_shape(files.read(item.path))
    eye = photo.crop(rgb)
    probabilities = _segmenter()(eye)
    row: Row
    try:
        findings = measure(eye, probabilities)
        row = {**findings.biomarkers, **_disc_on_photograph(findings.whole_disc, eye.box, shape)}
    except photo.UngradableError as error:
        row = {"status": str(error)}
    if folder:
        for layer, mask in masks(eye, probabilities, shape).items():
            folder.write(f"{item.stem}.{layer}.png", cv2.imencode(".png", mask)[1].tobytes())
    return row


def segment(
    images: PathLike | Iterable[PathLike], out: PathLike | None = None, on_row: OnRow | None = None
) -> list[Row]:
    """Segment image files or folders of them, and return the rows of `biomarkers.csv`.

    With `out`, that table and the masks are written there.
    """
    folder = None if out is None else OutputFolder(Path(out), "biomarkers.csv", _SUFFIXES)
    return process(
        find_items(images, folder), partial(_segment_one, folder), (*BIOMARKERS, *_DISC_COLUMNS), folder, on_row
    )
