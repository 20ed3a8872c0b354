"""Evaluates the biomarkers against clinicians' ranks, against experts' masks, and across re-encoded files."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.interpolate import CubicSpline
from scipy.stats import spearmanr

from ...retina import photo
from ...retina.biomarkers import BIOMARKERS, CURVE_POINTS, biomarkers, tortuosity_density
from ...retina.findings import extract_findings
from ...retina.photo import SIZE, Array, UnusablePhotoError
from ...retina.segmenter import Segmenter, at_standard_size
from ...retina.tracing import Tracing
from ..datasets import Photograph, photographs, read_table
from .score import Score, mean_absolute_error, score

_RESAVED = ((1, "JPEG"), (0.75, "PNG"), (1.5, "JPEG"))  # scale and format
_AVR_TOLERANCE = 0.04


def _arc_length(points: Array) -> Array:
    return np.cumsum([0, *np.hypot(*np.diff(points, axis=0).T)])


def _curve(clicked: Array) -> Array:
    """Return evenly spaced points on a spline through the clinician's points."""
    along, first = np.unique(_arc_length(clicked), return_index=True)
    dense = CubicSpline(along, clicked[first])(np.linspace(0, along[-1], 1000))
    travelled = _arc_length(dense)
    even = np.linspace(0, travelled[-1], CURVE_POINTS)
    return np.column_stack([np.interp(even, travelled, axis) for axis in dense.T])


def tortuosity_scores(data: Path) -> Iterator[Score]:
    """Yield the rank correlation of the tortuosity density with clinicians' ranks, on RET-TORT."""
    points: dict[str, list[tuple[float, float]]] = {}
    for row in read_table(data / "fundus" / "ret_tort" / "centrelines.csv"):
        points.setdefault(row["stem"], []).append((float(row["x"]), float(row["y"])))
    for kind in ("artery", "vein"):
        rows = [source.row for source in photographs(data, "ret_tort", "test") if source.row["vessel"] == kind]
        if stems := [row["stem"] for row in rows]:
            density = tortuosity_density(np.stack([_curve(np.array(points[stem])) for stem in stems]))
            ranks = [row["clinical_rank"] for row in rows]
            name = f"{kind} tortuosity density: Spearman"
            yield score(name, stems, ranks, density, metric=lambda a, b: spearmanr(a, b).statistic)


def _ours_and_experts(source: Photograph, segmenter: Segmenter) -> list[dict[str, float]]:
    """Return the biomarkers from our masks and from the experts'. Both use our disc, as HRF labels none."""
    eye = source.eye()
    labels = source.labels()
    ours = at_standard_size(segmenter(eye))
    arteries, veins = (labels[layer][0] for layer in ("arteries", "veins"))
    expert_masks = [
        photo.crop_to_box(mask.astype(np.float32), eye.box, SIZE) for mask in (labels["vessels"][0], arteries, veins)
    ]
    field = photo.resize(eye.field, SIZE, SIZE)
    return [biomarkers(Tracing(planes), field) for planes in (ours, np.stack([*expert_masks, ours[3]]))]


def _resaved(data: bytes) -> Iterator[bytes]:
    image = Image.open(io.BytesIO(data)).convert("RGB")
    for scale, kind in _RESAVED:
        size = (round(image.width * scale), round(image.height * scale))
        file = io.BytesIO()
        image.resize(size, Image.Resampling.LANCZOS).save(file, kind, quality=90, compress_level=1)
        yield file.getvalue()


def agreement_scores(data: Path, segmenter: Segmenter, split: str = "test") -> Iterator[Score]:
    """Yield each biomarker's agreement with the experts' masks, and how far re-encoding a file moves the AVR."""
    sources = [source for name in ("drive", "hrf") for source in photographs(data, name, split)]
    pairs = {}
    changes = []
    for source in sources:
        patient = source.row["patient"]
        with suppress(UnusablePhotoError):
            ours, experts = _ours_and_experts(source, segmenter)
            pairs[patient] = (ours, experts)
            if "avr" not in ours:
                continue
            for copy in _resaved(source.read()):
                if avr := extract_findings(copy, segmenter).biomarkers.get("avr"):
                    changes.append((patient, abs(avr - ours["avr"])))
    for name in BIOMARKERS:
        both = {
            patient: [ours[name], experts[name]]
            for patient, (ours, experts) in pairs.items()
            if name in ours and name in experts
        }
        columns = np.reshape(list(both.values()), (-1, 2)).T
        yield score(f"{name}: experts' mean", list(both), columns[1])
        yield score(f"{name}: MAE", list(both), *columns, metric=mean_absolute_error)
        yield score(f"{name}: correlation", list(both), *columns, metric=lambda a, b: np.corrcoef(a, b)[0, 1])
    patients = [patient for patient, _ in changes]
    sizes = np.array([size for _, size in changes])
    yield score("avr when saved again: mean change", patients, sizes)
    yield score("avr when saved again: largest change", patients, sizes, metric=np.max)
    yield score(f"avr when saved again: share within {_AVR_TOLERANCE}", patients, sizes <= _AVR_TOLERANCE)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the tortuosity and agreement scores of a segmenter."""
    yield from tortuosity_scores(data)
    yield from agreement_scores(data, Segmenter(weights))
