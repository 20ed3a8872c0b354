"""The text about a risk's inputs and limits, which the page, the table and the FHIR file share."""

from collections.abc import Mapping

from ..cloud.models.framingham import AGES
from ..cloud.models.shapley import EYE

# A measurement has a format string. A flag has a pair of labels, for 0 and for 1.
_VALUE_LABELS: dict[str, str | tuple[str, str]] = {
    "male": ("woman", "man"),
    "age": "age {:g} years",
    "smoker": ("non-smoker", "smoker"),
    "diabetes": ("not diabetic", "diabetic"),
    "sbp": "systolic pressure {:g} mmHg",
    "bp_treated": ("not treated for hypertension", "treated for hypertension"),
    "total_chol": "cholesterol {:g} mg/dL",
    "hdl": "HDL {:g} mg/dL",
    "bmi": "BMI {:g}",
    "hba1c": "HbA1c {:g}%",
}
_FIELD_NAMES = {
    "male": "sex",
    "age": "age",
    "smoker": "smoking",
    "diabetes": "diabetes",
    "sbp": "systolic pressure",
    "bp_treated": "treatment for hypertension",
    "total_chol": "cholesterol",
    "hdl": "HDL",
    "bmi": "BMI",
    "hba1c": "HbA1c",
}
_MAX_DRIVERS = 3

EYE_AUC = 0.56  # of the shipped model, by `evaluate risk`; a test holds it to that
EYE_TELLS_LITTLE = (
    f"The eye alone tells little: in testing, it told high risks from lower ones with an AUC of {EYE_AUC}, "
    "where 0.5 is chance."
)
NO_RETINOPATHY = "Diabetic retinopathy was not assessed, and nor was any other disease of the eye."
INTERVAL_MEANING = (
    "For nine in ten patients with these values given, the interval holds the risk that the Framingham equation "
    "gives from all of its inputs. It does not include the error of that equation."
)


def describe(name: str, patient: Mapping[str, float]) -> str:
    """Return one input in words, such as "systolic pressure 140 mmHg"."""
    if name == EYE:
        return "the eye"
    label = _VALUE_LABELS[name]
    if isinstance(label, str):
        return label.format(patient[name])
    if_clear, if_set = label
    return if_set if int(patient[name]) else if_clear


def given_values(patient: Mapping[str, float]) -> list[str]:
    """Return each of the patient's values in words."""
    return [describe(name, patient) for name in _VALUE_LABELS if name in patient]


def what_was_used(patient: Mapping[str, float]) -> str:
    """Return sentences that say which inputs the risk is based on, and which were missing."""
    given = given_values(patient)
    if not given:
        return "No clinical data was given, so the risk is from the eye alone, and has no category."
    sentences = [f"The risk is from the photograph and these values: {', '.join(given)}."]
    if missing := [label for name, label in _FIELD_NAMES.items() if name not in patient]:
        sentences.append(f"These were not given: {', '.join(missing)}.")
    if "age" in patient and int(patient["age"]) not in AGES:
        sentences.append(
            f"The model learnt from ages {AGES[0]} to {AGES[-1]}, and only extrapolates to this one, "
            "so no interval is given."
        )
    return " ".join(sentences)


def largest_first(contributions: Mapping[str, float]) -> list[str]:
    """Return the inputs' names, ordered by the magnitude of their contributions."""
    return sorted(contributions, key=lambda name: (-abs(contributions[name]), name))


def drivers(contributions: Mapping[str, float]) -> str | None:
    """Return the inputs that moved the risk most, either way, as the patients table names its columns."""
    columns = ["sex" if name == "male" else name for name in largest_first(contributions)]
    return ", ".join(columns[:_MAX_DRIVERS]) or None
