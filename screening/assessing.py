"""The explained risk or grade of photographs, as a camera and a cloud would work it out between them."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..cloud.catalogue import serving
from ..cloud.models.causal import USUAL
from ..common.errors import InputError
from ..edge import volumes
from ..edge.patient_table import read_patients
from ..edge.patient_values import parse
from ..edge.splits import read_by, submission_for
from ..proto import CAPT_DR, MODELS, RISK, SPLITS, default_split, name_of
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.biomarkers import BIOMARKERS
from ..retina.photo import UnusablePhotoError
from . import grading
from .batch import Item, OnRow, PathLike, Row, find_items, process
from .explanation import PAGES, explain, render_page
from .fhir import risk_assessment
from .output_folder import OutputFolder
from .wording import drivers

_FROM_ANSWER = ("risk", "retina_risk", "framingham", "retinal_age", "category", "confidence", "framingham_model")
_INTERVAL = ("risk_low", "risk_high")
_SUFFIXES = (".html", ".fhir.json")

log = logging.getLogger(__name__)


def _with_patients(path: PathLike, items: Sequence[Item]) -> list[Item]:
    table, present = read_patients(Path(path)), [item for item in items if item.path.is_file()]
    matched = dict(zip(present, table.match([item.path for item in present]), strict=True))
    if table.ignored:
        log.warning("%s: these columns are not used: %s", path, ", ".join(table.ignored))
    return [replace(item, patient=matched.get(item)) for item in items]


def _risk_row(submission: wire.Submission, answer: wire.Assessment) -> Row:
    present = {field.name: value for field, value in answer.ListFields()}
    best = answer.counterfactuals[0]
    return {
        **{name: present.get(name) for name in (*_FROM_ANSWER, *_INTERVAL)},
        "drivers": drivers(answer.contributions),
        "counterfactual": f"{best.change}: {answer.retina_risk:.3f} to {best.retina_risk:.3f}",
        "clinical_fields": len(submission.patient),
        **(answer.biomarkers or submission.findings.biomarkers),
    }


def _chosen(
    model: PathLike, split: str | None, lime: bool, octa: PathLike | None, do: Mapping[str, float]
) -> str | Path:
    own = Path(model)
    for wrong, message in (
        (
            model not in MODELS and own.suffix.lower() != ".onnx",
            f"unknown model {model!r}; choose from {', '.join(MODELS)}, or an ONNX file",
        ),
        (model not in MODELS and own.stem in MODELS, f"{own.stem} is the name of a shipped model; rename {own}"),
        (split not in (None, *SPLITS), f"unknown split {split!r}; choose from {', '.join(SPLITS)}"),
        (lime and model == RISK, "LIME is for the retinopathy models"),
        ((octa or do) and model != CAPT_DR, f"OCTA volumes and interventions are for {CAPT_DR}"),
        (octa and not Path(octa).is_dir(), f"{octa}: no such folder"),
        (not do.keys() <= USUAL.keys(), f"only {', '.join(USUAL)} can be intervened on"),
    ):
        if wrong:
            raise InputError(message)
    for cause, value in do.items():
        try:
            parse(cause, f"{value:g}")
        except ValueError as error:
            raise InputError(f"{cause}: {error}") from None
    return str(model) if model in MODELS else own


@dataclass(frozen=True)
class _Assessing:
    """One image's way. Each process loads the model for itself."""

    model: str | Path
    split: str
    folder: OutputFolder | None
    lime: bool
    octa: Path | None
    do: dict[str, float]

    def _answered(self, item: Item, data: bytes) -> tuple[wire.Submission, wire.Answer]:
        catalogue, name = serving(self.model), name_of(self.model)
        submission = submission_for(data, self.split, catalogue.segmenter, name)
        submission.patient.update(read_by(name, item.patient or {}))
        submission.interventions.update(self.do)
        submission.explain = self.folder is not None and (self.lime or name == RISK)
        if self.octa and (volume := volumes.volume_for(item.path, self.octa)) is not None:
            submission.MergeFrom(volumes.as_fields(volume))
        if (answer := catalogue([submission])[0]).rejected:
            raise UnusablePhotoError(answer.rejected)
        return submission, answer

    def _grade_page(self, item: Item, reason: str = "", **explained: object) -> str:
        page = PAGES.get_template("grade.html")
        return page.render(title=item.label, model=name_of(self.model), reason=reason, **explained)

    def _written(self, item: Item, folder: OutputFolder) -> tuple[wire.Submission, wire.Answer]:
        page_name, fhir_name = (f"{item.stem}{suffix}" for suffix in _SUFFIXES)
        try:
            submission, answer = self._answered(item, data := files.read(item.path))
        except UnusablePhotoError as error:
            refuse = partial(render_page, item.label) if self.model == RISK else partial(self._grade_page, item)
            folder.write(page_name, refuse(reason=str(error)).encode())
            raise
        if self.model == RISK:
            text = render_page(item.label, explain(data, submission, answer.assessment))
            resource = risk_assessment(item.label, submission.patient, answer.assessment)
            folder.write(fhir_name, (json.dumps(resource, indent=1) + "\n").encode())
        else:
            text = self._grade_page(item, **grading.explain_grade(data, submission, answer.assessment.grading))
        folder.write(page_name, text.encode())
        return submission, answer

    def __call__(self, item: Item) -> Row:
        sent, answer = self._written(item, self.folder) if self.folder else self._answered(item, files.read(item.path))
        found = answer.assessment
        row = _risk_row(sent, found) if self.model == RISK else grading.grading_row(sent, found.grading)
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
    """The rows of `assessments.csv`, for files or folders. With `out`, that table and a page each are written there."""
    chosen = _chosen(model, split, lime, octa, do or {})
    folder = None if out is None else OutputFolder(Path(out), "assessments.csv", _SUFFIXES)
    items = find_items(images, folder)
    items = items if patients is None else _with_patients(patients, items)
    serving(chosen)  # a model that cannot be used is refused before anything is written
    volumes_in = Path(octa) if octa else None
    work = _Assessing(chosen, split or default_split(name_of(chosen)), folder, lime, volumes_in, dict(do or {}))
    columns: tuple[str, ...] = (*_FROM_ANSWER, "counterfactual", "clinical_fields", *_INTERVAL, "drivers", *BIOMARKERS)
    if chosen != RISK:
        columns = (*grading.COLUMNS, *grading.CAUSAL_COLUMNS * (chosen == CAPT_DR))
    rows = process(items, work, (*columns, "model"), folder, on_row)
    for item, row in zip(items, rows, strict=True) if patients is not None and chosen in (RISK, CAPT_DR) else ():
        if item.patient is None and row["status"] == "ok":
            log.warning("%s has no row in %s, so its risk is from the eye alone", item.label, patients)
    return rows
