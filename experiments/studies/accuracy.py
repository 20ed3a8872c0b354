"""Bandwidth against accuracy: each split's bytes, and how far its results are from those of the whole photograph."""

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
from ..payloads import answer as answer_by
from ..payloads import catalogue
from ..reports.plotting import Plot, colour
from ..reports.report import write_findings
from ..reports.tables import Interval, Table, interval
from ..results.folders import REDRAWN, Kind

ACCURACY = Kind("this study's results", "accuracy.csv", b"split,measure,photographs,", REDRAWN)
QUESTION = "What does each split send, and what does it lose beside the whole photograph?"
_UPLOAD, _DICE, _EXPERT = "upload (kB)", "vessel Dice against raw", "vessel Dice against the labels"
_AVR, _RISK = "change in AVR", "change in retina risk (points)"


def _vessels(data: bytes, original: photo.Eye | None, shape: tuple[int, ...]) -> Array:
    """On the original photograph, of which a shrunk one is the field of view."""
    eye = photo.crop(files.decode(data))
    # Its mask is drawn at least as finely as the original, or the comparison would be of coarse edges.
    found = masks(eye, catalogue().segmenter(eye), (max(shape),) * 2 if original else shape)["vessels"]
    return (photo.paste(found, original.box, shape) if original else found) > 127


def _dice(one: Array, other: Array) -> float:
    return float(2 * (one & other).sum() / max(one.sum() + other.sum(), 1))


def _measures(data: bytes, labels: Array | None) -> Iterator[tuple[str, str, float]]:
    rgb, shape = files.decode_with_shape(data)
    shape = shape if labels is None else labels.shape
    submissions = {split: submission_for(data, split, catalogue().segmenter) for split in SPLITS}
    answers = {split: answer_by(RISK, submission).assessment for split, submission in submissions.items()}
    if not all(answer.HasField("risk") for answer in answers.values()):
        return
    whole = _vessels(data, None, shape)  # `segment` is given the same pixels as `raw`
    for split, submission in submissions.items():
        answer, raw = answers[split], answers["raw"]
        vessels = _vessels(submission.photograph, photo.crop(rgb), shape) if split == "shrink" else whole
        yield split, _UPLOAD, submission.ByteSize() / 1000
        yield split, "answer (kB)", answer.ByteSize() / 1000
        yield split, _DICE, _dice(vessels, whole)
        if labels is not None:
            yield split, _EXPERT, _dice(vessels, labels)
        if "avr" in (biomarkers := answer.biomarkers or submission.findings.biomarkers) and "avr" in raw.biomarkers:
            yield split, _AVR, abs(biomarkers["avr"] - raw.biomarkers["avr"])
        yield split, _RISK, 100 * abs(answer.retina_risk - raw.retina_risk)


def _labels(folder: Path, image: Path) -> Array:
    try:
        mask: Array = files.decode(files.read(folder / f"{image.stem}.png"), at_least=2**16).max(axis=2) > 127
    except UnusablePhotoError as error:
        raise InputError(f"{folder / image.stem}.png: {error}") from None
    return mask


def _draw(axes: Axes, found: dict[tuple[str, str], Interval], measure: str) -> None:
    for index, split in enumerate(SPLITS):
        size, (_, mean, _, high) = found[split, _UPLOAD].mean, found[split, measure]
        axes.errorbar(size, mean, (high or mean) - mean, marker="o", capsize=3, color=colour(index))
        axes.annotate(split, (size, mean), (6, 4), textcoords="offset points")
    axes.set(xlabel=_UPLOAD, ylabel=measure, xscale="log")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.margins(0.15)


def study_accuracy(
    folder: Path,
    images: Path | None,
    labels: Path | None,
    formats: Iterable[str],
    on_progress: Callable[[int, int], None],
) -> Table:
    """`labels` has a STEM.png of each photograph's vessels."""
    if labels and not images:
        raise InputError("--labels needs --images")
    paths: Sequence[Path] = photographs_in(images) if images else []
    readers = [path.read_bytes for path in paths] or [partial(bytes, data) for data in built_in_variants(1, 16)]
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for done, read in enumerate(readers):
        mask = _labels(labels, paths[done]) if labels else None
        with suppress(UnusablePhotoError):
            for split, measure, value in list(_measures(read(), mask)):
                samples[split, measure].append(value)
        on_progress(done + 1, len(readers))
    if not samples:
        raise InputError(f"{images}: no photograph there can be graded")
    found = {key: interval(values) for key, values in samples.items()}
    write_csv(
        folder / ACCURACY.marker,
        ["split", "measure", "photographs", *Interval._fields[1:]],
        ([*key, *one] for key, one in found.items()),
    )
    measures = list(dict.fromkeys(measure for _, measure in found))
    rows = [[measure, *(str(found.get((split, measure), "-")) for split in SPLITS)] for measure in measures]
    table = Table("Means over photographs", ["", *SPLITS], rows, 1, "With 95% confidence intervals.")
    plots = {
        name: Plot((5, 3.4), partial(_draw, found=found, measure=measure), measure)
        for name, measure in {"labels": _EXPERT, "vessels": _DICE, "avr": _AVR, "risk": _RISK}.items()
        if all((split, measure) in found for split in SPLITS)
    }
    source = "photographs" if images else "variations of the built-in photograph, which is one eye"
    used = f"{len(samples['raw', _UPLOAD])} of {len(readers)} {source}, being those that every split could grade."
    write_findings(folder, "Study: accuracy", [QUESTION, used], plots, [table], formats)
    return table
