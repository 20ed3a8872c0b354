"""A 90% prediction interval for the risk that the Framingham equation would give if every value were known.

It is a split conformal interval (Lei et al., 2018) for each pattern of missing values, symmetric on the complementary
log-log scale. On that scale the equation is a sum of a term for each value, so a missing value adds a steady error.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from ...retina.photo import Array
from .features import CLINICAL
from .framingham import AGES, INPUTS, framingham

COVERAGE = 0.9
METADATA_KEY = "calibration"  # in the ONNX file, so that it is signed, installed and rolled back with the weights
_MIN_RISK = 1e-6


def cloglog(risk: Array | float) -> Array:
    """Return the complementary log-log of a risk."""
    scaled: Array = np.log(-np.log1p(-np.clip(risk, _MIN_RISK, 1 - _MIN_RISK)))
    return scaled


def _inverse_cloglog(scaled: Array) -> Array:
    risk: Array = -np.expm1(-np.exp(scaled))
    return risk


def pattern_of(given: Collection[str]) -> int:
    """Return a number that has a bit set for each of CLINICAL that was given."""
    return sum(1 << bit for bit, name in enumerate(CLINICAL) if name in given)


_EQUATION_INPUTS = pattern_of(INPUTS["lipids"])


@dataclass(frozen=True)
class Calibration:
    """The fitted intervals. At a scaled risk x, an interval reaches `half_width * exp(slope * x)` to each side."""

    half_widths: list[float]  # by pattern
    slopes: list[float]  # by pattern
    lowest_risk: float  # the range of risks of which the validation split had enough
    highest_risk: float
    fingerprint: list[float]  # the answers to the probe of the network that was calibrated

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def bounds(self, risks: Array, patterns: Array, exact: float | None) -> tuple[Array, Array]:
        """Return the intervals of one patient's risks, each from its own pattern of values.

        `exact` is what the lipid equation gives for the patient, if it applies.
        """
        within_range = risks.clip(self.lowest_risk, self.highest_risk)
        half_widths = np.array([self.half_widths[pattern] for pattern in patterns])
        slopes = np.array([self.slopes[pattern] for pattern in patterns])
        margin = half_widths * np.exp(slopes * cloglog(within_range))
        must_contain = risks
        if exact is not None:
            # The network's error at extreme risks was not measured, but with these values the truth is known.
            known = (patterns & _EQUATION_INPUTS) == _EQUATION_INPUTS
            must_contain = np.where(known & (risks != within_range), exact, risks)
        low = np.minimum.reduce([_inverse_cloglog(cloglog(risks) - margin), risks, must_contain])
        high = np.maximum.reduce([_inverse_cloglog(cloglog(risks) + margin), risks, must_contain])
        return low, high

    def interval(self, risk: float, patient: Mapping[str, float]) -> tuple[float, float] | None:
        """Return the lowest and highest risk, or None at an age that the equation, and so the calibration, lacks."""
        if "age" in patient and int(patient["age"]) not in AGES:
            return None
        (low,), (high,) = self.bounds(np.array([risk]), np.array([pattern_of(patient)]), framingham(patient))
        return float(low), float(high)
