"""The examination that a new model must pass before a cloud serves it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np

from ...common.errors import InputError
from ...common.inputs import read_bytes
from ...common.tables import find_sheet, normalise_column_name
from ...edge.images import built_in_variants
from ...edge.splits import submission_for, values_read_by
from ...edge.synthetic_patients import synthetic_patient
from ...proto import ALTERNET, RISK
from ...proto import wire_pb2 as wire
from ...retina import files
from ...retina.photo import UnusablePhotoError
from ...retina.segmenter import Segmenter
from ..catalogue import Entry, Model
from ..models import ModelError
from ..models.framingham import framingham

_PATIENTS, _MOST_GRADED = 32, 2000
_COLUMNS = ("image", "drgrade")
_RISK_MARGIN, _GRADE_MARGIN = 0.01, 0.1  # of mean absolute error, beyond the shipped model's

Cases = list[tuple[wire.Submission, float]]


def _graded(table: Path, segmenter: Segmenter) -> Iterator[tuple[wire.Submission, float]]:
    if not (
        sheet := find_sheet(read_bytes(table, 1), lambda cells: {*_COLUMNS} <= {*map(normalise_column_name, cells)})
    ):
        raise InputError("no row names the columns `image` and `dr_grade`")
    places = list(map(list(map(normalise_column_name, sheet.header)).index, _COLUMNS))
    if len(rows := list(sheet.rows)) > _MOST_GRADED:
        raise InputError(f"it has more than {_MOST_GRADED:,} rows")
    for number, cells in rows:
        image, grade = (cells[place] for place in places)
        if not image or grade.removesuffix(".0") not in tuple("01234"):
            raise InputError(f"row {number}: expected an `image`, and a `dr_grade` from 0 to 4")
        try:
            yield submission_for(files.read(table.parent / image), "shrink", segmenter), float(grade)
        except UnusablePhotoError as error:
            raise InputError(f"row {number}: {error}") from None


def _errors(model: Model, cases: Cases) -> list[float]:
    errors = []
    for submission, truth in cases:
        if isinstance(outcome := model.batch([submission])[0], wire.Assessment):
            errors.append(abs((outcome.grading.grade if outcome.HasField("grading") else outcome.risk) - truth))
    return errors


class Examiner:
    def __init__(self, table: Path | None, segmenter: Segmenter) -> None:
        try:
            self._segmenter, self._graded = segmenter, list(_graded(table, segmenter)) if table else []
        except InputError as error:
            raise InputError(f"{table}: {error}") from None
        if table and len({grade for _, grade in self._graded}) < 2:
            raise InputError(f"{table}: it needs photographs of at least two grades")
        self._to_beat: dict[str, float] = {}

    @cached_property
    def _risks(self) -> Cases:
        """Framingham's equation is the risk model's label, so invented patients have a known answer."""
        eyes, cases = [submission_for(data, "segment", self._segmenter) for data in built_in_variants(0, 4)], []
        for number, eye in zip(range(_PATIENTS), cycle(eyes)):
            patient = values_read_by(RISK, synthetic_patient(f"validation {number}"))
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
