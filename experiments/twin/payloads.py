"""Measures the sizes of uploads and answers with the real pipeline, and caches them for later runs."""

import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import loky

from ...cloud.catalogue import model_mtime_ns
from ...edge.splits import values_read_by
from ...edge.synthetic_patients import synthetic_patient
from ...proto import model_name_of
from ...proto import wire_pb2 as wire
from ...retina.photo import UnusablePhotoError
from .. import payloads as workload
from ..scenario.workload import Cameras
from .size_cache import Payload, cached, file_digest

LIVE_POOL = 256  # A `live` camera uses at most this many photographs, where the emulator would use all of them.
_SHARED_SETUP = threading.Lock()


class _File(NamedTuple):
    path: Path
    size: int
    modified_at: int


class PayloadKey(NamedTuple):
    """All that a payload's size depends on."""

    photograph: _File | tuple[int, int]  # A built-in one is identified by its seed and its number.
    split: str
    model: str | Path
    modified_at: int  # The modification time of the model's file.
    live_cloud: bool


@lru_cache(maxsize=64)
def _model_digest(model: str | Path, modified_at: int) -> str:
    """`modified_at` is only part of the cache's key. A model's name is in its payloads, and so is in its digest."""
    return model if isinstance(model, str) else f"{model_name_of(model)} {file_digest(model)}"


@lru_cache(maxsize=8192)
def _sizes(key: PayloadKey) -> Payload:
    photograph = file_digest(key.photograph.path) if isinstance(key.photograph, _File) else key.photograph
    content = photograph, key.split, _model_digest(key.model, key.modified_at), key.live_cloud
    return cached(content, partial(_measure, key))


def _measure(key: PayloadKey) -> Payload:
    photograph, split, model, _, live_cloud = key
    with _SHARED_SETUP:  # What the threads share is made only once.
        stock_answers = workload.stock_answers(model)
        if isinstance(photograph, _File):
            read: Callable[[], bytes] = photograph.path.read_bytes
        else:
            seed, number = photograph
            read = workload.built_in_readers(seed)[number]
    name = model_name_of(model)
    try:
        submission = workload.prepare(read, split, name)
    except UnusablePhotoError:
        return Payload(0)
    size = submission.ByteSize()
    answer = wire.Answer(received_at=1, started_at=1, finished_at=1)
    submission.patient.update(values_read_by(name, synthetic_patient("")))
    stock = stock_answers[submission.WhichOneof("eye")]
    answer.MergeFrom(workload.answer(model, submission) if live_cloud else stock)
    return Payload(size, answer.ByteSize(), answer.HasField("assessment"))


class Payloads:
    """The payload sizes of the cameras that send the same things. A photograph is only processed if its turn comes."""

    def __init__(self, spec: Cameras, files: Sequence[Path], seed: int, live_cloud: bool, all_files: bool) -> None:
        if spec.compute != "live":
            files = files[: workload.MAX_PREPARED_PHOTOGRAPHS]
        elif not all_files:
            files = files[:LIVE_POOL]
        photographs: list[_File | tuple[int, int]] = []
        for file in files:
            stat = file.stat()
            photographs.append(_File(file, stat.st_size, stat.st_mtime_ns))
        if not photographs:
            photographs = [(seed, number) for number in range(workload.BUILT_IN_VARIANTS)]
        patients = workload.listed_patients(spec, files) or [synthetic_patient("")]
        volume_bytes = workload.octa_volume_fields(spec.octa).ByteSize()
        self.count = len(photographs)
        self.patients = [workload.patient_fields(spec.model_name, one, "").ByteSize() for one in patients]

        def key(index: int, split: str) -> PayloadKey:
            return PayloadKey(photographs[index], split, spec.model, model_mtime_ns(spec.model), live_cloud)

        @cache
        def payload(index: int, split: str) -> Payload:
            sizes = _sizes(key(index, split))
            return sizes._replace(up=sizes.up + volume_bytes) if sizes.up else sizes

        self.key = cache(key)
        self.payload = payload


def precompute_sizes(payload_keys: Collection[PayloadKey]) -> None:
    """Fill the cache of sizes, on all cores."""
    with ThreadPoolExecutor(loky.cpu_count()) as threads:
        list(threads.map(_sizes, payload_keys))
