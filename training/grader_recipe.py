"""A retinopathy model, from the data folder to its ONNX file."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from ..cloud.graders import pooled_volume
from ..cloud.models.classifiers import AlterNet, GradingNetwork, PlainCnn
from ..cloud.models.instability import Reference, signs_of
from ..cloud.models.pillars import CaptDr
from ..cloud.models.resnet import ResNet
from ..retina.photo import Array, UnusablePhotoError
from ..retina.quality import require_gradable
from ..retina.segmenter import Segmenter, at_standard_size, one_core_session
from . import causes, export, grading
from .graded import Graded
from .train_loop import OnStep

GRADERS = ("alternet", "capt-dr", "cnn")
_CALIBRATING = 48  # pictures


def _inputs(network: GradingNetwork, eyes: Graded, index: int) -> dict[str, Array]:
    inputs = {"picture": eyes.pictures[index, None].cpu().numpy()}
    if isinstance(network, CaptDr):
        inputs |= {"clinical": eyes.clinical[index, None].cpu().numpy(), "octa": pooled_volume(b"", ())[None]}
    return inputs


def _reference(network: CaptDr, out: Path, eyes: Graded) -> Reference:
    session, segmenter, signs = one_core_session(out), Segmenter(), []
    for index, source in list(enumerate(eyes.sources))[::2]:
        with suppress(UnusablePhotoError):
            joined = require_gradable(eye := source.eye(), at_standard_size(segmenter(eye)))
            signs.append(signs_of(session.run(["attention"], _inputs(network, eyes, index))[0][0], joined))
    return Reference(np.mean(signs, 0).tolist(), np.std(signs, 0).clip(1e-6).tolist())


def write_grader(network: GradingNetwork, data: Path, held_out: Graded, out: Path) -> None:
    chosen = np.random.default_rng(0).permutation(len(held_out.grades))[:_CALIBRATING]
    examples = [_inputs(network, held_out, index) for index in chosen]
    export.export_grader(network, examples, out, preprocess=" ".join(held_out.steps))
    if isinstance(network, CaptDr):
        causal, reference = causes.fit(causes.people(data, "train")), _reference(network, out, held_out)
        export.describe(out, causal=json.dumps(asdict(causal)), instability=json.dumps(reference._asdict()))


def train_grader(
    name: str,
    data: Path,
    out: Path,
    steps: int | None,
    without: Collection[str],
    on_step: OnStep,
    depth: int,
    preprocess: Sequence[str],
) -> None:
    torch.manual_seed(0)
    grading.from_imagenet(trunk := ResNet(depth, alternate=name != "cnn"))
    network: GradingNetwork = PlainCnn(trunk) if name == "cnn" else AlterNet(trunk)
    eyes, held_out = (Graded(data, split, preprocess, grading.DEVICE) for split in ("train", "val"))
    for usual in grading.CYCLES:
        grading.fine_tune(network, eyes, steps or usual, on_step)
        grading.calibrate(network, held_out)
    if name == "capt-dr":
        grading.fit_head(network := CaptDr(trunk), eyes, steps or grading.HEAD_STEPS, on_step)
        grading.calibrate(network, held_out)
    write_grader(network, data, held_out, out)
