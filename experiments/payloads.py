"""The models, photographs and patients of a run, and the payloads that are made of them before the clock starts."""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from ..cloud.catalogue import Catalogue, changed_at
from ..common.errors import InputError
from ..edge import volumes
from ..edge.images import built_in_photograph, built_in_variants, photographs_in
from ..edge.patient_table import Patient
from ..edge.split_chooser import Trial
from ..edge.splits import read_by, split_of, submission_for
from ..edge.synthetic_patients import synthetic_patient
from ..proto import RISK, name_of
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..screening.explanation import explain
from ..security import PSEUDONYM_BYTES
from .scenario.compute import quantile
from .scenario.model import Scenario, members
from .scenario.workload import Cameras

POOL = 16
BUILT_IN_VARIANTS = 8

Reader = Callable[[], bytes]
Source = Callable[[], wire.Submission]


@cache
def catalogue() -> Catalogue:
    return Catalogue()


def answer(model: str | Path, submission: wire.Submission) -> wire.Answer:
    """A shipped model is loaded on first use. A user's is loaded by `stock_answers`."""
    if name_of(model) not in catalogue().entries:
        catalogue().load(model)
    return catalogue()([submission])[0]


def prepare(read: Reader, split: str, model: str = RISK) -> wire.Submission:
    return submission_for(read(), split, catalogue().segmenter, model)


@cache
def _example() -> wire.Submission:
    return prepare(built_in_photograph, "segment")


@cache
def _stock_answers(model: str | Path, changed: int) -> dict[str, wire.Answer]:
    catalogue().load(model)
    found, patient = _example().findings, read_by(name_of(model), synthetic_patient(""))
    real = answer(model, wire.Submission(findings=found, model=name_of(model), patient=patient))
    stock: dict[str, Any] = {"scores": real.assessment.scores, "counterfactuals": real.assessment.counterfactuals}
    stock["contributions"] = real.assessment.contributions
    news: dict[str, Any] = {"graph": found.graph, "biomarkers": found.biomarkers}
    if model != RISK:
        stock, news = {"grading": real.assessment.grading}, {}
    return {
        "findings": wire.Answer(assessment=stock, model=real.model),
        "photograph": wire.Answer(assessment=stock | news, model=real.model),
    }


def stock_answers(model: str | Path) -> dict[str, wire.Answer]:
    """As large as real ones, but with no risk. They go by what a submission's `eye` is."""
    return _stock_answers(model, changed_at(model))


def explained_eye(scenario: Scenario, own: Path | None = None) -> dict[str, Any]:
    """For the report. Unless it is asked for one's `own`, the built-in eye and an invented patient."""
    photograph, patient = built_in_photograph(), synthetic_patient(f"{scenario.seed} example")
    try:
        if own:
            rows = (spec.patients.match([own])[0] for spec in scenario.cameras.values() if spec.patients)
            photograph, patient = files.read(own), next(filter(None, rows), {})
        found = (prepare(lambda: photograph, "segment") if own else _example()).findings
    except UnusablePhotoError as error:
        raise InputError(f"{own}: {error}") from None
    submission = wire.Submission(findings=found, patient=read_by(RISK, patient), explain=True)
    return explain(photograph, submission, answer(RISK, submission).assessment) | ({"own": True} if own else {})


def files_of(images: Path, seed: int) -> list[Path]:
    found = photographs_in(images)
    return random.Random(seed).sample(found, len(found))


@lru_cache(maxsize=16)
def built_in(seed: int) -> list[Reader]:
    return [partial(bytes, variant) for variant in built_in_variants(seed, BUILT_IN_VARIANTS)]


def listed_patients(spec: Cameras, paths: Sequence[Path]) -> list[Patient]:
    """One for each photograph. The built-in eye is nobody's, so it goes round the whole table."""
    if spec.patients and paths:
        return [patient or {} for patient in spec.patients.match(paths)]
    return list(spec.patients.patients.values()) if spec.patients else []


def about(model: str, patient: Patient, visit: str) -> wire.Submission:
    """Each capture of a run is taken to be of another person."""
    pseudonym = hashlib.blake2s(visit.encode(), digest_size=PSEUDONYM_BYTES).digest()
    return wire.Submission(patient=read_by(model, patient), pseudonym=pseudonym)


@lru_cache(maxsize=4)
def volume_of(size: int | None) -> wire.Submission:
    return volumes.as_fields(volumes.simulated_volume(0, round(size / volumes.SIDE**2))) if size else wire.Submission()


def first_turn(seed: int, camera: str, photographs: int) -> int:
    """Each camera goes round its photographs, from a start of its own."""
    return int(quantile(seed, camera, "images") * photographs)


def _refuse(reason: str) -> wire.Submission:
    raise UnusablePhotoError(reason)


def _ready_made(read: Reader, split: str, model: str) -> Source:
    try:
        return partial(wire.Submission.FromString, prepare(read, split, model).SerializeToString())
    except UnusablePhotoError as error:
        return partial(_refuse, str(error))


class Workload:
    """For the emulator. It is made before nodes fork, so that they share it."""

    def __init__(self, scenario: Scenario) -> None:
        self._seed, self._files = scenario.seed, cache(partial(files_of, seed=scenario.seed))
        sources = cache(self._make_sources)
        self._cameras: dict[str, tuple[str, dict[str, list[Source]], list[Patient], wire.Submission]] = {}
        for group, spec in scenario.cameras.items():
            own = {split: sources(spec.images, split, spec.model_name, spec.compute == "live") for split in spec.splits}
            paths = self._files(spec.images)[: len(own[spec.splits[0]])] if spec.images else []
            alike = spec.model_name, own, listed_patients(spec, paths), volume_of(spec.octa)
            self._cameras |= dict.fromkeys(members(group, spec.count), alike)
        # Making these also warms the models, so that no image pays for their first use.
        self.stock = {name_of(model): stock_answers(model) for model in scenario.models()}

    def _make_sources(self, images: Path | None, split: str, model: str, live: bool) -> list[Source]:
        readers = [file.read_bytes for file in self._files(images)] if images else built_in(self._seed)
        if live:
            return [partial(prepare, read, split, model) for read in readers]
        return [_ready_made(read, split, model) for read in readers[:POOL]]

    def _turn(self, camera: str, request: int, split: str) -> int:
        return first_turn(self._seed, camera, len(self._cameras[camera][1][split])) + request

    def eye(self, camera: str, request: int, split: str) -> wire.Submission:
        """Return what a camera makes of its next photograph. For a live camera, this runs the pipeline."""
        sources = self._cameras[camera][1][split]
        return sources[self._turn(camera, request, split) % len(sources)]()

    def add_patient(self, submission: wire.Submission, camera: str, request: int) -> None:
        model, _, patients, volume = self._cameras[camera]
        visit = f"{self._seed} {camera} {request}"
        turn = self._turn(camera, request, split_of(submission))
        patient = patients[turn % len(patients)] if patients else synthetic_patient(visit)
        submission.MergeFrom(about(model, patient, visit))
        submission.MergeFrom(volume)

    def capture(self, camera: str, request: int, split: str) -> wire.Submission:
        submission = self.eye(camera, request, split)
        self.add_patient(submission, camera, request)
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
