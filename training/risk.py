"""Trains the risk head on the cohort: each module alone, and then all together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.backbone import Backbone
from ..cloud.models.features import CLINICAL, MEAN_AGE, SPREAD_OF_AGE, clinical_vector, graph_inputs, picture_pixels
from ..cloud.models.framingham import framingham
from ..cloud.models.network import RiskHead
from ..cloud.models.vessels import Graphs, Hvaat, MargeNet
from ..retina.findings import small_picture
from ..retina.graph import VesselGraph
from ..retina.photo import Array
from .artefacts import ARTEFACTS, spoiled
from .cohort import MATCHES, Case
from .datasets import Photograph
from .losses import Disentangling, Soundness, drift_loss, lesion_loss
from .picture import embed
from .planting import artery_change, with_lesions, with_wider_arteries
from .train_loop import OnStep, batches, descend

STEPS = {"pavscm": 600, "recvd": 1500, "hvaat": 600, "clinical": 2500, "marge": 300, "joint": 250}
# `augmentation` is the artefacts. Without `recvd` they are still shown, but as plain augmentation.
PARTS = ("graph", "hvaat", "picture", "pavscm", "recvd", "augmentation")
_BATCH = 16
_PARTIAL = 8  # of an eye's clinical vectors: its planted match's, with no fields and then with a random part

_entropy = functional.binary_cross_entropy_with_logits


def embedded_views(backbone: Backbone, sources: Sequence[Photograph]) -> Tensor:
    """By photograph: clean, and then through each artefact."""
    views = []
    for index, source in enumerate(sources):
        eyes = [eye := source.eye(), *(spoiled(eye, artefact, index) for artefact in ARTEFACTS)]
        views.append(embed(backbone, [picture_pixels(small_picture(one)) for one in eyes]))
    return torch.stack(views)


def as_tensors(graphs: Sequence[VesselGraph]) -> tuple[Graphs, Tensor]:
    inputs = {name: torch.from_numpy(array) for name, array in graph_inputs(graphs).items()}
    return Graphs.of(inputs["segments"][:, None], inputs["ends"], inputs["nodes"]), inputs["signs"]


@dataclass(frozen=True)
class _Batch:
    graphs: list[VesselGraph]
    spoiled: list[VesselGraph]
    lesions: list[Array]
    clinical: Tensor
    risk: Tensor

    def loss(self, logits: Tensor) -> Tensor:
        """Whole clinical vectors weigh more: their labels have no noise, and the others' would shake their fit."""
        return _entropy(logits[:, 0], self.risk, torch.tensor([1.0, 4.0]).repeat_interleave(_PARTIAL))


class Cohort:
    """Cases as tensors."""

    def __init__(self, cases: Sequence[Case], views: Tensor) -> None:
        self.cases = cases = [case for case in cases if case.matches]
        self.views = views[[case.index for case in cases]]
        self.years = (torch.tensor([case.age for case in cases]) - MEAN_AGE) / SPREAD_OF_AGE
        vectors = [[clinical_vector(match.values) for match in case.matches] for case in cases]
        self.clinical = torch.from_numpy(np.array(vectors))
        self.risk = torch.tensor([[framingham(match.values) for match in case.matches] for case in cases])
        planted = np.array([[artery_change(match.pressure) for match in case.matches] for case in cases])
        graphs = (case.findings.graph for case in cases)
        own = [np.log(np.average(graph.radius, weights=graph.artery * graph.length)) for graph in graphs]
        covariance = np.mean((planted - planted.mean(1, keepdims=True)) * self.risk.numpy())
        mean = float(self.risk.mean())
        # Of the risk's logit on log calibre, for one who sees the planted effect only mixed with the eye's own.
        self.calibre_slope = float(covariance / (planted.var() + np.var(own)) / (mean * (1 - mean)))

    def draw(self, eyes: Array, random: np.random.Generator) -> _Batch:
        """Each graph is planted for one match. The others come only whole, when their risk needs no eye."""
        chosen = random.integers(MATCHES, size=len(eyes))
        graphs, spoiled, lesions = [], [], []
        for eye, match in zip(eyes, chosen, strict=True):
            case = self.cases[eye]
            graph, planted = case.matches[match].plant(case.findings.graph, random)
            others = [*(found.graph for found in case.spoiled.values()), *case.corrupted.values()] or [graph]
            worse = others[random.integers(len(others))]
            graphs.append(graph), lesions.append(planted)  # type: ignore[func-returns-value]
            spoiled.append(case.matches[match].plant(worse, random)[0])
        rows = np.column_stack([*[chosen] * _PARTIAL, random.integers(MATCHES, size=(len(eyes), _PARTIAL))])
        share = np.array([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 0.9, *[1] * _PARTIAL])
        kept = np.tile(random.random((*rows.shape, len(CLINICAL))) < share[:, None], 2)
        clinical = self.clinical[eyes[:, None], rows] * torch.from_numpy(kept)
        return _Batch(graphs, spoiled, lesions, clinical, self.risk[eyes[:, None], rows])


