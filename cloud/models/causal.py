"""CAPT-DR's structural causal layer.

Each cause acts on microvascular instability and on retinopathy, instability acts on retinopathy, and age and sex are
adjusted for. Instability is linear in its causes, and retinopathy's logit is linear in all of its own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import expit, logit

CONFOUNDERS = ("age", "male")
# These are the causes, each with the value against which its effect is measured.
REFERENCE_VALUES = {"hba1c": 5.5, "diabetes_years": 0.0, "sbp": 120.0, "total_chol": 200.0}
# Treatment can lower each of these by at most the first number, and not below the second.
_FEASIBLE_REDUCTIONS = {"hba1c": (2, 6.5), "sbp": (20, 120), "total_chol": (50, 160)}
_MIN_PROBABILITY = 1e-4


class Effect(NamedTuple):
    """One cause's effect, as differences in risk. The direct and indirect effects add up to the total."""

    cause: str
    usual: float
    direct: float
    indirect: float
    total: float


class Intervention(NamedTuple):
    """The values given to some causes, the risk that results, and its change from the present risk."""

    values: dict[str, float]
    risk: float
    change: float


def _shift_logit(risk: float, by: float) -> float:
    """Return the risk with its logit shifted by `by`, so that the patient's other factors stay as they are."""
    start = logit(min(max(risk, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY))
    return risk + float(expit(start + by) - expit(start))


@dataclass(frozen=True)
class CausalLayer:
    """The fitted coefficients of the causal graph."""

    on_instability: Mapping[str, float]  # the change in instability for a unit of each cause
    on_retinopathy: Mapping[str, float]  # the change in the logit for a unit of each cause, and of "instability"

    def mediated(self, cause: str) -> float:
        """Return the change in the logit, for a unit of the cause, that passes through instability."""
        return self.on_instability[cause] * self.on_retinopathy["instability"]

    def total(self, cause: str) -> float:
        """Return the whole change in the logit for a unit of the cause."""
        return self.on_retinopathy[cause] + self.mediated(cause)

    def do(self, patient: Mapping[str, float], risk: float, values: Mapping[str, float]) -> Intervention:
        """Apply the do-operator: set the causes to `values` for a patient whose present risk is `risk`."""
        after = _shift_logit(risk, sum(self.total(cause) * (value - patient[cause]) for cause, value in values.items()))
        after = min(max(after, 0), 1)
        return Intervention(dict(values), after, after - risk)

    def effects(self, patient: Mapping[str, float], risk: float) -> Iterator[Effect]:
        """Yield each given cause's natural effects. The direct one holds instability at its reference level."""
        for cause in REFERENCE_VALUES:
            if cause not in patient:
                continue
            excess = patient[cause] - REFERENCE_VALUES[cause]
            usual = _shift_logit(risk, -self.total(cause) * excess)
            direct = _shift_logit(risk, -self.mediated(cause) * excess)
            yield Effect(cause, REFERENCE_VALUES[cause], direct - usual, risk - direct, risk - usual)

    def feasible(self, patient: Mapping[str, float], risk: float) -> list[Intervention]:
        """Return the feasible interventions on one cause that lower the risk, the best first."""
        options = (
            self.do(patient, risk, {cause: max(patient[cause] - reduction, floor)})
            for cause, (reduction, floor) in _FEASIBLE_REDUCTIONS.items()
            if patient.get(cause, 0) > floor
        )
        return sorted((option for option in options if option.change < 0), key=lambda option: option.change)
