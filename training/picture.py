"""Teaches the picture's CNN real labels: age above all, then sex and the disease flags."""

import copy
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.backbone import FEATURES, Backbone
from ..cloud.models.features import MEAN_AGE, SPREAD_OF_AGE, picture_pixels
from ..retina.findings import PICTURE_SIZE, small_picture
from ..retina.photo import Array
from .datasets import Photograph
from .train_loop import OnStep, batches, descend

STEPS = 1000  # longer learns the training eyes by heart, and does worse on others
_IMAGENET = "timm/efficientnet_b0.ra_in1k"
_FLAGS = ("diabetes", "glaucoma", "cataract", "amd", "hypertension", "myopia")
_BATCH = 16
_TRIED_EVERY = 250


def imagenet_backbone() -> Backbone:
    published, backbone = load_file(hf_hub_download(_IMAGENET, "model.safetensors")), Backbone()
    own = backbone.state_dict()
    backbone.load_state_dict({name: own[name] if "standardise" in name else published[name] for name in own})
    return backbone.eval()


def pictures_and_ages(sources: Sequence[Photograph]) -> tuple[list[Array], Tensor]:
    """As the cloud would decode them, and in units of the spread."""
    pixels = [picture_pixels(small_picture(source.eye())) for source in sources]
    return pixels, (torch.tensor([float(source.row["age"]) for source in sources]) - MEAN_AGE) / SPREAD_OF_AGE


def varied(pixels: Array, random: np.random.Generator) -> Array:
    centre = PICTURE_SIZE * random.uniform(0.45, 0.55, 2)
    move = cv2.getRotationMatrix2D(tuple(centre), random.uniform(-30, 30), random.uniform(0.9, 1.2))
    move[:, :2] *= random.choice([-1, 1], 2)
    move[:, 2] = PICTURE_SIZE / 2 - move[:, :2] @ centre
    gains = np.exp(random.uniform(-0.3, 0.15) + random.uniform(-0.08, 0.08, 3))
    curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.uniform(-0.2, 0.2)) * gains
    return cv2.LUT(cv2.warpAffine(pixels, move, pixels.shape[:2]), curves.clip(0, 255).astype(np.float32))


def embed(backbone: Backbone, pictures: Sequence[Array]) -> Tensor:
    with torch.no_grad():
        groups = (np.stack(pictures[start : start + 2]) for start in range(0, len(pictures), 2))  # these stay in cache
        return torch.cat([backbone(torch.from_numpy(group).float()) for group in groups])


def train_picture(
    sources: Sequence[Photograph], held_out: Sequence[Photograph], steps: int, on_step: OnStep
) -> tuple[Backbone, nn.Linear]:
    """The CNN and its age layer, as they were when they did best on `held_out`."""
    torch.manual_seed(0)
    random, backbone, age = np.random.default_rng(0), imagenet_backbone(), nn.Linear(FEATURES, 1)
    backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    early = nn.ModuleList([backbone.conv_stem, backbone.bn1, backbone.blocks[:2]]).requires_grad_(False)
    (pixels, years), (held_pixels, held_years) = pictures_and_ages(sources), pictures_and_ages(held_out)
    rows = [source.row for source in sources]
    flags = torch.tensor([[row["sex"] == "M", *(row[name] == "1" for name in _FLAGS)] for row in rows]).float()
    flagging = nn.Linear(FEATURES, flags.shape[1])
    with torch.no_grad():
        age.weight.zero_(), flagging.weight.zero_(), flagging.bias.copy_(flags.mean(0).logit(0.01))
    candidates: list[tuple[float, Backbone, nn.Linear]] = []

    def losses() -> Iterator[Tensor]:
        early.eval()  # edges and blobs need no teaching, and they are the slowest layers to teach
        for step, batch in enumerate(batches(len(pixels), _BATCH, steps, random), 1):
            embedding = backbone(torch.from_numpy(np.stack([varied(pixels[index], random) for index in batch])))
            embedding = functional.dropout(embedding, 0.2)
            flag_loss = functional.binary_cross_entropy_with_logits(flagging(embedding), flags[batch])
            yield functional.smooth_l1_loss(age(embedding)[:, 0], years[batch], beta=0.5) + flag_loss
            if step % _TRIED_EVERY == 0 or step == steps:
                frozen, layer = copy.deepcopy(backbone).eval(), copy.deepcopy(age)
                candidates.append((_calibrate(layer, embed(frozen, held_pixels), held_years), frozen, layer))

    descend(nn.ModuleList([backbone, age, flagging]), losses(), steps, 0.0007, on_step)
    return min(candidates, key=lambda candidate: candidate[0])[1:]


@torch.no_grad()
def _calibrate(age: nn.Linear, embeddings: Tensor, years: Tensor) -> float:
    """A network is too sure of new eyes, having learnt the others by heart. Returns the error that is left."""
    slope, offset = np.polyfit(age(embeddings)[:, 0], years, 1)
    age.weight.mul_(slope), age.bias.mul_(slope).add_(offset)
    return float((age(embeddings)[:, 0] - years).abs().mean())
