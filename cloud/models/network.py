"""The whole risk network. It needs torch, and CPUs serve its ONNX export."""

import torch
from torch import Tensor, nn

from .backbone import FEATURES, Backbone
from .coalitions import CoalitionRisks
from .features import AGE_STD, COUNTERFACTUALS, MEAN_AGE
from .head import HIDDEN, RiskHead
from .vessels import GraphBatch


def _with_counterfactuals(segments: Tensor) -> Tensor:
    """Add an axis of versions: each eye as it is, and then with each of COUNTERFACTUALS."""
    radius, angle, length, tortuosity, artery, x, y = segments.unbind(-1)
    versions = []
    for change in COUNTERFACTUALS:
        new_radius = radius * (1 + change.arteries * artery)
        new_tortuosity = tortuosity + (tortuosity - 1) * change.tortuosity
        new_length = length * new_tortuosity / tortuosity.clamp(min=1)
        versions.append(torch.stack([new_radius, angle, new_length, new_tortuosity, artery, x, y], -1))
    return torch.stack([segments, *versions], 1)


class RiskNetwork(nn.Module):
    """The backbone, the retinal-age layer and the head, as they are exported."""

    OUTPUTS = ("risk", "retina_risks", "retinal_age", "confidence", "scores", "latents", "coalition_risks")

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.age = nn.Linear(FEATURES, 1)
        self.head = RiskHead()
        self.coalition_risks = CoalitionRisks(HIDDEN)

    def forward(
        self,
        picture: Tensor,
        clinical: Tensor,
        segments: Tensor,
        ends: Tensor,
        nodes: Tensor,
        signs: Tensor,
        coalitions: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Return OUTPUTS, of which the last needs `coalitions`."""
        embedding = self.backbone(picture.float())
        graphs = GraphBatch.of(_with_counterfactuals(segments), ends, nodes)
        with_and_without = torch.stack([clinical, clinical * 0], 1)
        result = self.head(embedding, graphs, signs, with_and_without)
        risks = result.logits.float().sigmoid()
        age = self.age(embedding)[:, 0].float() * AGE_STD + MEAN_AGE
        confidence = result.confidence.float().sigmoid()
        latents = torch.stack([layer(embedding) for layer in self.head.recvd.children()], 1)
        outputs = risks[:, 0, 0], risks[..., 1], age, confidence, result.scores.float(), latents
        if coalitions is None:
            return outputs
        return *outputs, self.coalition_risks(self.head, result.eye, coalitions)
