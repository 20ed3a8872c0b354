"""HVAAT's scores, SCCIM's pictures and PaVSCM's confidence, each against its control."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...cloud.models.backbone import FEATURES
from ...cloud.models.features import CLINICAL, salient_mask
from ...cloud.models.network import RiskHead
from ...cloud.models.risk import RiskModel
from ...cloud.models.runtime import WEIGHTS
from ...retina.graph import VesselGraph
from ...retina.photo import Array
from ...retina.segmenter import Segmenter
from ..cohort import Case, cases
from ..datasets import photographs
from ..picture import embed, imagenet_backbone, pictures_and_ages
from ..planting import narrowed, with_lesions
from ..risk import as_tensors
from .score import Score, score

_DELETED = (0.05, 0.2)  # shares of the segments

Judge = Callable[[Sequence[Array]], Array]


def _averaged(cohort: Sequence[Case], figures: Callable[[Case], dict[str, float]]) -> Iterator[Score]:
    rows = [figures(case) for case in cohort]
    for name in sorted({name for row in rows for name in row}):
        having = [(case.patient, row[name]) for case, row in zip(cohort, rows, strict=True) if name in row]
        yield score(name, *zip(*having, strict=True))


def _without(graph: VesselGraph, segments: Array) -> VesselGraph:
    return replace(
        graph, **{name: np.delete(getattr(graph, name), segments, 0) for name in graph.columns() if name != "disc"}
    )


def hvaat_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    torch.manual_seed(0)
    random, untrained = np.random.default_rng(0), RiskHead().requires_grad_(False)

    def figures(case: Case) -> dict[str, float]:
        estimate, graph = model(subject := case.subject()), subject.graph
        planted, lesions = with_lesions(graph, random)
        scores = model(replace(subject, graph=planted)).scores
        top, by_segment = np.argsort(-scores.sum(axis=1))[:10], estimate.scores.sum(axis=1)
        found = {
            "HVAAT: planted segments in the top ten": np.isin(lesions[:, 0], top).mean(),
            "HVAAT: the same, before planting": np.isin(lesions[:, 0], np.argsort(-by_segment)[:10]).mean(),
            "HVAAT: planted attribute named": (scores[lesions[:, 0]].argmax(axis=1) == lesions[:, 1]).mean(),
            "HVAAT: Spearman with random weights": spearmanr(
                by_segment,
                untrained(torch.zeros(1, FEATURES), *as_tensors([graph]), torch.zeros(1, 1, 2 * len(CLINICAL)))
                .scores[0]
                .sum(1),
            ).statistic,
        }
        for name, key in {
            "highest score": by_segment,
            "widest": graph.radius,
            "random": random.random(len(graph)),
        }.items():
            fewer = (_without(graph, np.argsort(-key)[: round(share * len(graph))]) for share in _DELETED)
            moved = np.array([estimate.retina_risk - model(replace(subject, graph=one)).retina_risk for one in fewer])
            found[f"HVAAT: fall in risk on deleting, {name} first"] = moved.mean()
            found[f"HVAAT: change either way on deleting, {name} first"] = abs(moved).mean()
        return found

    return _averaged(cohort, figures)


def independent_judge(data: Path) -> Judge:
    """Age from a picture, by ridge regression on ImageNet features that were never tuned to eyes."""
    backbone, (pictures, years) = imagenet_backbone(), pictures_and_ages(photographs(data, "odir5k", "train"))
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(2, 4, 5))).fit(
        embed(backbone, pictures).numpy(), years.numpy()
    )
    return lambda some: ridge.predict(embed(backbone, some).numpy())


def sccim_scores(cohort: Sequence[Case], model: RiskModel, judge: Judge) -> Iterator[Score]:
    def figures(case: Case) -> dict[str, float]:
        estimate = model(subject := case.subject())
        redrawn, outside = model.redraw(subject, estimate), salient_mask(subject.graph, estimate.scores) == 0
        change = redrawn.pixels.astype(int) - subject.pixels
        # The control is the same edit turned by a quarter: as large and as strong, but of nothing in particular.
        elsewhere = replace(subject, pixels=(subject.pixels + np.rot90(change)).clip(0, 255).astype(np.uint8))
        judged = judge([subject.pixels, redrawn.pixels, elsewhere.pixels])
        found = {
            "SCCIM: pixels changed outside the mask": np.count_nonzero(change[outside]),
            "SCCIM: grey levels changed inside it": abs(change[~outside]).mean(),
        }
        for name, edited, age in (("its edit", redrawn, judged[1]), ("the control", elsewhere, judged[2])):
            fall = estimate.retina_risk - model(edited).retina_risk
            found[f"SCCIM: fall in risk, {name}"], found[f"SCCIM: share that lower the risk, {name}"] = fall, fall > 0
            found[f"SCCIM: share that move the judge too, {name}"] = fall > 0 and age < judged[0]
        return found

    return _averaged(cohort, figures)


def pavscm_scores(cohort: Sequence[Case], model: RiskModel) -> Iterator[Score]:
    random = np.random.default_rng(0)

    def figures(case: Case) -> dict[str, float]:
        subject = case.subject()
        graphs = {"intact": subject.graph, "narrowed arteries": narrowed(subject.graph, random)} | case.corrupted
        return {
            f"PaVSCM: flagged, {name}": model(replace(subject, graph=graph)).confidence < 0.5
            for name, graph in graphs.items()
        }

    return _averaged(cohort, figures)


def scores(data: Path, weights: Path | None) -> Iterator[Score]:
    cohort, model = list(cases(data, "test", Segmenter(), corrupt=True)), RiskModel(weights=weights or WEIGHTS)
    yield from hvaat_scores(cohort, model)
    yield from sccim_scores(cohort, model, independent_judge(data))
    yield from pavscm_scores(cohort, model)
