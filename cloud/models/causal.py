"""CAPT-DR's structural causal layer.

Each cause acts on microvascular instability and on retinopathy, instability acts on retinopathy, and age and sex are
adjusted for. Instability is linear in its causes, and retinopathy's logit is linear in all of its own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import expit, logit

ADJUSTED = ("age", "male")
USUAL = {"hba1c": 5.5, "diabetes_years": 0.0, "sbp": 120.0, "total_chol": 200.0}  # the causes
_REACH = {"hba1c": (2, 6.5), "sbp": (20, 120), "total_chol": (50, 160)}  # how far care can lower each, and to what
_SUREST = 1e-4


class Effect(NamedTuple):
    """Differences in risk, which add up."""

    cause: str
    usual: float
    direct: float
    indirect: float
    total: float


class Intervention(NamedTuple):
    values: dict[str, float]
    risk: float
    change: float


def _shifted(risk: float, by: float) -> float:
    """Whatever else brought this patient to this risk stays as it is."""
    return risk + float(expit((start := logit(min(max(risk, _SUREST), 1 - _SUREST))) + by) - expit(start))


@dataclass(frozen=True)
class CausalLayer:
    on_instability: Mapping[str, float]  # for a unit of each cause
    on_retinopathy: Mapping[str, float]  # likewise, and of "instability"

    def mediated(self, cause: str) -> float:
        return self.on_instability[cause] * self.on_retinopathy["instability"]

    def total(self, cause: str) -> float:
        return self.on_retinopathy[cause] + self.mediated(cause)

    def do(self, patient: Mapping[str, float], risk: float, values: Mapping[str, float]) -> Intervention:
        """The risk of a patient who now has `risk`, had these causes been set so."""
        after = _shifted(risk, sum(self.total(cause) * (value - patient[cause]) for cause, value in values.items()))
        return Intervention(dict(values), after := min(max(after, 0), 1), after - risk)

    def effects(self, patient: Mapping[str, float], risk: float) -> Iterator[Effect]:
        """Natural effects: the direct one leaves instability as it would be at the usual value."""
        for cause in filter(patient.__contains__, USUAL):
            excess = patient[cause] - USUAL[cause]
            usual, direct = (_shifted(risk, -slope * excess) for slope in (self.total(cause), self.mediated(cause)))
            yield Effect(cause, USUAL[cause], direct - usual, risk - direct, risk - usual)

    def feasible(self, patient: Mapping[str, float], risk: float) -> list[Intervention]:
        """Of one cause each. Those that lower the risk, the best first."""
        options = (
            self.do(patient, risk, {cause: max(patient[cause] - most, floor)})
            for cause, (most, floor) in _REACH.items()
            if patient.get(cause, 0) > floor
        )
        return sorted((option for option in options if option.change < 0), key=lambda option: option.change)
