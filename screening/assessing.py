"""The explained risk of photographs, as a camera and a cloud would work it out between them."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..cloud.assessor import Assessor
from ..cloud.models.risk import RiskModel
from ..cloud.models.runtime import gpu_runtime
from ..edge.patient_table import Patient, read_patients
from ..edge.splits import SPLITS, submission_for
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.biomarkers import BIOMARKERS
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .batch import Item, OnRow, PathLike, Row, find_items, process
from .explanation import explain, render_page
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


def _row(submission: wire.Submission, answer: wire.Assessment) -> Row:
    present = {field.name: value for field, value in answer.ListFields()}
    best = answer.counterfactuals[0]
    return {
        **{name: present.get(name) for name in _FROM_ANSWER},
        "counterfactual": f"{best.change}: {answer.retina_risk:.3f} to {best.retina_risk:.3f}",
        "clinical_fields": len(submission.patient),
        **(answer.biomarkers or submission.findings.biomarkers),
    }


def assess(
    images: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    patients: PathLike | None = None,
    split: str = "segment",
    on_row: OnRow | None = None,
) -> list[Row]:
    """The rows of `assessments.csv`, for files or folders. With `out`, that table, pages and FHIR are written there."""
    if split not in SPLITS:
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    folder = None if out is None else Path(out)
    items = find_items(images, folder, _SUFFIXES)
    known = {} if patients is None else _patients(patients, items)
    assessor = Assessor(Segmenter(), RiskModel(gpu_runtime()))

    def answered(item: Item, data: bytes) -> tuple[wire.Submission, wire.Assessment]:
        submission = submission_for(data, split, assessor.segmenter)
        submission.patient.update(known.get(item, {}))
        submission.redraw = folder is not None
        answer = assessor(submission)
        if patients is not None and item not in known:
            log.warning("%s has no row in %s, so its risk is from the eye alone", item.label, patients)
        return submission, answer

    def work(item: Item) -> Row:
        if not folder:
            return _row(*answered(item, files.read(item.path)))
        page, resource = (folder / f"{item.stem}{suffix}" for suffix in _SUFFIXES)
        resource.unlink(missing_ok=True)
        try:
            submission, answer = answered(item, data := files.read(item.path))
        except UnusablePhotoError as error:
            page.write_text(render_page(item.label, reason=str(error)), encoding="utf-8")
            raise
        page.write_text(render_page(item.label, explain(data, submission, answer)), encoding="utf-8")
        resource.write_text(json.dumps(risk_assessment(item.label, answer), indent=1) + "\n")
        return _row(submission, answer)

    columns = (*_FROM_ANSWER, "counterfactual", "clinical_fields", *BIOMARKERS)
    return process(items, work, columns, folder and folder / "assessments.csv", on_row)
