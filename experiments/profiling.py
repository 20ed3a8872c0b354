"""Measures this machine's service times, for `compute:` to replay."""

import datetime
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from itertools import count, cycle, islice, product
from pathlib import Path
from typing import Any

import cv2

from ..cloud.catalogue import Catalogue
from ..cloud.store import STORE_FILE, Job, Store
from ..cloud.workers import answer_once, is_served_alone
from ..edge.images import built_in_variants, photographs_in
from ..edge.splits import submission_for, values_read_by
from ..edge.spool import CaptureMetadata, Spool
from ..edge.synthetic_patients import synthetic_patient
from ..proto import SPLITS
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from ..security.authority import Authority
from ..security.identity import Identity, Principal
from .cpu_time import Usage, UsageTimer
from .host_info import processor
from .scenario.compute import Measured, Node, profile_key

_MAX_PHOTOGRAPHS = 16
_MIN_LARGEST_BATCH = 4  # Batches of up to this size are timed on any runtime, to show what batching would bring.

Cases = dict[tuple[Node, str, int], Callable[[], None]]  # The steps to time, by node, kind of work and batch size.


def _photographs(images: Path | None, segmenter: Segmenter) -> list[bytes]:
    """Return the photographs to time. Only gradable ones are taken, as a rejection is quicker."""
    if images is None:
        return built_in_variants(0, 8)
    usable = []
    reason = ""
    for path in photographs_in(images):
        try:
            data = files.read(path)
            submission_for(data, "segment", segmenter)
        except UnusablePhotoError as error:
            reason = f"{path}: {error}"
            continue
        usable.append(data)
        if len(usable) == _MAX_PHOTOGRAPHS:
            break
    if not usable:
        raise UnusablePhotoError(reason)
    return usable


def _edge_cases(photographs: Sequence[bytes], segmenter: Segmenter, camera: Identity) -> Cases:
    spool = Spool(camera.folder / "spool", camera.vault("spool"), 2**40)
    numbers = count()

    def capture(source: Iterator[bytes], split: str) -> None:
        submission = submission_for(next(source), split, segmenter).SerializeToString()
        number = next(numbers)
        spool.put(number, submission, CaptureMetadata(0, split, len(submission)))
        spool.mark_answered(number)

    return {("edge", split, 1): partial(capture, cycle(photographs), split) for split in SPLITS}


def _cloud_cases(photographs: Sequence[bytes], catalogue: Catalogue, cloud: Identity) -> Cases:
    store = Store(cloud.folder / STORE_FILE, cloud)
    numbers = count()
    cases: Cases = {}

    def serve(source: Iterator[wire.Submission], size: int) -> None:
        jobs = [Job(cloud.principal, next(numbers), 0, submission, 0) for submission in islice(source, size)]
        answer_once(jobs, catalogue, store)

    for model, split in product(catalogue.entries, SPLITS):
        submissions = [submission_for(data, split, catalogue.segmenter, model) for data in photographs]
        for number, submission in enumerate(submissions):
            submission.patient.update(values_read_by(model, synthetic_patient(str(number))))
        largest = 1 if is_served_alone(submissions[0]) else max(catalogue.runtime.largest_batch, _MIN_LARGEST_BATCH)
        for power in range(largest.bit_length()):
            cases["cloud", profile_key(model, split), 2**power] = partial(serve, cycle(submissions), 2**power)
    return cases


def _time(cases: Cases, repeats: int, on_step: Callable[[int, int], None]) -> dict[str, Any]:
    """Return each case's service times in milliseconds, by node, kind of work and batch size.

    A service time is the CPU time, to which other programs add nothing, plus the least that the case was blocked.
    """
    usages: dict[tuple[Node, str, int], list[Usage]] = {key: [] for key in cases}
    # The cases take turns, so that a slow spell falls on all alike. The first round only warms up.
    for done in range(repeats + 1):
        for key, case in cases.items():
            timer = UsageTimer()
            case()
            usages[key].append(timer.usage())
        on_step(done, repeats)
    times: dict[str, dict[str, dict[int, list[float]]]] = {node: {} for node, _, _ in cases}
    for (node, work, size), all_rounds in usages.items():
        blocked = min(usage.blocked for usage in all_rounds)
        times[node].setdefault(work, {})[size] = [round(1000 * (usage.cpu + blocked), 2) for usage in all_rounds[1:]]
    return times


def measure_profile(
    nodes: Sequence[Node],
    models: Sequence[str | Path],
    images: Path | None,
    repeats: int,
    device: str,
    on_step: Callable[[int, int], None],
) -> Measured:
    """Return the nodes' service times. Each includes writing to a spool or a store, in the temporary folder."""
    cv2.setNumThreads(1)
    catalogue = Catalogue(device)
    if "cloud" in nodes:
        for model in models:
            catalogue.load(model)
    photographs = _photographs(images, catalogue.segmenter)
    with tempfile.TemporaryDirectory() as scratch:
        authority = Authority.create(Path(scratch))
        cases: Cases = {}
        if "edge" in nodes:
            cases |= _edge_cases(photographs, catalogue.segmenter, authority.issue(Principal("camera", "camera")))
        if "cloud" in nodes:
            cases |= _cloud_cases(photographs, catalogue, authority.issue(Principal("cloud", "cloud")))
        times = _time(cases, repeats, on_step)
    shapes = (files.decode_with_shape(data)[1] for data in photographs)
    sizes = {f"{shape[1]} x {shape[0]}" for shape in shapes}
    return Measured.model_validate(
        {
            "format": 1,
            "hardware": processor(),
            "runtime": catalogue.runtime.name,
            "date": datetime.date.today(),
            "opticnerve": version("opticnerve"),
            "photographs": f"{len(photographs)} of {', '.join(sorted(sizes))} pixels",
            "largest_batch": catalogue.runtime.largest_batch,
        }
        | times
    )
