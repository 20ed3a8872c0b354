"""The networks that grade retinopathy from a picture alone. They need torch, and are served as ONNX exports."""

import torch
from torch import Tensor, nn

from .grades import GRADES
from .resnet import ResNet


class GradingNetwork(nn.Module):
    """A trunk that gives a feature map, and a last layer that gives the grades' logits."""

    trunk: ResNet
    last: nn.Linear
    OUTPUTS: tuple[str, ...] = ("probabilities",)

    def classify(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return the grades' logits for the trunk's feature map, and the network's auxiliary loss."""
        raise NotImplementedError

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        logits, _ = self.classify(self.trunk(picture), torch.empty(0))
        return (logits.softmax(-1),)


class PlainCnn(GradingNetwork):
    """The baseline: average pooling and a linear layer."""

    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk = trunk
        self.last = nn.Linear(trunk.channels, len(GRADES))

    def classify(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, float]:
        return self.last(features.mean((2, 3))), 0


class AlterNet(GradingNetwork):
    """AlterNet-K. It pools by maximum as well as by mean, because one small lesion can decide a grade."""

    def __init__(self, trunk: ResNet) -> None:
        super().__init__()
        self.trunk = trunk
        self.norm = nn.BatchNorm1d(2 * trunk.channels)
        self.last = nn.Linear(2 * trunk.channels, len(GRADES))

    def classify(self, features: Tensor, clinical: Tensor) -> tuple[Tensor, float]:
        pooled = torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)
        return self.last(self.norm(pooled)), 0
