"""The recipe that trains a retinopathy model, from the data folder to its ONNX file."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from ..cloud.graders import pooled_volume
from ..cloud.models.classifiers import AlterNet, GradingNetwork, PlainCnn
from ..cloud.models.instability import InstabilityReference, instability_features
from ..cloud.models.pillars import CaptDr
from ..cloud.models.resnet import ResNet
from ..retina.photo import Array, UnusablePhotoError
from ..retina.quality import require_gradable
from ..retina.segmenter import Segmenter, at_standard_size, single_thread_session
from . import causes, export, grader
from .grader_data import GradedDataset
from .train_loop import OnStep

GRADERS = ("alternet", "capt-dr", "cnn")
_QUANTISATION_EXAMPLES = 48  # pictures


def _inputs(network: GradingNetwork, dataset: GradedDataset, index: int) -> dict[str, Array]:
    inputs = {"picture": dataset.pictures[index, None].cpu().numpy()}
    if isinstance(network, CaptDr):
        inputs["clinical"] = dataset.clinical[index, None].cpu().numpy()
        inputs["octa"] = pooled_volume(b"", ())[None]
    return inputs


def _reference(network: CaptDr, out: Path, dataset: GradedDataset) -> InstabilityReference:
    """Measure the instability index's features on every other eye, with the exported network."""
    session = single_thread_session(out)
    segmenter = Segmenter()
    features = []
    for index, source in list(enumerate(dataset.sources))[::2]:
        with suppress(UnusablePhotoError):
            eye = source.eye()
            connectivity = require_gradable(eye, at_standard_size(segmenter(eye)))
            attention = session.run(["attention"], _inputs(network, dataset, index))[0][0]
            features.append(instability_features(attention, connectivity))
    return InstabilityReference(np.mean(features, 0).tolist(), np.std(features, 0).clip(1e-6).tolist())


def write_grader(network: GradingNetwork, data: Path, validation_set: GradedDataset, out: Path) -> None:
    """Export a trained grader. CAPT-DR's file also gets its causal layer and its instability reference."""
    chosen = np.random.default_rng(0).permutation(len(validation_set.grades))[:_QUANTISATION_EXAMPLES]
    examples = [_inputs(network, validation_set, index) for index in chosen]
    export.export_grader(network, examples, out, preprocess=" ".join(validation_set.steps))
    if isinstance(network, CaptDr):
        causal = causes.fit(causes.people(data, "train"))
        reference = _reference(network, out, validation_set)
        export.set_metadata(out, causal=json.dumps(asdict(causal)), instability=json.dumps(reference._asdict()))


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
    """Train one of GRADERS, and write it to `out`. `steps` replaces the default length of every stage."""
    torch.manual_seed(0)
    trunk = ResNet(depth, alternate=name != "cnn")
    grader.load_imagenet_weights(trunk)
    network: GradingNetwork = PlainCnn(trunk) if name == "cnn" else AlterNet(trunk)
    dataset = GradedDataset(data, "train", preprocess, grader.DEVICE)
    validation_set = GradedDataset(data, "val", preprocess, grader.DEVICE)
    for default_steps in grader.CYCLES:
        grader.fine_tune(network, dataset, steps or default_steps, on_step)
        grader.calibrate(network, validation_set)
    if name == "capt-dr":
        network = CaptDr(trunk)
        grader.fit_head(network, dataset, steps or grader.HEAD_STEPS, on_step)
        grader.calibrate(network, validation_set)
    write_grader(network, data, validation_set, out)
