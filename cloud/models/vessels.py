"""MARGE-Net and HVAAT, the two modules that read the vessel graph. They need torch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...retina.graph import ATTRIBUTES
from .attention import MASKED_LOGIT, Attention, TransformerLayer
from .features import CLINICAL

_CONTEXT_FEATURES = 3


class GraphBatch(NamedTuple):
    """A batch of vessel graphs, scaled for the networks. Padding has no quadrant and no incidence.

    The first two axes are eyes and versions of an eye, which differ only in their measures and share the rest.
    """

    attributes: Tensor
    context: Tensor  # kind, distance from the disc, and width beside the neighbours'
    quadrants: Tensor
    incidence: Tensor  # nodes by segments

    @classmethod
    def of(cls, segments: Tensor, ends: Tensor, nodes: Tensor) -> "GraphBatch":
        """Build a batch from the arrays of `features.graph_inputs`, with an axis of versions added to `segments`."""
        radius, angle, length, tortuosity, artery, x, y = segments.unbind(-1)
        valid = length[:, :1].sign()
        width = (radius + 0.1).log() * 2.5 - 0.5
        winding = (tortuosity.clamp(1, 3) - 0.99).log() + 3.2
        attributes = torch.stack([width, angle / 35 - 1, (length + 1).log() * 1.4 - 4.4, winding], -1)
        first, second = (ends[:, None, :, end] == nodes[:, None] for end in (0, 1))
        incidence = (first | second).float() * valid
        # For each segment, count the segments that it meets and add up their widths.
        count_and_width = torch.cat([valid, width], 1)
        neighbour_sums = (incidence @ count_and_width.transpose(1, 2)).transpose(
            1, 2
        ) @ incidence - count_and_width * incidence.sum(1, keepdim=True)
        relative_width = (width * neighbour_sums[:, :1] - neighbour_sums[:, 1:]) / neighbour_sums[:, :1].clamp(min=1)
        context = torch.stack([2 * artery - 1, (x * x + y * y).sqrt() / 100 - 1.5, 2 * relative_width], -1)
        right = (x[:, :1] > 0).float()
        low = (y[:, :1] > 0).float()
        quadrants = torch.stack([a * b for a in (1 - low, low) for b in (1 - right, right)], -1)
        return cls(attributes, context, quadrants * valid[..., None], incidence[:, None])


class MargeNet(nn.Module):
    """A graph convolution over the vessels, which the clinical vector attends to, and a layer for the picture."""

    WIDTHS = (128, 128, 192)  # of the patient, the vessels and the picture

    def __init__(self, picture_width: int) -> None:
        super().__init__()
        self.segment = nn.Linear(len(ATTRIBUTES) + _CONTEXT_FEATURES, 32)
        self.convolutions = nn.ModuleList(nn.Linear(inputs, 128) for inputs in (32, 128, 128))
        self.clinical = nn.Sequential(nn.Linear(2 * len(CLINICAL), 64), nn.SiLU(), nn.Linear(64, 128), nn.SiLU())
        self.attention = Attention(128, heads=2)
        self.picture = nn.Linear(picture_width, self.WIDTHS[2])

    def convolve(self, graphs: GraphBatch) -> tuple[Tensor, Tensor]:
        """Return the nodes' features, and which nodes are not padding."""
        degree = graphs.incidence.sum(-1, keepdim=True)
        averaging = graphs.incidence / degree.clamp(min=1)
        neighbours = averaging @ graphs.incidence.transpose(-1, -2) / 2  # half itself, half those it is joined to
        nodes = averaging @ self.segment(torch.cat([graphs.attributes, graphs.context], -1)).relu()
        for convolution in self.convolutions:
            nodes = convolution(neighbours @ nodes).relu()
        return nodes, degree[..., 0].sign()

    def attend(self, graphs: GraphBatch, patient: Tensor) -> Tensor:
        """Return the vessel features that each of an eye's embedded clinical vectors attends to."""
        attended: Tensor = self.attention(patient[:, None], *self.convolve(graphs))
        return attended


class Hvaat(nn.Module):
    """A hierarchical transformer with a token for each attribute of each segment, pooled by segment, quadrant and eye.

    One transformer layer runs within segments and one across them. The product of the three pooling weights is the
    share of the eye's vessel summary that an attribute of a segment was given.
    """

    WIDTH = 64

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.randn(len(ATTRIBUTES), self.WIDTH) * 0.5)
        self.identity = nn.Parameter(torch.randn(len(ATTRIBUTES), self.WIDTH) * 0.5)
        self.context = nn.Linear(_CONTEXT_FEATURES, self.WIDTH)
        self.within = TransformerLayer(self.WIDTH, 4)
        self.across = TransformerLayer(self.WIDTH, 4)
        self.weigh_attribute = nn.Linear(self.WIDTH, 1)
        self.weigh_segment = nn.Linear(self.WIDTH, 1)
        self.weigh_quadrant = nn.Linear(self.WIDTH, 1)

    def forward(self, graphs: GraphBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the summary, the attention by segment and attribute, and the segments' vectors that it averages."""
        quadrants = graphs.quadrants
        context = self.context(graphs.context)[..., None, :]
        tokens = self.within(graphs.attributes[..., None] * self.slope + self.identity + context)
        attribute_weights = self.weigh_attribute(tokens)[..., 0].softmax(-1)
        segments = self.across((attribute_weights[..., None] * tokens).sum(-2), quadrants.amax(-1))
        logits = self.weigh_segment(segments) + (1 - quadrants) * MASKED_LOGIT
        segment_weights = logits.softmax(-2) * quadrants
        regions = segment_weights.transpose(-1, -2) @ segments
        # Adding its segments' own weight keeps the few of a sparse quadrant from scoring high merely for being few.
        quadrant_weights = (self.weigh_quadrant(regions)[..., 0] + logits.logsumexp(-2)).softmax(-1)[..., None]
        return (quadrant_weights * regions).sum(-2), (segment_weights @ quadrant_weights) * attribute_weights, segments
