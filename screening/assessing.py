"""Assesses photographs for cardiovascular risk or retinopathy, as a camera and a cloud would between them."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..cloud.catalogue import catalogue_for
from ..cloud.models.causal import REFERENCE_VALUES
from ..common.errors import InputError
from ..edge import volumes
from ..edge.patient_table import read_patients
from ..edge.patient_values import parse
from ..edge.splits import submission_for, values_read_by
from ..proto import CAPT_DR, MODELS, RISK, SPLITS, default_split, model_name_of
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.biomarkers import BIOMARKERS
from ..retina.photo import UnusablePhotoError
from .batch import BatchItem, OnRow, PathLike, Row, find_items, process
from .explanation import PAGES, explain, render_page
from .fhir import risk_assessment
from .grading import CAUSAL_COLUMNS, GRADING_COLUMNS, explain_grade, grading_row
from .output_folder import OutputFolder
from .wording import drivers

_ASSESSMENT_COLUMNS = ("risk", "retina_risk", "framingham", "retinal_age", "category", "confidence", "framingham_model")
_INTERVAL_COLUMNS = ("risk_low", "risk_high")
_SUFFIXES = (".html", ".fhir.json")

log = logging.getLogger(__name__)


def _with_patients(path: PathLike, items: Sequence[BatchItem]) -> list[BatchItem]:
    """Return the items with the rows of the patients table that match them."""
    table = read_patients(Path(path))
    present = [item for item in items if item.path.is_file()]
    matched = dict(zip(present, table.match([item.path for item in present]), strict=True))
    if table.ignored:
        log.warning("%s: these columns are not used: %s", path, ", ".join(table.ignored))
    return [replace(item, patient=matched.get(item)) for item in items]


def _risk_row(submission: wire.Submission, answer: wire.Assessment) -> Row:
    present = {field.name: value for field, value in answer.ListFields()}
    best = answer.counterfactuals[0]
    return {
        **{name: present.get(name) for name in (*_ASSESSMENT_COLUMNS, *_INTERVAL_COLUMNS)},
        "drivers": drivers(answer.contributions),
        "counterfactual": f"{best.change}: {answer.retina_risk:.3f} to {best.retina_risk:.3f}",
        "clinical_fields": len(submission.patient),
        **(answer.biomarkers or submission.findings.biomarkers),
    }


def _checked_model(model: PathLike) -> str | Path:
    """Return the name of a shipped model, or the path of the user's ONNX file."""
    if model in MODELS:
        return str(model)
    path = Path(model)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"unknown model {model!r}; choose from {', '.join(MODELS)}, or an ONNX file")
    if path.stem in MODELS:
        raise InputError(f"{path.stem} is the name of a shipped model; rename {path}")
    return path


def _check_options(
    model: str | Path, split: str | None, lime: bool, octa: PathLike | None, do: Mapping[str, float]
) -> None:
    if split not in (None, *SPLITS):
        raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if lime and model == RISK:
        raise InputError("LIME is for the retinopathy models")
    if (octa or do) and model != CAPT_DR:
        raise InputError(f"OCTA volumes and interventions are for {CAPT_DR}")
    if octa and not Path(octa).is_dir():
        raise InputError(f"{octa}: no such folder")
    if not do.keys() <= REFERENCE_VALUES.keys():
        raise InputError(f"only {', '.join(REFERENCE_VALUES)} can be intervened on")
    for cause, value in do.items():
        try:
            parse(cause, f"{value:g}")
        except ValueError as error:
            raise InputError(f"{cause}: {error}") from None


def _columns(model: str | Path) -> tuple[str, ...]:
    if model == RISK:
        return (
            *_ASSESSMENT_COLUMNS,
            "counterfactual",
            "clinical_fields",
            *_INTERVAL_COLUMNS,
            "drivers",
            *BIOMARKERS,
            "model",
        )
    if model == CAPT_DR:
        return (*GRADING_COLUMNS, *CAUSAL_COLUMNS, "model")
    return (*GRADING_COLUMNS, "model")


