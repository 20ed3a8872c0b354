"""Exports a risk assessment as a FHIR R4 RiskAssessment resource."""

import datetime
from collections.abc import Mapping
from typing import Any

from ..cloud.models.framingham import category
from ..proto import wire_pb2 as wire
from .wording import (
    EYE_TELLS_LITTLE,
    INTERVAL_MEANING,
    NO_RETINOPATHY,
    describe,
    given_values,
    largest_first,
    what_was_used,
)

_LIKELIHOODS = {"low": "low", "intermediate": "moderate", "high": "high"}
_LIKELIHOOD_SYSTEM = "http://terminology.hl7.org/CodeSystem/risk-probability"
# A prediction may have a probability or a range, but not both, so the interval is an extension.
_INTERVAL_EXTENSION = "urn:opticnerve:fhir:risk-interval-90"


def _percentage(risk: float) -> float:
    """Return a risk as a percentage, which is FHIR's unit of probability."""
    return round(100 * risk, 2)


def _prediction(risk: float, band: str, rationale: str, today: datetime.date) -> dict[str, Any]:
    prediction = {
        "outcome": {"text": "Cardiovascular disease"},
        "probabilityDecimal": _percentage(risk),
        "whenPeriod": {"start": str(today), "end": str(today + datetime.timedelta(days=3652))},
        "rationale": rationale,
    }
    if band:
        prediction["qualitativeRisk"] = {"coding": [{"system": _LIKELIHOOD_SYSTEM, "code": _LIKELIHOODS[band]}]}
    return prediction


def _interval(answer: wire.Assessment) -> dict[str, Any]:
    unit = {"unit": "%", "system": "http://unitsofmeasure.org", "code": "%"}
    low = {"value": _percentage(answer.risk_low), **unit}
    high = {"value": _percentage(answer.risk_high), **unit}
    return {"url": _INTERVAL_EXTENSION, "valueRange": {"low": low, "high": high}}


def _predictions(patient: Mapping[str, float], answer: wire.Assessment, today: datetime.date) -> list[dict[str, Any]]:
    source = "From the eye and the clinical data given" if patient else "From the eye, as no clinical data was given"
    overall = _prediction(answer.risk, answer.category, source, today)
    if answer.HasField("risk_low"):
        overall["extension"] = [_interval(answer)]
    predictions = [overall, _prediction(answer.retina_risk, "", "From the eye alone", today)]
    if answer.HasField("framingham"):
        equation = f"Framingham 2008, {answer.framingham_model} model"
        predictions.append(_prediction(answer.framingham, category(answer.framingham), equation, today))
    return predictions


def _notes(patient: Mapping[str, float], answer: wire.Assessment) -> list[str]:
    notes = ["Research use, not a medical device.", what_was_used(patient)]
    if answer.HasField("risk_low"):
        notes.append(f"The 90% interval is {answer.risk_low:.1%} to {answer.risk_high:.1%}. {INTERVAL_MEANING}")
    if answer.contributions:
        shares = (
            f"{describe(name, patient)} {100 * answer.contributions[name]:+.2f}"
            for name in largest_first(answer.contributions)
        )
        notes.append(
            f"From a baseline of {answer.baseline_risk:.2%}, each input adds its Shapley value, "
            f"in percentage points: {'; '.join(shares)}."
        )
    return [*notes, EYE_TELLS_LITTLE, NO_RETINOPATHY]


def risk_assessment(image: str, patient: Mapping[str, float], answer: wire.Assessment) -> dict[str, Any]:
    """Return the resource. Its subject is identified only by the image's name. `patient` holds the model's inputs."""
    now = datetime.datetime.now(datetime.UTC)
    return {
        "resourceType": "RiskAssessment",
        "status": "preliminary",
        "subject": {"type": "Patient", "display": f"The patient in {image}"},
        "occurrenceDateTime": now.isoformat(timespec="seconds"),
        "method": {"text": "opticnerve cardiovascular-risk model"},
        "basis": [{"display": used} for used in (image, *given_values(patient))],
        "prediction": _predictions(patient, answer, now.date()),
        "note": [{"text": note} for note in _notes(patient, answer)],
    }
