"""The models that a cloud serves, by name, behind one interface."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from ..proto import CAPT_DR, MODELS, RISK, model_name_of
from ..proto import wire_pb2 as wire
from ..retina.segmenter import Segmenter
from .assessor import Assessor, Outcome
from .graders import CaptDrGrader, Grader
from .models import WEIGHTS, ModelError
from .models.cpu import CpuRuntime
from .models.risk import RiskModel
from .models.runtime import Runtime, find_gpu, gpu_runtime

SHIPPED = {name: WEIGHTS.with_stem(name) for name in MODELS}


class Model(Protocol):
    """What the catalogue needs of a model."""

    def batch(self, submissions: Sequence[wire.Submission]) -> list[Outcome]:
        """Return each submission's assessment, or why it cannot be graded. Several threads may call this at once."""


class Entry(NamedTuple):
    """A loaded model and its version."""

    model: Model
    version: str


class Catalogue:
    """The loaded models by name. Calling it answers a batch of submissions."""

    def __init__(self, device: str = "cpu") -> None:
        """Run the risk model on `device`. `auto` means a GPU if there is one, and a named GPU must be present."""
        self._device = find_gpu(device) or "cpu"
        self.segmenter = Segmenter()
        self.entries: dict[str, Entry] = {}  # replacing one leaves the batches that are running to finish with the old

    def build(self, name: str, onnx: bytes) -> Model:
        """Return the model that an ONNX file holds, but do not serve it yet. Raise ModelError if it cannot run."""
        try:
            if name == CAPT_DR:
                return CaptDrGrader(onnx, self.segmenter)
            if name != RISK:
                return Grader(onnx, self.segmenter)
            on_cpu = CpuRuntime(onnx)  # first, so that a file that is no model is not blamed on the GPU
            return Assessor(self.segmenter, RiskModel(gpu_runtime(onnx, self._device) or on_cpu))
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise ModelError(f"it is no ONNX model that can run here: {str(error).splitlines()[0]}") from None

    def load(self, model: str | Path, check: Callable[[Path], bytes] = Path.read_bytes) -> Entry:
        """Serve a shipped model or an ONNX file, read by `check`. Its version is the start of its SHA-256."""
        path = SHIPPED[model] if isinstance(model, str) else model
        onnx = check(path)
        name = model_name_of(model)
        try:
            entry = Entry(self.build(name, onnx), hashlib.sha256(onnx).hexdigest()[:8])
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None
        self.entries[name] = entry
        return entry

    @property
    def runtime(self) -> Runtime | type[CpuRuntime]:
        """The runtime of the risk model. The other models always run on the CPU."""
        risk = self.entries.get(RISK)
        if risk and isinstance(risk.model, Assessor):
            return risk.model.model.runtime
        return CpuRuntime

    def __call__(self, submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        """Return an answer for each submission, in order. Each model gets its own submissions as one batch."""
        indexes_by_model = defaultdict(list)
        for index, submission in enumerate(submissions):
            indexes_by_model[submission.model or RISK].append(index)
        answers = [wire.Answer(shed="the cloud serves no model of that name") for _ in submissions]
        for name, indexes in indexes_by_model.items():
            entry = self.entries.get(name)
            if entry is None:
                continue
            outcomes = entry.model.batch([submissions[index] for index in indexes])
            label = f"{name}@{entry.version}"
            for index, outcome in zip(indexes, outcomes, strict=True):
                if isinstance(outcome, wire.Assessment):
                    answers[index] = wire.Answer(assessment=outcome, model=label)
                else:
                    answers[index] = wire.Answer(rejected=str(outcome), model=label)
        return answers


def model_mtime_ns(model: str | Path) -> int:
    """Return a model file's modification time in nanoseconds, or 0 for a shipped model."""
    return 0 if isinstance(model, str) else model.stat().st_mtime_ns


@lru_cache(maxsize=4)
def _cached_catalogue(model: str | Path, modified_ns: int) -> Catalogue:
    catalogue = Catalogue()
    catalogue.load(model)
    return catalogue


def catalogue_for(model: str | Path) -> Catalogue:
    """Return a catalogue of this model alone, on the CPU. It is cached until the model's file changes."""
    return _cached_catalogue(model, model_mtime_ns(model))
