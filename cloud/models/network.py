"""The risk network. Needs torch; CPUs serve its ONNX export.

Each eye may come with several clinical vectors, which share the work done on the eye.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .anatomy import SIGNS
from .backbone import FEATURES, Backbone
from .coalitions import CoalitionRisks, EyeFeatures
from .features import CHANGES, MEAN_AGE, SPREAD_OF_AGE
from .vessels import Graphs, Hvaat, MargeNet

LATENT = 64  # of anatomy, and again of confounders
_HIDDEN = 128


class Reading(NamedTuple):
    logits: Tensor  # of risk, by eye, version and clinical vector
    attention: Tensor
    scores: Tensor  # how much higher the risk is for each segment's being in HVAAT's summary, as shares by attribute
    confidence: Tensor  # a logit
    eye: EyeFeatures  # of the first version


class Disentangler(nn.Module):
    """ReCVD-LDM: splits the picture's embedding into anatomy, and what the camera and the light added."""

    def __init__(self) -> None:
        super().__init__()
        self.anatomy = nn.Linear(FEATURES, LATENT, bias=False)
        self.confounders = nn.Linear(FEATURES, LATENT)


class RiskHead(nn.Module):
    """Everything after the picture's embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.recvd, self.marge, self.hvaat = Disentangler(), MargeNet(LATENT), Hvaat()
        self.pavscm = nn.Sequential(nn.Linear(len(SIGNS), 16), nn.SiLU(), nn.Linear(16, 1))
        self.risk = nn.Sequential(
            nn.Linear(sum(MargeNet.WIDTHS) + Hvaat.WIDTH, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, 1)
        )

    def join(self, patient: Tensor, vessels: Tensor, anatomy: Tensor, summary: Tensor) -> Tensor:
        """Logits by eye, version and clinical vector."""
        parts = patient[:, None], vessels, self.marge.picture(anatomy)[:, None, None], summary[:, :, None]
        logits: Tensor = self.risk(torch.cat([part.expand(*vessels.shape[:3], -1) for part in parts], -1))
        return logits[..., 0]

    def forward(self, embedding: Tensor, graphs: Graphs, signs: Tensor, clinical: Tensor) -> Reading:
        """The scores explain the first version's risk with the last clinical vector."""
        patient, confidence = self.marge.clinical(clinical), self.pavscm(signs)
        summary, attention, segments = self.hvaat(graphs)
        trust = confidence.sigmoid()[..., None]  # a tree that makes no anatomical sense should count for less
        nodes, real = self.marge.convolve(graphs)
        vessels = self.marge.attention(patient[:, None], nodes, real) * trust[..., None]
        anatomy = self.recvd.anatomy(embedding)
        logits = self.join(patient, vessels, anatomy, summary * trust)
        with torch.no_grad():
            weight = attention[:, 0].sum(-1, keepdim=True)
            others = (summary[:, :1] - weight * segments[:, 0]) / (1 - weight).clamp(min=1e-3)
            same = vessels[:, :1, -1:].expand(-1, others.shape[1], -1, -1)
            rise = logits[:, :1, -1:].float() - self.join(patient[:, -1:], same, anatomy, others * trust).float()
            # Attention alone settles it where no segment raises the risk.
            scores = attention[:, 0] * (rise.relu() / weight.clamp(min=1e-6) + 1e-3)
        eye = EyeFeatures(nodes[:, 0], real[:, 0], trust, anatomy, (summary * trust)[:, 0])
        return Reading(logits, attention, scores / scores.sum((1, 2), keepdim=True), confidence[:, 0], eye)


def _with_changes(segments: Tensor) -> Tensor:
    """Each eye as it is, and then with each of CHANGES."""
    radius, angle, length, tortuosity, artery, x, y = segments.unbind(-1)
    versions = []
    for change in CHANGES:
        widened = radius * (1 + change.arteries * artery)
        wound = tortuosity + (tortuosity - 1) * change.tortuosity
        versions.append(
            torch.stack([widened, angle, length * wound / tortuosity.clamp(min=1), wound, artery, x, y], -1)
        )
    return torch.stack([segments, *versions], 1)


class RiskNetwork(nn.Module):
    OUTPUTS = ("risk", "retina_risks", "retinal_age", "confidence", "scores", "latents", "coalition_risks")

    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.age, self.head = Backbone(), nn.Linear(FEATURES, 1), RiskHead()
        self.coalition_risks = CoalitionRisks(_HIDDEN)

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
        embedding, graphs = self.backbone(picture.float()), Graphs.of(_with_changes(segments), ends, nodes)
        with_and_without = torch.stack([clinical, clinical * 0], 1)
        reading = self.head(embedding, graphs, signs, with_and_without)
        risks = reading.logits.float().sigmoid()
        age = self.age(embedding)[:, 0].float() * SPREAD_OF_AGE + MEAN_AGE
        confidence = reading.confidence.float().sigmoid()
        latents = torch.stack([layer(embedding) for layer in self.head.recvd.children()], 1)
        outputs = risks[:, 0, 0], risks[..., 1], age, confidence, reading.scores.float(), latents
        if coalitions is None:
            return outputs
        return *outputs, self.coalition_risks(self.head, reading.eye, coalitions)
