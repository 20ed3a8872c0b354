"""The models that a cloud serves, by name, behind one interface."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from ..proto import CAPT_DR, MODELS, RISK, name_of
from ..proto import wire_pb2 as wire
from ..retina.segmenter import Segmenter
from .assessor import Assessor, Outcome
from .graders import CaptDrGrader, Grader
from .models import ModelError
from .models.risk import RiskModel
from .models.runtime import WEIGHTS, CpuRuntime, Runtime, find_gpu, gpu_runtime

SHIPPED = {name: WEIGHTS.with_stem(name) for name in MODELS}


class Model(Protocol):
    def batch(self, submissions: Sequence[wire.Submission]) -> list[Outcome]:
        """For each, its assessment or why it cannot be graded. Several threads may call at once."""


class Entry(NamedTuple):
    model: Model
    version: str


class Catalogue:
    def __init__(self, device: str = "cpu") -> None:
        """The risk model runs on `device`. With `auto`, that is a GPU if there is one. A named GPU must be there."""
        self._device = find_gpu(device) or "cpu"
        self.segmenter = Segmenter()
        self.entries: dict[str, Entry] = {}  # replacing one leaves the batches that are running to finish with the old

    def build(self, name: str, onnx: bytes) -> Model:
        try:
            if name != RISK:
                return (CaptDrGrader if name == CAPT_DR else Grader)(onnx, self.segmenter)
            on_cpu = CpuRuntime(onnx)  # first, so that a file that is no model is not blamed on the GPU
            return Assessor(self.segmenter, RiskModel(gpu_runtime(onnx, self._device) or on_cpu))
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's have no base of their own
            raise ModelError(f"it is no ONNX model that can run here: {str(error).splitlines()[0]}") from None

    def load(self, model: str | Path, check: Callable[[Path], bytes] = Path.read_bytes) -> Entry:
        """Its version is the start of its SHA-256."""
        onnx = check(path := SHIPPED[model] if isinstance(model, str) else model)
        try:
            entry = Entry(self.build(name := name_of(model), onnx), hashlib.sha256(onnx).hexdigest()[:8])
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None
        self.entries[name] = entry
        return entry

    @property
    def runtime(self) -> Runtime | type[CpuRuntime]:
        """The risk model's, as the others always run on the CPU."""
        risk = self.entries.get(RISK)
        return risk.model.model.runtime if risk and isinstance(risk.model, Assessor) else CpuRuntime

    def __call__(self, submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        places = defaultdict(list)
        for index, submission in enumerate(submissions):
            places[submission.model or RISK].append(index)
        answers = [wire.Answer(shed="the cloud serves no model of that name") for _ in submissions]
        for name, indexes in places.items():
            if entry := self.entries.get(name):
                for index, outcome in zip(indexes, entry.model.batch([submissions[i] for i in indexes]), strict=True):
                    graded = isinstance(outcome, wire.Assessment)
                    answers[index] = wire.Answer(assessment=outcome) if graded else wire.Answer(rejected=str(outcome))  # type: ignore[arg-type]
                    answers[index].model = f"{name}@{entry.version}"
        return answers


def changed_at(model: str | Path) -> int:
    return 0 if isinstance(model, str) else model.stat().st_mtime_ns


@lru_cache(maxsize=4)
def _serving(model: str | Path, changed: int) -> Catalogue:
    (catalogue := Catalogue()).load(model)
    return catalogue


def serving(model: str | Path) -> Catalogue:
    """That model alone, on the CPU. It is kept until its file changes."""
    return _serving(model, changed_at(model))
