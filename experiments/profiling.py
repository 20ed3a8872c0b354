"""Measures this machine's service times, for `compute:` to replay."""

import datetime
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from pathlib import Path

import cv2

from ..cloud.assessor import Assessor
from ..cloud.models.risk import RiskModel
from ..cloud.models.runtime import gpu_runtime
from ..edge.images import built_in_variants, photographs_in
from ..edge.patients import synthetic_patient
from ..edge.splits import SPLITS, submission_for
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .compute import Measured, Node
from .machine import processor

_MOST_PHOTOGRAPHS = 16
_ALWAYS_UP_TO = 4  # images a batch, to show what batching would bring


def _photographs(images: Path | None, segmenter: Segmenter) -> list[bytes]:
    """Only gradable ones, as a rejection is quicker."""
    if images is None:
        return built_in_variants(0, 8)
    usable, reason = [], ""
    for path in photographs_in(images):
        try:
            submission_for(data := files.read(path), "segment", segmenter)
        except UnusablePhotoError as error:
            reason = f"{path}: {error}"
            continue
        usable.append(data)
        if len(usable) == _MOST_PHOTOGRAPHS:
            break
    if not usable:
        raise UnusablePhotoError(reason)
    return usable


def measure_profile(
    nodes: Sequence[Node], images: Path | None, repeats: int, on_step: Callable[[int, int], None]
) -> Measured:
    cv2.setNumThreads(1)
    assessor = Assessor(segmenter := Segmenter(), RiskModel(gpu_runtime() if "cloud" in nodes else None))
    photographs, runtime = _photographs(images, segmenter), assessor.model.runtime
    cases: dict[tuple[Node, str, int], Callable[[], object]] = {}

    def capture(source: "cycle[bytes]", split: str) -> bytes:
        return submission_for(next(source), split, segmenter).SerializeToString()

    def serve(source: "cycle[wire.Submission]", size: int) -> object:
        return assessor.batch(list(islice(source, size)))

    for split in SPLITS:
        if "edge" in nodes:
            cases["edge", split, 1] = partial(capture, cycle(photographs), split)
        if "cloud" in nodes:
            submissions = [submission_for(data, split, segmenter) for data in photographs]
            for number, submission in enumerate(submissions):
                submission.patient.update(synthetic_patient(str(number)))
            for power in range(max(runtime.largest_batch, _ALWAYS_UP_TO).bit_length()):
                cases["cloud", split, 2**power] = partial(serve, cycle(submissions), 2**power)
    times: dict[str, dict[str, dict[int, list[float]]]] = {node: {} for node in nodes}
    # In turns, so that a slow spell falls on all cases alike. The first round only warms up.
    for done in range(repeats + 1):
        for (node, split, size), case in cases.items():
            start = time.perf_counter()
            case()
            if done:
                times[node].setdefault(split, {}).setdefault(size, []).append(
                    round(1000 * (time.perf_counter() - start), 2)
                )
        on_step(done, repeats)
    shapes = {"{1} x {0}".format(*files.decode_with_shape(data)[1]) for data in photographs}
    return Measured.model_validate(
        {
            "format": 1,
            "hardware": processor(),
            "runtime": runtime.name,
            "date": datetime.date.today(),
            "opticnerve": version("opticnerve"),
            "photographs": f"{len(photographs)} of {', '.join(sorted(shapes))} pixels",
            "largest_batch": runtime.largest_batch,
        }
        | times
    )
