"""Records work on a GPU as CUDA graphs. Replaying one costs one launch, where running the network costs hundreds.

This follows the rules under "CUDA Graphs" in PyTorch's notes on CUDA semantics.
"""

import gc
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

Forward = Callable[[], tuple[Tensor, ...]]

_WARM_UP_RUNS = 3
# While a graph is being recorded, no other CUDA work may run on any thread of the process. A cloud goes on serving one
# model while it loads the next, so all models share this lock.
_CUDA_LOCK = threading.RLock()


@contextmanager
def exclusive(device: torch.device) -> Iterator[None]:
    """Keep other threads off CUDA, and make `device` current, which is a setting of each thread."""
    with _CUDA_LOCK, torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        yield


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause garbage collection, which could free a replaced model's GPU memory and so invalidate a recording."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _release(graph: torch.cuda.CUDAGraph, device: torch.device) -> None:
    with exclusive(device):
        graph.reset()


class RecordedGraph:
    """A CUDA graph of `forward`, which must read only tensors that outlive it. Each replay overwrites the outputs."""

    def __init__(self, forward: Forward, device: torch.device) -> None:
        with exclusive(device):
            # torch's own stream for recording is on whichever GPU first recorded, so each graph brings one.
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # libraries set themselves up on first use, which cannot be recorded
                for _ in range(_WARM_UP_RUNS):
                    forward()
            torch.cuda.current_stream().wait_stream(stream)
            self._graph = torch.cuda.CUDAGraph()
            with _gc_paused(), torch.cuda.graph(self._graph, stream=stream):
                self._outputs = forward()
        # Whichever thread drops a replaced model destroys its graphs, and that is CUDA work too.
        weakref.finalize(self, _release, self._graph, device).atexit = False

    def __call__(self) -> tuple[Tensor, ...]:
        """Replay the graph and return its outputs. Call this, and copy the outputs, within `exclusive`."""
        self._graph.replay()
        return self._outputs
