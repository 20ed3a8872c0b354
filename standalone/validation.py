"""The examination that a new model must pass before a cloud serves it."""

import csv
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np

from ..cloud.catalogue import Entry, Model
from ..cloud.models import ModelError
from ..cloud.models.framingham import framingham
from ..edge.images import built_in_variants
from ..edge.patients import synthetic_patient
from ..edge.splits import read_by, submission_for
from ..proto import ALTERNET, RISK
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from ..topologies.user_files import InputError, read_text

_PATIENTS, _MOST_GRADED = 32, 2000
_RISK_MARGIN, _GRADE_MARGIN = 0.01, 0.1  # of mean absolute error, beyond the shipped model's

Cases = list[tuple[wire.Submission, float]]


def _graded(table: Path, segmenter: Segmenter) -> Iterator[tuple[wire.Submission, float]]:
    try:
        lines = read_text(table, 1).splitlines()
    except ValueError as error:
        raise InputError(str(error)) from None
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    for number, given in enumerate(csv.DictReader(lines, delimiter=delimiter, restval=""), 2):
        row = {str(title).strip().lower(): str(cell).strip() for title, cell in given.items()}
        if not any(row.values()):
            continue
        if number > _MOST_GRADED + 1:
            raise InputError(f"{table}: more than {_MOST_GRADED:,} rows")
        if not row.get("image") or row.get("dr_grade", "").removesuffix(".0") not in tuple("01234"):
            raise InputError(f"{table}: row {number}: expected an `image`, and a `dr_grade` from 0 to 4")
        try:
            yield submission_for(files.read(table.parent / row["image"]), "shrink", segmenter), float(row["dr_grade"])
        except UnusablePhotoError as error:
            raise InputError(f"{table}: row {number}: {error}") from None


def _errors(model: Model, cases: Cases) -> list[float]:
    errors = []
    for submission, truth in cases:
        if isinstance(outcome := model.batch([submission])[0], wire.Assessment):
            errors.append(abs((outcome.grading.grade if outcome.HasField("grading") else outcome.risk) - truth))
    return errors


class Examiner:
    def __init__(self, table: Path | None, segmenter: Segmenter) -> None:
        self._segmenter, self._graded = segmenter, list(_graded(table, segmenter)) if table else []
        if table and len({grade for _, grade in self._graded}) < 2:
            raise InputError(f"{table}: it needs photographs of at least two grades")
        self._to_beat: dict[str, float] = {}

    @cached_property
    def _risks(self) -> Cases:
        """Framingham's equation is the risk model's label, so invented patients have a known answer."""
        eyes, cases = [submission_for(data, "segment", self._segmenter) for data in built_in_variants(0, 4)], []
        for number, eye in zip(range(_PATIENTS), cycle(eyes)):
            patient = read_by(RISK, synthetic_patient(f"validation {number}"))
            cases.append((wire.Submission(findings=eye.findings, patient=patient), framingham(patient) or 0))
        return cases

    def __call__(self, name: str, candidate: Model, shipped: Mapping[str, Entry]) -> str:
        cases, margin = (self._risks, _RISK_MARGIN) if name == RISK else (self._graded, _GRADE_MARGIN)
        if not cases:
            raise ModelError("there are no graded photographs to validate it on: start the cloud with --validation")
        if (rival := name if name in shipped else ALTERNET) not in self._to_beat:
            self._to_beat[rival] = float(np.mean(_errors(shipped[rival].model, cases) or [np.nan]))
        try:
            errors = _errors(candidate, cases)
        except Exception as error:
            raise ModelError(f"it failed on the validation set: {str(error).splitlines()[:1]}") from None
        found, most = float(np.mean(errors or [np.nan])), self._to_beat[rival] + margin
        verdict = f"its mean error on {len(errors)} validation cases is {found:.3f}, and may be {most:.3f}"
        if not found <= most:
            raise ModelError(verdict)
        return verdict
