"""Each shipped model, from the data folder to its ONNX file."""

from pathlib import Path

from ..retina.segmenter import Segmenter
from . import export, risk, segmenter
from .cohort import cohort
from .descent import OnStep


def _segmenter(data: Path, out: Path, steps: int | None, on_step: OnStep) -> None:
    export.export_segmenter(segmenter.train(data, steps or segmenter.STEPS, on_step), data, out)


def _risk(data: Path, out: Path, steps: int | None, on_step: OnStep) -> None:
    backbone, shipped = risk.imagenet_backbone(), Segmenter()
    cases, held_out = cohort(data, "train", shipped), cohort(data, "val", shipped)
    export.export_risk(risk.train(backbone, cases, held_out, steps or risk.STEPS, on_step), cases[0].findings, out)


RECIPES = {"segmenter": _segmenter, "risk": _risk}
