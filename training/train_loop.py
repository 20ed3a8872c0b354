"""The optimisation loop that every model here is trained with."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn

from ..retina.photo import Array

OnStep = Callable[[int, int], None]  # called with the number of steps done, and the total


def batches(count: int, size: int, steps: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the examples' indices for each step, shuffled afresh for each epoch."""
    epochs = (np.array_split(rng.permutation(count), max(count // size, 1)) for _ in range(steps))
    return islice(chain.from_iterable(epochs), steps)


def optimise(
    network: nn.Module, losses: Iterable[Tensor], steps: int, peak_learning_rate: float, on_step: OnStep
) -> None:
    """Train with AdamW on a one-cycle schedule. `losses` must be lazy, so that each follows the previous step."""
    network.train()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, peak_learning_rate, total_steps=max(steps, 20), pct_start=0.1
    )
    for step, loss in enumerate(losses, 1):
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        on_step(step, steps)
    network.eval()
