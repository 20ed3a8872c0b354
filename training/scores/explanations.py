"""Evaluates HVAAT's scores, SCCIM's pictures and PaVSCM's confidence, each against its control."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...cloud.models import WEIGHTS
from ...cloud.models.backbone import FEATURES
from ...cloud.models.features import CLINICAL, salient_mask
from ...cloud.models.head import RiskHead
from ...cloud.models.risk import RiskModel
from ...retina.graph import VesselGraph
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..backbone import embed, imagenet_backbone, pictures_and_ages
from ..cohort import Case, cases
from ..datasets import photographs
from ..planting import narrowed, with_lesions
from ..risk import as_tensors
from .score import Score, score

_DELETED_FRACTIONS = (0.05, 0.2)  # of the segments

AgeEstimator = Callable[[Sequence[Array]], Array]


def _averaged(cohort: Sequence[Case], metrics_of: Callable[[Case], dict[str, float]]) -> Iterator[Score]:
    """Yield the mean of each metric, over the cases that have it."""
    rows = [metrics_of(case) for case in cohort]
    for name in sorted({name for row in rows for name in row}):
        having = [(case.patient, row[name]) for case, row in zip(cohort, rows, strict=True) if name in row]
        yield score(name, *zip(*having, strict=True))


def _without(graph: VesselGraph, segments: Array) -> VesselGraph:
    kept = {name: np.delete(getattr(graph, name), segments, 0) for name in graph.columns() if name != "disc"}
    return replace(graph, **kept)


def hvaat_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield whether the scores find planted lesions, depend on training, and predict the effect of a deletion."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    untrained = RiskHead().requires_grad_(False)

    def metrics_of(case: Case) -> dict[str, float]:
        subject = case.subject()
        estimate = model(subject)
        graph = subject.graph
        planted, lesions = with_lesions(graph, rng)
        scores = model(replace(subject, graph=planted)).scores
        top = np.argsort(-scores.sum(axis=1))[:10]
        by_segment = estimate.scores.sum(axis=1)
        control = untrained(torch.zeros(1, FEATURES), *as_tensors([graph]), torch.zeros(1, 1, 2 * len(CLINICAL)))
        metrics = {
            "HVAAT: planted segments in the top ten": np.isin(lesions[:, 0], top).mean(),
            "HVAAT: the same, before planting": np.isin(lesions[:, 0], np.argsort(-by_segment)[:10]).mean(),
            "HVAAT: planted attribute named": (scores[lesions[:, 0]].argmax(axis=1) == lesions[:, 1]).mean(),
            "HVAAT: Spearman with random weights": spearmanr(by_segment, control.scores[0].sum(1)).statistic,
        }
        rankings = {"highest score": by_segment, "widest": graph.radius, "random": rng.random(len(graph))}
        for name, key in rankings.items():
            pruned = (
                _without(graph, np.argsort(-key)[: round(fraction * len(graph))]) for fraction in _DELETED_FRACTIONS
            )
            risks = [model(replace(subject, graph=remaining)).retina_risk for remaining in pruned]
            moved = estimate.retina_risk - np.array(risks)
            metrics[f"HVAAT: fall in risk on deleting, {name} first"] = moved.mean()
            metrics[f"HVAAT: change either way on deleting, {name} first"] = abs(moved).mean()
        return metrics

    return _averaged(cohort, metrics_of)


def independent_age_estimator(data: Path) -> AgeEstimator:
    """Return an estimator of age from pictures, by ridge regression on ImageNet features never tuned on eyes."""
    backbone = imagenet_backbone()
    pictures, years = pictures_and_ages(photographs(data, "odir5k", "train"))
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(2, 4, 5)))
    ridge.fit(embed(backbone, pictures).numpy(), years.numpy())
    return lambda batch: ridge.predict(embed(backbone, batch).numpy())


def sccim_scores(cohort: Sequence[Case], model: RiskModel, estimate_age: AgeEstimator) -> Iterator[Score]:
    """Yield whether the edits stay in their mask, lower the risk, and look younger to an independent model."""

    def metrics_of(case: Case) -> dict[str, float]:
        subject = case.subject()
        estimate = model(subject)
        redrawn = model.redraw(subject, estimate)
        outside = salient_mask(subject.graph, estimate.scores) == 0
        change = redrawn.pixels.astype(int) - subject.pixels
        # The control is the same edit turned by a quarter: as large and as strong, but of nothing in particular.
        elsewhere = replace(subject, pixels=(subject.pixels + np.rot90(change)).clip(0, 255).astype(np.uint8))
        ages = estimate_age([subject.pixels, redrawn.pixels, elsewhere.pixels])
        metrics = {
            "SCCIM: pixels changed outside the mask": np.count_nonzero(change[outside]),
            "SCCIM: grey levels changed inside it": abs(change[~outside]).mean(),
        }
        for name, edited, age in (("its edit", redrawn, ages[1]), ("the control", elsewhere, ages[2])):
            fall = estimate.retina_risk - model(edited).retina_risk
            metrics[f"SCCIM: fall in risk, {name}"] = fall
            metrics[f"SCCIM: share that lower the risk, {name}"] = fall > 0
            metrics[f"SCCIM: share that move the judge too, {name}"] = fall > 0 and age < ages[0]
        return metrics

    return _averaged(cohort, metrics_of)


def pavscm_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    """Yield how often intact, diseased and corrupted graphs are flagged as implausible."""
    rng = np.random.default_rng(0)

    def metrics_of(case: Case) -> dict[str, float]:
        subject = case.subject()
        graphs = {"intact": subject.graph, "narrowed arteries": narrowed(subject.graph, rng)} | case.corrupted
        return {
            f"PaVSCM: flagged, {name}": model(replace(subject, graph=graph)).confidence < 0.5
            for name, graph in graphs.items()
        }

    return _averaged(cohort, metrics_of)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    """Yield the HVAAT, SCCIM and PaVSCM scores of a risk model."""
    cohort = list(cases(data, "test", Segmenter(), corrupt=True))
    model = RiskModel(weights=weights or WEIGHTS)
    yield from hvaat_scores(cohort, model)
    yield from sccim_scores(cohort, model, independent_age_estimator(data))
    yield from pavscm_scores(cohort, model)
