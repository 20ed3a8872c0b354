"""The two modules that read the vessel graph: MARGE-Net and HVAAT. Needs torch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...retina.graph import ATTRIBUTES
from .attention import EXCLUDED, Attention, TransformerLayer
from .features import CLINICAL

_CONTEXT = 3


class Graphs(NamedTuple):
    """A batch, scaled for the networks. Padding has no quadrant and no incidence.

    The first two axes are eyes and versions of an eye, which differ only in their measures and share the rest.
    """

    attributes: Tensor
    context: Tensor  # kind, distance from the disc, and width beside the neighbours'
    quadrants: Tensor
    incidence: Tensor  # nodes by segments

    @classmethod
    def of(cls, segments: Tensor, ends: Tensor, nodes: Tensor) -> "Graphs":
        """From the arrays of `features.graph_inputs`, with an axis of versions added to `segments`."""
        radius, angle, length, tortuosity, artery, x, y = segments.unbind(-1)
        real = length[:, :1].sign()
        width = (radius + 0.1).log() * 2.5 - 0.5
        winding = (tortuosity.clamp(1, 3) - 0.99).log() + 3.2
        attributes = torch.stack([width, angle / 35 - 1, (length + 1).log() * 1.4 - 4.4, winding], -1)
        first, second = (ends[:, None, :, end] == nodes[:, None] for end in (0, 1))
        incidence = (first | second).float() * real
        own = torch.cat([real, width], 1)
        around = (incidence @ own.transpose(1, 2)).transpose(1, 2) @ incidence - own * incidence.sum(1, keepdim=True)
        beside = (width * around[:, :1] - around[:, 1:]) / around[:, :1].clamp(min=1)
        context = torch.stack([2 * artery - 1, (x * x + y * y).sqrt() / 100 - 1.5, 2 * beside], -1)
        right, low = (x[:, :1] > 0).float(), (y[:, :1] > 0).float()
        quadrants = torch.stack([a * b for a in (1 - low, low) for b in (1 - right, right)], -1)
        return cls(attributes, context, quadrants * real[..., None], incidence[:, None])


class MargeNet(nn.Module):
    """Graph convolution over the vessel graph, read by the clinical vector, beside the picture's embedding."""

    WIDTHS = (128, 128, 192)  # of the patient, the vessels and the picture

    def __init__(self, picture_width: int) -> None:
        super().__init__()
        self.segment = nn.Linear(len(ATTRIBUTES) + _CONTEXT, 32)
        self.convolutions = nn.ModuleList(nn.Linear(inputs, 128) for inputs in (32, 128, 128))
        self.clinical = nn.Sequential(nn.Linear(2 * len(CLINICAL), 64), nn.SiLU(), nn.Linear(64, 128), nn.SiLU())
        self.attention = Attention(128, heads=2)
        self.picture = nn.Linear(picture_width, self.WIDTHS[2])

    def convolve(self, graphs: Graphs) -> tuple[Tensor, Tensor]:
        """Return the nodes' features, and which nodes are not padding."""
        degree = graphs.incidence.sum(-1, keepdim=True)
        averaging = graphs.incidence / degree.clamp(min=1)
        neighbours = averaging @ graphs.incidence.transpose(-1, -2) / 2  # half itself, half those it is joined to
        nodes = averaging @ self.segment(torch.cat([graphs.attributes, graphs.context], -1)).relu()
        for convolution in self.convolutions:
            nodes = convolution(neighbours @ nodes).relu()
        return nodes, degree[..., 0].sign()

    def read(self, graphs: Graphs, patient: Tensor) -> Tensor:
        """What each of an eye's embedded clinical vectors draws from its nodes."""
        drawn: Tensor = self.attention(patient[:, None], *self.convolve(graphs))
        return drawn


class Hvaat(nn.Module):
    """A token for each attribute of each segment, pooled by segment, quadrant and eye.

    One transformer layer runs within segments and one across them. The product of the three pooling weights is the
    share of the eye's vessel summary that an attribute of a segment was given.
    """

    WIDTH = 64

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.randn(len(ATTRIBUTES), self.WIDTH) * 0.5)
        self.identity = nn.Parameter(torch.randn(len(ATTRIBUTES), self.WIDTH) * 0.5)
        self.context = nn.Linear(_CONTEXT, self.WIDTH)
        self.within, self.across = TransformerLayer(self.WIDTH, 4), TransformerLayer(self.WIDTH, 4)
        self.weigh_attribute, self.weigh_segment, self.weigh_quadrant = (nn.Linear(self.WIDTH, 1) for _ in range(3))

    def forward(self, graphs: Graphs) -> tuple[Tensor, Tensor, Tensor]:
        """The summary, the attention by segment and attribute, and the segments' vectors that it averages."""
        quadrants = graphs.quadrants
        context = self.context(graphs.context)[..., None, :]
        tokens = self.within(graphs.attributes[..., None] * self.slope + self.identity + context)
        of_segment = self.weigh_attribute(tokens)[..., 0].softmax(-1)
        segments = self.across((of_segment[..., None] * tokens).sum(-2), quadrants.amax(-1))
        logits = self.weigh_segment(segments) + (1 - quadrants) * EXCLUDED
        of_quadrant = logits.softmax(-2) * quadrants
        regions = of_quadrant.transpose(-1, -2) @ segments
        # Adding its segments' own weight keeps the few of a sparse quadrant from scoring high merely for being few.
        of_eye = (self.weigh_quadrant(regions)[..., 0] + logits.logsumexp(-2)).softmax(-1)[..., None]
        return (of_eye * regions).sum(-2), (of_quadrant @ of_eye) * of_segment, segments
