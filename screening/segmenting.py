"""Masks and biomarkers of photographs."""

from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

import cv2

from ..retina import files, photo
from ..retina.biomarkers import BIOMARKERS
from ..retina.findings import measure
from ..retina.masks import masks
from ..retina.segmenter import LAYERS, Segmenter
from .batch import Item, OnRow, PathLike, Row, find_items, process
from .output_folder import OutputFolder

_segmenter = cache(Segmenter)
_DISC = ("disc_x", "disc_y", "disc_diameter")
_SUFFIXES = tuple(f".{layer}.png" for layer in LAYERS)


def _disc_on_photograph(disc: photo.Array, box: photo.Box, shape: tuple[int, ...]) -> Row:
    if not len(disc):
        return {}
    (x, y, radius), (left, top, across, down), (height, width) = disc.tolist(), box, shape
    centre = (
        (left + (x + 0.5) / photo.SIZE * across) * width - 0.5,
        (top + (y + 0.5) / photo.SIZE * down) * height - 0.5,
    )
    return dict(zip(_DISC, (*centre, 2 * radius / photo.SIZE * across * width), strict=True))


def _segment_one(folder: OutputFolder | None, item: Item) -> Row:
    rgb, shape = files.decode_with_shape(files.read(item.path))
    planes = _segmenter()(eye := photo.crop(rgb))
    row: Row
    try:
        found = measure(eye, planes)
        row = {**found.biomarkers, **_disc_on_photograph(found.whole_disc, eye.box, shape)}
    except photo.UngradableError as error:
        row = {"status": str(error)}
    if folder:
        for layer, mask in masks(eye, planes, shape).items():
            folder.write(f"{item.stem}.{layer}.png", cv2.imencode(".png", mask)[1].tobytes())
    return row


def segment(
    images: PathLike | Iterable[PathLike], out: PathLike | None = None, on_row: OnRow | None = None
) -> list[Row]:
    """The rows of `biomarkers.csv`, for files or folders. With `out`, that table and the masks are written there."""
    folder = None if out is None else OutputFolder(Path(out), "biomarkers.csv", _SUFFIXES)
    return process(find_items(images, folder), partial(_segment_one, folder), (*BIOMARKERS, *_DISC), folder, on_row)
