"""Provides a run's models, photographs and patients, and makes its payloads from them before the clock starts."""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ..cloud.catalogue import Catalogue, model_mtime_ns
from ..common.errors import InputError
from ..edge import volumes
from ..edge.images import built_in_photograph, built_in_variants, photographs_in
from ..edge.patient_table import Patient
from ..edge.split_chooser import Trial
from ..edge.splits import split_of, submission_for, values_read_by
from ..edge.synthetic_patients import synthetic_patient
from ..proto import RISK, model_name_of
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..screening.explanation import explain
from ..security import PSEUDONYM_BYTES
from .scenario.compute import quantile
from .scenario.model import Scenario, members
from .scenario.workload import Cameras

MAX_PREPARED_PHOTOGRAPHS = (
    16  # A camera whose compute is not `live` cycles through at most this many prepared photographs.
)
BUILT_IN_VARIANTS = 8

Reader = Callable[[], bytes]
Source = Callable[[], wire.Submission]


@cache
def catalogue() -> Catalogue:
    """Return the models that this process has loaded."""
    return Catalogue()


def answer(model: str | Path, submission: wire.Submission) -> wire.Answer:
    """Return a model's answer to a submission. The model is loaded on first use."""
    if model_name_of(model) not in catalogue().entries:
        catalogue().load(model)
    return catalogue()([submission])[0]


def prepare(read: Reader, split: str, model: str = RISK) -> wire.Submission:
    """Run a camera's pipeline on a photograph, and return what the camera would send for that split."""
    return submission_for(read(), split, catalogue().segmenter, model)


@cache
def _built_in_submission() -> wire.Submission:
    return prepare(built_in_photograph, "segment")


@cache
def _stock_answers(model: str | Path, modified: int) -> dict[str, wire.Answer]:
    """`modified` is only part of the cache's key, so that a model whose file has changed is loaded again."""
    catalogue().load(model)
    findings = _built_in_submission().findings
    patient = values_read_by(model_name_of(model), synthetic_patient(""))
    real = answer(model, wire.Submission(findings=findings, model=model_name_of(model), patient=patient))
    assessment: dict[str, Any]
    extracted: dict[str, Any] = {}  # What the cloud also returns when it has segmented the photograph itself.
    if model == RISK:
        assessment = {
            "scores": real.assessment.scores,
            "counterfactuals": real.assessment.counterfactuals,
            "contributions": real.assessment.contributions,
        }
        extracted = {"graph": findings.graph, "biomarkers": findings.biomarkers}
    else:
        assessment = {"grading": real.assessment.grading}
    return {
        "findings": wire.Answer(assessment=assessment, model=real.model),
        "photograph": wire.Answer(assessment=assessment | extracted, model=real.model),
    }


def stock_answers(model: str | Path) -> dict[str, wire.Answer]:
    """Return answers that are as large as real ones but hold no risk, by the name of a submission's `eye` field."""
    return _stock_answers(model, model_mtime_ns(model))


def _listed_patient(scenario: Scenario, photograph: Path) -> Patient:
    """Return a photograph's row from the first of the scenario's patient tables that has one."""
    for spec in scenario.cameras.values():
        if spec.patients and (patient := spec.patients.match([photograph])[0]):
            return patient
    return {}


def explained_eye(scenario: Scenario, path: Path | None = None) -> dict[str, Any]:
    """Return the report's example: the photograph at `path`, or else the built-in one with a synthetic patient."""
    if path:
        try:
            photograph = files.read(path)
            patient = _listed_patient(scenario, path)
            findings = prepare(lambda: photograph, "segment").findings
        except UnusablePhotoError as error:
            raise InputError(f"{path}: {error}") from None
    else:
        photograph = built_in_photograph()
        patient = synthetic_patient(f"{scenario.seed} example")
        findings = _built_in_submission().findings
    submission = wire.Submission(findings=findings, patient=values_read_by(RISK, patient), explain=True)
    example = explain(photograph, submission, answer(RISK, submission).assessment)
    if path:
        example["own"] = True
    return example


def shuffled_photographs(images: Path, seed: int) -> list[Path]:
    """Return the photographs at a path, in the order that the seed shuffles them to."""
    paths = photographs_in(images)
    return random.Random(seed).sample(paths, len(paths))


@lru_cache(maxsize=16)
def built_in_readers(seed: int) -> list[Reader]:
    """Return a reader for each of the seed's variants of the built-in photograph."""
    return [partial(bytes, variant) for variant in built_in_variants(seed, BUILT_IN_VARIANTS)]


def listed_patients(spec: Cameras, paths: Sequence[Path]) -> list[Patient]:
    """Return each photograph's patient. The built-in photograph has no `paths`, and cycles through the whole table."""
    if not spec.patients:
        return []
    if paths:
        return [patient or {} for patient in spec.patients.match(paths)]
    return list(spec.patients.patients.values())


