"""Trains the risk head on the cohort: each module alone, and then all together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.backbone import Backbone
from ..cloud.models.features import AGE_STD, CLINICAL, MEAN_AGE, clinical_vector, graph_inputs, picture_pixels
from ..cloud.models.framingham import framingham
from ..cloud.models.head import RiskHead
from ..cloud.models.vessels import GraphBatch, Hvaat, MargeNet
from ..retina.findings import small_picture
from ..retina.graph import VesselGraph
from ..retina.photo import Array
from .artefacts import ARTEFACTS, with_artefact
from .backbone import embed
from .cohort import MATCHES, Case
from .datasets import Photograph
from .losses import DisentanglementLoss, PlausibilityLoss, drift_loss, lesion_loss
from .planting import artery_change, with_lesions, with_wider_arteries
from .train_loop import OnStep, batches, optimise

STEPS = {"pavscm": 600, "recvd": 1500, "hvaat": 600, "clinical": 2500, "marge": 300, "joint": 250}
# `augmentation` is the artefacts. Without `recvd` they are still shown, but as plain augmentation.
PARTS = ("graph", "hvaat", "picture", "pavscm", "recvd", "augmentation")
_BATCH_SIZE = 16
_PARTIAL = 8  # clinical vectors of an eye that come from its planted match, with some or all of the values withheld

_cross_entropy = functional.binary_cross_entropy_with_logits


def embedded_views(backbone: Backbone, sources: Sequence[Photograph]) -> Tensor:
    """Return the embeddings of each photograph: clean, and then with each artefact."""
    views = []
    for index, source in enumerate(sources):
        eye = source.eye()
        versions = [eye, *(with_artefact(eye, artefact, index) for artefact in ARTEFACTS)]
        views.append(embed(backbone, [picture_pixels(small_picture(version)) for version in versions]))
    return torch.stack(views)


def as_tensors(graphs: Sequence[VesselGraph]) -> tuple[GraphBatch, Tensor]:
    """Return the head's two graph inputs: the batch of graphs, and their anatomy features."""
    inputs = {name: torch.from_numpy(array) for name, array in graph_inputs(graphs).items()}
    return GraphBatch.of(inputs["segments"][:, None], inputs["ends"], inputs["nodes"]), inputs["signs"]


@dataclass(frozen=True)
class _Batch:
    graphs: list[VesselGraph]
    degraded: list[VesselGraph]
    lesions: list[Array]
    clinical: Tensor
    risk: Tensor

    def loss(self, logits: Tensor) -> Tensor:
        """Return the risk loss. Complete clinical vectors weigh more, because only their labels are free of noise."""
        return _cross_entropy(logits[:, 0], self.risk, torch.tensor([1.0, 4.0]).repeat_interleave(_PARTIAL))


class Cohort:
    """The cases that have matches, as tensors."""

    def __init__(self, cases: Sequence[Case], views: Tensor) -> None:
        cases = [case for case in cases if case.matches]
        self.cases = cases
        self.views = views[[case.index for case in cases]]
        self.years = (torch.tensor([case.age for case in cases]) - MEAN_AGE) / AGE_STD
        vectors = [[clinical_vector(match.values) for match in case.matches] for case in cases]
        self.clinical = torch.from_numpy(np.array(vectors))
        self.risk = torch.tensor([[framingham(match.values) for match in case.matches] for case in cases])
        planted = np.array([[artery_change(match.pressure) for match in case.matches] for case in cases])
        graphs = (case.findings.graph for case in cases)
        log_calibres = [np.log(np.average(graph.radius, weights=graph.artery * graph.length)) for graph in graphs]
        covariance = np.mean((planted - planted.mean(1, keepdims=True)) * self.risk.numpy())
        mean = float(self.risk.mean())
        # This is the slope of the risk's logit on log calibre, when the planted effect is mixed with the eye's own.
        self.calibre_slope = float(covariance / (planted.var() + np.var(log_calibres)) / (mean * (1 - mean)))

    def sample(self, eyes: Array, rng: np.random.Generator) -> _Batch:
        """Return a batch of these eyes, each with the effects of one random match planted in its graph.

        The other matches appear only with all their values, from which the risk follows without the eye.
        """
        chosen = rng.integers(MATCHES, size=len(eyes))
        graphs = []
        degraded = []
        lesions = []
        for eye, match in zip(eyes, chosen, strict=True):
            case = self.cases[eye]
            graph, planted = case.matches[match].plant(case.findings.graph, rng)
            graphs.append(graph)
            lesions.append(planted)
            variants = [*(findings.graph for findings in case.degraded.values()), *case.corrupted.values()] or [graph]
            variant = variants[rng.integers(len(variants))]
            degraded.append(case.matches[match].plant(variant, rng)[0])
        rows = np.column_stack([*[chosen] * _PARTIAL, rng.integers(MATCHES, size=(len(eyes), _PARTIAL))])
        keep_probability = np.array([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 0.9, *[1] * _PARTIAL])
        kept = np.tile(rng.random((*rows.shape, len(CLINICAL))) < keep_probability[:, None], 2)
        clinical = self.clinical[eyes[:, None], rows] * torch.from_numpy(kept)
        return _Batch(graphs, degraded, lesions, clinical, self.risk[eyes[:, None], rows])


