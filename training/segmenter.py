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
from .train_loop import OnStep, descend
from .unet import UNet

# How often each set is drawn. Only DRIVE and HRF tell arteries from veins, the hardest of the four layers.
SHARES = {"drive": 0.26, "hrf": 0.28, "stare": 0.15, "chase_db1": 0.12, "fives": 0.08, "idrid_disc": 0.11}
STEPS, REFINING_STEPS = 20_000, 400
_BATCH = 8
_CROP = 256
_SPARE = 1.5  # pictures are kept this much above the network's scale, so that rotating a crop does not blur it


@dataclass(frozen=True)
class Example:
    rgb: Array
    light: Array
    field: Array
    target: Array  # soft labels, 0 to 255, a channel for each layer
    known: Array
    disc: Array | None  # its centre, where labelled


def _prepare(source: Photograph) -> Example:
    rgb = files.decode(source.read(), at_least=1600)
    size = round(len(photo.crop(rgb).field) * _SPARE)
    eye = photo.crop(rgb, size)
    target, known = np.zeros((2, size, size, len(LAYERS)), np.uint8)
    for name, masks in source.labels().items():
        for plane, mask in zip((target, known), masks, strict=True):
            plane[..., LAYERS.index(name)] = photo.cut(mask.astype(np.uint8) * 255, eye.box, size)
    disc = np.argwhere(target[..., LAYERS.index("disc")])
    centre = disc.mean(axis=0)[::-1] if len(disc) else None
    return Example(eye.rgb, photo.lighting(eye), eye.field, target, known * eye.field[..., None], centre)


def _lesions(random: np.random.Generator) -> Array:
    """A gain for each pixel: dark blots like haemorrhages, or bright ones like exudates. Few labelled eyes have any."""
    noise = (random.standard_normal((cells, cells), np.float32) for cells in (random.integers(12, 60), 5))
    fine, coarse = (cv2.resize(cells, (_CROP, _CROP), interpolation=cv2.INTER_CUBIC) for cells in noise)
    blots = np.clip((fine + 0.6 * coarse - random.uniform(1.7, 2.6)) * random.uniform(1, 4), 0, 1)
    colour = random.uniform(0.3, 1) * np.array([-0.15, -0.45, -0.3] if random.random() < 0.6 else [0.15, 0.5, 0.25])
    gain: Array = 1 + blots[..., None] * colour.astype(np.float32)
    return gain


def _augment(example: Example, random: np.random.Generator) -> tuple[Array, Array, Array]:
    size = len(example.field)
    centre = random.uniform(0.22, 0.78, 2) * size
    zoom = np.exp(random.uniform(-0.2, 0.2))
    if example.disc is not None and random.random() < 0.4:
        centre = example.disc + random.uniform(-0.17, 0.17, 2) * size
        zoom = np.exp(random.uniform(-0.25, 0.6))  # narrow-field cameras show a larger disc
    move = cv2.getRotationMatrix2D(tuple(centre), random.uniform(0, 360), zoom / _SPARE)
    if random.random() < 0.5:
        move[0] *= -1
    move[:, 2] = _CROP / 2 - move[:, :2] @ centre
    rgb, light, field, target, known = (
        cv2.warpAffine(plane, move, (_CROP, _CROP)).astype(np.float32)
        for plane in (example.rgb, example.light, example.field, example.target, example.known)
    )
    if random.random() < 0.25:
        rgb *= _lesions(random)
    if random.random() < 0.2:
        rgb = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.4, 1.0)).astype(np.float32)
    gamma = float(np.exp(random.uniform(-0.4, 0.4)))
    tint = np.diag(255 * np.exp(random.uniform(-0.3, 0.15) + random.uniform(-0.2, 0.2, 3)))
    rgb, light = (cv2.transform(cv2.pow(plane / 255, gamma), tint).astype(np.float32) for plane in (rgb, light))
    if random.random() < 0.3:
        rgb += random.standard_normal(rgb.shape, np.float32) * np.float32(random.uniform(0, 2.5))
    return photo.flatten(rgb, light, field), target / 255, known / 255


def _loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy plus Dice for each layer, over the pixels where that layer is labelled."""
    pixels = (0, 2, 3)
    entropy = functional.binary_cross_entropy_with_logits(logits, target, known, reduction="none").sum(pixels)
    predicted = logits.sigmoid() * known
    overlap = (2 * (predicted * target).sum(pixels) + 50) / ((predicted + target * known).sum(pixels) + 50)
    return ((2 * entropy / (known.sum(pixels) + 1) + 1 - overlap) * torch.tensor([2, 1, 1, 0.4])).sum()


def _anatomy_loss(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    """PaVSCM's loss: connectivity, tapering and AVR, each against the expert's mask.

    Pulling AVR towards its normal range instead would teach the network to hide disease.
    """
    predicted, target = (logits.sigmoid() * known)[:, :3], (target * known)[:, :3]
    thinned = [[skeletonize(plane > 0.5) for plane in planes] for planes in target.numpy()]  # type: ignore[no-untyped-call]
    centreline = torch.from_numpy(np.array(thinned)).float()
    gaps = (target - predicted).relu()
    calibre_error = functional.avg_pool2d(predicted - target, 7, 1, 3).abs()
    along = ((gaps + 3 * calibre_error) * centreline).sum() / (centreline.sum() + 1)
    # Over the same centrelines, a ratio of areas is a ratio of mean widths.
    near = functional.max_pool2d(centreline, 7, 1, 3)
    found, drawn = (((planes * near).sum((2, 3)) + 50).log() for planes in (predicted, target))
    return along + ((found - drawn)[:, 1] - (found - drawn)[:, 2]).abs().mean()


class Trainer:
    def __init__(self, data: Path, without: Collection[str] = ()) -> None:
        """`without` names sets to leave out, so that they can stand for cameras that the network has never seen."""
        shares = {name: share for name, share in SHARES.items() if name not in without}
        self._sets = [[_prepare(source) for source in photographs(data, name, "train")] for name in shares]
        self._odds = np.array(list(shares.values())) / sum(shares.values())

    def _losses(self, network: UNet, steps: int, anatomy: bool) -> Iterator[Tensor]:
        random = np.random.default_rng(int(anatomy))
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for _ in range(steps):
            drawn = [self._sets[index] for index in random.choice(len(self._sets), _BATCH, p=self._odds)]
            crops = [_augment(examples[random.integers(len(examples))], random) for examples in drawn]
            contrast, target, known = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
            compared = network(contrast), target.permute(0, 3, 1, 2), known.permute(0, 3, 1, 2)
            yield _loss(*compared) + (0.3 * _anatomy_loss(*compared) if anatomy else 0)

    def train(self, network: UNet, steps: int, on_step: OnStep) -> None:
        descend(network, self._losses(network, steps, anatomy=False), steps, 0.004, on_step)

    def refine(self, network: UNet, steps: int, on_step: OnStep) -> None:
        descend(network, self._losses(network, steps, anatomy=True), steps, 0.0002, on_step)
