"""The recipe that trains each shipped model, from the data folder to its ONNX file."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import torch

from ..cloud.models.network import RiskNetwork
from ..retina.segmenter import Segmenter
from . import backbone, export, redrawer, risk, segmenter
from .calibration import export_calibrated
from .cohort import cases, other_cameras
from .datasets import photographs
from .grader_recipe import GRADERS, train_grader
from .losses import PlausibilityLoss
from .train_loop import OnStep
from .unet import UNet


def _train_segmenter(data: Path, out: Path, steps: int | None, without: Collection[str], on_step: OnStep) -> None:
    torch.manual_seed(0)
    network = UNet()
    trainer = segmenter.Trainer(data, without)
    trainer.train(network, steps or segmenter.STEPS, on_step)
    if "pavscm" not in without:
        trainer.refine(network, min(steps or segmenter.STEPS, segmenter.REFINING_STEPS), on_step)
    export.export_segmenter(network, data, out, without)


def _train_risk(data: Path, out: Path, steps: int | None, without: Collection[str], on_step: OnStep) -> None:
    network = RiskNetwork()
    shipped = Segmenter()
    train_sources = photographs(data, "odir5k", "train")
    validation_sources = photographs(data, "odir5k", "val")
    network.backbone, network.age = backbone.train_backbone(
        train_sources, validation_sources, steps or backbone.STEPS, on_step
    )

    training = list(cases(data, "train", shipped, artefacts=1, corrupt=True))
    views = risk.embedded_views(network.backbone, train_sources)
    cohort = risk.Cohort(training, views)
    validation = list(cases(data, "val", shipped))
    validation_set = risk.Cohort(validation, risk.embedded_views(network.backbone, validation_sources))
    plausibility_loss = PlausibilityLoss(training, list(other_cameras(data, shipped)))
    network.head = risk.HeadTrainer(cohort, plausibility_loss, without, on_step, steps).train(validation_set)
    export_calibrated(network, validation, out)
    generator = redrawer.train_redrawer(network, training, views, steps or redrawer.STEPS, on_step)
    export.export_redrawer(generator, out)


RECIPES: dict[str, Callable[..., None]] = {"segmenter": _train_segmenter, "risk": _train_risk}
RECIPES |= {name: partial(train_grader, name) for name in GRADERS}
# These are the parts of each recipe that an ablation may leave out.
PARTS = {"segmenter": (*segmenter.SAMPLING_WEIGHTS, "pavscm"), "risk": risk.PARTS} | dict.fromkeys(GRADERS, ())
