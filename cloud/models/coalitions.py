"""Computes the risk for each subset of a patient's values, with and without the eye. This module needs torch.

Shapley values need up to 2,048 such risks for one answer. The eye is read once, and only the last layers are repeated.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from .head import EyeFeatures, RiskHead
from .vessels import MargeNet

_PATIENT, _VESSELS, _ = MargeNet.WIDTHS


def eye_term(head: RiskHead, eye: EyeFeatures, patient: Tensor) -> Tensor:
    """Return what the eye adds to the head's hidden layer, for each embedded clinical vector."""
    weight = head.risk.get_parameter("0.weight")
    vessel_weight = weight[:, _PATIENT : _PATIENT + _VESSELS]
    other_weight = weight[:, _PATIENT + _VESSELS :]
    attention = head.marge.attention
    # The attention's output layer and the hidden layer are both linear, so one product does for the two.
    projection = (vessel_weight @ attention.out.weight).T * eye.trust
    offset = linear(attention.out.bias[None], vessel_weight) * eye.trust
    other_terms = linear(torch.cat([head.marge.picture(eye.anatomy), eye.summary], -1), other_weight)
    return attention.attend(patient, eye.nodes, eye.valid) @ projection + (offset + other_terms[:, None])


class CoalitionRisks(nn.Module):
    """Computes the coalitions' risks. An average eye replaces a missing one, as the network never trains without.

    The clinical values steer the attention over the vessels, so the average eye's term depends on them too.
    That term is fitted to the validation eyes after training.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.average_eye = nn.Linear(_PATIENT, hidden)

    def forward(self, head: RiskHead, eye: EyeFeatures, coalitions: Tensor) -> Tensor:
        """Return the risks by eye, then with the average eye and with its own, and then by clinical vector."""
        patient = head.marge.clinical(coalitions)
        weight = head.risk.get_parameter("0.weight")[:, :_PATIENT]
        bias = head.risk.get_parameter("0.bias")
        with_average_eye = linear(patient, weight + self.average_eye.weight, bias + self.average_eye.bias)
        with_own_eye = linear(patient, weight, bias) + eye_term(head, eye, patient)
        logits = [head.risk[-1](silu(hidden))[..., 0] for hidden in (with_average_eye, with_own_eye)]
        return torch.stack(logits, 1).float().sigmoid()
