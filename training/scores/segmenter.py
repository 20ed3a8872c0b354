"""Evaluates the masks that `segment` writes against the experts' masks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...retina.masks import masks
from ...retina.segmenter import Segmenter
from ..datasets import photographs
from .score import Score, score

_SETS = ("drive", "stare", "chase_db1", "hrf", "fives", "orvs", "idrid_disc")


def dice_scores(data: Path, name: str, segmenter: Segmenter, split: str = "test") -> Iterator[Score]:
    """Yield the mean Dice score for each layer that the data set labels, at the labels' own size."""
    sources = photographs(data, name, split)
    dice: dict[str, list[float]] = {}
    for source in sources:
        eye = source.eye()
        labels = source.labels()
        shape = next(iter(labels.values()))[0].shape
        predicted_masks = masks(eye, segmenter(eye), shape)
        for layer, (truth, known) in labels.items():
            predicted = (predicted_masks[layer] > 0) & known
            dice.setdefault(layer, []).append(2 * (predicted & truth).sum() / (predicted.sum() + truth.sum()))
    for layer, values in dice.items():
        yield score(f"{name} {layer} Dice", [source.row["patient"] for source in sources], values)


def _centred_discs(data: Path, segmenter: Segmenter) -> Score:
    """Return how many discs are near the middle and of a possible size. CHASE_DB1 labels none, but centres them."""
    sources = photographs(data, "chase_db1", "test")
    detected = []
    for source in sources:
        eye = source.eye()
        where = np.argwhere(masks(eye, segmenter(eye), (100, 100))["disc"])
        detected.append(100 < len(where) < 700 and np.hypot(*(where.mean(axis=0) - 50)) < 20)
    return score("chase_db1 discs found", [source.row["patient"] for source in sources], detected)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield a segmenter's Dice scores on each test split, and how many discs it finds."""
    segmenter = Segmenter(weights)
    for name in _SETS:
        yield from dice_scores(data, name, segmenter)
    yield _centred_discs(data, segmenter)
