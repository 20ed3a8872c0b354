"""Where a standalone camera's captures come from: a watched folder, or a schedule that makes load."""

import logging
import os
import random
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..edge import volumes
from ..edge.camera import Capture
from ..edge.images import built_in_variants, photographs_in
from ..edge.patient_table import Patient
from ..edge.patients import synthetic_patient
from ..edge.splits import read_by, submission_for
from ..edge.spool import Spool
from ..proto import wire_pb2 as wire
from ..retina import files
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from ..trust.identity import Identity
from .folder import LOOK_EVERY, Arrival, Folder, Patients

_AFTER_REFUSAL = 2  # seconds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preparer:
    identity: Identity
    segmenter: Segmenter
    model: str
    octa: Path | None

    def __call__(self, photograph: Path | bytes, patient: Patient, identifier: str, split: str) -> wire.Submission:
        try:
            return self._prepare(photograph, patient, identifier, split)
        except (UnusablePhotoError, OSError):
            raise
        except Exception as error:  # or one odd file would stop the camera at every start
            raise UnusablePhotoError(f"the camera failed on it with {type(error).__name__}") from None

    def _prepare(self, photograph: Path | bytes, patient: Patient, identifier: str, split: str) -> wire.Submission:
        data = files.read(photograph) if isinstance(photograph, Path) else photograph
        submission = submission_for(data, split, self.segmenter, self.model)
        submission.patient.update(read_by(self.model, patient))
        submission.pseudonym = self.identity.pseudonym(identifier)
        if (
            self.octa
            and isinstance(photograph, Path)
            and (found := volumes.volume_for(photograph, self.octa)) is not None
        ):
            submission.MergeFrom(volumes.as_fields(found))
        return submission


class Watching:
    def __init__(
        self,
        folder: Path,
        patients: Path | None,
        once: bool,
        prepare: Preparer,
        spool: Spool,
        clock: Callable[[], float],
    ) -> None:
        self._folder, self._patients = Folder(folder, clock), patients and Patients(patients)
        self._once, self._prepare, self._spool, self._ids = once, prepare, spool, prepare.identity.vault("requests")
        self.stopping, self._lock = threading.Event(), threading.Lock()
        self._waiting: deque[tuple[int, Arrival]] = deque()
        self._taken: dict[int, Arrival] = {}
        self.rowless: set[str] = set()
        self._looked = self._full = False

    def _look(self) -> None:
        if self._patients:
            self._patients.refresh()
        for arrival in self._folder.look():
            # The same file always gets the same id, so that taking it again cannot make a second record.
            facts = f"{self._prepare.model} {arrival.version} {arrival.path.name}"
            if (request := int.from_bytes(self._ids.digest(facts)[:8]) >> 1) not in self._spool:
                self._waiting.append((request, arrival))
        self._looked = True

    def _capture(self, request: int, arrival: Arrival) -> Capture | None:
        name = arrival.path.name
        if not (found := self._patients.of(arrival.path) if self._patients else ({}, "")):
            if name not in self.rowless:
                log.warning("image %d waits for its row in the patients table", request)
            self.rowless.add(name)
            self._folder.again(arrival)
            return None
        self.rowless.discard(name)
        self._taken[request] = arrival
        prepare = partial(self._prepare, arrival.path, found[0], found[1] or arrival.path.stem)
        return Capture(request, max(arrival.landed, self._spool.made), prepare, name)

    def next_capture(self) -> Capture | None:
        with self._lock:
            while not self.stopping.is_set():
                if self._full:
                    self._full = False
                    self.stopping.wait(_AFTER_REFUSAL)
                    self._look()
                elif self._waiting:
                    if capture := self._capture(*self._waiting.popleft()):
                        return capture
                elif self._once and self._looked and self._folder.settled:
                    break
                else:
                    self.stopping.wait(LOOK_EVERY)
                    self._look()
        return None

    def done(self, request: int, refused: bool) -> None:
        """One that the spool has `refused` is still in the folder, and is tried again."""
        if (arrival := self._taken.pop(request, None)) and refused and not self._once:
            self._full = True
            self._waiting.append((request, arrival))

    def untaken(self) -> list[tuple[int, float]]:
        return [(request, max(arrival.landed, self._spool.made)) for request, arrival in self._waiting]


class Replaying:
    """Goes round the photographs, with invented patients."""

    rowless: frozenset[str] = frozenset()

    def __init__(
        self, images: Path | None, times: Sequence[float], prepare: Preparer, clock: Callable[[], float]
    ) -> None:
        self._photographs: Sequence[Path | bytes] = photographs_in(images) if images else built_in_variants(1, 8)
        self._prepare, self._clock, self.stopping = prepare, clock, threading.Event()
        self._times, self.zero = deque(enumerate(times, random.getrandbits(62))), clock()

    def next_capture(self) -> Capture | None:
        try:
            request, due = self._times.popleft()
        except IndexError:
            return None
        if self.stopping.wait(max(self.zero + due - self._clock(), 0)):
            self._times.appendleft((request, due))
            return None
        photograph, patient = self._photographs[request % len(self._photographs)], synthetic_patient(str(request))
        return Capture(request, self.zero + due, partial(self._prepare, photograph, patient, os.urandom(8).hex()))

    def done(self, request: int, refused: bool) -> None:
        pass

    def untaken(self) -> list[tuple[int, float]]:
        return [(request, self.zero + due) for request, due in self._times]
