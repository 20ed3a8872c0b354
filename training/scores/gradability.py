"""Measures how many photographs are rejected, of those that experts could label or grade."""

from collections.abc import Iterator
from pathlib import Path

from ...retina.findings import extract_findings
from ...retina.photo import UnusablePhotoError
from ...retina.segmenter import Segmenter
from ..datasets import Photograph, photographs
from .score import Score, score

_WITH_MASKS = ("drive", "stare", "chase_db1", "hrf", "fives", "orvs")


def _is_rejected(source: Photograph, segmenter: Segmenter) -> bool:
    try:
        extract_findings(source.read(), segmenter)
    except UnusablePhotoError:
        return True
    return False


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the fraction of each group of test photographs that a segmenter rejects."""
    segmenter = Segmenter(weights)
    groups = {
        "with vessel masks": [source for name in _WITH_MASKS for source in photographs(data, name, "test")],
        "idrid": photographs(data, "idrid", "test"),
        "odir5k with a retinopathy grade": [
            source for source in photographs(data, "odir5k", "test") if source.row["dr_grade"]
        ],
    }
    for name, sources in groups.items():
        patients = [f"{source.folder.name} {source.row['patient']}" for source in sources]
        yield score(f"turned away: {name}", patients, [_is_rejected(source, segmenter) for source in sources])
