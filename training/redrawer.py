"""Trains SCCIM: first as a VAE-GAN of the salient region, and then also against the frozen risk network."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.features import CLINICAL, salient_mask
from ..cloud.models.network import RiskNetwork
from ..cloud.models.sccim import GREY_LEVELS, CounterfactualGenerator, centred
from .cohort import Case
from .risk import as_tensors
from .train_loop import OnStep, batches, optimise

STEPS = 500
_BATCH_SIZE = 6
_RECONSTRUCTION_WEIGHT = 10
_KL_WEIGHT = 0.01
_TARGET_DECREASE = 0.15  # in the retina risk's logit


def _discriminator() -> nn.Module:
    """Return a discriminator that gives a logit for each patch."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 8), (8, 16), (16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(32, 1, 3, padding=1))


def train_redrawer(
    network: RiskNetwork, cases: Sequence[Case], views: Tensor, steps: int, on_step: OnStep
) -> CounterfactualGenerator:
    """Return the generator, after `steps` in each of the two stages."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    redrawer = CounterfactualGenerator()
    discriminator = _discriminator()
    network.eval().requires_grad_(False)
    embeddings = views[[case.index for case in cases], 0]
    for parameter in redrawer.towards_lower_risk.parameters():
        nn.init.zeros_(parameter)

    def losses(with_risk: bool) -> Iterator[Tensor]:
        for batch in batches(len(cases), _BATCH_SIZE, steps, rng):
            subjects = [cases[index].subject() for index in batch]
            picture = torch.from_numpy(np.stack([subject.pixels for subject in subjects])).float()
            graphs, signs = as_tensors([subject.graph for subject in subjects])
            no_values = torch.zeros(len(batch), 1, 2 * len(CLINICAL))
            before = network.head(embeddings[batch], graphs, signs, no_values)
            scores = before.scores.numpy()
            masks = [
                salient_mask(subject.graph, row[: len(subject.graph)])
                for subject, row in zip(subjects, scores, strict=True)
            ]
            mask = torch.from_numpy(np.stack(masks))[:, None]
            pixels = centred(picture)
            mean, log_variance, surroundings = redrawer.encode(pixels, mask)
            latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            error = (redrawer.decode(latent, surroundings) - pixels) * mask
            loss = _RECONSTRUCTION_WEIGHT * error.abs().sum() / (3 * mask.sum())
            loss = loss + _KL_WEIGHT * (mean**2 + log_variance.exp() - log_variance - 1).mean() / 2
            generated = pixels + error
            if with_risk:
                edited = redrawer.edit(picture, mask, mean, surroundings)
                after = network.head(network.backbone(edited), graphs, signs, no_values)
                size = ((edited - picture) / GREY_LEVELS).square().sum() / (3 * mask.sum())
                loss = loss + 10 * (after.logits - before.logits + _TARGET_DECREASE).relu().mean() + 20 * size
                generated = centred(edited)
            # One pass trains both networks, because the discriminator's gradient is reversed for the generator.
            real_logits, fake_logits = discriminator(
                torch.cat([pixels, 1.1 * generated.detach() - 0.1 * generated])
            ).chunk(2)
            yield loss + functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()

    for with_risk in (False, True):
        optimise(nn.ModuleList([redrawer, discriminator]), losses(with_risk), steps, 0.002, on_step)
    return redrawer
