"""Invented patients, with values in the ranges usual for adults at screening."""

import random


def synthetic_patient(seed: str) -> dict[str, float]:
    draw = random.Random(seed)
    age, diabetes = draw.randint(40, 74), draw.random() < 0.17
    patient: dict[str, float] = {
        "age": age,
        "male": draw.random() < 0.5,
        "sbp": round((100 + 0.47 * age) * draw.lognormvariate(0, 0.13)),
        "bp_treated": draw.random() < age / 100 - 0.25,
        "total_chol": round(200 * draw.lognormvariate(0, 0.19)),
        "hdl": round(51 * draw.lognormvariate(0, 0.28)),
        "bmi": round(28.5 * draw.lognormvariate(0, 0.19), 1),
        "smoker": draw.random() < 0.2,
        "diabetes": diabetes,
        "hba1c": round(7.2 * draw.lognormvariate(0, 0.17) if diabetes else draw.gauss(5.5, 0.35), 1),
    }
    return patient | {"diabetes_years": draw.randint(1, 25) * diabetes}
