"""The auxiliary loss of each module of the risk head. They stay on when all the modules are trained jointly."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.anatomy import anatomy_features
from ..cloud.models.head import LATENT, Disentangler
from ..retina.graph import VesselGraph
from ..retina.photo import Array
from .artefacts import ARTEFACTS
from .cohort import Case
from .planting import narrowed

_TEMPERATURE = 0.5
_OTHER_CAMERA_WEIGHT = 4  # the weight of an eye from the other cameras, which are few
_DRIFT_WEIGHT = 0.015


def _reversed_gradient(values: Tensor, strength: float) -> Tensor:
    return (1 + strength) * values.detach() - strength * values


def _adversary(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(LATENT, 64), nn.ReLU(), nn.Linear(64, outputs))


class DisentanglementLoss(nn.Module):
    """ReCVD-LDM's loss. Each latent must predict its own factor, and an adversary must fail to read the other."""

    def __init__(self) -> None:
        super().__init__()
        self.age = nn.Linear(LATENT, 1)
        self.artefact = nn.Linear(LATENT, 1 + len(ARTEFACTS))
        self.age_adversary = _adversary(1)
        self.artefact_adversary = _adversary(1 + len(ARTEFACTS))

    def forward(self, recvd: Disentangler, views: Tensor, years: Tensor) -> Tensor:
        """Return the loss. `views` holds each eye's embeddings: clean, and then with each artefact."""
        anatomy = recvd.anatomy(views)
        confounders = recvd.confounders(views)
        eyes = torch.arange(len(views))
        kinds = torch.arange(views.shape[1]).expand(views.shape[:2])
        pairs = functional.normalize(torch.cat([anatomy[:, 0], anatomy[eyes, 1 + eyes % len(ARTEFACTS)]]), dim=1)
        similarity = (pairs @ pairs.T / _TEMPERATURE).fill_diagonal_(-torch.inf)
        ages = self.age(anatomy)[..., 0]
        adversary_ages = self.age_adversary(_reversed_gradient(confounders, 0.5))[..., 0]
        adversary_kinds = self.artefact_adversary(_reversed_gradient(anatomy, 0.5))
        loss: Tensor = (
            functional.cross_entropy(similarity, torch.arange(len(pairs)).roll(len(views)))
            + functional.mse_loss(ages, years[:, None].expand_as(ages))
            + functional.mse_loss(adversary_ages, years[:, None].expand_as(ages))
            + functional.cross_entropy(self.artefact(confounders).transpose(1, 2), kinds)
            + functional.cross_entropy(adversary_kinds.transpose(1, 2), kinds)
            + 3 * (ages[:, 1:] - ages[:, :1]).abs().mean()
        )
        return loss


def drift_loss(logits: Tensor, other_logits: Tensor) -> Tensor:
    """Return ReCVD-LDM's penalty on drift between two views. Dividing by the variance rules out a constant."""
    return _DRIFT_WEIGHT * functional.mse_loss(logits, other_logits) / (torch.cat([logits, other_logits]).var() + 1e-3)


def lesion_loss(attention: Tensor, lesions: Sequence[Array]) -> Tensor:
    """Return HVAAT's loss, which is low when its attention falls on the planted lesions."""
    on_planted = torch.cat([eye[0, *planted.T] for eye, planted in zip(attention, lesions, strict=True)])
    return -(on_planted + 1e-6).log().sum() / max(len(on_planted), 1)


class PlausibilityLoss:
    """PaVSCM's loss. Corrupted segmentations are labelled implausible, and narrowed arteries plausible."""

    def __init__(self, cases: Sequence[Case], others: Sequence[tuple[VesselGraph, VesselGraph]]) -> None:
        rng = np.random.default_rng(0)
        corrupted = [graph for case in cases for graph in case.corrupted.values()]
        corrupted += [damaged for _, damaged in others] * _OTHER_CAMERA_WEIGHT
        plausible = [case.findings.graph for case in cases]
        plausible += [intact for intact, _ in others] * _OTHER_CAMERA_WEIGHT
        plausible += [narrowed(graph, rng) for graph in plausible]
        self._signs = torch.from_numpy(np.stack([anatomy_features(graph) for graph in plausible + corrupted]))
        self._labels = (torch.arange(len(self._signs)) < len(plausible)).float()

    def __call__(self, pavscm: nn.Module) -> Tensor:
        return functional.binary_cross_entropy_with_logits(pavscm(self._signs)[:, 0], self._labels)
