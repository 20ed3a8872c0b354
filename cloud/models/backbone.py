"""EfficientNet-B0 (Tan and Le, 2019) up to a stride of 16. This module needs torch.

Layers are named as in the published ImageNet weights, so that those load as they are.
"""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import silu
from torch.nn.utils import fuse_conv_bn_eval

FEATURES = 672
_STAGES = ((3, 24, 2, 2), (5, 40, 2, 2), (3, 80, 2, 3), (5, 112, 1, 3))  # kernel, width, stride and blocks


def _convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


class _SqueezeExcitation(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(width, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        squeezed = silu(self.conv_reduce(features.mean((2, 3), keepdim=True)))
        return features.mul(self.conv_expand(squeezed).sigmoid())


class _DepthwiseSeparable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw = _convolution(32, 32, 3, groups=32)
        self.bn1 = nn.BatchNorm2d(32)
        self.se = _SqueezeExcitation(32, 8)
        self.conv_pw = _convolution(32, 16)
        self.bn2 = nn.BatchNorm2d(16)

    def forward(self, features: Tensor) -> Tensor:
        filtered = silu(self.bn1(self.conv_dw(features)))
        projected: Tensor = self.bn2(self.conv_pw(self.se(filtered)))
        return projected


class _Expansion(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv_pw = _convolution(inputs, 6 * inputs)
        self.bn1 = nn.BatchNorm2d(6 * inputs)

    def forward(self, features: Tensor) -> Tensor:
        return silu(self.bn1(self.conv_pw(features)))


class _InvertedBottleneck(_Expansion):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs)
        expanded = 6 * inputs
        self.residual = inputs == outputs
        self.conv_dw = _convolution(expanded, expanded, kernel, stride, groups=expanded)
        self.bn2 = nn.BatchNorm2d(expanded)
        self.se = _SqueezeExcitation(expanded, inputs // 4)
        self.conv_pwl = _convolution(expanded, outputs)
        self.bn3 = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        filtered = silu(self.bn2(self.conv_dw(super().forward(features))))
        projected: Tensor = self.bn3(self.conv_pwl(self.se(filtered)))
        return features + projected if self.residual else projected


class Backbone(nn.Module):
    """Embeds a picture in FEATURES standardised numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = _convolution(3, 32, 3, 2)
        self.bn1 = nn.BatchNorm2d(32)
        self.blocks = nn.Sequential(nn.Sequential(_DepthwiseSeparable()))
        inputs = 16
        for kernel, width, stride, count in _STAGES:
            repeats = (_InvertedBottleneck(width, width, kernel, 1) for _ in range(count - 1))
            self.blocks.append(nn.Sequential(_InvertedBottleneck(inputs, width, kernel, stride), *repeats))
            inputs = width
        self.blocks.append(nn.Sequential(_Expansion(inputs)))
        self.standardise = nn.BatchNorm1d(FEATURES, affine=False)

    def fuse(self) -> None:
        """Fold each batch norm into the convolution before it, for inference."""
        for parent in list(self.eval().modules()):
            for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                    setattr(parent, second, nn.Identity())

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the embeddings of channels-last RGB pictures, whose values run from 0 to 255."""
        standardised = (pixels.permute(0, 3, 1, 2) - 115) / 58
        features: Tensor = self.blocks(silu(self.bn1(self.conv_stem(standardised))))
        embedding: Tensor = self.standardise(features.mean((2, 3)))
        return embedding
