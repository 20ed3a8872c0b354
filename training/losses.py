"""What each module of the risk head is taught: its own loss, which also stays on when all are tuned together."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.anatomy import signs
from ..cloud.models.network import LATENT, Disentangler
from ..retina.graph import VesselGraph
from ..retina.photo import Array
from .artefacts import ARTEFACTS
from .cohort import Case
from .planting import narrowed

_TEMPERATURE = 0.5
_OTHERS = 4  # the weight of an eye from the other cameras, which are few
_STEADINESS = 0.015


def _reversed_gradient(values: Tensor, strength: float) -> Tensor:
    return (1 + strength) * values.detach() - strength * values


def _reader(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(LATENT, 64), nn.ReLU(), nn.Linear(64, outputs))


class Disentangling(nn.Module):
    """ReCVD-LDM's losses. Each latent must tell its own side, and an adversary must fail to read the other's in it."""

    def __init__(self) -> None:
        super().__init__()
        self.age, self.artefact = nn.Linear(LATENT, 1), nn.Linear(LATENT, 1 + len(ARTEFACTS))
        self.age_adversary, self.artefact_adversary = _reader(1), _reader(1 + len(ARTEFACTS))

    def forward(self, recvd: Disentangler, views: Tensor, years: Tensor) -> Tensor:
        """`views` are eyes' embeddings: clean, and then through each artefact."""
        anatomy, confounders = recvd.anatomy(views), recvd.confounders(views)
        eyes, kinds = torch.arange(len(views)), torch.arange(views.shape[1]).expand(views.shape[:2])
        pairs = functional.normalize(torch.cat([anatomy[:, 0], anatomy[eyes, 1 + eyes % len(ARTEFACTS)]]), dim=1)
        alike = (pairs @ pairs.T / _TEMPERATURE).fill_diagonal_(-torch.inf)
        ages = self.age(anatomy)[..., 0]
        spied_ages = self.age_adversary(_reversed_gradient(confounders, 0.5))[..., 0]
        spied_kinds = self.artefact_adversary(_reversed_gradient(anatomy, 0.5))
        loss: Tensor = (
            functional.cross_entropy(alike, torch.arange(len(pairs)).roll(len(views)))
            + functional.mse_loss(ages, years[:, None].expand_as(ages))
            + functional.mse_loss(spied_ages, years[:, None].expand_as(ages))
            + functional.cross_entropy(self.artefact(confounders).transpose(1, 2), kinds)
            + functional.cross_entropy(spied_kinds.transpose(1, 2), kinds)
            + 3 * (ages[:, 1:] - ages[:, :1]).abs().mean()
        )
        return loss


def drift_loss(logits: Tensor, again: Tensor) -> Tensor:
    """ReCVD-LDM's, on the retina risk. It is relative to the spread, or saying the same of every eye would meet it."""
    return _STEADINESS * functional.mse_loss(logits, again) / (torch.cat([logits, again]).var() + 1e-3)


def lesion_loss(attention: Tensor, lesions: Sequence[Array]) -> Tensor:
    """HVAAT's: its attention should fall on what was planted."""
    on_planted = torch.cat([eye[0, *planted.T] for eye, planted in zip(attention, lesions, strict=True)])
    return -(on_planted + 1e-6).log().sum() / max(len(on_planted), 1)


class Soundness:
    """PaVSCM's: corrupted segmentations are unsound, and those of narrowed arteries are as sound as any."""

    def __init__(self, cases: Sequence[Case], others: Sequence[tuple[VesselGraph, VesselGraph]]) -> None:
        random = np.random.default_rng(0)
        corrupted = [graph for case in cases for graph in case.corrupted.values()] + [
            pair[1] for pair in others
        ] * _OTHERS
        sound = [case.findings.graph for case in cases] + [pair[0] for pair in others] * _OTHERS
        sound += [narrowed(graph, random) for graph in sound]
        self._signs = torch.from_numpy(np.stack([signs(graph) for graph in sound + corrupted]))
        self._sound = (torch.arange(len(self._signs)) < len(sound)).float()

    def __call__(self, pavscm: nn.Module) -> Tensor:
        return functional.binary_cross_entropy_with_logits(pavscm(self._signs)[:, 0], self._sound)
