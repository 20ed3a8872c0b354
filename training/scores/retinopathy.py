"""A grader's scores on the test splits, through the split that a camera would use."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.calibration import calibration_curve

from ...cloud.catalogue import SHIPPED
from ...cloud.graders import CaptDrGrader, Grader
from ...cloud.models import lime
from ...cloud.models.grades import GRADES, REFERABLE
from ...edge.splits import submission_for
from ...proto import CAPT_DR
from ...proto import wire_pb2 as wire
from ...retina.photo import Array, UnusablePhotoError
from ...retina.segmenter import Segmenter
from ..datasets import Photograph, photographs
from .score import Measure, Score, score

_BINS = np.linspace(0, 1, 11)
_EXPLAINED, _DELETED, _ORDERS = 12, 6, 2  # eyes of each set; regions; random orders


def grader_of(model: str, weights: Path | None, steps: Sequence[str] | None) -> Grader:
    onnx = (weights or SHIPPED[model]).read_bytes()
    grader = (CaptDrGrader if model == CAPT_DR else Grader)(onnx, Segmenter())
    grader.steps = grader.steps if steps is None else list(steps)
    return grader


def calibration_error(happened: Array, chances: Array) -> float:
    """Over ten equal bins, weighted by what falls in each."""
    observed, predicted = calibration_curve(happened, chances.clip(0, 1), n_bins=len(_BINS) - 1, pos_label=1)
    counts = np.bincount(np.searchsorted(_BINS[1:-1], chances))
    return float(np.average(abs(observed - predicted), weights=counts[counts > 0]))


_OF_GRADES: dict[str, Measure] = {
    "quadratic kappa": partial(metrics.cohen_kappa_score, labels=range(len(GRADES)), weights="quadratic"),
    "accuracy": metrics.accuracy_score,
    "macro F1": partial(metrics.f1_score, average="macro"),
}
_OF_REFERRAL: dict[str, Measure] = {
    "sensitivity": lambda truth, chances: metrics.recall_score(truth, chances > 0.5),
    "specificity": lambda truth, chances: metrics.recall_score(truth, chances > 0.5, pos_label=0),
    "F1": lambda truth, chances: metrics.f1_score(truth, chances > 0.5),
    "AUROC": metrics.roc_auc_score,
    "AUPRC": metrics.average_precision_score,
    "calibration error": calibration_error,
}


def _submission(source: Photograph, split: str, segmenter: Segmenter) -> wire.Submission:
    submission = submission_for(source.read(), split, segmenter, CAPT_DR)
    submission.patient.update(source.patient)
    return submission


def _graded(data: Path, name: str) -> list[Photograph]:
    return [source for source in photographs(data, name, "test") if source.row["dr_grade"]]


def _of_set(name: str, pairs: Sequence[tuple[Photograph, wire.Grading]]) -> Iterator[Score]:
    patients = [f"{source.folder.name} {source.row['patient']}" for source, _ in pairs]
    truth, grades = np.array([(int(source.row["dr_grade"]), found.grade) for source, found in pairs]).T
    for title, measure in _OF_GRADES.items():
        yield score(f"{name}: {title}", patients, truth, grades, measure=measure)
    chances = [found.probabilities[found.grade] for _, found in pairs]
    yield score(f"{name}: the grade's calibration error", patients, truth == grades, chances, measure=calibration_error)
    chances = [found.referable for _, found in pairs]
    for title, measure in _OF_REFERRAL.items():
        yield score(f"{name}: referable {title}", patients, truth >= REFERABLE, chances, measure=measure)
    if pairs[0][1].HasField("instability"):
        indexes, title = [found.instability for _, found in pairs], "Spearman of instability with the grade"
        yield score(f"{name}: {title}", patients, truth, indexes, measure=lambda *pair: spearmanr(*pair).statistic)


def scores(data: Path, grader: Grader, split: str) -> Iterator[Score]:
    segmenter, everything = Segmenter(), []

    def grade(source: Photograph) -> wire.Grading | None:
        try:
            return grader(_submission(source, split, segmenter)).grading
        except UnusablePhotoError:
            return None

    for name in ("idrid", "odir5k"):
        with ThreadPoolExecutor() as threads:
            found = list(threads.map(grade, sources := _graded(data, name)))
        yield score(
            f"{name}: turned away", [source.row["patient"] for source in sources], [one is None for one in found]
        )
        everything += (pairs := [(source, one) for source, one in zip(sources, found, strict=True) if one is not None])
        yield from _of_set(name, pairs)
    yield from (one for one in _of_set("both", everything) if "calibration" in one.name)


def deletion_scores(data: Path, grader: Grader) -> Iterator[Score]:
    """The mean fall in the grade's probability, as one to six regions are hidden. Only eyes found diseased count."""
    segmenter, patients = Segmenter(), []
    falls: list[Array] = []
    for name in ("idrid", "odir5k"):
        enough = len(falls) + _EXPLAINED
        for seed, source in enumerate(_graded(data, name)):
            try:
                found = grader(submission := _submission(source, "shrink", segmenter)).grading
            except UnusablePhotoError:
                continue
            if not found.grade:
                continue
            picture, predict = grader.picture(submission)[0], partial(grader.chances_of, found.grade, submission)
            regions, weights = lime.explain(picture, predict)
            erase, random = lime.Eraser(picture, regions), np.random.default_rng(seed)
            orders = [np.argsort(-weights), *(random.permutation(len(weights)) for _ in range(_ORDERS))]
            left = [
                predict(np.stack([erase(order[: size + 1]) for size in range(_DELETED)])).mean() for order in orders
            ]
            patients.append(f"{name} {source.row['patient']}")
            falls.append(found.probabilities[found.grade] - np.array([left[0], np.mean(left[1:])]))
            if len(falls) == enough:
                break
    top, chance = np.transpose(falls)
    yield score("fall on deleting LIME's top regions", patients, top)
    yield score("fall on deleting random regions", patients, chance)
    yield score("the first less the second", patients, top - chance)
