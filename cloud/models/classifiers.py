"""The networks that grade retinopathy from a picture alone. Needs torch; CPUs serve their ONNX exports."""

import torch
from torch import Tensor, nn

from .grades import GRADES
from .resnet import ResNet


class GradingNetwork(nn.Module):
    """A trunk that gives a feature map, and a last layer that gives the grades' logits."""

    trunk: ResNet
    last: nn.Linear
    OUTPUTS: tuple[str, ...] = ("probabilities",)

    def read(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, Tensor | float]:
        """The logits, and a loss of the network's own."""
        raise NotImplementedError

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        return (self.read(self.trunk(picture), torch.empty(0))[0].softmax(-1),)


class PlainCnn(GradingNetwork):
    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk, self.last = trunk, nn.Linear(trunk.channels, len(GRADES))

    def read(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, float]:
        return self.last(features.mean((2, 3))), 0


class AlterNet(GradingNetwork):
    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk, self.norm = trunk, nn.BatchNorm1d(2 * trunk.channels)
        self.last = nn.Linear(2 * trunk.channels, len(GRADES))

    def read(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, float]:
        """One lesion can settle a grade, and a mean alone would drown it."""
        return self.last(self.norm(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))), 0
