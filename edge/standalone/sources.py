"""The two sources of a standalone camera's captures: a watched folder, and a schedule of synthetic load."""

import logging
import random
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...proto import wire_pb2 as wire
from ...retina import files
from ...retina.photo import UnusablePhotoError
from ...retina.segmenter import Segmenter
from ...security import SYNTHETIC_PSEUDONYM
from ...security.identity import Identity
from .. import volumes
from ..camera import Capture
from ..images import built_in_variants, photographs_in
from ..patient_table import Patient
from ..splits import submission_for, values_read_by
from ..spool import Spool
from ..synthetic_patients import synthetic_patient
from .answers import Answers
from .history import History
from .intake import Dispatch, FileChangedError, Intake, TransientHoldError
from .row_matching import HoldError
from .watched_folder import POLL_INTERVAL, Arrival, WatchedFolder
from .watched_table import WatchedTable

_RETRY_DELAY = 2  # A photograph that could not be read or spooled is tried again after this many seconds.
_NOT_TAKEN = "the camera stopped before its turn"

log = logging.getLogger(__name__)


class Unsent(NamedTuple):
    """An image that never reached the spool."""

    request: int
    due: float
    reason: str


@dataclass(frozen=True)
class Preparer:
    """Turns photographs into submissions for one model. `octa` is the folder of OCTA volumes."""

    identity: Identity
    segmenter: Segmenter
    model: str
    octa: Path | None

    def _submission(self, data: bytes, path: Path | None, patient: Patient, split: str) -> wire.Submission:
        try:
            submission = submission_for(data, split, self.segmenter, self.model)
            volume = volumes.volume_for(path, self.octa) if self.octa and path else None
            if volume is not None:
                submission.MergeFrom(volumes.as_submission(volume))
        except (UnusablePhotoError, OSError):
            raise
        except Exception as error:  # Otherwise one odd file would stop the camera at every start.
            raise UnusablePhotoError(f"the camera failed on it with {type(error).__name__}") from None
        submission.patient.update(values_read_by(self.model, patient))
        return submission

    def real(self, path: Path, dispatch: Dispatch, split: str) -> wire.Submission:
        """Return the submission for a watched photograph, under its patient's pseudonym."""
        row = dispatch.row
        submission = self._submission(dispatch.data, path, row.patient if row else {}, split)
        if row and row.identifier:
            submission.pseudonym = self.identity.pseudonym(row.identifier)
        else:
            submission.pseudonym = self.identity.file_pseudonym(path.stem)
        submission.corrects.extend(dispatch.corrects)
        return submission

    def synthetic(self, photograph: Path | bytes, patient: Patient, split: str) -> wire.Submission:
        """Return a submission that is marked as an invented patient's."""
        if isinstance(photograph, Path):
            submission = self._submission(files.read(photograph), photograph, patient, split)
        else:
            submission = self._submission(photograph, None, patient, split)
        submission.pseudonym = SYNTHETIC_PSEUDONYM
        return submission


