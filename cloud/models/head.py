"""The risk network's head, which fuses the picture, the vessel graph and the clinical values. This needs torch.

Each eye may come with several clinical vectors, which share the work done on the eye. It may also come in several
versions: as it is, and with each counterfactual applied.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .anatomy import ANATOMY_FEATURES
from .backbone import FEATURES
from .vessels import GraphBatch, Hvaat, MargeNet

LATENT = 64  # the width of the anatomy latent, and of the confounder latent
HIDDEN = 128


class EyeFeatures(NamedTuple):
    """The features that the head extracts from an eye, which do not depend on the clinical values."""

    nodes: Tensor  # by eye, node and feature
    valid: Tensor  # 1 for a node, and 0 for padding
    trust: Tensor  # PaVSCM's weight on the vessels' evidence
    anatomy: Tensor
    summary: Tensor  # HVAAT's, already weighted by the trust


class HeadOutput(NamedTuple):
    """The outputs of RiskHead."""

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
    """Computes the risk's logits, and the segments' scores, from the picture's embedding and the other inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.recvd = Disentangler()
        self.marge = MargeNet(LATENT)
        self.hvaat = Hvaat()
        self.pavscm = nn.Sequential(nn.Linear(len(ANATOMY_FEATURES), 16), nn.SiLU(), nn.Linear(16, 1))
        self.risk = nn.Sequential(
            nn.Linear(sum(MargeNet.WIDTHS) + Hvaat.WIDTH, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 1)
        )

    def join(self, patient: Tensor, vessels: Tensor, anatomy: Tensor, summary: Tensor) -> Tensor:
        """Fuse the four embeddings, and return the logits by eye, version and clinical vector."""
        parts = patient[:, None], vessels, self.marge.picture(anatomy)[:, None, None], summary[:, :, None]
        logits: Tensor = self.risk(torch.cat([part.expand(*vessels.shape[:3], -1) for part in parts], -1))
        return logits[..., 0]

    def forward(self, embedding: Tensor, graphs: GraphBatch, signs: Tensor, clinical: Tensor) -> HeadOutput:
        """Run the head. The scores explain the first version's risk with the last clinical vector."""
        patient = self.marge.clinical(clinical)
        confidence = self.pavscm(signs)
        summary, attention, segments = self.hvaat(graphs)
        trust = confidence.sigmoid()[..., None]  # a tree that makes no anatomical sense should count for less
        nodes, valid = self.marge.convolve(graphs)
        vessels = self.marge.attention(patient[:, None], nodes, valid) * trust[..., None]
        anatomy = self.recvd.anatomy(embedding)
        logits = self.join(patient, vessels, anatomy, summary * trust)
        with torch.no_grad():
            # Leave each segment out of the summary in turn, and see how far the logit falls.
            weight = attention[:, 0].sum(-1, keepdim=True)
            others = (summary[:, :1] - weight * segments[:, 0]) / (1 - weight).clamp(min=1e-3)
            same = vessels[:, :1, -1:].expand(-1, others.shape[1], -1, -1)
            rise = logits[:, :1, -1:].float() - self.join(patient[:, -1:], same, anatomy, others * trust).float()
            # Attention alone settles it where no segment raises the risk.
            scores = attention[:, 0] * (rise.relu() / weight.clamp(min=1e-6) + 1e-3)
        eye = EyeFeatures(nodes[:, 0], valid[:, 0], trust, anatomy, (summary * trust)[:, 0])
        return HeadOutput(logits, attention, scores / scores.sum((1, 2), keepdim=True), confidence[:, 0], eye)
