"""A semi-synthetic cohort: real ODIR-5K eyes, each given the measurements of NHANES participants like its owner."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..cloud.models.features import CLINICAL, picture_pixels
from ..cloud.models.framingham import INPUTS, framingham
from ..cloud.models.risk import Subject
from ..retina.findings import Findings, measure
from ..retina.graph import VesselGraph, vessel_graph
from ..retina.photo import Array, UnusablePhotoError
from ..retina.segmenter import Segmenter, at_standard_size
from ..retina.tracing import Tracing
from .artefacts import ARTEFACTS, with_artefact
from .datasets import Photograph, photographs, read_table
from .planting import CORRUPTIONS, corrupted, with_calibre, with_lesions

# Participants are split too, by the last digit of their number, so that no test row is seen in training.
_LAST_DIGITS = {"train": "0123456", "val": "7", "test": "89"}
MATCHES = 24


@dataclass(frozen=True)
class Participant:
    """An NHANES participant, whose measurements are lent to an eye."""

    values: dict[str, float]
    pressure: float  # mean arterial
    lesions: bool  # graders saw focal narrowing or nicking

    def plant(self, graph: VesselGraph, rng: np.random.Generator) -> tuple[VesselGraph, Array]:
        """Return the graph as it might be in this person, and the lesions that were planted in it."""
        graph = with_calibre(graph, self.pressure, self.values["smoker"])
        if self.lesions:
            return with_lesions(graph, rng)
        return graph, np.empty((0, 2), int)


@dataclass(frozen=True)
class Case:
    """One gradable eye, with its matched participants and its augmented versions."""

    index: int  # in its split
    patient: str
    age: float
    findings: Findings
    matches: list[Participant]  # each with the owner's real age; none where Framingham does not apply
    degraded: dict[str, Findings] = field(default_factory=dict)  # by artefact, where it stays gradable
    corrupted: dict[str, VesselGraph] = field(default_factory=dict)

    def subject(self, patient: dict[str, float] | None = None, artefact: str | None = None) -> Subject:
        """Return the risk model's input for this eye, as it is or with an artefact."""
        findings = self.degraded[artefact] if artefact else self.findings
        return Subject(picture_pixels(findings.picture), findings.graph, patient or {})


def participants(data: Path, split: str) -> list[dict[str, str]]:
    """Return the rows of the NHANES table that belong to a split."""
    rows = read_table(data / "clinical" / "nhanes_2005_2008_retina.csv")
    return [row for row in rows if row["seqn"][-1] in _LAST_DIGITS[split]]


class _ParticipantPool:
    def __init__(self, data: Path, split: str) -> None:
        self._people = [
            Participant(
                {name: float(row[name]) for name in CLINICAL if row[name]},
                (float(row["sbp"]) + 2 * float(row["dbp"])) / 3,
                not {row["focal_narrowing"], row["av_nicking"]}.isdisjoint("12"),
            )
            for row in participants(data, split)
            if row["prior_cvd"] == "0"
            if all(row[name] for name in (*INPUTS["lipids"], "dbp"))
        ]
        self._columns = {name: np.array([person.values[name] for person in self._people]) for name in INPUTS["lipids"]}

    def matches_for(self, source: Photograph, rng: np.random.Generator) -> list[Participant]:
        """Return the MATCHES participants most like a photograph's owner, or none where Framingham does not apply."""
        row = source.row
        columns = self._columns
        age = float(row["age"])
        other_sex = columns["male"] != (row["sex"] == "M")
        distance = abs(columns["age"] - age) + 1000 * other_sex + rng.uniform(0, 3, len(self._people))
        # The flags record retinopathy: one that is set implies the disease, but a clear one does not rule it out.
        if row["diabetes"] == "1":
            distance += 100 * (1 - columns["diabetes"])
        if row["hypertension"] == "1":
            distance += 100 * ((columns["sbp"] < 140) & (columns["bp_treated"] == 0))
        nearest = (self._people[index] for index in rng.permutation(np.argsort(distance)[:MATCHES]))
        matches = [replace(person, values=person.values | {"age": age}) for person in nearest]
        return [person for person in matches if framingham(person.values) is not None]


def other_cameras(data: Path, segmenter: Segmenter) -> Iterator[tuple[VesselGraph, VesselGraph]]:
    """Yield pairs of an intact and a corrupted graph from the other data sets.

    Sharper cameras than ODIR-5K's show fine vessels, which PaVSCM would otherwise take for specks.
    """
    rng = np.random.default_rng(0)
    for name in ("drive", "stare", "chase_db1", "hrf", "fives", "orvs", "idrid_disc"):
        for index, source in enumerate(photographs(data, name, "train")):
            probabilities = at_standard_size(segmenter(source.eye()))
            damaged = corrupted(probabilities, CORRUPTIONS[index % len(CORRUPTIONS)], rng)
            yield vessel_graph(Tracing(probabilities)), vessel_graph(Tracing(damaged))


def cases(
    data: Path, split: str, segmenter: Segmenter, artefacts: int = 0, corrupt: bool = False, part: slice = slice(None)
) -> Iterator[Case]:
    """Yield a split's gradable eyes, each with this number of artefacts, and if `corrupt` with one corruption."""
    pool = _ParticipantPool(data, split)
    for index, source in list(enumerate(photographs(data, "odir5k", split)))[part]:
        rng = np.random.default_rng(index)
        eye = source.eye()
        probabilities = at_standard_size(segmenter(eye))
        try:
            findings = measure(eye, probabilities)
        except UnusablePhotoError:
            continue
        case = Case(index, source.row["patient"], float(source.row["age"]), findings, pool.matches_for(source, rng))
        for artefact in map(str, rng.permutation(list(ARTEFACTS))[:artefacts]):
            with suppress(UnusablePhotoError):
                degraded_eye = with_artefact(eye, artefact, index)
                case.degraded[artefact] = measure(degraded_eye, segmenter(degraded_eye))
        if corrupt:
            corruption = CORRUPTIONS[index % len(CORRUPTIONS)]
            with suppress(UnusablePhotoError):
                case.corrupted[corruption] = vessel_graph(Tracing(corrupted(probabilities, corruption, rng)))
        yield case
