"""Teaches networks to grade retinopathy, on a GPU if there is one."""

import math
from collections.abc import Iterator

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..cloud.models.classifiers import GradingNetwork
from ..cloud.models.grades import GRADES
from ..cloud.models.resnet import ResNet
from .graded import Graded, augmented
from .train_loop import OnStep, descend

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CYCLES, HEAD_STEPS = (800, 560), 800  # in steps; the rate rises and falls once in each cycle
_BATCH, _RATE = 16, 0.0005
_VIEWS = 2000  # augmented pictures that a head learns from


def from_imagenet(trunk: ResNet) -> None:
    """Self-attention was not published, and stays as it is."""
    published = load_file(hf_hub_download(f"timm/resnet{trunk.depth}.tv_in1k", "model.safetensors"))
    trunk.load_state_dict({key: published.get(key, own) for key, own in trunk.state_dict().items()})


def _placed(network: nn.Module) -> None:
    for layer in network.to(DEVICE).modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _half_precision() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


def _batches(eyes: Graded, steps: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    size = min(_BATCH, len(eyes.grades))
    for batch in torch.multinomial(eyes.chances(), steps * size, replacement=True).view(steps, size):
        withheld = torch.rand(size, 1, device=DEVICE) < 0.5
        yield augmented(eyes.pictures[batch]), eyes.clinical[batch] * ~withheld, eyes.grades[batch]


def _label_loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Grades are in order, so the distance to the true one counts as well."""
    expected = logits.softmax(-1) @ torch.arange(len(GRADES), dtype=logits.dtype, device=DEVICE)
    distance = functional.smooth_l1_loss(expected, grades.float())
    return functional.cross_entropy(logits, grades, label_smoothing=0.03) + 0.5 * distance


def fine_tune(network: GradingNetwork, eyes: Graded, steps: int, on_step: OnStep) -> None:
    def losses() -> Iterator[Tensor]:
        for pictures, clinical, grades in _batches(eyes, steps):
            with _half_precision():
                logits, own_loss = network.read(network.trunk(pictures), clinical)
            yield _label_loss(logits.float(), grades) + own_loss

    _placed(network)
    for name in ("conv1", "bn1", "layer1"):  # edges and blobs need no teaching, and they are the slowest to teach
        network.trunk.get_submodule(name).requires_grad_(False)
    descend(network, losses(), steps, _RATE, on_step)


def fit_head(network: GradingNetwork, eyes: Graded, steps: int, on_step: OnStep) -> None:
    """All but its trunk, whose feature maps can then be worked out once."""
    _placed(network.eval())
    with torch.no_grad():
        views = _batches(eyes, min(steps, _VIEWS // _BATCH))
        seen = [(network.trunk(pictures).half(), clinical, grades) for pictures, clinical, grades in views]
    features, clinical, grades = map(torch.cat, zip(*seen, strict=True))

    def losses() -> Iterator[Tensor]:
        for batch in torch.randint(len(grades), (steps, 2 * _BATCH), device=DEVICE):
            mirrored = features[batch].float().flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
            logits, own_loss = network.read(functional.dropout2d(mirrored, 0.2), clinical[batch])
            yield _label_loss(logits, grades[batch]) + own_loss

    descend(
        nn.ModuleList(part for part in network.children() if part is not network.trunk), losses(), steps, _RATE, on_step
    )


@torch.no_grad()
def logits_of(network: GradingNetwork, eyes: Graded) -> Tensor:
    batches = zip(torch.split(eyes.pictures, 8), torch.split(eyes.clinical, 8), strict=True)
    return torch.cat([network.read(network.trunk(pictures), clinical)[0] for pictures, clinical in batches])


def calibrate(network: GradingNetwork, held_out: Graded) -> None:
    """A temperature, and offsets that undo the drawing of rare grades. Both are folded into the last layer."""
    logits, fitted = logits_of(network, held_out), torch.zeros(1 + len(GRADES), device=DEVICE, requires_grad=True)
    search = torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        missed = functional.cross_entropy(logits * fitted[0].exp() + fitted[1:], held_out.grades)
        torch.autograd.backward(total := missed + 0.01 * fitted.square().sum())
        return total

    search.step(loss)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        network.last.weight.mul_(scale := math.exp(fitted[0]))
        network.last.bias.mul_(scale).add_(fitted[1:])
