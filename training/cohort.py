"""A semi-synthetic cohort: real ODIR-5K eyes, each given the measurements of NHANES participants like its owner."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..cloud.models.features import CLINICAL
from ..cloud.models.framingham import INPUTS, framingham
from ..retina.findings import Findings, examine
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .datasets import photographs, read_table

# Participants are split too, by the last digit of their number, so that no test row is seen in training.
_LAST_DIGITS = {"train": "0123456", "val": "7", "test": "89"}
_MATCHES = 24


@dataclass(frozen=True)
class Case:
    patient: str
    findings: Findings
    age: float
    male: float
    matches: list[dict[str, float]]  # each with the owner's real age; none where Framingham does not apply


def _participants(data: Path, split: str) -> list[dict[str, float]]:
    rows = read_table(data / "clinical" / "nhanes_2005_2008_retina.csv")
    return [
        {name: float(row[name]) for name in CLINICAL if row[name]}
        for row in rows
        if row["seqn"][-1] in _LAST_DIGITS[split] and row["prior_cvd"] == "0" and all(row[name] for name in INPUTS)
    ]


def cohort(data: Path, split: str, segmenter: Segmenter) -> list[Case]:
    """Eyes in which no vessels are found are left out, as the cloud would turn them away."""
    random = np.random.default_rng(0)
    people = _participants(data, split)
    age, male, diabetes, sbp, treated = (
        np.array([person[name] for person in people]) for name in ("age", "male", "diabetes", "sbp", "bp_treated")
    )
    cases = []
    for source in photographs(data, "odir5k", split):
        try:
            findings = examine(source.read(), segmenter)
        except UnusablePhotoError:
            continue
        own_age, own_male = float(source.row["age"]), float(source.row["sex"] == "M")
        distance = abs(age - own_age) + 1000 * (male != own_male) + random.uniform(0, 3, len(people))
        # The flags record retinopathy: one that is set implies the disease, but a clear one does not rule it out.
        distance += 100 * (source.row["diabetes"] == "1") * (1 - diabetes)
        distance += 100 * (source.row["hypertension"] == "1") * ((sbp < 140) & (treated == 0))
        alike = [people[index] | {"age": own_age} for index in random.permutation(np.argsort(distance)[:_MATCHES])]
        matches = [person for person in alike if framingham(person) is not None]
        cases.append(Case(source.row["patient"], findings, own_age, own_male, matches))
    return cases