class FolderSource:
    """Takes captures from a watched folder. With `once`, it ends when it has taken what is there."""

    def __init__(
        self,
        folder: Path,
        patients: Path | None,
        once: bool,
        preparer: Preparer,
        spool: Spool,
        history: History,
        answers: Answers,
        clock: Callable[[], float],
    ) -> None:
        self._folder = WatchedFolder(folder, clock, spool.created_at)
        self._table = WatchedTable(patients, clock) if patients else None
        self._intake = Intake(history, spool, answers, self._table, preparer.model, preparer.octa)
        self._once = once
        self._preparer = preparer
        self._spool = spool
        self._history = history
        self._answers = answers
        self._clock = clock
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._waiting: deque[Arrival] = deque()
        self._to_review: deque[Arrival] = deque()  # Their rows may have changed. New photographs go first.
        self._to_retry: deque[Arrival] = deque()
        self._retry_at = 0.0
        self._preparing: dict[int, Arrival] = {}
        self._taken: dict[int, Unsent] = {}  # Each is unsent until it is spooled or rejected.
        self._held: dict[str, Unsent] = {}  # The key is the file's name.
        self._spool_is_full = False

    def _log_id(self, arrival: Arrival) -> int:
        """Return an id for a photograph that has no request yet, as logs may not name it."""
        return self._history.request_id(arrival.path.name)

    def _hold(self, arrival: Arrival, reason: str, detail: str = "") -> None:
        name = arrival.path.name
        if name in self._held and self._held[name].reason == reason and not detail:
            return
        self._held[name] = Unsent(self._log_id(arrival), arrival.landed, reason)
        log.warning("image %d is held: %s", self._log_id(arrival), reason)
        with suppress(OSError):  # The log has the reason too.
            self._answers.hold(name, f"{reason}: {detail}" if detail else reason)

    def _release(self, name: str) -> None:
        self._held.pop(name, None)
        with suppress(OSError):
            self._answers.release(name)

    def _hold_unfinished(self) -> None:
        unfinished = {arrival.path.name: arrival for arrival in self._folder.unfinished()}
        for arrival in unfinished.values():
            self._hold(arrival, "it is still being written")
        for name in self._held.keys() - self._folder.photographs.keys() - unfinished.keys():
            self._release(name)  # It has gone from the folder.

    def _poll(self) -> None:
        self._waiting.extend(self._folder.poll())
        self._hold_unfinished()
        if self._clock() > self._retry_at and not self._once:
            self._retry_at = self._clock() + _RETRY_DELAY
            while self._to_retry:
                self._waiting.append(self._to_retry.popleft())

    def _table_is_settled(self) -> bool:
        if not self._table:
            return True
        if self._table.refresh():
            # The newest are the likeliest to have been waiting for this change.
            self._to_review = deque(reversed(self._folder.photographs.values()))
        return self._table.settled

    def _capture(self, arrival: Arrival) -> Capture | None:
        name = arrival.path.name
        if self._folder.photographs.get(name) != arrival:  # It has gone, or a later version has arrived.
            return None
        if any(other.path == arrival.path for other in list(self._preparing.values())):
            self._folder.recheck(arrival)  # A correction must reach the spool after what it replaces.
            return None
        try:
            dispatch = self._intake.consider(arrival)
        except FileChangedError:
            self._folder.recheck(arrival)
            return None
        except (TransientHoldError, OSError) as error:
            cause = f"the camera cannot write its files: {error.strerror}" if isinstance(error, OSError) else str(error)
            self._hold(arrival, cause)
            if arrival not in self._to_retry:
                self._to_retry.append(arrival)
            return None
        except HoldError as error:
            self._hold(arrival, str(error), error.detail)
            return None
        self._release(name)
        if not dispatch:
            return None
        request = dispatch.entry.request
        replaces = dispatch.entry.replaces
        due = self._clock() if replaces else arrival.landed  # A correction may come days after its photograph.
        self._preparing[request] = arrival
        self._taken[request] = Unsent(request, due, "the camera could not spool it, or save its answer; see the log")
        return Capture(request, due, partial(self._preparer.real, arrival.path, dispatch), name, replaces)

    def next_capture(self) -> Capture | None:
        """Wait for a photograph to send. Return None when there will be no more."""
        with self._lock:
            while not self.stopping.is_set():
                is_settled = self._table_is_settled()
                if self._spool_is_full:
                    self._spool_is_full = False
                    self.stopping.wait(_RETRY_DELAY)
                    self._poll()
                elif is_settled and (self._waiting or self._to_review):
                    queue = self._waiting or self._to_review
                    if capture := self._capture(queue.popleft()):
                        return capture
                elif self._once and is_settled and self._folder.settled:
                    self._hold_unfinished()
                    break
                else:
                    self.stopping.wait(POLL_INTERVAL)
                    self._poll()
        return None

    def prepared(self, request: int, refused: bool) -> None:
        """Note that a capture's preparation has ended. One that the spool `refused` is tried again from the folder."""
        arrival = self._preparing.pop(request, None)
        if arrival and refused and not self._once:
            self._spool_is_full = True
            self._waiting.append(arrival)

    def unsent(self) -> list[Unsent]:
        """Return the photographs that are neither answered nor in the spool. Call it once the captures have ended."""
        unsent = {image.request: image for image in self._taken.values() if image.request not in self._spool}
        refused = {image.due for image in unsent.values()}
        for arrival in self._waiting:
            if arrival.landed not in refused and not self._history.has_version(arrival.path.name, arrival.version):
                unsent[self._log_id(arrival)] = Unsent(self._log_id(arrival), arrival.landed, _NOT_TAKEN)
        unsent |= {image.request: image for image in self._held.values()}
        return list(unsent.values())


class SyntheticSource:
    """Makes captures at scheduled times, by cycling through the photographs with invented patients."""

    def __init__(
        self, images: Path | None, times: Sequence[float], preparer: Preparer, clock: Callable[[], float]
    ) -> None:
        self._photographs: Sequence[Path | bytes] = photographs_in(images) if images else built_in_variants(1, 8)
        self._preparer = preparer
        self._clock = clock
        self._schedule = deque(enumerate(times, start=random.getrandbits(62)))  # The numbers are the request ids.
        self._refused: list[Unsent] = []
        self.stopping = threading.Event()
        self.started_at = clock()

    def next_capture(self) -> Capture | None:
        """Wait until the next capture is due. Return None when there will be no more."""
        try:
            request, due = self._schedule.popleft()
        except IndexError:
            return None
        if self.stopping.wait(max(self.started_at + due - self._clock(), 0)):
            self._schedule.appendleft((request, due))
            return None
        photograph = self._photographs[request % len(self._photographs)]
        patient = synthetic_patient(str(request))
        return Capture(request, self.started_at + due, partial(self._preparer.synthetic, photograph, patient))

    def prepared(self, request: int, refused: bool) -> None:
        if refused:
            self._refused.append(Unsent(request, self._clock(), "the camera could not spool it; see the log"))

    def unsent(self) -> list[Unsent]:
        """Return the captures that the spool refused, and those that fell due but were not taken."""
        untaken = [Unsent(request, self.started_at + due, _NOT_TAKEN) for request, due in self._schedule]
        return self._refused + [image for image in untaken if image.due <= self._clock()]
