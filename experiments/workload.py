"""The models, photographs and ready-made payloads of a run. Loaded once, before the clock starts and nodes fork."""

import random
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..cloud.assessor import Assessor
from ..cloud.models.risk import RiskModel
from ..edge.images import built_in_photograph, built_in_variants, photographs_in
from ..edge.patient_table import Patient
from ..edge.patients import synthetic_patient
from ..edge.splits import submission_for
from ..proto import wire_pb2 as wire
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from ..screening.explanation import explain
from .scenario import Cameras, Scenario, members

POOL = 16
_BUILT_IN_VARIANTS = 8

Source = Callable[[], wire.Submission]


def _refuse(reason: str) -> wire.Submission:
    raise UnusablePhotoError(reason)


class Workload:
    def __init__(self, scenario: Scenario) -> None:
        self._seed = scenario.seed
        self._segmenter = Segmenter()
        self.assessor = Assessor(self._segmenter, RiskModel())
        self._files, self._photographs = cache(self._find_files), cache(self._find_photographs)
        sources = cache(self._make_sources)
        self._sources: dict[str, list[Source]] = {}
        self._patients: dict[str, list[Patient]] = {}
        for group, spec in scenario.cameras.items():
            own, names = sources(spec.images, spec.split, spec.compute == "live"), members(group, spec.count)
            self._sources |= dict.fromkeys(names, own)
            self._patients |= dict.fromkeys(names, self._listed_patients(spec, len(own)))
        # Making these also warms the models, so that no image pays for their first use.
        self._example = submission_for(built_in_photograph(), "segment", self._segmenter)
        answer, found = self.assessor(self._example), self._example.findings
        stock: dict[str, Any] = {"scores": answer.scores, "counterfactuals": answer.counterfactuals}
        self._stock_answers = {
            "findings": wire.Assessment(**stock),
            "photograph": wire.Assessment(**stock, graph=found.graph, biomarkers=found.biomarkers),
        }

    def _find_files(self, images: Path) -> list[Path]:
        files = photographs_in(images)
        return random.Random(self._seed).sample(files, len(files))

    def _find_photographs(self, images: Path | None) -> list[Callable[[], bytes]]:
        if images is None:
            return [partial(bytes, variant) for variant in built_in_variants(self._seed, _BUILT_IN_VARIANTS)]
        return [file.read_bytes for file in self._files(images)]

    def _listed_patients(self, spec: Cameras, photographs: int) -> list[Patient]:
        """One for each photograph. The built-in eye is nobody's, so it goes round the whole table."""
        if spec.patients and spec.images:
            return [patient or {} for patient in spec.patients.match(self._files(spec.images)[:photographs])]
        return list(spec.patients.patients.values()) if spec.patients else []

    def _make_sources(self, images: Path | None, split: str, live: bool) -> list[Source]:
        def prepare(read: Callable[[], bytes]) -> wire.Submission:
            return submission_for(read(), split, self._segmenter)

        def ready_made(read: Callable[[], bytes]) -> Source:
            try:
                return partial(wire.Submission.FromString, prepare(read).SerializeToString())
            except UnusablePhotoError as error:
                return partial(_refuse, str(error))

        photographs = self._photographs(images)
        return [partial(prepare, read) for read in photographs] if live else list(map(ready_made, photographs[:POOL]))

    def capture(self, camera: str, request: int) -> wire.Submission:
        """Each camera goes round its photographs, from a start of its own."""
        sources, patients = self._sources[camera], self._patients[camera]
        turn = random.Random(f"{self._seed} {camera} images").randrange(len(sources)) + request
        submission = sources[turn % len(sources)]()
        patient = patients[turn % len(patients)] if patients else synthetic_patient(f"{self._seed} {camera} {request}")
        submission.patient.update(patient)
        return submission

    def stock_answer(self, submission: wire.Submission) -> wire.Assessment:
        """As large as a real answer, but with no risk."""
        return self._stock_answers[submission.WhichOneof("eye")]

    def explained_eye(self) -> dict[str, Any]:
        """For the report. Always the built-in eye and an invented patient: results get passed around."""
        patient = synthetic_patient(f"{self._seed} example")
        submission = wire.Submission(findings=self._example.findings, patient=patient, redraw=True)
        return explain(built_in_photograph(), submission, self.assessor(submission))
