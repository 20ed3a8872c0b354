"""The segmenter's network. It has only plain convolutions of 16 channels or more, as INT8 speeds up no others."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ..retina.segmenter import LAYERS

WIDTHS = (16, 32, 64, 96, 128)


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution followed by batch norm and ReLU."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """A U-Net that works at half size throughout. Its head predicts each 2x2 block of pixels."""

    def __init__(self) -> None:
        super().__init__()
        steps = list(pairwise(WIDTHS))
        self.stem = nn.Sequential(convolution(3, WIDTHS[0], 4, 2), convolution(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(nn.Sequential(convolution(a, b, stride=2), convolution(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(convolution(b, a, 1) for a, b in reversed(steps))
        self.up = nn.ModuleList(convolution(a, a) for a, _ in reversed(steps))
        self.head = nn.Conv2d(WIDTHS[0], 4 * len(LAYERS), 3, padding=1)
        nn.init.constant_(self.head.get_parameter("bias"), -2.5)  # most pixels are background

    def forward(self, contrast: Tensor) -> Tensor:
        """Return the logits of each layer, from channels-last input as OpenCV holds it."""
        features = self.stem(contrast.permute(0, 3, 1, 2))
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            features = up(functional.interpolate(narrow(features), scale_factor=2.0) + skips.pop())
        return functional.pixel_shuffle(self.head(features), 2)
