"""SCCIM's generator: a VAE of the salient region, conditioned on its mask and surroundings. This needs torch."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...retina.findings import PICTURE_SIZE

LATENT = 256
_WIDTHS = (4, 16, 24, 32, 32, 32)
_BOTTLENECK_SHAPE = (_WIDTHS[-1], PICTURE_SIZE // 32, PICTURE_SIZE // 32)
_BOTTLENECK_SIZE = _BOTTLENECK_SHAPE[0] * _BOTTLENECK_SHAPE[1] * _BOTTLENECK_SHAPE[2]
GREY_LEVELS = 64  # in one unit of the network's pixels


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2))


def centred(picture: Tensor) -> Tensor:
    """Return channels-first pixels, less their mean, in units of GREY_LEVELS."""
    pixels = picture.permute(0, 3, 1, 2).float()
    return (pixels - pixels.mean((2, 3), keepdim=True)) / GREY_LEVELS


class CounterfactualGenerator(nn.Module):
    """Edits the masked region of a picture towards a lower retina risk."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(_layer(a, b, 2) for a, b in pairwise(_WIDTHS))
        self.posterior = nn.Linear(_BOTTLENECK_SIZE, 2 * LATENT)
        self.towards_lower_risk = nn.Linear(LATENT, LATENT)
        self.expand = nn.Linear(LATENT, _BOTTLENECK_SIZE)
        self.up = nn.ModuleList(_layer(a, b) for a, b in pairwise(_WIDTHS[:0:-1]))
        self.paint = nn.Sequential(_layer(_WIDTHS[1], _WIDTHS[1]), nn.Conv2d(_WIDTHS[1], 3, 3, padding=1))

    def _pyramid(self, pixels: Tensor, mask: Tensor) -> list[Tensor]:
        levels = [torch.cat([pixels, mask], 1)]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        return levels[1:]

    def encode(self, pixels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the latent's mean and log variance, and the features of the surroundings at each scale."""
        mean, log_variance = self.posterior(self._pyramid(pixels * mask, mask)[-1].flatten(1)).chunk(2, 1)
        return mean, log_variance, self._pyramid(pixels * (1 - mask), mask)

    def decode(self, latent: Tensor, surroundings: list[Tensor]) -> Tensor:
        features = self.expand(latent).unflatten(1, _BOTTLENECK_SHAPE) + surroundings[-1]
        for layer, level in zip(self.up, surroundings[-2::-1], strict=True):
            features = functional.interpolate(layer(features), scale_factor=2.0) + level
        return functional.interpolate(self.paint(features), scale_factor=2.0, mode="bilinear")

    def edit(self, picture: Tensor, mask: Tensor, latent: Tensor, surroundings: list[Tensor]) -> Tensor:
        """Return the edited picture. Only the difference of two decodings is added, which keeps the fine detail."""
        change = self.decode(latent + self.towards_lower_risk(latent), surroundings) - self.decode(latent, surroundings)
        return (picture.float() + (GREY_LEVELS * change * mask).permute(0, 2, 3, 1)).clamp(0, 255)

    def forward(self, picture: Tensor, mask: Tensor) -> Tensor:
        latent, _, surroundings = self.encode(centred(picture), mask)
        return self.edit(picture, mask, latent, surroundings)
