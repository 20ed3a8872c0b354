"""Trains the segmenter on the train splits."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.morphology import skeletonize
from torch import Tensor
from torch.nn import functional

from ..retina import files, photo
from ..retina.photo import Array
from ..retina.segmenter import LAYERS
from .datasets import Photograph, photographs
from .train_loop import OnStep, optimise
from .unet import UNet

# How often each data set is sampled. Only DRIVE and HRF tell arteries from veins, the hardest of the four layers.
SAMPLING_WEIGHTS = {"drive": 0.26, "hrf": 0.28, "stare": 0.15, "chase_db1": 0.12, "fives": 0.08, "idrid_disc": 0.11}
STEPS = 20_000
REFINING_STEPS = 400
_BATCH_SIZE = 8
_CROP_SIZE = 256
_OVERSAMPLING = 1.5  # pictures are kept this much above the network's scale, so that rotating a crop does not blur it
# These are the relative changes of red, green and blue within a simulated lesion.
_HAEMORRHAGE_GAIN = (-0.15, -0.45, -0.3)
_EXUDATE_GAIN = (0.15, 0.5, 0.25)


@dataclass(frozen=True)
class Example:
    """A labelled eye, from which training crops are sampled."""

    rgb: Array
    light: Array
    field: Array
    target: Array  # soft labels, 0 to 255, a channel for each layer
    known: Array
    disc: Array | None  # its centre, where labelled


def _prepare(source: Photograph) -> Example:
    rgb = files.decode(source.read(), at_least=1600)
    size = round(len(photo.crop(rgb).field) * _OVERSAMPLING)
    eye = photo.crop(rgb, size)
    target, known = np.zeros((2, size, size, len(LAYERS)), np.uint8)
    for name, masks in source.labels().items():
        for plane, mask in zip((target, known), masks, strict=True):
            plane[..., LAYERS.index(name)] = photo.crop_to_box(mask.astype(np.uint8) * 255, eye.box, size)
    disc = np.argwhere(target[..., LAYERS.index("disc")])
    centre = disc.mean(axis=0)[::-1] if len(disc) else None
    return Example(eye.rgb, photo.illumination(eye), eye.field, target, known * eye.field[..., None], centre)


def _lesions(rng: np.random.Generator) -> Array:
    """Return a gain for each pixel that imitates haemorrhages or exudates, which few of the labelled eyes have."""
    noise = (rng.standard_normal((cells, cells), np.float32) for cells in (rng.integers(12, 60), 5))
    fine, coarse = (cv2.resize(cells, (_CROP_SIZE, _CROP_SIZE), interpolation=cv2.INTER_CUBIC) for cells in noise)
    blots = np.clip((fine + 0.6 * coarse - rng.uniform(1.7, 2.6)) * rng.uniform(1, 4), 0, 1)
    strength = rng.uniform(0.3, 1)
    colour = strength * np.array(_HAEMORRHAGE_GAIN if rng.random() < 0.6 else _EXUDATE_GAIN)
    gain: Array = 1 + blots[..., None] * colour.astype(np.float32)
    return gain


def _augment(example: Example, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return a randomly augmented crop: the network's input, the labels, and where the labels are known."""
    size = len(example.field)
    centre = rng.uniform(0.22, 0.78, 2) * size
    zoom = np.exp(rng.uniform(-0.2, 0.2))
    if example.disc is not None and rng.random() < 0.4:
        centre = example.disc + rng.uniform(-0.17, 0.17, 2) * size
        zoom = np.exp(rng.uniform(-0.25, 0.6))  # narrow-field cameras show a larger disc
    transform = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(0, 360), zoom / _OVERSAMPLING)
    if rng.random() < 0.5:
        transform[0] *= -1
    transform[:, 2] = _CROP_SIZE / 2 - transform[:, :2] @ centre
    rgb, light, field, target, known = (
        cv2.warpAffine(plane, transform, (_CROP_SIZE, _CROP_SIZE)).astype(np.float32)
        for plane in (example.rgb, example.light, example.field, example.target, example.known)
    )
    if rng.random() < 0.25:
        rgb *= _lesions(rng)
    if rng.random() < 0.2:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.0)).astype(np.float32)
    gamma = float(np.exp(rng.uniform(-0.4, 0.4)))
    tint = np.diag(255 * np.exp(rng.uniform(-0.3, 0.15) + rng.uniform(-0.2, 0.2, 3)))
    rgb, light = (cv2.transform(cv2.pow(plane / 255, gamma), tint).astype(np.float32) for plane in (rgb, light))
    if rng.random() < 0.3:
        rgb += rng.standard_normal(rgb.shape, np.float32) * np.float32(rng.uniform(0, 2.5))
    return photo.normalise_contrast(rgb, light, field), target / 255, known / 255


