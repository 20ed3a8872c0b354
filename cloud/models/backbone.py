"""MobileNetV3-Small (Howard et al., 2019) up to its pooled features. Needs torch."""

from torch import Tensor, nn

FEATURES = 576
# kernel, expanded width, output width, squeezed width (0 for none), hard swish, stride
_BLOCKS = (
    (3, 16, 16, 8, False, 2),
    (3, 72, 24, 0, False, 2),
    (3, 88, 24, 0, False, 1),
    (5, 96, 40, 24, True, 2),
    (5, 240, 40, 64, True, 1),
    (5, 240, 40, 64, True, 1),
    (5, 120, 48, 32, True, 1),
    (5, 144, 48, 40, True, 1),
    (5, 288, 96, 72, True, 2),
    (5, 576, 96, 144, True, 1),
    (5, 576, 96, 144, True, 1),
)


def _normalised(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


class _Excitation(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Conv2d(width, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, width, 1), nn.Hardsigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features.mul(self.gate(features.mean((2, 3), keepdim=True)))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, kernel: int, wide: int, outputs: int, squeezed: int, swish: bool, stride: int):
        super().__init__()
        activation = nn.Hardswish if swish else nn.ReLU
        self.residual = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *([*_normalised(inputs, wide), activation()] if wide != inputs else []),
            *_normalised(wide, wide, kernel, stride, groups=wide),
            activation(),
            *([_Excitation(wide, squeezed)] if squeezed else []),
            *_normalised(wide, outputs),
        )

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.layers(features)
        return features + changed if self.residual else changed


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [16, *(block[2] for block in _BLOCKS)]
        self.layers = nn.Sequential(
            *_normalised(3, widths[0], 3, 2),
            nn.Hardswish(),
            *(_Bottleneck(inputs, *block) for inputs, block in zip(widths, _BLOCKS, strict=False)),
            *_normalised(widths[-1], FEATURES),
            nn.Hardswish(),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """From channels-last RGB, 0 to 255. Scaling by each picture's own colour discounts the camera's."""
        pixels = pixels.permute(0, 3, 1, 2)
        centred = pixels - pixels.mean((2, 3), keepdim=True)
        features: Tensor = self.layers(centred / (centred.abs().mean((2, 3), keepdim=True) + 4))
        return features.mean((2, 3))
