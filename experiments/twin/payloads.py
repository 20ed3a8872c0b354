"""The sizes of what cameras send and clouds answer, from the real pipeline. They are kept for later runs."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import loky

from ...cloud.catalogue import changed_at
from ...edge.splits import read_by
from ...edge.synthetic_patients import synthetic_patient
from ...proto import name_of
from ...proto import wire_pb2 as wire
from ...retina.photo import UnusablePhotoError
from .. import payloads as workload
from ..scenario.workload import Cameras

LIVE_POOL = 256  # photographs, for a camera that the emulator would take through all of its own


class Payload(NamedTuple):
    up: int  # bytes, without the patient; 0 if the camera rejects it
    down: int = 0  # without the request's number
    graded: bool = False


class _File(NamedTuple):
    path: Path
    size: int
    changed: int


class Order(NamedTuple):
    """All that a payload's size depends on."""

    photograph: _File | tuple[int, int]  # a built-in one goes by its seed and its number
    split: str
    model: str | Path
    changed: int  # the model's file
    live_cloud: bool


@lru_cache(maxsize=8192)
def _measure(order: Order) -> Payload:
    photograph, split, model, _, live_cloud = order
    read = (
        photograph.path.read_bytes if isinstance(photograph, _File) else workload.built_in(photograph[0])[photograph[1]]
    )
    try:
        submission = workload.prepare(read, split, name := name_of(model))
    except UnusablePhotoError:
        return Payload(0)
    size, answer = submission.ByteSize(), wire.Answer(received_at=1, started_at=1, finished_at=1)
    submission.patient.update(read_by(name, synthetic_patient("")))
    stock = workload.stock_answers(model)[submission.WhichOneof("eye")]
    answer.MergeFrom(workload.answer(model, submission) if live_cloud else stock)
    return Payload(size, answer.ByteSize(), answer.HasField("assessment"))


class Payloads:
    """Of one group of cameras. A photograph is only worked on if its turn comes."""

    def __init__(self, spec: Cameras, files: Sequence[Path], seed: int, live_cloud: bool, whole: bool) -> None:
        files = files[: workload.POOL if spec.compute != "live" else None if whole else LIVE_POOL]
        stats = [_File(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
        photographs: Sequence[_File | tuple[int, int]] = stats or [
            (seed, number) for number in range(workload.BUILT_IN_VARIANTS)
        ]
        patients = workload.listed_patients(spec, files) or [synthetic_patient("")]
        self.count, volume = len(photographs), workload.volume_of(spec.octa).ByteSize()
        self.patients = [workload.about(spec.model_name, one, "").ByteSize() for one in patients]

        def order(index: int, split: str) -> Order:
            return Order(photographs[index], split, spec.model, changed_at(spec.model), live_cloud)

        @cache
        def payload(index: int, split: str) -> Payload:
            alone = _measure(order(index, split))
            return alone._replace(up=alone.up and alone.up + volume)

        self.order, self.payload = cache(order), payload


def make_ahead(orders: Collection[Order]) -> None:
    """On all cores."""
    for order in orders:  # what they share is made first, and once
        workload.stock_answers(order.model)
        if not isinstance(order.photograph, _File):
            workload.built_in(order.photograph[0])
    with ThreadPoolExecutor(loky.cpu_count()) as threads:
        list(threads.map(_measure, orders))
