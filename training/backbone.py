"""Trains the risk network's backbone on real labels: age above all, then sex and the disease flags."""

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
from ..cloud.models.features import AGE_STD, MEAN_AGE, picture_pixels
from ..retina.findings import PICTURE_SIZE, small_picture
from ..retina.photo import Array
from .datasets import Photograph
from .train_loop import OnStep, batches, optimise

STEPS = 1000  # training for longer overfits
_IMAGENET = "timm/efficientnet_b0.ra_in1k"
_FLAGS = ("diabetes", "glaucoma", "cataract", "amd", "hypertension", "myopia")
_BATCH_SIZE = 16
_VALIDATION_INTERVAL = 250


def imagenet_backbone() -> Backbone:
    """Return the backbone with its published ImageNet weights."""
    published = load_file(hf_hub_download(_IMAGENET, "model.safetensors"))
    backbone = Backbone()
    initial = backbone.state_dict()
    backbone.load_state_dict({name: initial[name] if "standardise" in name else published[name] for name in initial})
    return backbone.eval()


def pictures_and_ages(sources: Sequence[Photograph]) -> tuple[list[Array], Tensor]:
    """Return the pictures as the cloud would decode them, and the standardised ages."""
    pixels = [picture_pixels(small_picture(source.eye())) for source in sources]
    return pixels, (torch.tensor([float(source.row["age"]) for source in sources]) - MEAN_AGE) / AGE_STD


def augment(pixels: Array, rng: np.random.Generator) -> Array:
    """Return the picture randomly shifted, rotated, scaled, mirrored and recoloured."""
    centre = PICTURE_SIZE * rng.uniform(0.45, 0.55, 2)
    transform = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(-30, 30), rng.uniform(0.9, 1.2))
    transform[:, :2] *= rng.choice([-1, 1], 2)
    transform[:, 2] = PICTURE_SIZE / 2 - transform[:, :2] @ centre
    gains = np.exp(rng.uniform(-0.3, 0.15) + rng.uniform(-0.08, 0.08, 3))
    curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** np.exp(rng.uniform(-0.2, 0.2)) * gains
    return cv2.LUT(cv2.warpAffine(pixels, transform, pixels.shape[:2]), curves.clip(0, 255).astype(np.float32))


def embed(backbone: Backbone, pictures: Sequence[Array]) -> Tensor:
    """Return the embedding of each picture."""
    with torch.no_grad():
        groups = (np.stack(pictures[start : start + 2]) for start in range(0, len(pictures), 2))  # these stay in cache
        return torch.cat([backbone(torch.from_numpy(group).float()) for group in groups])


def train_backbone(
    sources: Sequence[Photograph], validation_set: Sequence[Photograph], steps: int, on_step: OnStep
) -> tuple[Backbone, nn.Linear]:
    """Return the backbone and its age layer, from the checkpoint that did best on the validation set."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    backbone = imagenet_backbone()
    age = nn.Linear(FEATURES, 1)
    backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    early = nn.ModuleList([backbone.conv_stem, backbone.bn1, backbone.blocks[:2]]).requires_grad_(False)
    pixels, years = pictures_and_ages(sources)
    validation_pixels, validation_years = pictures_and_ages(validation_set)
    rows = [source.row for source in sources]
    flags = torch.tensor([[row["sex"] == "M", *(row[name] == "1" for name in _FLAGS)] for row in rows]).float()
    flag_layer = nn.Linear(FEATURES, flags.shape[1])
    with torch.no_grad():
        age.weight.zero_()
        flag_layer.weight.zero_()
        flag_layer.bias.copy_(flags.mean(0).logit(0.01))
    checkpoints: list[tuple[float, Backbone, nn.Linear]] = []

    def losses() -> Iterator[Tensor]:
        early.eval()  # edge detectors need no tuning, and are the slowest layers to train
        for step, batch in enumerate(batches(len(pixels), _BATCH_SIZE, steps, rng), 1):
            embedding = backbone(torch.from_numpy(np.stack([augment(pixels[index], rng) for index in batch])))
            embedding = functional.dropout(embedding, 0.2)
            flag_loss = functional.binary_cross_entropy_with_logits(flag_layer(embedding), flags[batch])
            yield functional.smooth_l1_loss(age(embedding)[:, 0], years[batch], beta=0.5) + flag_loss
            if step % _VALIDATION_INTERVAL == 0 or step == steps:
                frozen = copy.deepcopy(backbone).eval()
                layer = copy.deepcopy(age)
                error = _calibrate(layer, embed(frozen, validation_pixels), validation_years)
                checkpoints.append((error, frozen, layer))

    optimise(nn.ModuleList([backbone, age, flag_layer]), losses(), steps, 0.0007, on_step)
    _, best_backbone, best_age = min(checkpoints, key=lambda checkpoint: checkpoint[0])
    return best_backbone, best_age


@torch.no_grad()
def _calibrate(age: nn.Linear, embeddings: Tensor, years: Tensor) -> float:
    """Rescale the age layer, which overfitting makes overconfident on new eyes, and return its mean error."""
    slope, offset = np.polyfit(age(embeddings)[:, 0], years, 1)
    age.weight.mul_(slope)
    age.bias.mul_(slope).add_(offset)
    return float((age(embeddings)[:, 0] - years).abs().mean())
