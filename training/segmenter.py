"""Trains the segmenter on the train splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..retina import photo
from ..retina.photo import Array
from ..retina.segmenter import LAYERS
from .datasets import Photograph, photographs
from .descent import OnStep, descend
from .unet import UNet

# How often each set is drawn. Only DRIVE and HRF tell arteries from veins, the hardest of the four layers.
SHARES = {"drive": 0.27, "hrf": 0.27, "stare": 0.09, "chase_db1": 0.11, "fives": 0.06, "orvs": 0.07, "idrid_disc": 0.13}
STEPS = 10_000
_BATCH = 8
_CROP = 256
_STORED = 768  # above the network's size, so that rotating a crop does not blur it


@dataclass(frozen=True)
class Example:
    rgb: Array
    light: Array
    field: Array
    target: Array  # soft labels, 0 to 255, a channel for each layer
    known: Array
    disc: Array | None  # its centre, where labelled


def _prepare(source: Photograph) -> Example:
    eye = photo.crop(photo.decode(source.read(), at_least=2 * _STORED), _STORED)
    target, known = np.zeros((2, _STORED, _STORED, len(LAYERS)), np.uint8)
    for name, masks in source.labels().items():
        for plane, mask in zip((target, known), masks, strict=True):
            plane[..., LAYERS.index(name)] = photo.cut(mask.astype(np.uint8) * 255, eye.box, _STORED)
    disc = np.argwhere(target[..., LAYERS.index("disc")])
    centre = disc.mean(axis=0)[::-1] if len(disc) else None
    return Example(eye.rgb, photo.lighting(eye), eye.field, target, known * eye.field[..., None], centre)


def _augment(example: Example, random: np.random.Generator) -> tuple[Array, Array, Array]:
    centre = random.uniform(0.2, 0.8, 2) * _STORED
    zoom = np.exp(random.uniform(-0.2, 0.25))
    if example.disc is not None and random.random() < 0.4:
        centre = example.disc + random.uniform(-0.17, 0.17, 2) * _STORED
        zoom = np.exp(random.uniform(-0.2, 0.55))  # narrow-field cameras show a larger disc
    move = cv2.getRotationMatrix2D(tuple(centre), random.uniform(0, 360), zoom * photo.SIZE / _STORED)
    if random.random() < 0.5:
        move[0] *= -1
    move[:, 2] = _CROP / 2 - move[:, :2] @ centre
    rgb, light, field, target, known = (
        cv2.warpAffine(plane, move, (_CROP, _CROP)).astype(np.float32)
        for plane in (example.rgb, example.light, example.field, example.target, example.known)
    )
    if random.random() < 0.2:
        rgb = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.4, 1.0)).astype(np.float32)
    gamma = float(np.exp(random.uniform(-0.35, 0.35)))
    tint = np.diag(255 * np.exp(random.uniform(-0.3, 0.15) + random.uniform(-0.15, 0.15, 3)))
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
    return ((2 * entropy / (known.sum(pixels) + 1) + 1 - overlap) * torch.tensor([1.5, 1, 1, 0.4])).sum()


def train(data: Path, steps: int, on_step: OnStep) -> UNet:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    sets = [[_prepare(source) for source in photographs(data, name, "train")] for name in SHARES]
    network: UNet = UNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def losses() -> Iterator[Tensor]:
        for _ in range(steps):
            drawn = [sets[index] for index in random.choice(len(sets), _BATCH, p=list(SHARES.values()))]
            crops = [_augment(examples[random.integers(len(examples))], random) for examples in drawn]
            contrast, target, known = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
            yield _loss(network(contrast), target.permute(0, 3, 1, 2), known.permute(0, 3, 1, 2))

    descend(network, losses(), steps, 0.004, on_step)
    return network
