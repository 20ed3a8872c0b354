"""The photographs with retinopathy grades: their splits, and their augmentation, which comes only after splitting."""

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
from ..retina.preprocessing import lesion_picture, preprocessed
from .datasets import Photograph, photographs

SETS = ("idrid", "odir5k")
_IDRID_SHARE = 0.3  # of each batch


def split_of(data: Path, name: str, split: str) -> list[Photograph]:
    """IDRiD has no validation split, so a sixth of its training patients are one. One of them is also in its test."""
    if name != "idrid" or split == "test":
        return photographs(data, name, split)
    tested = {source.row["patient"] for source in photographs(data, name, "test")}
    return [
        source
        for source in photographs(data, name, "train")
        if (patient := source.row["patient"]) not in tested
        if (zlib.crc32(patient.encode()) % 6 == 0) == (split == "val")
    ]


class Graded:
    """One split of both sets, as the cloud would decode them."""

    def __init__(self, data: Path, split: str, steps: Sequence[str], device: str, most: int | None = None) -> None:
        def picture(source: Photograph) -> Array:
            return preprocessed(lesion_picture(photo.crop(files.decode(shrink(source.read()))), PICTURE_SIZE), steps)

        sources = [
            source
            for name in SETS
            for source in [one for one in split_of(data, name, split) if one.row["dr_grade"]][:most]
        ]
        self.sources, self.steps = sources, steps
        with ThreadPoolExecutor() as threads:
            self.pictures = torch.from_numpy(np.stack(list(threads.map(picture, sources)))).to(device)
        self.grades = torch.tensor([int(source.row["dr_grade"]) for source in sources], device=device)
        self.clinical = torch.from_numpy(np.stack([clinical_vector(one.patient) for one in sources])).to(device)
        self.idrid = torch.tensor([source.folder.name == "idrid" for source in sources], device=device)

    def chances(self) -> Tensor:
        """Of being drawn. Rare grades come up more often than they occur."""
        chances = torch.bincount(self.grades)[self.grades] ** -0.4
        for own, share in ((self.idrid, _IDRID_SHARE), (~self.idrid, 1 - _IDRID_SHARE)):
            chances[own] *= share / chances[own].sum()
        return chances


def augmented(pictures: Tensor) -> Tensor:
    """Turned, mirrored, scaled, recoloured, and sometimes as coarse as the picture that `split: segment` sends."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(len(pictures), *shape, device=pictures.device).uniform_(low, high)

    turn, zoom = uniform(0, 2 * math.pi), uniform(0.85, 1.08, 1, 1) * uniform(0.95, 1.05, 1, 2)
    move = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(-1, 2, 2)
    move = torch.cat([move * zoom * uniform(-1, 1, 1, 2).sign(), uniform(-0.05, 0.05, 2, 1)], 2)
    planes = pictures.permute(0, 3, 1, 2) / 255
    grid = functional.affine_grid(move, list(planes.shape), align_corners=False)
    planes = functional.grid_sample(planes, grid, "bicubic", align_corners=False).clamp(0, 1)
    coarse = functional.interpolate(functional.avg_pool2d(planes, 2), scale_factor=2, mode="bilinear")
    planes = planes.lerp(coarse, torch.where(uniform(0, 1, 1, 1, 1) < 0.08, 1, uniform(-0.8, 0.3, 1, 1, 1)))
    planes = planes.lerp(planes.mean(1, keepdim=True), uniform(-0.25, 0.3, 1, 1, 1)).clamp(0, 1)
    gains = (uniform(-0.35, 0.25, 1, 1, 1) + uniform(-0.1, 0.1, 3, 1, 1)).exp()
    planes = planes ** uniform(-0.3, 0.3, 1, 1, 1).exp() * gains
    return (255 * planes).clamp(0, 255).permute(0, 2, 3, 1).contiguous()
