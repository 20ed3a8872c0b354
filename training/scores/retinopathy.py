"""Evaluates a retinopathy grader on the test splits, with the uploads that a camera would send."""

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
from .score import Metric, Score, score

_BINS = np.linspace(0, 1, 11)
_EXPLAINED_EYES = 12  # of each data set
_DELETED_REGIONS = 6
_RANDOM_ORDERS = 2


def load_grader(model: str, weights: Path | None, steps: Sequence[str] | None) -> Grader:
    """Load a grader. `steps` replaces the preprocessing that its file asks for, unless it is None."""
    onnx = (weights or SHIPPED[model]).read_bytes()
    grader_class = CaptDrGrader if model == CAPT_DR else Grader
    grader = grader_class(onnx, Segmenter())
    if steps is not None:
        grader.steps = list(steps)
    return grader


def calibration_error(outcomes: Array, probabilities: Array) -> float:
    """Return the expected calibration error over ten equal bins."""
    observed, predicted = calibration_curve(outcomes, probabilities.clip(0, 1), n_bins=len(_BINS) - 1, pos_label=1)
    counts = np.bincount(np.searchsorted(_BINS[1:-1], probabilities))
    return float(np.average(abs(observed - predicted), weights=counts[counts > 0]))


_GRADE_METRICS: dict[str, Metric] = {
    "quadratic kappa": partial(metrics.cohen_kappa_score, labels=range(len(GRADES)), weights="quadratic"),
    "accuracy": metrics.accuracy_score,
    "macro F1": partial(metrics.f1_score, average="macro"),
}
_REFERRAL_METRICS: dict[str, Metric] = {
    "sensitivity": lambda truth, probabilities: metrics.recall_score(truth, probabilities > 0.5),
    "specificity": lambda truth, probabilities: metrics.recall_score(truth, probabilities > 0.5, pos_label=0),
    "F1": lambda truth, probabilities: metrics.f1_score(truth, probabilities > 0.5),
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


def _dataset_scores(name: str, pairs: Sequence[tuple[Photograph, wire.Grading]]) -> Iterator[Score]:
    patients = [f"{source.folder.name} {source.row['patient']}" for source, _ in pairs]
    truth, grades = np.array([(int(source.row["dr_grade"]), grading.grade) for source, grading in pairs]).T
    for metric_name, metric in _GRADE_METRICS.items():
        yield score(f"{name}: {metric_name}", patients, truth, grades, metric=metric)
    probabilities = [grading.probabilities[grading.grade] for _, grading in pairs]
    yield score(
        f"{name}: the grade's calibration error", patients, truth == grades, probabilities, metric=calibration_error
    )
    probabilities = [grading.referable for _, grading in pairs]
    for metric_name, metric in _REFERRAL_METRICS.items():
        yield score(f"{name}: referable {metric_name}", patients, truth >= REFERABLE, probabilities, metric=metric)
    if pairs[0][1].HasField("instability"):
        indexes = [grading.instability for _, grading in pairs]
        metric_name = "Spearman of instability with the grade"
        yield score(f"{name}: {metric_name}", patients, truth, indexes, metric=lambda *pair: spearmanr(*pair).statistic)


def scores(data: Path, grader: Grader, split: str) -> Iterator[Score]:
    """Yield the grader's scores on IDRiD and ODIR-5K, and its calibration on both together."""
    segmenter = Segmenter()
    all_pairs = []

    def grade(source: Photograph) -> wire.Grading | None:
        try:
            return grader(_submission(source, split, segmenter)).grading
        except UnusablePhotoError:
            return None

    for name in ("idrid", "odir5k"):
        sources = _graded(data, name)
        with ThreadPoolExecutor() as threads:
            gradings = list(threads.map(grade, sources))
        patients = [source.row["patient"] for source in sources]
        yield score(f"{name}: turned away", patients, [grading is None for grading in gradings])
        pairs = [(source, grading) for source, grading in zip(sources, gradings, strict=True) if grading is not None]
        all_pairs += pairs
        yield from _dataset_scores(name, pairs)
    yield from (result for result in _dataset_scores("both", all_pairs) if "calibration" in result.name)


def deletion_scores(data: Path, grader: Grader) -> Iterator[Score]:
    """Yield the mean fall in the grade's probability as one to six regions are hidden, for eyes graded diseased."""
    segmenter = Segmenter()
    patients = []
    falls: list[Array] = []
    for name in ("idrid", "odir5k"):
        enough = len(falls) + _EXPLAINED_EYES
        for seed, source in enumerate(_graded(data, name)):
            try:
                submission = _submission(source, "shrink", segmenter)
                grading = grader(submission).grading
            except UnusablePhotoError:
                continue
            if not grading.grade:
                continue
            picture, _ = grader.picture(submission)
            predict = partial(grader.grade_probabilities, grading.grade, submission)
            regions, weights = lime.explain(picture, predict)
            erase = lime.Eraser(picture, regions)
            rng = np.random.default_rng(seed)
            orders = [np.argsort(-weights), *(rng.permutation(len(weights)) for _ in range(_RANDOM_ORDERS))]
            remaining = []
            for order in orders:
                erased = np.stack([erase(order[: size + 1]) for size in range(_DELETED_REGIONS)])
                remaining.append(predict(erased).mean())
            patients.append(f"{name} {source.row['patient']}")
            falls.append(grading.probabilities[grading.grade] - np.array([remaining[0], np.mean(remaining[1:])]))
            if len(falls) == enough:
                break
    top, chance = np.transpose(falls)
    yield score("fall on deleting LIME's top regions", patients, top)
    yield score("fall on deleting random regions", patients, chance)
    yield score("the first less the second", patients, top - chance)