class HeadTrainer:
    def __init__(
        self, cohort: Cohort, soundness: Soundness, without: Collection[str], on_step: OnStep, steps: int | None = None
    ) -> None:
        torch.manual_seed(0)
        self._cohort, self._without, self._on_step, self._steps = cohort, without, on_step, steps
        self._random = np.random.default_rng(0)
        self.head, self._probe, self._disentangling = RiskHead(), nn.Linear(Hvaat.WIDTH, 1), Disentangling()
        self._soundness = soundness
        # The head starts blind to the eye, and stays blind to any part that is left out.
        widths = torch.tensor([*MargeNet.WIDTHS, Hvaat.WIDTH])
        heard = torch.tensor([part not in without for part in ("clinical", "graph", "picture", "hvaat")])
        joining = self.head.risk.get_parameter("0.weight")
        joining.register_hook(lambda gradient: gradient * heard.repeat_interleave(widths))  # type: ignore[no-untyped-call]
        nn.init.zeros_(joining[:, MargeNet.WIDTHS[0] :])

    def _stage(
        self, name: str, modules: list[nn.Module], loss: Callable[[Array], Tensor], size: int, rate: float
    ) -> None:
        steps = self._steps or STEPS[name]
        losses = map(loss, batches(len(self._cohort.cases), size, steps, self._random))
        descend(nn.ModuleList(modules), losses, steps, rate, self._on_step)

    def _recvd_loss(self, eyes: Array) -> Tensor:
        loss: Tensor = self._disentangling(self.head.recvd, self._cohort.views[eyes], self._cohort.years[eyes])
        return loss

    def _age_loss(self, eyes: Array) -> Tensor:
        """In ReCVD-LDM's place: the same latent, taught age and nothing about artefacts."""
        views = self._cohort.views[eyes, : 1 if "augmentation" in self._without else None]
        ages = self._disentangling.age(self.head.recvd.anatomy(views))[..., 0]
        return functional.mse_loss(ages, self._cohort.years[eyes, None].expand_as(ages))

    def _hvaat_loss(self, eyes: Array) -> Tensor:
        """It must predict risk alone, or the picture would do all the work and its scores would explain nothing."""
        batch, half = self._cohort.draw(eyes, self._random), len(eyes) // 2
        graphs, lesions = zip(*(with_lesions(graph, self._random) for graph in batch.graphs[:half]), strict=True)
        summary, attention, _ = self.head.hvaat(as_tensors([*graphs, *batch.graphs[half:]])[0])
        return 0.1 * lesion_loss(attention[:half], lesions) + _entropy(
            self._probe(summary[half:, 0]), batch.risk[half:, :1]
        )

    def _views(self, eyes: Array) -> Tensor:
        shown = 1 if "augmentation" in self._without else self._cohort.views.shape[1]
        return self._cohort.views[eyes, self._random.integers(shown, size=len(eyes))]

    def _clinical_loss(self, eyes: Array) -> Tensor:
        """Without the graph a step is a hundred times quicker, and fitting the equation takes many."""
        clinical, risk = self._cohort.clinical[eyes], self._cohort.risk[eyes]
        share = self._random.choice([1, 1, 0.85, 0.5, 0.2, 0], risk.shape)
        kept = np.tile(self._random.random((*risk.shape, len(CLINICAL))) < share[..., None], 2)
        patient = self.head.marge.clinical(clinical * torch.from_numpy(kept))
        patient = torch.cat([patient, self.head.marge.clinical(clinical[:, :1] * 0)], 1)

        def logits(patient: Tensor, embeddings: Tensor) -> Tensor:
            anatomy, summary = self.head.recvd.anatomy(embeddings).detach(), torch.zeros(len(eyes), 1, Hvaat.WIDTH)
            return self.head.join(patient, patient[:, None] * 0, anatomy, summary)[:, 0]

        seen = logits(patient, self._views(eyes))
        loss = _entropy(seen[:, :-1], risk, torch.from_numpy(1 + 3 * (share == 1)))
        if "recvd" in self._without:
            return loss
        return loss + drift_loss(seen[:, -1:], logits(patient[:, -1:], self._views(eyes)))

    def _marge_loss(self, eyes: Array) -> Tensor:
        batch = self._cohort.draw(eyes, self._random)
        patient, graphs = self.head.marge.clinical(batch.clinical), as_tensors(batch.graphs)[0]
        with torch.no_grad():
            latents, summary = (
                [self.head.recvd.anatomy(self._views(eyes)) for _ in range(2)],
                self.head.hvaat(graphs)[0],
            )
        vessels = self.head.marge.read(graphs, patient)
        logits, again = (self.head.join(patient, vessels, anatomy, summary) for anatomy in latents)
        return batch.loss(logits) + (0 if "recvd" in self._without else drift_loss(logits[..., 0], again[..., 0]))

    def _calibre_loss(self, graphs: Sequence[VesselGraph], embeddings: Tensor) -> Tensor:
        """Planted calibre is a seventh of the spread between eyes. Single examples bury its slope; pairs show it.

        It is taught through HVAAT, so that what moves the risk is what the scores point at.
        """
        stretch, head = self._random.normal(0, 0.15, len(graphs)), self.head
        (plain, _), (wider, _) = as_tensors(graphs), as_tensors(list(map(with_wider_arteries, graphs, stretch)))
        with torch.no_grad():
            nobody = head.marge.clinical(torch.zeros(len(graphs), 1, 2 * len(CLINICAL)))
            rest = nobody, head.marge.read(plain, nobody), head.recvd.anatomy(embeddings)
        moved = head.join(*rest, head.hvaat(wider)[0]) - head.join(*rest, head.hvaat(plain)[0])
        return functional.mse_loss(moved.ravel(), torch.from_numpy(stretch).float() * self._cohort.calibre_slope)

    def _joint_loss(self, eyes: Array) -> Tensor:
        batch, views = self._cohort.draw(eyes, self._random), self._cohort.views[eyes]
        logits, attention, *_ = self.head(views[:, 0], *as_tensors(batch.graphs), batch.clinical)
        loss = batch.loss(logits) + 0.01 * lesion_loss(attention, batch.lesions)
        if "hvaat" not in self._without:
            loss = loss + 20 * self._calibre_loss(batch.graphs[:4], views[:4, 0])
        if "pavscm" not in self._without:
            loss = loss + 0.1 * self._soundness(self.head.pavscm)
        if "augmentation" not in self._without:
            worse = views[np.arange(len(eyes)), self._random.integers(1, views.shape[1], len(eyes))]
            drifted = self.head(worse, *as_tensors(batch.spoiled), batch.clinical)[0]
            loss = loss + batch.loss(drifted)
            if "recvd" not in self._without:
                others = self._random.integers(len(self._cohort.cases), size=128)
                loss = loss + 4 * drift_loss(logits[..., 0], drifted[..., 0]) + 0.5 * self._recvd_loss(others)
        return loss

    def train(self, held_out: Cohort) -> RiskHead:
        head, disentangling = self.head, self._disentangling
        if "pavscm" in self._without:
            nn.init.constant_(head.pavscm.requires_grad_(False).get_parameter("2.bias"), 100)
        else:
            self._stage("pavscm", [head.pavscm], lambda _: self._soundness(head.pavscm), _BATCH, 0.02)
        latent_loss = self._age_loss if "recvd" in self._without else self._recvd_loss
        self._stage("recvd", [head.recvd, disentangling], latent_loss, 128, 0.002)
        if "hvaat" not in self._without:
            self._stage("hvaat", [head.hvaat, self._probe], self._hvaat_loss, _BATCH, 0.003)
        self._stage("clinical", [head.marge, head.risk], self._clinical_loss, 16, 0.004)
        self._stage("marge", [head.marge, head.risk], self._marge_loss, _BATCH, 0.0005)
        self._stage("joint", [head, disentangling], self._joint_loss, _BATCH, 0.0003)
        _temper_picture(head, held_out)
        return head


@torch.no_grad()
def _temper_picture(head: RiskHead, held_out: Cohort) -> None:
    """The CNN has seen the training eyes, so the head learns to trust it more than new eyes deserve."""
    gains, losses = torch.linspace(0.1, 2, 20), torch.zeros(20)
    for eye, case in enumerate(held_out.cases):
        graphs, signs = as_tensors([case.findings.graph])
        patient, trust = head.marge.clinical(held_out.clinical[eye, None, :1] * 0), head.pavscm(signs).sigmoid()
        vessels, summary = head.marge.read(graphs, patient) * trust, head.hvaat(graphs)[0] * trust
        anatomy = head.recvd.anatomy(held_out.views[eye, 0]) * gains[:, None]
        logits = head.join(patient, vessels.expand(len(gains), -1, -1, -1), anatomy, summary).ravel()
        losses += _entropy(logits, held_out.risk[eye].mean().expand_as(logits), reduction="none")
    head.recvd.anatomy.weight.mul_(gains[losses.argmin()])
