"""The risk network: MARGE-Net and HVAAT under one head. Needs torch; CPUs serve its ONNX export.

Batches are padded with zeros, so a segment is real where it has a quadrant, and a node where it is joined to itself.
Each eye may come with several clinical vectors, which share the work done on the eye.
"""

import torch
from torch import Tensor, nn

from ...retina.graph import ATTRIBUTES
from .backbone import FEATURES, Backbone
from .features import CLINICAL, NODE_FEATURES

_EXCLUDED = -1e4  # a logit that softmax turns into nothing


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, asking: Tensor, asked: Tensor, real: Tensor | None = None) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for part in (self.query(asking), self.key(asked), self.value(asked))
        )
        bias = None if real is None else ((1 - real) * _EXCLUDED)[:, None, None]
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        result: Tensor = self.out(mixed.transpose(-2, -3).flatten(-2))
        return result


class _TransformerLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = _Attention(width, heads)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> Tensor:
        normalised = self.norm(tokens)
        tokens = tokens.add(self.attention(normalised, normalised, real))
        return tokens.add(self.feed(tokens))


class MargeNet(nn.Module):
    """Graph convolution over the vessel graph, read by the clinical vector, beside the picture's embedding."""

    WIDTH = 448

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Linear(inputs, 128) for inputs in (NODE_FEATURES, 128, 128))
        self.clinical = nn.Sequential(nn.Linear(2 * len(CLINICAL), 64), nn.SiLU(), nn.Linear(64, 128), nn.SiLU())
        self.attention = _Attention(128, heads=2)
        self.picture = nn.Sequential(nn.Dropout(0.3), nn.Linear(FEATURES, 192), nn.SiLU())

    def forward(self, embedding: Tensor, nodes: Tensor, adjacency: Tensor, clinical: Tensor) -> Tensor:
        for convolution in self.convolutions:
            nodes = convolution(adjacency @ nodes).relu()
        patient = self.clinical(clinical)
        vessels = self.attention(patient, nodes, adjacency.amax(-1).sign())
        picture = self.picture(embedding)[:, None].expand(-1, clinical.shape[1], -1)
        return torch.cat([patient, vessels, picture], -1)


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
        self.context = nn.Linear(2, self.WIDTH)
        self.within, self.across = _TransformerLayer(self.WIDTH, 4), _TransformerLayer(self.WIDTH, 4)
        self.weigh_attribute, self.weigh_segment, self.weigh_quadrant = (nn.Linear(self.WIDTH, 1) for _ in range(3))

    def forward(self, attributes: Tensor, context: Tensor, quadrants: Tensor) -> tuple[Tensor, Tensor]:
        tokens = attributes[..., None] * self.slope + self.identity + self.context(context)[:, :, None]
        tokens = self.within(tokens.flatten(0, 1)).reshape(tokens.shape)
        of_segment = self.weigh_attribute(tokens).softmax(2)
        segments = self.across((of_segment * tokens).sum(2), quadrants.amax(-1))
        of_quadrant = (self.weigh_segment(segments) + (1 - quadrants) * _EXCLUDED).softmax(1) * quadrants
        regions = of_quadrant.transpose(1, 2) @ segments
        # Weighing by size keeps the few segments of a sparse quadrant from scoring high merely for being few.
        of_eye = (self.weigh_quadrant(regions) + (quadrants.sum(1)[..., None] + 1e-9).log()).softmax(1)
        return (of_eye * regions).sum(1), (of_quadrant @ of_eye) * of_segment[..., 0]


class RiskHead(nn.Module):
    """Everything after the picture's embedding, which is trained apart."""

    def __init__(self) -> None:
        super().__init__()
        self.marge, self.hvaat = MargeNet(), Hvaat()
        self.risk = nn.Sequential(nn.Linear(MargeNet.WIDTH + Hvaat.WIDTH, 128), nn.SiLU(), nn.Linear(128, 1))

    def forward(self, embedding: Tensor, graph: dict[str, Tensor], clinical: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Risk logits for each clinical vector, scores by segment and attribute, and HVAAT's summary."""
        summary, scores = self.hvaat(graph["attributes"], graph["context"], graph["quadrants"])
        fused = self.marge(embedding, graph["nodes"], graph["adjacency"], clinical)
        joined = torch.cat([fused, summary[:, None].expand(-1, clinical.shape[1], -1)], -1)
        return self.risk(joined)[..., 0], scores, summary


class RiskNetwork(nn.Module):
    def __init__(self, backbone: Backbone, head: RiskHead) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, picture: Tensor, clinical: Tensor, graph: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        logits, scores, _ = self.head(self.backbone(picture.float()), graph, clinical)
        return logits.sigmoid(), scores
