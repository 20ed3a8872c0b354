"""Trains SCCIM: first as a VAE-GAN of the salient region, then also against the risk network, which stays as it is."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.features import CLINICAL, salient_mask
from ..cloud.models.network import RiskNetwork
from ..cloud.models.sccim import GREY_LEVELS, Redrawer, centred
from .cohort import Case
from .risk import as_tensors
from .train_loop import OnStep, batches, descend

STEPS = 500
_BATCH = 6
_RECONSTRUCTION, _DIVERGENCE = 10, 0.01
_WANTED_FALL = 0.15  # in the retina risk's logit


def _critic() -> nn.Module:
    """Judges patches."""
    layers = [(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)) for a, b in ((3, 8), (8, 16), (16, 32))]
    return nn.Sequential(*(layer for pair in layers for layer in pair), nn.Conv2d(32, 1, 3, padding=1))


def train_redrawer(network: RiskNetwork, cases: Sequence[Case], views: Tensor, steps: int, on_step: OnStep) -> Redrawer:
    torch.manual_seed(0)
    random, redrawer, critic = np.random.default_rng(0), Redrawer(), _critic()
    network.eval().requires_grad_(False)
    embeddings = views[[case.index for case in cases], 0]
    for parameter in redrawer.towards_lower_risk.parameters():
        nn.init.zeros_(parameter)

    def losses(with_risk: bool) -> Iterator[Tensor]:
        for batch in batches(len(cases), _BATCH, steps, random):
            subjects = [cases[index].subject() for index in batch]
            picture = torch.from_numpy(np.stack([subject.pixels for subject in subjects])).float()
            graphs, signs = as_tensors([subject.graph for subject in subjects])
            nobody = torch.zeros(len(batch), 1, 2 * len(CLINICAL))
            before = network.head(embeddings[batch], graphs, signs, nobody)
            scores = before.scores.numpy()
            masks = [salient_mask(one.graph, its[: len(one.graph)]) for one, its in zip(subjects, scores, strict=True)]
            mask, pixels = torch.from_numpy(np.stack(masks))[:, None], centred(picture)
            mean, log_variance, around = redrawer.encode(pixels, mask)
            error = (redrawer.decode(mean + torch.randn_like(mean) * (log_variance / 2).exp(), around) - pixels) * mask
            loss = _RECONSTRUCTION * error.abs().sum() / (3 * mask.sum())
            loss = loss + _DIVERGENCE * (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
            forged = pixels + error
            if with_risk:
                edited = redrawer.edit(picture, mask, mean, around)
                after = network.head(network.backbone(edited), graphs, signs, nobody)
                size = ((edited - picture) / GREY_LEVELS).square().sum() / (3 * mask.sum())
                loss = loss + 10 * (after.logits - before.logits + _WANTED_FALL).relu().mean() + 20 * size
                forged = centred(edited)
            # One pass trains both players: the critic's gradient is turned round on its way to the generator.
            judged = critic(torch.cat([pixels, 1.1 * forged.detach() - 0.1 * forged])).chunk(2)
            yield loss + functional.softplus(-judged[0]).mean() + functional.softplus(judged[1]).mean()

    for with_risk in (False, True):
        descend(nn.ModuleList([redrawer, critic]), losses(with_risk), steps, 0.002, on_step)
    return redrawer
