"""Fits CAPT-DR's causal layer to NHANES, where graded nicking and focal narrowing stand in for instability."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

from ..cloud.models.causal import CONFOUNDERS, REFERENCE_VALUES, CausalLayer
from ..retina.photo import Array
from .cohort import participants

People = Mapping[str, Array]  # columns: the causes, those adjusted for, "instability" and "retinopathy"
EDGES = [
    *((cause, effect) for cause in REFERENCE_VALUES for effect in ("instability", "retinopathy")),
    ("instability", "retinopathy"),
]


def people(data: Path, split: str) -> People:
    """Return the columns of the NHANES participants in a split who have every value that the causal layer needs."""
    needed = (*REFERENCE_VALUES, *CONFOUNDERS, "av_nicking", "focal_narrowing", "retinopathy_grade")
    rows = []
    for row in participants(data, split):
        known = dict(row)
        if row["diabetes"] == "0":
            known["diabetes_years"] = "0"
        if all(known[name] for name in needed):
            rows.append([float(known[name]) for name in needed])
    *columns, nicking, narrowing, grade = np.array(rows).T
    return dict(zip(needed, columns, strict=False)) | {
        "instability": (nicking + narrowing) / 4,
        "retinopathy": grade > 0,
    }


def fit(columns: People, without: Collection[tuple[str, str]] = ()) -> CausalLayer:
    """Fit the causal layer. `without` takes edges out of the graph, to see how much the others depend on them."""

    def slopes(regression: LinearRegression | LogisticRegression, effect: str, *others: str) -> dict[str, float]:
        parents = [name for name in (*REFERENCE_VALUES, *CONFOUNDERS, *others) if (name, effect) not in without]
        table = np.column_stack([columns[name] for name in parents])
        standardised = (table - table.mean(0)) / table.std(0)
        coefficients = regression.fit(standardised, columns[effect]).coef_.ravel() / table.std(0)
        return dict.fromkeys((*REFERENCE_VALUES, *others), 0.0) | dict(zip(parents, coefficients.tolist(), strict=True))

    logistic = LogisticRegression(C=1e6, solver="newton-cholesky")
    return CausalLayer(slopes(LinearRegression(), "instability"), slopes(logistic, "retinopathy", "instability"))


def simulate(count: int, truth: CausalLayer, seed: int) -> People:
    """Return simulated people who follow `truth`, and whose causes are confounded by age and sex."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(40, 80, count)
    male = rng.integers(2, size=count)
    spreads = {"hba1c": 1.2, "diabetes_years": 6, "sbp": 18, "total_chol": 40}
    drawn = {cause: spread * (rng.normal(size=count) + (age - 60) / 25 + male / 3) for cause, spread in spreads.items()}
    instability = sum(truth.on_instability[cause] * drawn[cause] for cause in REFERENCE_VALUES) + (age - 60) / 100
    drawn["instability"] = instability + rng.normal(0, 0.3, count)
    logits = sum(truth.on_retinopathy[cause] * column for cause, column in drawn.items()) + (age - 60) / 30 - male / 2
    columns = {cause: column + REFERENCE_VALUES.get(cause, 0) for cause, column in drawn.items()}
    return columns | {"age": age, "male": male, "retinopathy": logits - 1.5 + rng.logistic(size=count) > 0}
