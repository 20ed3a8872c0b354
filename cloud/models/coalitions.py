"""The risk that the network gives for each subset of a patient's values, with and without the eye. Needs torch.

Shapley values need up to 2,048 such risks for one answer. The eye is read once, and only the last layers are repeated.
"""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from .vessels import MargeNet

if TYPE_CHECKING:
    from .network import RiskHead

_PATIENT, _VESSELS, _ = MargeNet.WIDTHS


class EyeFeatures(NamedTuple):
    """All that the head takes from an eye, whoever the patient is."""

    nodes: Tensor  # by eye, node and feature
    real: Tensor  # 1 for a node, and 0 for padding
    trust: Tensor  # PaVSCM's weight on the vessels' evidence
    anatomy: Tensor
    summary: Tensor  # HVAAT's, already weighted by the trust


def eye_term(head: "RiskHead", eye: EyeFeatures, patient: Tensor) -> Tensor:
    """Return what the eye adds to the head's hidden layer, for each embedded clinical vector."""
    weight = head.risk.get_parameter("0.weight")
    of_vessels = weight[:, _PATIENT : _PATIENT + _VESSELS]
    of_the_rest = weight[:, _PATIENT + _VESSELS :]
    attention = head.marge.attention
    # The attention's output layer and the hidden layer are both linear, so one product does for the two.
    projection = (of_vessels @ attention.out.weight).T * eye.trust
    offset = linear(attention.out.bias[None], of_vessels) * eye.trust
    the_rest = linear(torch.cat([head.marge.picture(eye.anatomy), eye.summary], -1), of_the_rest)
    return attention.attend(patient, eye.nodes, eye.real) @ projection + (offset + the_rest[:, None])


class CoalitionRisks(nn.Module):
    """The network learnt to do without any clinical value, but never without an eye. So an average eye stands in.

    The clinical values steer the attention over the vessels, so the average eye's term depends on them too.
    It is fitted to the validation eyes after training.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.average_eye = nn.Linear(_PATIENT, hidden)

    def forward(self, head: "RiskHead", eye: EyeFeatures, coalitions: Tensor) -> Tensor:
        """Return the risks by eye, then with the average eye and with its own, and then by clinical vector."""
        patient = head.marge.clinical(coalitions)
        weight = head.risk.get_parameter("0.weight")[:, :_PATIENT]
        bias = head.risk.get_parameter("0.bias")
        with_average_eye = linear(patient, weight + self.average_eye.weight, bias + self.average_eye.bias)
        with_own_eye = linear(patient, weight, bias) + eye_term(head, eye, patient)
        logits = [head.risk[-1](silu(hidden))[..., 0] for hidden in (with_average_eye, with_own_eye)]
        return torch.stack(logits, 1).float().sigmoid()
