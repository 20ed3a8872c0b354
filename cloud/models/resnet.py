"""ResNets (He et al., 2016), and AlterNet-K, in which self-attention replaces late blocks. This module needs torch.

Layers are named as in the published ImageNet weights, so that those load as they are.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}  # blocks in each stage
_HEADS = {3: 4, 4: 8}  # by stage; the earlier ones keep all their convolutions
_WINDOW = 7  # attention is within squares of this side, which keeps its cost linear in the pixels
_HEAD_WIDTH = 32


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            self.outputs = 4 * width
            widths = [inputs, width, width, self.outputs]
            shapes = [(1, 1), (3, stride), (1, 1)]  # each layer's kernel and stride
        else:
            self.outputs = width
            widths = [inputs, width, width]
            shapes = [(3, stride), (3, 1)]
        self._layers = len(shapes)
        for number, ((before, after), (kernel, step)) in enumerate(zip(pairwise(widths), shapes, strict=True), 1):
            self.add_module(f"conv{number}", nn.Conv2d(before, after, kernel, step, kernel // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
        self.downsample = nn.Sequential()
        if inputs != self.outputs:
            self.downsample.extend(
                [nn.Conv2d(inputs, self.outputs, 1, stride, bias=False), nn.BatchNorm2d(self.outputs)]
            )

    def forward(self, features: Tensor) -> Tensor:
        residual = features
        for number in range(1, self._layers + 1):
            if number > 1:
                residual = residual.relu()
            residual = self.get_submodule(f"conv{number}")(residual)
            residual = self.get_submodule(f"bn{number}")(residual)
        return torch.relu(residual + self.downsample(features))


class SelfAttention(nn.Module):
    """Windowed self-attention. It starts as the identity, so that the pretrained layers around it still work."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        inner = _HEAD_WIDTH * heads
        self.norm = nn.BatchNorm2d(channels)
        self.project = nn.Conv2d(channels, 3 * inner, 1)
        self.offsets = nn.Parameter(torch.zeros(heads, _WINDOW**2, _WINDOW**2))
        self.merge = nn.Conv2d(inner, channels, 1)
        for weights in self.merge.parameters():
            nn.init.zeros_(weights)

    def forward(self, features: Tensor) -> Tensor:
        side = features.shape[2]
        count = side // _WINDOW  # of windows along a side
        projected = self.project(self.norm(features))
        parts = projected.reshape(-1, 3 * self._heads, _HEAD_WIDTH, count, _WINDOW, count, _WINDOW)
        windows = parts.permute(0, 3, 5, 1, 4, 6, 2).reshape(-1, 3 * self._heads, _WINDOW**2, _HEAD_WIDTH)
        query, key, value = windows.chunk(3, 1)
        mixed = (query @ key.mT * _HEAD_WIDTH**-0.5 + self.offsets).softmax(-1) @ value
        mixed = mixed.reshape(-1, count, count, self._heads, _WINDOW, _WINDOW, _HEAD_WIDTH)
        mixed = mixed.permute(0, 3, 6, 1, 4, 2, 5).reshape(-1, _HEAD_WIDTH * self._heads, side, side)
        return torch.add(features, self.merge(mixed))


class ResNet(nn.Module):
    """A ResNet up to its last feature map.

    With `alternate`, every other block of a late stage, counting back from its end, is self-attention.
    """

    def __init__(self, depth: int, alternate: bool = False) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.depth = depth
        self.channels = 64
        for stage, count in enumerate(DEPTHS[depth], 1):
            blocks = nn.Sequential()
            for index in range(count):
                if alternate and stage in _HEADS and index > 0 and (count - index) % 2 == 1:
                    blocks.append(SelfAttention(self.channels, _HEADS[stage]))
                else:
                    stride = 2 if stage > 1 and index == 0 else 1
                    block = _Residual(self.channels, 32 * 2**stage, stride, bottleneck=depth >= 50)
                    blocks.append(block)
                    self.channels = block.outputs
            self.add_module(f"layer{stage}", blocks)

    def forward(self, picture: Tensor) -> Tensor:
        """Return the feature maps of channels-last RGB pictures, whose values run from 0 to 255."""
        standard = ((picture.float() - 115) / 58).permute(0, 3, 1, 2)
        features = nn.functional.max_pool2d(self.bn1(self.conv1(standard)).relu(), 3, 2, 1)
        for stage in range(1, 5):
            features = self.get_submodule(f"layer{stage}")(features)
        return features
