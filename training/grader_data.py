"""The photographs that have retinopathy grades: their splits, and their augmentation, which follows splitting."""

import math
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..cloud.models.features import clinical_vector
from ..cloud.models.grades import PICTURE_SIZE
from ..retina import files, photo
from ..retina.findings import shrink
from ..retina.photo import Array
from ..retina.preprocessing import grader_picture, preprocessed
from .datasets import Photograph, photographs

SETS = ("idrid", "odir5k")
_IDRID_FRACTION = 0.3  # of each batch


def split_of(data: Path, name: str, split: str) -> list[Photograph]:
    """Return a split's photographs.

    IDRiD has no validation split, so a sixth of its training patients serve as one. A training patient who is also in
    its test split is left out.
    """
    if name != "idrid" or split == "test":
        return photographs(data, name, split)
    test_patients = {source.row["patient"] for source in photographs(data, name, "test")}
    sources = []
    for source in photographs(data, name, "train"):
        patient = source.row["patient"]
        in_validation = zlib.crc32(patient.encode()) % 6 == 0
        if patient not in test_patients and in_validation == (split == "val"):
            sources.append(source)
    return sources


class GradedDataset:
    """One split of both data sets as tensors, with each picture as the cloud would decode it."""

    def __init__(self, data: Path, split: str, steps: Sequence[str], device: str, limit: int | None = None) -> None:
        def picture(source: Photograph) -> Array:
            eye = photo.crop(files.decode(shrink(source.read())))
            return preprocessed(grader_picture(eye, PICTURE_SIZE), steps)

        sources: list[Photograph] = []
        for name in SETS:
            graded = [source for source in split_of(data, name, split) if source.row["dr_grade"]]
            sources += graded[:limit]
        self.sources = sources
        self.steps = steps
        with ThreadPoolExecutor() as threads:
            self.pictures = torch.from_numpy(np.stack(list(threads.map(picture, sources)))).to(device)
        self.grades = torch.tensor([int(source.row["dr_grade"]) for source in sources], device=device)
        self.clinical = torch.from_numpy(np.stack([clinical_vector(source.patient) for source in sources])).to(device)
        self.idrid = torch.tensor([source.folder.name == "idrid" for source in sources], device=device)

    def sampling_weights(self) -> Tensor:
        """Return each picture's probability of being sampled. Rare grades are oversampled."""
        weights = torch.bincount(self.grades)[self.grades] ** -0.4
        for members, fraction in ((self.idrid, _IDRID_FRACTION), (~self.idrid, 1 - _IDRID_FRACTION)):
            weights[members] *= fraction / weights[members].sum()
        return weights


def augment(pictures: Tensor) -> Tensor:
    """Rotate, mirror, scale and recolour the pictures, and make a few as coarse as those of the `segment` split."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(len(pictures), *shape, device=pictures.device).uniform_(low, high)

    angle = uniform(0, 2 * math.pi)
    zoom = uniform(0.85, 1.08, 1, 1) * uniform(0.95, 1.05, 1, 2)
    transform = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    transform = torch.cat([transform * zoom * uniform(-1, 1, 1, 2).sign(), uniform(-0.05, 0.05, 2, 1)], 2)
    planes = pictures.permute(0, 3, 1, 2) / 255
    grid = functional.affine_grid(transform, list(planes.shape), align_corners=False)
    planes = functional.grid_sample(planes, grid, "bicubic", align_corners=False).clamp(0, 1)
    coarse = functional.interpolate(functional.avg_pool2d(planes, 2), scale_factor=2, mode="bilinear")
    planes = planes.lerp(coarse, torch.where(uniform(0, 1, 1, 1, 1) < 0.08, 1, uniform(-0.8, 0.3, 1, 1, 1)))
    planes = planes.lerp(planes.mean(1, keepdim=True), uniform(-0.25, 0.3, 1, 1, 1)).clamp(0, 1)
    gains = (uniform(-0.35, 0.25, 1, 1, 1) + uniform(-0.1, 0.1, 3, 1, 1)).exp()
    planes = planes ** uniform(-0.3, 0.3, 1, 1, 1).exp() * gains
    return (255 * planes).clamp(0, 255).permute(0, 2, 3, 1).contiguous()