class HeadTrainer:
    """Trains a RiskHead in the stages of STEPS. `without` names the PARTS that an ablation leaves out."""

    def __init__(
        self,
        cohort: Cohort,
        plausibility_loss: PlausibilityLoss,
        without: Collection[str],
        on_step: OnStep,
        steps: int | None = None,
    ) -> None:
        torch.manual_seed(0)
        self._cohort = cohort
        self._without = without
        self._on_step = on_step
        self._steps = steps
        self._rng = np.random.default_rng(0)
        self.head = RiskHead()
        self._probe = nn.Linear(Hvaat.WIDTH, 1)
        self._disentanglement_loss = DisentanglementLoss()
        self._plausibility_loss = plausibility_loss
        # The fusion weights of the eye's features start at zero. Those of a part that is left out get no gradient.
        widths = torch.tensor([*MargeNet.WIDTHS, Hvaat.WIDTH])
        enabled = torch.tensor([part not in without for part in ("clinical", "graph", "picture", "hvaat")])
        fusion = self.head.risk.get_parameter("0.weight")
        fusion.register_hook(lambda gradient: gradient * enabled.repeat_interleave(widths))  # type: ignore[no-untyped-call]
        nn.init.zeros_(fusion[:, MargeNet.WIDTHS[0] :])

    def _stage(
        self, name: str, modules: list[nn.Module], loss: Callable[[Array], Tensor], size: int, learning_rate: float
    ) -> None:
        steps = self._steps or STEPS[name]
        losses = map(loss, batches(len(self._cohort.cases), size, steps, self._rng))
        optimise(nn.ModuleList(modules), losses, steps, learning_rate, self._on_step)

    def _recvd_loss(self, eyes: Array) -> Tensor:
        loss: Tensor = self._disentanglement_loss(self.head.recvd, self._cohort.views[eyes], self._cohort.years[eyes])
        return loss

    def _age_loss(self, eyes: Array) -> Tensor:
        """Return the loss that replaces ReCVD-LDM's in its ablation: the same latent, trained on age alone."""
        views = self._cohort.views[eyes]
        if "augmentation" in self._without:
            views = views[:, :1].contiguous()
        ages = self._disentanglement_loss.age(self.head.recvd.anatomy(views))[..., 0]
        return functional.mse_loss(ages, self._cohort.years[eyes, None].expand_as(ages))

    def _hvaat_loss(self, eyes: Array) -> Tensor:
        """Train HVAAT to predict risk alone, or the picture would dominate and its scores would explain nothing."""
        batch = self._cohort.sample(eyes, self._rng)
        half = len(eyes) // 2
        graphs, lesions = zip(*(with_lesions(graph, self._rng) for graph in batch.graphs[:half]), strict=True)
        summary, attention, _ = self.head.hvaat(as_tensors([*graphs, *batch.graphs[half:]])[0])
        attention_loss = 0.1 * lesion_loss(attention[:half], lesions)
        return attention_loss + _cross_entropy(self._probe(summary[half:, 0]), batch.risk[half:, :1])

    def _random_views(self, eyes: Array) -> Tensor:
        shown = 1 if "augmentation" in self._without else self._cohort.views.shape[1]
        return self._cohort.views[eyes, self._rng.integers(shown, size=len(eyes))]

    def _clinical_loss(self, eyes: Array) -> Tensor:
        """Return the loss without the graph. That is a hundred times quicker, and the equation takes many steps."""
        clinical = self._cohort.clinical[eyes]
        risk = self._cohort.risk[eyes]
        keep_probability = self._rng.choice([1, 1, 0.85, 0.5, 0.2, 0], risk.shape)
        kept = np.tile(self._rng.random((*risk.shape, len(CLINICAL))) < keep_probability[..., None], 2)
        patient = self.head.marge.clinical(clinical * torch.from_numpy(kept))
        patient = torch.cat([patient, self.head.marge.clinical(clinical[:, :1] * 0)], 1)

        def logits(patient: Tensor, embeddings: Tensor) -> Tensor:
            anatomy = self.head.recvd.anatomy(embeddings).detach()
            summary = torch.zeros(len(eyes), 1, Hvaat.WIDTH)
            return self.head.join(patient, patient[:, None] * 0, anatomy, summary)[:, 0]

        predicted = logits(patient, self._random_views(eyes))
        loss = _cross_entropy(predicted[:, :-1], risk, torch.from_numpy(np.where(keep_probability == 1, 4, 1)))
        if "recvd" in self._without:
            return loss
        return loss + drift_loss(predicted[:, -1:], logits(patient[:, -1:], self._random_views(eyes)))

    def _marge_loss(self, eyes: Array) -> Tensor:
        batch = self._cohort.sample(eyes, self._rng)
        patient = self.head.marge.clinical(batch.clinical)
        graphs, _ = as_tensors(batch.graphs)
        with torch.no_grad():
            latents = [self.head.recvd.anatomy(self._random_views(eyes)) for _ in range(2)]
            summary = self.head.hvaat(graphs)[0]
        vessels = self.head.marge.attend(graphs, patient)
        logits, other_logits = (self.head.join(patient, vessels, anatomy, summary) for anatomy in latents)
        loss = batch.loss(logits)
        if "recvd" in self._without:
            return loss
        return loss + drift_loss(logits[..., 0], other_logits[..., 0])

    def _calibre_loss(self, graphs: Sequence[VesselGraph], embeddings: Tensor) -> Tensor:
        """Train the risk's slope on calibre from pairs of graphs that differ in nothing else.

        Planted calibre is a seventh of the spread between eyes, so single examples bury its slope in noise. The
        gradient goes through HVAAT, so that what moves the risk is what the scores point at.
        """
        head = self.head
        stretch = self._rng.normal(0, 0.15, len(graphs))
        plain, _ = as_tensors(graphs)
        wider, _ = as_tensors(list(map(with_wider_arteries, graphs, stretch)))
        with torch.no_grad():
            no_values = head.marge.clinical(torch.zeros(len(graphs), 1, 2 * len(CLINICAL)))
            rest = no_values, head.marge.attend(plain, no_values), head.recvd.anatomy(embeddings)
        moved = head.join(*rest, head.hvaat(wider)[0]) - head.join(*rest, head.hvaat(plain)[0])
        return functional.mse_loss(moved.ravel(), torch.from_numpy(stretch).float() * self._cohort.calibre_slope)

    def _joint_loss(self, eyes: Array) -> Tensor:
        batch = self._cohort.sample(eyes, self._rng)
        views = self._cohort.views[eyes]
        logits, attention, *_ = self.head(views[:, 0], *as_tensors(batch.graphs), batch.clinical)
        loss = batch.loss(logits) + 0.01 * lesion_loss(attention, batch.lesions)
        if "hvaat" not in self._without:
            loss = loss + 20 * self._calibre_loss(batch.graphs[:4], views[:4, 0])
        if "pavscm" not in self._without:
            loss = loss + 0.1 * self._plausibility_loss(self.head.pavscm)
        if "augmentation" not in self._without:
            degraded_views = views[np.arange(len(eyes)), self._rng.integers(1, views.shape[1], len(eyes))]
            drifted = self.head(degraded_views, *as_tensors(batch.degraded), batch.clinical)[0]
            loss = loss + batch.loss(drifted)
            if "recvd" not in self._without:
                others = self._rng.integers(len(self._cohort.cases), size=128)
                loss = loss + 4 * drift_loss(logits[..., 0], drifted[..., 0]) + 0.5 * self._recvd_loss(others)
        return loss

    def train(self, validation_set: Cohort) -> RiskHead:
        """Run every stage, and return the trained head."""
        head = self.head
        disentanglement_loss = self._disentanglement_loss
        if "pavscm" in self._without:
            nn.init.constant_(head.pavscm.requires_grad_(False).get_parameter("2.bias"), 100)
        else:
            self._stage("pavscm", [head.pavscm], lambda _: self._plausibility_loss(head.pavscm), _BATCH_SIZE, 0.02)
        latent_loss = self._age_loss if "recvd" in self._without else self._recvd_loss
        self._stage("recvd", [head.recvd, disentanglement_loss], latent_loss, 128, 0.002)
        if "hvaat" not in self._without:
            self._stage("hvaat", [head.hvaat, self._probe], self._hvaat_loss, _BATCH_SIZE, 0.003)
        self._stage("clinical", [head.marge, head.risk], self._clinical_loss, 16, 0.004)
        self._stage("marge", [head.marge, head.risk], self._marge_loss, _BATCH_SIZE, 0.0005)
        self._stage("joint", [head, disentanglement_loss], self._joint_loss, _BATCH_SIZE, 0.0003)
        _calibrate_picture_weight(head, validation_set)
        return head


@torch.no_grad()
def _calibrate_picture_weight(head: RiskHead, validation_set: Cohort) -> None:
    """Rescale the picture's latent on the validation set. The backbone saw the training eyes, so it is overtrusted."""
    gains = torch.linspace(0.1, 2, 20)
    losses = torch.zeros(20)
    for eye, case in enumerate(validation_set.cases):
        graphs, signs = as_tensors([case.findings.graph])
        patient = head.marge.clinical(validation_set.clinical[eye, None, :1] * 0)
        trust = head.pavscm(signs).sigmoid()
        vessels = head.marge.attend(graphs, patient) * trust
        summary = head.hvaat(graphs)[0] * trust
        anatomy = head.recvd.anatomy(validation_set.views[eye, 0]) * gains[:, None]
        logits = head.join(patient, vessels.expand(len(gains), -1, -1, -1), anatomy, summary).ravel()
        losses += _cross_entropy(logits, validation_set.risk[eye].mean().expand_as(logits), reduction="none")
    head.recvd.anatomy.weight.mul_(gains[losses.argmin()])
