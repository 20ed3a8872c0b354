"""Generates synthetic patients, with values in the ranges that are usual for adults at screening."""

import random


def synthetic_patient(seed: str) -> dict[str, float]:
    """Return a patient's clinical values, which are the same for the same seed."""
    rng = random.Random(seed)
    age = rng.randint(40, 74)
    diabetes = rng.random() < 0.17
    patient: dict[str, float] = {
        "age": age,
        "male": rng.random() < 0.5,
        "sbp": round((100 + 0.47 * age) * rng.lognormvariate(0, 0.13)),
        "bp_treated": rng.random() < age / 100 - 0.25,
        "total_chol": round(200 * rng.lognormvariate(0, 0.19)),
        "hdl": round(51 * rng.lognormvariate(0, 0.28)),
        "bmi": round(28.5 * rng.lognormvariate(0, 0.19), 1),
        "smoker": rng.random() < 0.2,
        "diabetes": diabetes,
        "hba1c": round(7.2 * rng.lognormvariate(0, 0.17) if diabetes else rng.gauss(5.5, 0.35), 1),
    }
    patient["diabetes_years"] = rng.randint(1, 25) if diabetes else 0
    return patient
