"""Each shipped model, from the data folder to its ONNX file."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import torch

from ..cloud.models.network import RiskNetwork
from ..retina.segmenter import Segmenter
from . import export, picture, redrawer, risk, segmenter
from .calibration import export_calibrated
from .cohort import cases, other_cameras
from .datasets import photographs
from .grader_recipe import GRADERS, train_grader
from .losses import Soundness
from .train_loop import OnStep
from .unet import UNet


def _segmenter(data: Path, out: Path, steps: int | None, without: Collection[str], on_step: OnStep) -> None:
    torch.manual_seed(0)
    network, trainer = UNet(), segmenter.Trainer(data, without)
    trainer.train(network, steps or segmenter.STEPS, on_step)
    if "pavscm" not in without:
        trainer.refine(network, min(steps or segmenter.STEPS, segmenter.REFINING_STEPS), on_step)
    export.export_segmenter(network, data, out, without)


def _risk(data: Path, out: Path, steps: int | None, without: Collection[str], on_step: OnStep) -> None:
    network, shipped = RiskNetwork(), Segmenter()
    sources = {split: photographs(data, "odir5k", split) for split in ("train", "val")}
    network.backbone, network.age = picture.train_picture(
        sources["train"], sources["val"], steps or picture.STEPS, on_step
    )
    training = list(cases(data, "train", shipped, artefacts=1, corrupt=True))
    cohort = risk.Cohort(training, views := risk.embedded_views(network.backbone, sources["train"]))
    validation = list(cases(data, "val", shipped))
    held_out = risk.Cohort(validation, risk.embedded_views(network.backbone, sources["val"]))
    soundness = Soundness(training, list(other_cameras(data, shipped)))
    network.head = risk.HeadTrainer(cohort, soundness, without, on_step, steps).train(held_out)
    export_calibrated(network, validation, out)
    export.export_redrawer(redrawer.train_redrawer(network, training, views, steps or redrawer.STEPS, on_step), out)


RECIPES: dict[str, Callable[..., None]] = {"segmenter": _segmenter, "risk": _risk}
RECIPES |= {name: partial(train_grader, name) for name in GRADERS}
PARTS = {"segmenter": (*segmenter.SHARES, "pavscm"), "risk": risk.PARTS} | dict.fromkeys(GRADERS, ())