def patient_fields(model: str, patient: Patient, visit: str) -> wire.Submission:
    """Return the patient's fields of a submission. Each capture of a run is taken to be of another person."""
    pseudonym = hashlib.blake2s(visit.encode(), digest_size=PSEUDONYM_BYTES).digest()
    return wire.Submission(patient=values_read_by(model, patient), pseudonym=pseudonym)


@lru_cache(maxsize=4)
def octa_volume_fields(size: int | None) -> wire.Submission:
    """Return the fields of a submission that hold a simulated OCTA volume of about `size` bytes, if there is one."""
    if not size:
        return wire.Submission()
    return volumes.as_submission(volumes.simulated_volume(0, round(size / volumes.SIDE**2)))


def first_photograph_index(seed: int, camera: str, photographs: int) -> int:
    """Return the index at which a camera starts to cycle through its photographs."""
    return int(quantile(seed, camera, "images") * photographs)


def _reject(reason: str) -> wire.Submission:
    raise UnusablePhotoError(reason)


def _prepared_source(read: Reader, split: str, model: str) -> Source:
    """Prepare a photograph now, and return a source that repeats the outcome, even if that is a rejection."""
    try:
        return partial(wire.Submission.FromString, prepare(read, split, model).SerializeToString())
    except UnusablePhotoError as error:
        return partial(_reject, str(error))


class _CameraInputs(NamedTuple):
    model: str
    sources: dict[str, list[Source]]  # For each split, a source for each photograph.
    patients: list[Patient]
    volume: wire.Submission


class Workload:
    """What each of the emulator's cameras captures. It is made before the nodes fork, so that they share it."""

    def __init__(self, scenario: Scenario) -> None:
        self._seed = scenario.seed
        self._files = cache(partial(shuffled_photographs, seed=scenario.seed))
        make_sources = cache(self._make_sources)
        self._cameras: dict[str, _CameraInputs] = {}
        for group, spec in scenario.cameras.items():
            live = spec.compute == "live"
            sources = {split: make_sources(spec.images, split, spec.model_name, live) for split in spec.splits}
            paths = self._files(spec.images)[: len(sources[spec.splits[0]])] if spec.images else []
            inputs = _CameraInputs(
                spec.model_name, sources, listed_patients(spec, paths), octa_volume_fields(spec.octa)
            )
            self._cameras |= dict.fromkeys(members(group, spec.count), inputs)
        # Making these also warms the models, so that no image pays for their first use.
        self.stock = {model_name_of(model): stock_answers(model) for model in scenario.models()}

    def _make_sources(self, images: Path | None, split: str, model: str, live: bool) -> list[Source]:
        readers = [file.read_bytes for file in self._files(images)] if images else built_in_readers(self._seed)
        if live:
            return [partial(prepare, read, split, model) for read in readers]
        return [_prepared_source(read, split, model) for read in readers[:MAX_PREPARED_PHOTOGRAPHS]]

    def _index(self, camera: str, request: int, split: str) -> int:
        return first_photograph_index(self._seed, camera, len(self._cameras[camera].sources[split])) + request

    def eye(self, camera: str, request: int, split: str) -> wire.Submission:
        """Return what a camera makes of its next photograph. For a live camera, this runs the pipeline."""
        sources = self._cameras[camera].sources[split]
        return sources[self._index(camera, request, split) % len(sources)]()

    def add_patient(self, submission: wire.Submission, camera: str, request: int) -> None:
        """Add the patient's values, pseudonym and OCTA volume to a submission."""
        inputs = self._cameras[camera]
        visit = f"{self._seed} {camera} {request}"
        if inputs.patients:
            patient = inputs.patients[self._index(camera, request, split_of(submission)) % len(inputs.patients)]
        else:
            patient = synthetic_patient(visit)
        submission.MergeFrom(patient_fields(inputs.model, patient, visit))
        submission.MergeFrom(inputs.volume)

    def capture(self, camera: str, request: int, split: str) -> wire.Submission:
        """Return the whole submission for one capture."""
        submission = self.eye(camera, request, split)
        self.add_patient(submission, camera, request)
        return submission

    def try_split(self, camera: str, split: str) -> Trial:
        """Measure a split on the camera's first usable photograph. Use CPU time, as all cameras try at once."""
        for request in range(MAX_PREPARED_PHOTOGRAPHS):
            with suppress(UnusablePhotoError):
                self.capture(camera, request, split)  # The first time in a process is much slower.
                started = time.thread_time()
                size = self.capture(camera, request, split).ByteSize()
                return Trial(time.thread_time() - started, size)
        return Trial(0, 0)