@dataclass(frozen=True)
class _AssessTask:
    """Assesses one image and returns its row. Each worker process loads the model for itself."""

    model: str | Path
    split: str
    folder: OutputFolder | None
    lime: bool
    octa: Path | None
    do: dict[str, float]

    def _assess(self, item: BatchItem, data: bytes) -> tuple[wire.Submission, wire.Answer]:
        catalogue = catalogue_for(self.model)
        name = model_name_of(self.model)
        submission = submission_for(data, self.split, catalogue.segmenter, name)
        submission.patient.update(values_read_by(name, item.patient or {}))
        submission.interventions.update(self.do)
        submission.explain = self.folder is not None and (self.lime or name == RISK)
        if self.octa:
            volume = volumes.volume_for(item.path, self.octa)
            if volume is not None:
                submission.MergeFrom(volumes.as_submission(volume))
        (answer,) = catalogue([submission])
        if answer.rejected:
            raise UnusablePhotoError(answer.rejected)
        return submission, answer

    def _grade_page(self, item: BatchItem, reason: str = "", **explained: object) -> str:
        page = PAGES.get_template("grade.html")
        return page.render(title=item.label, model=model_name_of(self.model), reason=reason, **explained)

    def _rejection_page(self, item: BatchItem, reason: str) -> str:
        if self.model == RISK:
            return render_page(item.label, reason=reason)
        return self._grade_page(item, reason)

    def _assess_and_write(self, item: BatchItem, folder: OutputFolder) -> tuple[wire.Submission, wire.Answer]:
        page_name, fhir_name = (f"{item.stem}{suffix}" for suffix in _SUFFIXES)
        try:
            data = files.read(item.path)
            submission, answer = self._assess(item, data)
        except UnusablePhotoError as error:
            folder.write(page_name, self._rejection_page(item, str(error)).encode())
            raise
        if self.model == RISK:
            text = render_page(item.label, explain(data, submission, answer.assessment))
            resource = risk_assessment(item.label, submission.patient, answer.assessment)
            folder.write(fhir_name, (json.dumps(resource, indent=1) + "\n").encode())
        else:
            text = self._grade_page(item, **explain_grade(data, submission, answer.assessment.grading))
        folder.write(page_name, text.encode())
        return submission, answer

    def __call__(self, item: BatchItem) -> Row:
        if self.folder:
            submission, answer = self._assess_and_write(item, self.folder)
        else:
            submission, answer = self._assess(item, files.read(item.path))
        if self.model == RISK:
            row = _risk_row(submission, answer.assessment)
        else:
            row = grading_row(submission, answer.assessment.grading)
        return row | {"model": answer.model}


def assess(
    images: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    patients: PathLike | None = None,
    split: str | None = None,
    on_row: OnRow | None = None,
    model: PathLike = RISK,
    lime: bool = False,
    octa: PathLike | None = None,
    do: Mapping[str, float] | None = None,
) -> list[Row]:
    """Assess image files or folders of them, and return the rows of `assessments.csv`.

    With `out`, that table and a page for each image are written there. `patients` is a table of clinical values,
    `octa` a folder of OCTA volumes, and `do` maps causes to the values that an intervention would give them.
    """
    model = _checked_model(model)
    interventions = dict(do or {})
    _check_options(model, split, lime, octa, interventions)
    folder = None if out is None else OutputFolder(Path(out), "assessments.csv", _SUFFIXES)
    items = find_items(images, folder)
    if patients is not None:
        items = _with_patients(patients, items)
    catalogue_for(model)  # a model that cannot be used is refused before anything is written
    octa_folder = Path(octa) if octa else None
    task = _AssessTask(model, split or default_split(model_name_of(model)), folder, lime, octa_folder, interventions)
    rows = process(items, task, _columns(model), folder, on_row)
    if patients is not None and model in (RISK, CAPT_DR):
        for item, row in zip(items, rows, strict=True):
            if item.patient is None and row["status"] == "ok":
                log.warning("%s has no row in %s, so its risk is from the eye alone", item.label, patients)
    return rows
