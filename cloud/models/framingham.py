"""Ten-year general cardiovascular risk by the Framingham lipid model (D'Agostino et al., Circulation 117:743, 2008)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

INPUTS = ("age", "male", "total_chol", "hdl", "sbp", "bp_treated", "smoker", "diabetes")


class _Terms(NamedTuple):
    age: float
    total_chol: float
    hdl: float
    sbp_untreated: float
    sbp_treated: float
    smoker: float
    diabetes: float
    mean: float
    survival: float


_WOMEN = _Terms(2.32888, 1.20904, -0.70833, 2.76157, 2.82263, 0.52873, 0.69154, 26.1931, 0.95012)
_MEN = _Terms(3.06117, 1.12370, -0.93263, 1.93303, 1.99881, 0.65451, 0.57367, 23.9802, 0.88936)


def framingham(patient: Mapping[str, float]) -> float | None:
    """None where an input is missing, or outside the ages that the equation was fitted to."""
    if any(name not in patient for name in INPUTS) or not 30 <= patient["age"] < 75:
        return None
    terms = _MEN if patient["male"] else _WOMEN
    total = (
        terms.age * math.log(patient["age"])
        + terms.total_chol * math.log(patient["total_chol"])
        + terms.hdl * math.log(patient["hdl"])
        + (terms.sbp_treated if patient["bp_treated"] else terms.sbp_untreated) * math.log(patient["sbp"])
        + terms.smoker * patient["smoker"]
        + terms.diabetes * patient["diabetes"]
    )
    return 1 - math.pow(terms.survival, math.exp(total - terms.mean))