def _loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Return cross-entropy plus Dice loss for each layer, over the pixels where that layer is labelled."""
    pixels = (0, 2, 3)
    entropy = functional.binary_cross_entropy_with_logits(logits, target, known, reduction="none").sum(pixels)
    predicted = logits.sigmoid() * known
    overlap = (2 * (predicted * target).sum(pixels) + 50) / ((predicted + target * known).sum(pixels) + 50)
    return ((2 * entropy / (known.sum(pixels) + 1) + 1 - overlap) * torch.tensor([2, 1, 1, 0.4])).sum()


def _anatomy_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Return PaVSCM's loss: connectivity, tapering and AVR, each against the expert's mask.

    Pulling AVR towards its normal range instead would train the network to hide disease.
    """
    predicted = (logits.sigmoid() * known)[:, :3]
    target = (target * known)[:, :3]
    thinned = [[skeletonize(plane > 0.5) for plane in planes] for planes in target.numpy()]  # type: ignore[no-untyped-call]
    centreline = torch.from_numpy(np.array(thinned)).float()
    gaps = (target - predicted).relu()
    calibre_error = functional.avg_pool2d(predicted - target, 7, 1, 3).abs()
    centreline_loss = ((gaps + 3 * calibre_error) * centreline).sum() / (centreline.sum() + 1)
    # Over the same centrelines, a ratio of areas is a ratio of mean widths.
    near = functional.max_pool2d(centreline, 7, 1, 3)
    predicted_areas, target_areas = (((planes * near).sum((2, 3)) + 50).log() for planes in (predicted, target))
    artery_error = (predicted_areas - target_areas)[:, 1]
    vein_error = (predicted_areas - target_areas)[:, 2]
    return centreline_loss + (artery_error - vein_error).abs().mean()


class Trainer:
    """Trains a UNet on random crops of the labelled data sets."""

    def __init__(self, data: Path, without: Collection[str] = ()) -> None:
        """`without` names sets to leave out, so that they can stand for cameras that the network has never seen."""
        shares = {name: share for name, share in SAMPLING_WEIGHTS.items() if name not in without}
        self._sets = [[_prepare(source) for source in photographs(data, name, "train")] for name in shares]
        self._probabilities = np.array(list(shares.values())) / sum(shares.values())

    def _losses(self, network: UNet, steps: int, anatomy: bool) -> Iterator[Tensor]:
        rng = np.random.default_rng(int(anatomy))
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for _ in range(steps):
            sampled = [self._sets[index] for index in rng.choice(len(self._sets), _BATCH_SIZE, p=self._probabilities)]
            crops = [_augment(examples[rng.integers(len(examples))], rng) for examples in sampled]
            contrast, target, known = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
            logits = network(contrast)
            target = target.permute(0, 3, 1, 2)
            known = known.permute(0, 3, 1, 2)
            loss = _loss(logits, target, known)
            if anatomy:
                loss = loss + 0.3 * _anatomy_loss(logits, target, known)
            yield loss

    def train(self, network: UNet, steps: int, on_step: OnStep) -> None:
        """Train with the segmentation loss alone."""
        optimise(network, self._losses(network, steps, anatomy=False), steps, 0.004, on_step)

    def refine(self, network: UNet, steps: int, on_step: OnStep) -> None:
        """Fine-tune at a low learning rate, with PaVSCM's anatomy loss added."""
        optimise(network, self._losses(network, steps, anatomy=True), steps, 0.0002, on_step)
