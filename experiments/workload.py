"""The models, photographs and patients of a run, and the payloads that are made of them before the clock starts."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from ..cloud.assessor import Assessor
from ..cloud.models.risk import RiskModel
from ..edge.chooser import Trial
from ..edge.images import built_in_photograph, built_in_variants, photographs_in
from ..edge.patient_table import Patient
from ..edge.patients import synthetic_patient
from ..edge.splits import submission_for
from ..proto import wire_pb2 as wire
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from ..screening.explanation import explain
from .compute import quantile
from .scenario import Cameras, Scenario, members

POOL = 16
BUILT_IN_VARIANTS = 8

Reader = Callable[[], bytes]
Source = Callable[[], wire.Submission]


@cache
def assessor() -> Assessor:
    return Assessor(Segmenter(), RiskModel())


def prepare(read: Reader, split: str) -> wire.Submission:
    return submission_for(read(), split, assessor().segmenter)


@cache
def _example() -> wire.Submission:
    return prepare(built_in_photograph, "segment")


@cache
def stock_answers() -> dict[str, wire.Assessment]:
    """As large as real ones, but with no risk. They go by what a submission's `eye` is."""
    answer, found = assessor()(_example()), _example().findings
    stock: dict[str, Any] = {"scores": answer.scores, "counterfactuals": answer.counterfactuals}
    return {
        "findings": wire.Assessment(**stock),
        "photograph": wire.Assessment(**stock, graph=found.graph, biomarkers=found.biomarkers),
    }


def explained_eye(seed: int) -> dict[str, Any]:
    """For the report. Always the built-in eye and an invented patient: results get passed around."""
    patient = synthetic_patient(f"{seed} example")
    submission = wire.Submission(findings=_example().findings, patient=patient, redraw=True)
    return explain(built_in_photograph(), submission, assessor()(submission))


def files_of(images: Path, seed: int) -> list[Path]:
    files = photographs_in(images)
    return random.Random(seed).sample(files, len(files))


@lru_cache(maxsize=16)
def built_in(seed: int) -> list[Reader]:
    return [partial(bytes, variant) for variant in built_in_variants(seed, BUILT_IN_VARIANTS)]


def listed_patients(spec: Cameras, files: Sequence[Path]) -> list[Patient]:
    """One for each photograph. The built-in eye is nobody's, so it goes round the whole table."""
    if spec.patients and files:
        return [patient or {} for patient in spec.patients.match(files)]
    return list(spec.patients.patients.values()) if spec.patients else []


def first_turn(seed: int, camera: str, photographs: int) -> int:
    """Each camera goes round its photographs, from a start of its own."""
    return int(quantile(seed, camera, "images") * photographs)


def _refuse(reason: str) -> wire.Submission:
    raise UnusablePhotoError(reason)


def _ready_made(read: Reader, split: str) -> Source:
    try:
        return partial(wire.Submission.FromString, prepare(read, split).SerializeToString())
    except UnusablePhotoError as error:
        return partial(_refuse, str(error))


class Workload:
    """For the emulator. It is made before nodes fork, so that they share it."""

    def __init__(self, scenario: Scenario) -> None:
        self._seed, self._files = scenario.seed, cache(partial(files_of, seed=scenario.seed))
        sources = cache(self._make_sources)
        self._sources: dict[str, dict[str, list[Source]]] = {}
        self._patients: dict[str, list[Patient]] = {}
        for group, spec in scenario.cameras.items():
            own = {split: sources(spec.images, split, spec.compute == "live") for split in spec.splits}
            files = self._files(spec.images)[: len(own[spec.splits[0]])] if spec.images else []
            self._sources |= dict.fromkeys(names := members(group, spec.count), own)
            self._patients |= dict.fromkeys(names, listed_patients(spec, files))
        stock_answers()  # making these also warms the models, so that no image pays for their first use

    def _make_sources(self, images: Path | None, split: str, live: bool) -> list[Source]:
        readers = [file.read_bytes for file in self._files(images)] if images else built_in(self._seed)
        if live:
            return [partial(prepare, read, split) for read in readers]
        return [_ready_made(read, split) for read in readers[:POOL]]

    def capture(self, camera: str, request: int, split: str) -> wire.Submission:
        sources, patients = self._sources[camera][split], self._patients[camera]
        turn = first_turn(self._seed, camera, len(sources)) + request
        submission = sources[turn % len(sources)]()
        patient = patients[turn % len(patients)] if patients else synthetic_patient(f"{self._seed} {camera} {request}")
        submission.patient.update(patient)
        return submission

    def try_split(self, camera: str, split: str) -> Trial:
        """On its first usable photograph, timed by this thread's use of the CPU, as all cameras try at once."""
        for request in range(POOL):
            with suppress(UnusablePhotoError):
                self.capture(camera, request, split)  # the first time in a process is much slower
                began = time.thread_time()
                size = self.capture(camera, request, split).ByteSize()
                return Trial(time.thread_time() - began, size)
        return Trial(0, 0)
