"""What the page, the table and the FHIR file say of a risk's inputs and limits, so that all three say the same."""

from collections.abc import Mapping

from ..cloud.models.framingham import AGES
from ..cloud.models.shapley import EYE

# The words for a measurement, or for a flag that is 0 and 1.
_FIELDS: dict[str, str | tuple[str, str]] = {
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
_NAMES = {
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
_MOST_DRIVERS = 3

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
    words = _FIELDS[name]
    if isinstance(words, str):
        return words.format(patient[name])
    return words[int(patient[name])]


def given_values(patient: Mapping[str, float]) -> list[str]:
    return [describe(name, patient) for name in _FIELDS if name in patient]


def what_was_used(patient: Mapping[str, float]) -> str:
    given = given_values(patient)
    if not given:
        return "No clinical data was given, so the risk is from the eye alone, and has no category."
    sentences = [f"The risk is from the photograph and these values: {', '.join(given)}."]
    if missing := [words for name, words in _NAMES.items() if name not in patient]:
        sentences.append(f"These were not given: {', '.join(missing)}.")
    if "age" in patient and int(patient["age"]) not in AGES:
        sentences.append(
            f"The model learnt from ages {AGES[0]} to {AGES[-1]}, and only extrapolates to this one, "
            "so no interval is given."
        )
    return " ".join(sentences)


def largest_first(contributions: Mapping[str, float]) -> list[str]:
    return sorted(contributions, key=lambda name: (-abs(contributions[name]), name))


def drivers(contributions: Mapping[str, float]) -> str | None:
    """Return the inputs that moved the risk most, either way, as the patients table names its columns."""
    columns = ["sex" if name == "male" else name for name in largest_first(contributions)]
    return ", ".join(columns[:_MOST_DRIVERS]) or None
