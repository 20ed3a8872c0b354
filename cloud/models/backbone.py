"""EfficientNet-B0 (Tan and Le, 2019) up to a stride of 16. Needs torch.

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


class _Excitation(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce, self.conv_expand = nn.Conv2d(width, squeezed, 1), nn.Conv2d(squeezed, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features.mul(self.conv_expand(silu(self.conv_reduce(features.mean((2, 3), keepdim=True)))).sigmoid())


class _Separable(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.bn1, self.se = _convolution(32, 32, 3, groups=32), nn.BatchNorm2d(32), _Excitation(32, 8)
        self.conv_pw, self.bn2 = _convolution(32, 16), nn.BatchNorm2d(16)

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.bn2(self.conv_pw(self.se(silu(self.bn1(self.conv_dw(features))))))
        return changed


class _Expansion(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv_pw, self.bn1 = _convolution(inputs, 6 * inputs), nn.BatchNorm2d(6 * inputs)

    def forward(self, features: Tensor) -> Tensor:
        return silu(self.bn1(self.conv_pw(features)))


class _Bottleneck(_Expansion):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs)
        wide, self.residual = 6 * inputs, inputs == outputs
        self.conv_dw, self.bn2 = _convolution(wide, wide, kernel, stride, groups=wide), nn.BatchNorm2d(wide)
        self.se = _Excitation(wide, inputs // 4)
        self.conv_pwl, self.bn3 = _convolution(wide, outputs), nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.bn3(self.conv_pwl(self.se(silu(self.bn2(self.conv_dw(super().forward(features)))))))
        return features + changed if self.residual else changed


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = _convolution(3, 32, 3, 2), nn.BatchNorm2d(32)
        self.blocks, inputs = nn.Sequential(nn.Sequential(_Separable())), 16
        for kernel, width, stride, count in _STAGES:
            repeats = (_Bottleneck(width, width, kernel, 1) for _ in range(count - 1))
            self.blocks.append(nn.Sequential(_Bottleneck(inputs, width, kernel, stride), *repeats))
            inputs = width
        self.blocks.append(nn.Sequential(_Expansion(inputs)))
        self.standardise = nn.BatchNorm1d(FEATURES, affine=False)

    def fuse(self) -> None:
        """Folds each batch norm into the convolution before it, for serving."""
        for parent in list(self.eval().modules()):
            for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                    setattr(parent, second, nn.Identity())

    def forward(self, pixels: Tensor) -> Tensor:
        """From channels-last RGB, 0 to 255."""
        features: Tensor = self.blocks(silu(self.bn1(self.conv_stem((pixels.permute(0, 3, 1, 2) - 115) / 58))))
        embedding: Tensor = self.standardise(features.mean((2, 3)))
        return embedding
