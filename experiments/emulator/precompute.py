"""Runs the real models on every image of a run's live nodes, before its clock starts.

A host has fewer cores than a scenario has nodes, so models that ran during the run would wait for each other and for
the switches. Captures are scheduled, which lets the work be done first. Each node then holds each result back for the
CPU time that it took.
"""

import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import loky

from ...edge.splits import split_of
from ...proto import wire_pb2 as wire
from ...retina.photo import UnusablePhotoError
from ..payloads import Workload, catalogue
from ..results.measurements import PrecomputeProgress
from ..scenario.model import Scenario


class _Task(NamedTuple):
    camera: str
    request: int
    split: str
    live_camera: bool
    live_cloud: bool


class _Result(NamedTuple):
    """A node's serialised output for one image, or its reason to reject it, and the CPU time that it took."""

    seconds: float
    message: bytes
    rejection: str = ""


_workload: Workload  # This is set in each worker process.


def _compute(task: _Task) -> tuple[_Result | None, bytes, _Result | None]:
    """Return the camera's result, the submission's pseudonym, and the cloud's result."""
    started = time.thread_time()
    try:
        submission = _workload.eye(task.camera, task.request, task.split)
    except UnusablePhotoError as error:
        return _Result(time.thread_time() - started, b"", str(error)), b"", None
    seconds = time.thread_time() - started
    at_camera = None
    if task.live_camera:
        at_camera = _Result(seconds, submission.SerializeToString(deterministic=True))
    if not task.live_cloud:
        return at_camera, b"", None
    _workload.add_patient(submission, task.camera, task.request)
    started = time.thread_time()
    try:
        (answer,) = catalogue()([submission])
    except Exception:  # The cloud will hit the same fault during the run, and handle it as a real one does.
        return at_camera, b"", None
    return at_camera, submission.pseudonym, _Result(time.thread_time() - started, answer.SerializeToString())


def _start_worker(workload: Workload, warm_up: Sequence[_Task]) -> None:
    global _workload
    _workload = workload
    for task in warm_up:  # The first image after a fork is slower, because it copies pages.
        _compute(task)


class Precomputed:
    """The results of a run's live nodes. It is made before the nodes fork, so that they share it.

    `captures` has the number of each camera's images.
    """

    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        captures: Mapping[str, int],
        on_progress: Callable[[PrecomputeProgress], None],
    ) -> None:
        self._workload = workload
        self._at_cameras: dict[tuple[str, int, str], _Result] = {}
        self._at_clouds: dict[tuple[bytes, str], _Result] = {}
        tasks: list[_Task] = []
        warm_up: dict[tuple[object, ...], _Task] = {}
        for camera, spec in scenario.each_camera():
            live_cloud = any(scenario.clouds[name].compute == "live" for name in scenario.clouds_of(spec))
            for split in spec.splits:
                # `raw` runs no model at the camera, and whole photographs are too large to keep.
                live_camera = spec.compute == "live" and split != "raw"
                if (live_camera or live_cloud) and captures[camera]:
                    tasks += [
                        _Task(camera, number, split, live_camera, live_cloud) for number in range(captures[camera])
                    ]
                    warm_up[spec.model, split, live_camera, live_cloud] = tasks[-1]
        if tasks:
            self._run(tasks, list(warm_up.values()), on_progress)

    def _run(
        self, tasks: Sequence[_Task], warm_up: Sequence[_Task], on_progress: Callable[[PrecomputeProgress], None]
    ) -> None:
        cores = min(loky.cpu_count(only_physical_cores=True), len(tasks))  # Two threads of one core slow each other.
        distinct: dict[bytes, bytes] = {}  # Cameras cycle through their photographs, so most payloads repeat.
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(cores, fork, _start_worker, (self._workload, warm_up)) as pool:
            results = zip(tasks, pool.map(_compute, tasks, chunksize=2), strict=True)
            for done, (task, (at_camera, pseudonym, at_cloud)) in enumerate(results, 1):
                if at_camera:
                    message = distinct.setdefault(at_camera.message, at_camera.message)
                    self._at_cameras[task.camera, task.request, task.split] = at_camera._replace(message=message)
                if at_cloud:
                    self._at_clouds[pseudonym, task.split] = at_cloud
                on_progress(PrecomputeProgress(done, len(tasks)))

    def capture(self, camera: str, request: int, charge: Callable[[float], None], split: str) -> wire.Submission:
        """Return a camera's submission, and call `charge` with the CPU time that was spent on it beforehand."""
        result = self._at_cameras.get((camera, request, split))
        if result is None:
            return self._workload.capture(camera, request, split)
        charge(result.seconds)
        if result.rejection:
            raise UnusablePhotoError(result.rejection)
        submission = wire.Submission.FromString(result.message)
        self._workload.add_patient(submission, camera, request)
        return submission

    def answer(self, submission: wire.Submission, charge: Callable[[float], None]) -> wire.Answer:
        """Return a live cloud's answer, and call `charge` with the CPU time that was spent on it beforehand."""
        result = self._at_clouds.get((submission.pseudonym, split_of(submission)))
        if result is None:
            return catalogue()([submission])[0]
        charge(result.seconds)
        return wire.Answer.FromString(result.message)
