"""CAPT-DR's network, in which a transformer reads three fused embeddings as vertical strips. This needs torch."""

import torch
from torch import Tensor, nn

from .classifiers import GradingNetwork
from .features import CLINICAL
from .grades import GRADES
from .resnet import ResNet

SCALES = (14, 7, 2)  # pillars across the picture
_WIDTH = 128
_HEADS = 4
_LAYERS = 2


def _sinusoids(positions: Tensor) -> Tensor:
    angles = 100 * positions[:, None] / 100 ** torch.linspace(0, 1, _WIDTH // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)


class OctaEncoder(nn.Module):
    """Embeds an OCTA volume. Its gate starts at zero, so a volume changes nothing without training on volumes."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv3d(1, 8, 3, 2, 1), nn.SiLU(), nn.Conv3d(8, 16, 3, 2, 1), nn.SiLU())
        self.gate = nn.Conv2d(16, _WIDTH, 1, bias=False)
        nn.init.zeros_(self.gate.weight)

    def forward(self, octa: Tensor, side: int) -> Tensor:
        """Return an en-face feature map of `side` by `side`."""
        flow = self.layers(4 * octa[:, None]).mean(2)
        embedded: Tensor = self.gate(nn.functional.interpolate(flow, (side, side), mode="bilinear"))
        return embedded


class _PillarTransformerLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, _WIDTH)
        )
        self.locality = nn.Parameter(torch.linspace(0, 8, _HEADS)[:, None, None].clone())

    def forward(self, tokens: Tensor, distances: Tensor) -> Tensor:
        """Attend with a bias towards near pillars, since vessels run on into them. Each head learns how near."""
        query, key, value = self.project(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        attention = (query @ key.mT * query.shape[-1] ** -0.5 - self.locality * distances).softmax(-1)
        tokens = tokens + self.merge((attention @ value).transpose(1, 2).flatten(2))
        return torch.add(tokens, self.mix(tokens))


class PillarHead(nn.Module):
    """Pools the feature map into vertical strips, or pillars, at each of SCALES, and attends over them."""

    positions: Tensor
    distances: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fundus = nn.Sequential(nn.Conv2d(channels, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH))
        self.clinical = nn.Linear(2 * len(CLINICAL), _WIDTH, bias=False)
        self.octa = OctaEncoder()
        nn.init.zeros_(self.clinical.weight)  # so a field that training never saw changes nothing
        self.weigh = nn.Conv2d(_WIDTH, len(SCALES), 1)
        self.layers = nn.ModuleList(_PillarTransformerLayer() for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(_WIDTH)
        self.attend = nn.Linear(_WIDTH, 1)
        centres = torch.cat([(torch.arange(count) + 0.5) / count for count in SCALES])
        self.register_buffer("positions", 0.2 * _sinusoids(centres), persistent=False)
        self.register_buffer("distances", (centres[:, None] - centres).abs(), persistent=False)

    def forward(self, features: Tensor, clinical: Tensor, octa: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the eye's summary, the attention to each cell of the feature map, and the continuity loss."""
        side = features.shape[3]
        fused = self.fundus(features) + self.clinical(clinical)[..., None, None]
        if octa is not None:
            fused = fused + self.octa(octa, side)
        fused = nn.functional.silu(fused)
        pillars = []
        cell_weights = []
        for count, scores in zip(SCALES, self.weigh(fused).unbind(1), strict=True):
            strips = scores.unflatten(2, (count, -1)).transpose(1, 2)
            weights = strips.flatten(2).softmax(-1).view_as(strips).transpose(1, 2).flatten(2)
            pillars.append((fused * weights[:, None]).sum(2).unflatten(2, (count, -1)).sum(3).mT)
            cell_weights.append(weights)
        tokens = torch.cat(pillars, 1) + self.positions
        for layer in self.layers:
            tokens = layer(tokens, self.distances)
        tokens = self.norm(tokens)
        attention = self.attend(tokens).softmax(1)
        maps = [
            (weights.unflatten(2, (pillar_weights.shape[1], -1)) * pillar_weights[:, None]).flatten(2)
            for pillar_weights, weights in zip(attention.split(list(SCALES), 1), cell_weights, strict=True)
        ]
        summary = (tokens * attention).sum(1)
        return summary, torch.stack(maps).sum(0), pillars[0].diff(dim=1).square().mean()


class CaptDr(GradingNetwork):
    """Grades retinopathy from a picture, clinical values and an OCTA volume."""

    OUTPUTS = ("probabilities", "attention")

    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = PillarHead(trunk.channels)
        self.last = nn.Linear(_WIDTH, len(GRADES))

    def classify(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, Tensor]:
        summary, _, discontinuity = self.head(features, clinical, None)
        return self.last(summary), 0.05 * discontinuity

    def forward(self, picture: Tensor, clinical: Tensor, octa: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        summary, attention, _ = self.head(self.trunk(picture), clinical, octa)
        return self.last(summary).softmax(-1), attention
