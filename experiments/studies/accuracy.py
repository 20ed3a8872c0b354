"""The study of bandwidth against accuracy: each split's bytes, and how far its results are from those of `raw`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes

from ...common.errors import InputError
from ...common.tables import write_csv
from ...edge.images import built_in_variants, photographs_in
from ...edge.splits import submission_for
from ...proto import RISK, SPLITS
from ...retina import files, photo
from ...retina.masks import masks
from ...retina.photo import Array, UnusablePhotoError
from ..payloads import answer, catalogue
from ..reports.plotting import Plot, colour
from ..reports.report import write_findings
from ..reports.tables import Interval, Table, interval
from ..results.folders import REPORT_FILES, FolderKind

ACCURACY = FolderKind("this study's results", "accuracy.csv", b"split,measure,photographs,", REPORT_FILES)
QUESTION = "What does each split send, and what does it lose beside the whole photograph?"
_UPLOAD = "upload (kB)"
_ANSWER = "answer (kB)"
_DICE_RAW = "vessel Dice against raw"
_DICE_LABELS = "vessel Dice against the labels"
_AVR = "change in AVR"
_RISK = "change in retina risk (points)"
_PLOTS = {"labels": _DICE_LABELS, "vessels": _DICE_RAW, "avr": _AVR, "risk": _RISK}  # By the name of the plot's file.

Intervals = dict[tuple[str, str], Interval]  # By split and measure.


def _vessels(data: bytes, shape: tuple[int, ...]) -> Array:
    """Return the vessel mask of a whole photograph, at the given shape."""
    eye = photo.crop(files.decode(data))
    return masks(eye, catalogue().segmenter(eye), shape)["vessels"] > 127


def _vessels_of_shrunk(data: bytes, original: photo.Eye, shape: tuple[int, ...]) -> Array:
    """Return the vessel mask of a shrunk photograph, placed in the original, whose field of view it is."""
    eye = photo.crop(files.decode(data))
    # The mask is drawn at least as finely as the original, or the comparison would be of coarse edges.
    side = max(shape)
    mask = masks(eye, catalogue().segmenter(eye), (side, side))["vessels"]
    return photo.paste(mask, original.box, shape) > 127


def _dice(first: Array, second: Array) -> float:
    return float(2 * (first & second).sum() / max(first.sum() + second.sum(), 1))


def _measure(data: bytes, labels: Array | None) -> Iterator[tuple[str, str, float]]:
    """Yield each split, measure and value for one photograph, or nothing unless every split can grade it."""
    rgb, shape = files.decode_with_shape(data)
    if labels is not None:
        shape = labels.shape
    submissions = {split: submission_for(data, split, catalogue().segmenter) for split in SPLITS}
    assessments = {split: answer(RISK, submission).assessment for split, submission in submissions.items()}
    if not all(assessment.HasField("risk") for assessment in assessments.values()):
        return
    raw = assessments["raw"]
    raw_vessels = _vessels(data, shape)
    for split, submission in submissions.items():
        assessment = assessments[split]
        vessels = raw_vessels  # `segment` is given the same pixels as `raw`.
        if split == "shrink":
            vessels = _vessels_of_shrunk(submission.photograph, photo.crop(rgb), shape)
        yield split, _UPLOAD, submission.ByteSize() / 1000
        yield split, _ANSWER, assessment.ByteSize() / 1000
        yield split, _DICE_RAW, _dice(vessels, raw_vessels)
        if labels is not None:
            yield split, _DICE_LABELS, _dice(vessels, labels)
        biomarkers = assessment.biomarkers or submission.findings.biomarkers
        if "avr" in biomarkers and "avr" in raw.biomarkers:
            yield split, _AVR, abs(biomarkers["avr"] - raw.biomarkers["avr"])
        yield split, _RISK, 100 * abs(assessment.retina_risk - raw.retina_risk)


def _read_labels(folder: Path, image: Path) -> Array:
    path = folder / f"{image.stem}.png"
    try:
        mask: Array = files.decode(files.read(path), at_least=2**16).max(axis=2) > 127
    except UnusablePhotoError as error:
        raise InputError(f"{path}: {error}") from None
    return mask


def _draw(axes: Axes, intervals: Intervals, measure: str) -> None:
    """Plot a measure against the size of the upload, with a point for each split."""
    for index, split in enumerate(SPLITS):
        size = intervals[split, _UPLOAD].mean
        _, mean, _, high = intervals[split, measure]
        axes.errorbar(size, mean, (high or mean) - mean, marker="o", capsize=3, color=colour(index))
        axes.annotate(split, (size, mean), (6, 4), textcoords="offset points")
    axes.set(xlabel=_UPLOAD, ylabel=measure, xscale="log")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.margins(0.15)


def _write_results(folder: Path, intervals: Intervals, note: str, formats: Iterable[str]) -> Table:
    header = ["split", "measure", "photographs", "mean", "low", "high"]
    write_csv(folder / ACCURACY.main_file, header, ([*key, *intervals[key]] for key in intervals))
    measures = dict.fromkeys(measure for _, measure in intervals)
    rows = [[measure, *(str(intervals.get((split, measure), "-")) for split in SPLITS)] for measure in measures]
    table = Table("Means over photographs", ["", *SPLITS], rows, numbers_from=1, note="With 95% confidence intervals.")
    plots = {
        name: Plot((5, 3.4), partial(_draw, intervals=intervals, measure=measure), measure)
        for name, measure in _PLOTS.items()
        if all((split, measure) in intervals for split in SPLITS)
    }
    write_findings(folder, "Study: accuracy", [QUESTION, note], plots, [table], formats)
    return table


def study_accuracy(
    folder: Path,
    images: Path | None,
    labels: Path | None,
    formats: Iterable[str],
    on_progress: Callable[[int, int], None],
) -> Table:
    """Run the study into a folder, and return its table. `labels` has a STEM.png of each photograph's vessels."""
    if labels and not images:
        raise InputError("--labels needs --images")
    paths: Sequence[Path] = photographs_in(images) if images else []
    readers = [path.read_bytes for path in paths] or [partial(bytes, data) for data in built_in_variants(1, 16)]
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for index, read in enumerate(readers):
        mask = _read_labels(labels, paths[index]) if labels else None
        with suppress(UnusablePhotoError):
            # The list is made first, so that a photograph that fails midway adds nothing.
            for split, measure, value in list(_measure(read(), mask)):
                samples[split, measure].append(value)
        on_progress(index + 1, len(readers))
    if not samples:
        raise InputError(f"{images}: no photograph there can be graded")
    source = "photographs" if images else "variations of the built-in photograph, which is one eye"
    note = f"{len(samples['raw', _UPLOAD])} of {len(readers)} {source}, being those that every split could grade."
    return _write_results(folder, {key: interval(values) for key, values in samples.items()}, note, formats)
