"""Trains the risk network: first the picture's CNN on real age and sex, then MARGE-Net and HVAAT on the cohort."""

import copy
from collections.abc import Iterator
from itertools import chain, islice

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.backbone import FEATURES, Backbone
from ..cloud.models.features import CLINICAL, clinical_vector, graph_inputs, picture_pixels
from ..cloud.models.framingham import framingham
from ..cloud.models.network import Hvaat, RiskHead, RiskNetwork
from ..retina.photo import Array
from .cohort import Case
from .descent import OnStep, descend

STEPS = 1200
_IMAGENET = "timm/mobilenetv3_small_100.lamb_in1k"
_BATCH = 32
_VIEWS = 4  # augmented embeddings kept for each eye


def imagenet_backbone() -> Backbone:
    published = load_file(hf_hub_download(_IMAGENET, "model.safetensors"))
    # The published names differ from ours, but the layers are the same, so they pair off once put in running order.
    first_block = ("conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2")
    other_blocks = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3")
    blocks = sorted({name[: len("blocks.0.0")] for name in published if name.startswith("blocks.")})
    names = ["conv_stem", "bn1", *(f"{blocks[0]}.{part}" for part in first_block)]
    names += [f"{block}.{part}" for block in blocks[1:-1] for part in other_blocks]
    names += [f"{blocks[-1]}.conv", f"{blocks[-1]}.bn1"]
    backbone = Backbone()
    layers = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    for layer, name in zip(layers, (name for name in names if f"{name}.weight" in published), strict=True):
        layer.load_state_dict({key: published[f"{name}.{key}"] for key in layer.state_dict()})
    return backbone


def _varied(pixels: Array, random: np.random.Generator) -> Array:
    size = len(pixels)
    centre = size * random.uniform(0.4, 0.6, 2)
    move = cv2.getRotationMatrix2D(tuple(centre), random.uniform(-25, 25), random.uniform(0.9, 1.2))
    moved = cv2.warpAffine(pixels[:, :: random.choice([-1, 1])], move, (size, size))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.25, 0.25)) * random.uniform(0.7, 1)
    return cv2.LUT(moved, curve.astype(np.float32))


def _epoch(count: int, random: np.random.Generator) -> list[Array]:
    return np.array_split(random.permutation(count), -(-count // _BATCH))


def _batches(count: int, steps: int, random: np.random.Generator) -> Iterator[Array]:
    return islice(chain.from_iterable(_epoch(count, random) for _ in range(steps)), steps)


def _pictures(cases: list[Case], random: np.random.Generator | None = None) -> Tensor:
    pixels = [picture_pixels(case.findings.picture) for case in cases]
    return torch.from_numpy(np.stack([_varied(one, random) for one in pixels] if random else pixels)).float()


def _train_backbone(backbone: Backbone, cases: list[Case], steps: int, on_step: OnStep) -> None:
    random = np.random.default_rng(0)
    network = nn.Sequential(backbone, nn.Dropout(0.2), nn.Linear(FEATURES, 2))
    age, male = torch.tensor([[(case.age - 57) / 12, case.male] for case in cases]).T

    def losses() -> Iterator[Tensor]:
        for batch in _batches(len(cases), steps, random):
            years, sex = network(_pictures([cases[index] for index in batch], random)).T
            sex_loss = functional.binary_cross_entropy_with_logits(sex, male[batch])
            yield functional.smooth_l1_loss(years, age[batch], beta=0.5) + 0.3 * sex_loss

    descend(network, losses(), steps, 0.00015, on_step)  # ten times this erases what ImageNet taught it


def _padded(graphs: list[dict[str, Array]]) -> dict[str, Tensor]:
    batch = {}
    for name in graphs[0]:
        shape = np.max([graph[name].shape for graph in graphs], axis=0)
        arrays = [np.pad(graph[name], [(0, lack) for lack in shape - graph[name].shape]) for graph in graphs]
        batch[name] = torch.from_numpy(np.stack(arrays))
    return batch


class _Prepared:
    """Cases as tensors, with their pictures already embedded."""

    def __init__(self, cases: list[Case], backbone: Backbone, random: np.random.Generator | None = None) -> None:
        self.cases = cases = [case for case in cases if case.matches]
        groups = [cases[start : start + _BATCH] for start in range(0, len(cases), _BATCH)]
        with torch.no_grad():
            views = [[backbone(_pictures(group, random)) for group in groups] for _ in range(_VIEWS if random else 1)]
        self.embeddings = torch.stack([torch.cat(view) for view in views])
        self.clinical = torch.from_numpy(np.array([[clinical_vector(row) for row in case.matches] for case in cases]))
        self.risk = torch.tensor([[framingham(row) for row in case.matches] for case in cases])

    def loss(self, head: RiskHead, probe: nn.Linear, batch: Array, random: np.random.Generator) -> Tensor:
        clinical, risk = self.clinical[batch], self.risk[batch]
        # Patients come with every field, none, or a random part.
        share = random.choice([1, 1, 0.85, 0.5, 0], risk.shape)
        kept = np.tile(random.random((*risk.shape, len(CLINICAL))) < share[..., None], 2)
        embedding = self.embeddings[random.integers(len(self.embeddings)), batch]
        graphs = _padded([graph_inputs(self.cases[index].findings.graph) for index in batch])
        logits, _, summary = head(embedding, graphs, clinical * torch.from_numpy(kept))
        # HVAAT must also predict alone, or the picture would do all the work and leave its scores untrained.
        alone = probe(summary).expand_as(risk)
        return sum((functional.binary_cross_entropy_with_logits(z, risk) for z in (logits, alone)), torch.zeros(()))


def train(backbone: Backbone, cases: list[Case], held_out: list[Case], steps: int, on_step: OnStep) -> RiskNetwork:
    """The head is tried on `held_out` as it learns, and the best is kept."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    _train_backbone(backbone, cases, steps, on_step)
    training, validation = _Prepared(cases, backbone, random), _Prepared(held_out, backbone)
    head, probe = RiskHead(), nn.Linear(Hvaat.WIDTH, 1)
    candidates: list[tuple[float, RiskHead]] = []

    def losses() -> Iterator[Tensor]:
        for step, batch in enumerate(_batches(len(training.cases), steps, random), 1):
            yield training.loss(head, probe, batch, random)
            if step % 100 == 0 or step == steps:
                frozen, same = copy.deepcopy(head).eval(), np.random.default_rng(0)
                with torch.no_grad():
                    scores = [
                        validation.loss(frozen, probe, part, same) for part in _epoch(len(validation.cases), same)
                    ]
                candidates.append((float(sum(scores)), frozen))

    descend(nn.ModuleList([head, probe]), losses(), steps, 0.003, on_step)
    return RiskNetwork(backbone, min(candidates, key=lambda candidate: candidate[0])[1]).eval()
