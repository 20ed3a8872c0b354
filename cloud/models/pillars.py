"""CAPT-DR's network: three embeddings, fused, and read as vertical strips by a transformer. Needs torch."""

import torch
from torch import Tensor, nn

from .classifiers import GradingNetwork
from .features import CLINICAL
from .grades import GRADES
from .resnet import ResNet

SCALES = (14, 7, 2)  # pillars across the picture
_WIDTH, _HEADS, _LAYERS = 128, 4, 2


def _sinusoids(positions: Tensor) -> Tensor:
    angles = 100 * positions[:, None] / 100 ** torch.linspace(0, 1, _WIDTH // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)


class OctaEncoder(nn.Module):
    """Its gate starts shut. Only training on volumes can open it, so without that a volume changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv3d(1, 8, 3, 2, 1), nn.SiLU(), nn.Conv3d(8, 16, 3, 2, 1), nn.SiLU())
        self.gate = nn.Conv2d(16, _WIDTH, 1, bias=False)
        nn.init.zeros_(self.gate.weight)

    def forward(self, octa: Tensor, side: int) -> Tensor:
        """An en-face map of this side."""
        flow = self.layers(4 * octa[:, None]).mean(2)
        embedded: Tensor = self.gate(nn.functional.interpolate(flow, (side, side), mode="bilinear"))
        return embedded


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, _WIDTH)
        )
        self.locality = nn.Parameter(torch.linspace(0, 8, _HEADS)[:, None, None].clone())

    def forward(self, tokens: Tensor, apart: Tensor) -> Tensor:
        """The structural prior is that vessels run on into neighbouring pillars. Each head learns how far."""
        query, key, value = self.project(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        attention = (query @ key.mT * query.shape[-1] ** -0.5 - self.locality * apart).softmax(-1)
        tokens = tokens + self.merge((attention @ value).transpose(1, 2).flatten(2))
        return torch.add(tokens, self.mix(tokens))


class PillarHead(nn.Module):
    positions: Tensor
    apart: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fundus = nn.Sequential(nn.Conv2d(channels, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH))
        self.clinical, self.octa = nn.Linear(2 * len(CLINICAL), _WIDTH, bias=False), OctaEncoder()
        nn.init.zeros_(self.clinical.weight)  # so a field that training never saw changes nothing
        self.weigh = nn.Conv2d(_WIDTH, len(SCALES), 1)
        self.layers = nn.ModuleList(_Layer() for _ in range(_LAYERS))
        self.norm, self.attend = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 1)
        centres = torch.cat([(torch.arange(count) + 0.5) / count for count in SCALES])
        self.register_buffer("positions", 0.2 * _sinusoids(centres), persistent=False)
        self.register_buffer("apart", (centres[:, None] - centres).abs(), persistent=False)

    def forward(self, features: Tensor, clinical: Tensor, octa: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The eye's summary, the attention to each column of the feature map, and the continuity loss."""
        side, fused = features.shape[3], self.fundus(features) + self.clinical(clinical)[..., None, None]
        fused = nn.functional.silu(fused if octa is None else fused + self.octa(octa, side))
        pillars, shares = [], []
        for count, scores in zip(SCALES, self.weigh(fused).unbind(1), strict=True):
            strips = scores.unflatten(2, (count, -1)).transpose(1, 2)
            weights = strips.flatten(2).softmax(-1).view_as(strips).transpose(1, 2).flatten(2)
            pillars.append((fused * weights[:, None]).sum(2).unflatten(2, (count, -1)).sum(3).mT)
            shares.append(weights)
        tokens = torch.cat(pillars, 1) + self.positions
        for layer in self.layers:
            tokens = layer(tokens, self.apart)
        attention = self.attend(tokens := self.norm(tokens)).softmax(1)
        by_scale = zip(attention.split(list(SCALES), 1), shares, strict=True)
        where = [(own.unflatten(2, (its.shape[1], -1)) * its[:, None]).flatten(2) for its, own in by_scale]
        return (tokens * attention).sum(1), torch.stack(where).sum(0), pillars[0].diff(dim=1).square().mean()


class CaptDr(GradingNetwork):
    OUTPUTS = ("probabilities", "attention")

    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk, self.head, self.last = trunk, PillarHead(trunk.channels), nn.Linear(_WIDTH, len(GRADES))

    def read(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, Tensor]:
        summary, _, discontinuity = self.head(features, clinical, None)
        return self.last(summary), 0.05 * discontinuity

    def forward(self, picture: Tensor, clinical: Tensor, octa: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        summary, attention, _ = self.head(self.trunk(picture), clinical, octa)
        return self.last(summary).softmax(-1), attention
