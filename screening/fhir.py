"""An assessment as a FHIR R4 RiskAssessment."""

import datetime
from typing import Any

from ..cloud.models.framingham import category
from ..proto import wire_pb2 as wire

_LIKELIHOODS = {"low": "low", "intermediate": "moderate", "high": "high"}
_LIKELIHOOD_SYSTEM = "http://terminology.hl7.org/CodeSystem/risk-probability"


def risk_assessment(image: str, answer: wire.Assessment) -> dict[str, Any]:
    """The subject is known only by the photograph's name."""
    now = datetime.datetime.now(datetime.UTC)
    decade = {"start": str(now.date()), "end": str(now.date() + datetime.timedelta(days=3652))}
    estimates = {"From the eye and the clinical data given": answer.risk, "From the eye alone": answer.retina_risk}
    if answer.HasField("framingham"):
        estimates[f"Framingham 2008, {answer.framingham_model} model"] = answer.framingham
    return {
        "resourceType": "RiskAssessment",
        "status": "preliminary",
        "subject": {"type": "Patient", "display": f"The patient in {image}"},
        "occurrenceDateTime": now.isoformat(timespec="seconds"),
        "method": {"text": "opticnerve cardiovascular-risk model"},
        "basis": [{"display": image}],
        "prediction": [
            {
                "outcome": {"text": "Cardiovascular disease"},
                "probabilityDecimal": round(100 * risk, 2),  # FHIR's is a percentage
                "qualitativeRisk": {"coding": [{"system": _LIKELIHOOD_SYSTEM, "code": _LIKELIHOODS[category(risk)]}]},
                "whenPeriod": decade,
                "rationale": source,
            }
            for source, risk in estimates.items()
        ],
        "note": [{"text": "Research use, not a medical device."}],
    }
