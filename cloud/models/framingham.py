"""Ten-year general cardiovascular risk by the Framingham equations (D'Agostino et al., Circulation 117:743, 2008)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

AGES = range(30, 75)  # those that the equations were fitted to
HIGH_RISK = 0.2
_COMMON = ("age", "male", "sbp", "bp_treated", "smoker", "diabetes")
INPUTS = {"lipids": (*_COMMON, "total_chol", "hdl"), "bmi": (*_COMMON, "bmi")}  # the better model first


class _Terms(NamedTuple):
    logarithms: dict[str, float]
    sbp: tuple[float, float]  # the coefficients without and with treatment for hypertension
    smoker: float
    diabetes: float
    mean: float
    survival: float


_WOMEN = {
    "lipids": _Terms(
        {"age": 2.32888, "total_chol": 1.20904, "hdl": -0.70833}, (2.76157, 2.82263), 0.52873, 0.69154, 26.1931, 0.95012
    ),
    "bmi": _Terms({"age": 2.72107, "bmi": 0.51125}, (2.81291, 2.88267), 0.61868, 0.77763, 26.0145, 0.94833),
}
_MEN = {
    "lipids": _Terms(
        {"age": 3.06117, "total_chol": 1.12370, "hdl": -0.93263}, (1.93303, 1.99881), 0.65451, 0.57367, 23.9802, 0.88936
    ),
    "bmi": _Terms({"age": 3.11296, "bmi": 0.79277}, (1.85508, 1.92672), 0.70953, 0.53160, 23.9388, 0.88431),
}


def framingham_model(patient: Mapping[str, float]) -> str | None:
    """Return the name of the best equation that applies, or None if inputs are missing or the age is outside AGES."""
    if int(patient.get("age", 0)) not in AGES:
        return None
    for model, inputs in INPUTS.items():
        if all(name in patient for name in inputs):
            return model
    return None


def framingham(patient: Mapping[str, float]) -> float | None:
    """Return the ten-year risk, or None if no equation applies."""
    model = framingham_model(patient)
    if model is None:
        return None
    terms = _MEN[model] if patient["male"] else _WOMEN[model]
    untreated, treated = terms.sbp
    sbp_coefficient = treated if patient["bp_treated"] else untreated
    total = (
        sum(weight * math.log(patient[name]) for name, weight in terms.logarithms.items())
        + sbp_coefficient * math.log(patient["sbp"])
        + terms.smoker * patient["smoker"]
        + terms.diabetes * patient["diabetes"]
    )
    return 1 - math.pow(terms.survival, math.exp(total - terms.mean))


def category(risk: float) -> str:
    """Return the clinical category of a ten-year risk."""
    if risk >= HIGH_RISK:
        return "high"
    if risk >= HIGH_RISK / 2:
        return "intermediate"
    return "low"
