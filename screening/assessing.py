"""The explained risk or grade of photographs, as a camera and a cloud would work it out between them."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..cloud.catalogue import Catalogue
from ..cloud.models.causal import USUAL
from ..common.errors import InputError
from ..edge import volumes
from ..edge.patient_table import Patient, read_patients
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

_FROM_ANSWER = ("risk", "retina_risk", "framingham", "retinal_age", "category", "confidence", "framingham_model")
_SUFFIXES = (".html", ".fhir.json")

log = logging.getLogger(__name__)


def _patients(path: PathLike, items: Sequence[Item]) -> dict[Item, Patient]:
    table, present = read_patients(Path(path)), [item for item in items if item.path.is_file()]
    matched = dict(zip(present, table.match([item.path for item in present]), strict=True))
    if table.ignored:
        log.warning("%s: these columns are not used: %s", path, ", ".join(table.ignored))
    return {item: patient for item, patient in matched.items() if patient is not None}


def _risk_row(submission: wire.Submission, answer: wire.Assessment) -> Row:
    present = {field.name: value for field, value in answer.ListFields()}
    best = answer.counterfactuals[0]
    return {
        **{name: present.get(name) for name in _FROM_ANSWER},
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
    name, folder = name_of(chosen := _chosen(model, split, lime, octa, do or {})), None if out is None else Path(out)
    items = find_items(images, folder, _SUFFIXES)
    known = {} if patients is None else _patients(patients, items)
    (catalogue := Catalogue(gpu=True)).load(chosen)

    def answered(item: Item, data: bytes) -> tuple[wire.Submission, wire.Answer]:
        submission = submission_for(data, split or default_split(name), catalogue.segmenter, name)
        submission.patient.update(read_by(name, known.get(item, {})))
        submission.interventions.update(do or {})
        submission.explain = folder is not None and (lime or name == RISK)
        if octa and (volume := volumes.volume_for(item.path, Path(octa))) is not None:
            submission.MergeFrom(volumes.as_fields(volume))
        if (answer := catalogue([submission])[0]).rejected:
            raise UnusablePhotoError(answer.rejected)
        if patients is not None and item not in known and name in (RISK, CAPT_DR):
            log.warning("%s has no row in %s, so its risk is from the eye alone", item.label, patients)
        return submission, answer

    def row_of(submission: wire.Submission, answer: wire.Answer) -> Row:
        found = answer.assessment
        row = _risk_row(submission, found) if name == RISK else grading.grading_row(submission, found.grading)
        return row | {"model": answer.model}

    def grade_page(item: Item, reason: str = "", **explained: object) -> str:
        return PAGES.get_template("grade.html").render(title=item.label, model=name, reason=reason, **explained)

    def work(item: Item) -> Row:
        if not folder:
            return row_of(*answered(item, files.read(item.path)))
        page, resource = (folder / f"{item.stem}{suffix}" for suffix in _SUFFIXES)
        resource.unlink(missing_ok=True)
        try:
            submission, answer = answered(item, data := files.read(item.path))
        except UnusablePhotoError as error:
            refusal = render_page(item.label, reason=str(error)) if name == RISK else grade_page(item, str(error))
            page.write_text(refusal, encoding="utf-8")
            raise
        if name == RISK:
            text = render_page(item.label, explain(data, submission, answer.assessment))
            resource.write_text(json.dumps(risk_assessment(item.label, answer.assessment), indent=1) + "\n")
        else:
            text = grade_page(item, **grading.explain_grade(data, submission, answer.assessment.grading))
        page.write_text(text, encoding="utf-8")
        return row_of(submission, answer)

    columns: tuple[str, ...] = (*_FROM_ANSWER, "counterfactual", "clinical_fields", *BIOMARKERS)
    if name != RISK:
        columns = (*grading.COLUMNS, *grading.CAUSAL_COLUMNS * (name == CAPT_DR))
    return process(items, work, (*columns, "model"), folder and folder / "assessments.csv", on_row)
