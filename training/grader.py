"""Trains networks to grade retinopathy, on a GPU if there is one."""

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
from .grader_data import GradedDataset, augment
from .train_loop import OnStep, optimise

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CYCLES = (800, 560)  # steps; the learning rate rises and falls once in each cycle
HEAD_STEPS = 800
_BATCH_SIZE = 16
_LEARNING_RATE = 0.0005
_VIEWS = 2000  # augmented pictures that a head is trained on


def load_imagenet_weights(trunk: ResNet) -> None:
    """Load the published ImageNet weights. The self-attention blocks have none, and keep their initial values."""
    published = load_file(hf_hub_download(f"timm/resnet{trunk.depth}.tv_in1k", "model.safetensors"))
    trunk.load_state_dict({key: published.get(key, initial) for key, initial in trunk.state_dict().items()})


def _to_device(network: nn.Module) -> None:
    for layer in network.to(DEVICE).modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _half_precision() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


def _batches(dataset: GradedDataset, steps: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    size = min(_BATCH_SIZE, len(dataset.grades))
    for batch in torch.multinomial(dataset.sampling_weights(), steps * size, replacement=True).view(steps, size):
        withheld = torch.rand(size, 1, device=DEVICE) < 0.5
        yield augment(dataset.pictures[batch]), dataset.clinical[batch] * ~withheld, dataset.grades[batch]


def _label_loss(logits: Tensor, grades: Tensor) -> Tensor:
    """Return cross-entropy plus a distance term, since the grades are ordinal."""
    expected = logits.softmax(-1) @ torch.arange(len(GRADES), dtype=logits.dtype, device=DEVICE)
    distance = functional.smooth_l1_loss(expected, grades.float())
    return functional.cross_entropy(logits, grades, label_smoothing=0.03) + 0.5 * distance


def fine_tune(network: GradingNetwork, dataset: GradedDataset, steps: int, on_step: OnStep) -> None:
    """Train the whole network, but for its earliest layers."""

    def losses() -> Iterator[Tensor]:
        for pictures, clinical, grades in _batches(dataset, steps):
            with _half_precision():
                logits, auxiliary_loss = network.classify(network.trunk(pictures), clinical)
            yield _label_loss(logits.float(), grades) + auxiliary_loss

    _to_device(network)
    for name in ("conv1", "bn1", "layer1"):  # edge detectors need no tuning, and are the slowest layers to train
        network.trunk.get_submodule(name).requires_grad_(False)
    optimise(network, losses(), steps, _LEARNING_RATE, on_step)


def fit_head(network: GradingNetwork, dataset: GradedDataset, steps: int, on_step: OnStep) -> None:
    """Train everything but the trunk, whose feature maps are therefore computed only once."""
    _to_device(network.eval())
    with torch.no_grad():
        views = _batches(dataset, min(steps, _VIEWS // _BATCH_SIZE))
        cached = [(network.trunk(pictures).half(), clinical, grades) for pictures, clinical, grades in views]
    features, clinical, grades = map(torch.cat, zip(*cached, strict=True))

    def losses() -> Iterator[Tensor]:
        for batch in torch.randint(len(grades), (steps, 2 * _BATCH_SIZE), device=DEVICE):
            mirrored = features[batch].float().flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
            logits, auxiliary_loss = network.classify(functional.dropout2d(mirrored, 0.2), clinical[batch])
            yield _label_loss(logits, grades[batch]) + auxiliary_loss

    trainable = nn.ModuleList(part for part in network.children() if part is not network.trunk)
    optimise(trainable, losses(), steps, _LEARNING_RATE, on_step)


@torch.no_grad()
def predict_logits(network: GradingNetwork, dataset: GradedDataset) -> Tensor:
    """Return the grades' logits for every picture of a data set, without augmentation."""
    batches = zip(torch.split(dataset.pictures, 8), torch.split(dataset.clinical, 8), strict=True)
    return torch.cat([network.classify(network.trunk(pictures), clinical)[0] for pictures, clinical in batches])


def calibrate(network: GradingNetwork, validation_set: GradedDataset) -> None:
    """Fit a temperature, and offsets that undo the oversampling of rare grades, and fold them into the last layer."""
    logits = predict_logits(network, validation_set)
    fitted = torch.zeros(1 + len(GRADES), device=DEVICE, requires_grad=True)
    optimiser = torch.optim.LBFGS([fitted], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        cross_entropy = functional.cross_entropy(logits * fitted[0].exp() + fitted[1:], validation_set.grades)
        total = cross_entropy + 0.01 * fitted.square().sum()
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        scale = math.exp(fitted[0])
        network.last.weight.mul_(scale)
        network.last.bias.mul_(scale).add_(fitted[1:])
