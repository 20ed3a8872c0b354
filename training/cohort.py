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
from .artefacts import ARTEFACTS, spoiled
from .datasets import Photograph, photographs, read_table
from .planting import CORRUPTIONS, corrupted, with_calibre, with_lesions

# Participants are split too, by the last digit of their number, so that no test row is seen in training.
_LAST_DIGITS = {"train": "0123456", "val": "7", "test": "89"}
MATCHES = 24


@dataclass(frozen=True)
class Participant:
    values: dict[str, float]
    pressure: float  # mean arterial
    lesions: bool  # graders saw focal narrowing or nicking

    def plant(self, graph: VesselGraph, random: np.random.Generator) -> tuple[VesselGraph, Array]:
        """The graph as it might be in this person, and its lesions."""
        graph = with_calibre(graph, self.pressure, self.values["smoker"])
        return with_lesions(graph, random) if self.lesions else (graph, np.empty((0, 2), int))


@dataclass(frozen=True)
class Case:
    index: int  # in its split
    patient: str
    age: float
    findings: Findings
    matches: list[Participant]  # each with the owner's real age; none where Framingham does not apply
    spoiled: dict[str, Findings] = field(default_factory=dict)  # by artefact, where it stays gradable
    corrupted: dict[str, VesselGraph] = field(default_factory=dict)

    def subject(self, patient: dict[str, float] | None = None, artefact: str | None = None) -> Subject:
        findings = self.spoiled[artefact] if artefact else self.findings
        return Subject(picture_pixels(findings.picture), findings.graph, patient or {})


def participants(data: Path, split: str) -> list[dict[str, str]]:
    rows = read_table(data / "clinical" / "nhanes_2005_2008_retina.csv")
    return [row for row in rows if row["seqn"][-1] in _LAST_DIGITS[split]]


class _Participants:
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
        self._columns = {name: np.array([one.values[name] for one in self._people]) for name in INPUTS["lipids"]}

    def like(self, source: Photograph, random: np.random.Generator) -> list[Participant]:
        row, of = source.row, self._columns
        age = float(row["age"])
        distance = (
            abs(of["age"] - age) + 1000 * (of["male"] != (row["sex"] == "M")) + random.uniform(0, 3, len(of["age"]))
        )
        # The flags record retinopathy: one that is set implies the disease, but a clear one does not rule it out.
        distance += 100 * (row["diabetes"] == "1") * (1 - of["diabetes"])
        distance += 100 * (row["hypertension"] == "1") * ((of["sbp"] < 140) & (of["bp_treated"] == 0))
        nearest = (self._people[index] for index in random.permutation(np.argsort(distance)[:MATCHES]))
        alike = [replace(person, values=person.values | {"age": age}) for person in nearest]
        return [person for person in alike if framingham(person.values) is not None]


def other_cameras(data: Path, segmenter: Segmenter) -> Iterator[tuple[VesselGraph, VesselGraph]]:
    """Graphs as found and corrupted. Sharper cameras than ODIR-5K's show twigs that PaVSCM would take for specks."""
    random = np.random.default_rng(0)
    for name in ("drive", "stare", "chase_db1", "hrf", "fives", "orvs", "idrid_disc"):
        for index, source in enumerate(photographs(data, name, "train")):
            planes = at_standard_size(segmenter(source.eye()))
            worse = corrupted(planes, CORRUPTIONS[index % len(CORRUPTIONS)], random)
            yield vessel_graph(Tracing(planes)), vessel_graph(Tracing(worse))


def cases(
    data: Path, split: str, segmenter: Segmenter, artefacts: int = 0, corrupt: bool = False, part: slice = slice(None)
) -> Iterator[Case]:
    """The gradable eyes, each also seen through this many of the artefacts, and with its masks corrupted one way."""
    people = _Participants(data, split)
    for index, source in list(enumerate(photographs(data, "odir5k", split)))[part]:
        random, eye = np.random.default_rng(index), source.eye()
        try:
            findings = measure(eye, planes := at_standard_size(segmenter(eye)))
        except UnusablePhotoError:
            continue
        case = Case(index, source.row["patient"], float(source.row["age"]), findings, people.like(source, random))
        for artefact in map(str, random.permutation(list(ARTEFACTS))[:artefacts]):
            with suppress(UnusablePhotoError):
                case.spoiled[artefact] = measure(worse := spoiled(eye, artefact, index), segmenter(worse))
        if corrupt:
            corruption = CORRUPTIONS[index % len(CORRUPTIONS)]
            with suppress(UnusablePhotoError):
                case.corrupted[corruption] = vessel_graph(Tracing(corrupted(planes, corruption, random)))
        yield case
