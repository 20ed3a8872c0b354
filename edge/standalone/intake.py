"""Decides what to do with a whole file in the watched folder: send it, replace its record, hold it, or nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

from ...proto.stream import MAX_CORRECTED
from ...retina import files
from ...retina.photo import UnusablePhotoError
from .. import volumes
from ..patient_table import Row
from ..spool import Spool
from . import row_matching as rows
from .answers import Answers
from .history import Cells, Entry, History
from .row_matching import HoldError
from .watched_folder import Arrival, version_of
from .watched_table import Patients

_NO_TABLE = "it was taken with a row of a patients table, so it needs --patients"
_USED_VOLUME = "its OCTA volume was given to an earlier photograph of that name, so it waits for a new one"


class FileChangedError(Exception):
    """The file is no longer the one that arrived."""


class TransientHoldError(HoldError):
    """Its cause may end while the photograph and the table stay as they are."""


@dataclass(frozen=True)
class Dispatch:
    """A photograph that is to be sent."""

    entry: Entry
    data: bytes
    row: Row | None
    corrects: list[int]  # the earlier requests whose erasure also holds for this one


class _File:
    """Reads a file at most once, so that what is sent is what was matched to a row."""

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self.name = arrival.path.name
        self._data: bytes | None = None
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if version_of(self.arrival.path) != self.arrival.version:
            raise FileChangedError

    def read(self) -> bytes:
        if self._data is None:
            try:
                self._data = files.read(self.arrival.path)
            except UnusablePhotoError as error:
                self._require_unchanged()
                raise TransientHoldError(f"its file is of no use: {error}") from None
            self._require_unchanged()
        return self._data


class Intake:
    def __init__(
        self, history: History, spool: Spool, answers: Answers, patients: Patients | None, model: str, octa: Path | None
    ) -> None:
        self._history = history
        self._spool = spool
        self._answers = answers
        self._patients = patients
        self._model = model
        self._octa = octa
        for note in spool.notes.values():
            if entries := history.of(note.name):
                answers.expect(note.name, entries[-1].request)

    def _offered(self, file: _File) -> tuple[list[Row], list[Cells]]:
        """Return the rows that fit the file's name, and the cells of each."""
        found = self._patients.rows_for(file.arrival.path) if self._patients else []
        return found, [self._history.cells_of(row, file.name) for row in found]

    def _volume(self, file: _File) -> str:
        path = volumes.path_for(file.arrival.path, self._octa) if self._octa else None
        version = version_of(path) if path else None
        return self._history.digest(version.size, version.mtime_ns) if version else ""

    def _new_entry(self, file: _File, cells: Cells, offered: list[Cells], earlier: list[Entry]) -> Entry:
        """`earlier` are the submissions of this same photograph."""
        history = self._history
        content = history.content_of(file.read())
        replaces = [entry.request for entry in earlier if entry.model == self._model]
        # A row may be corrected back to what it was, and a withdrawn id cannot be used again.
        request = history.request_id(self._model, file.name, content, sorted(cells.items()), replaces)
        return Entry(
            request=request,
            model=self._model,
            name=history.digest(file.name),
            stem=history.stem_of(file.name),
            version=history.digest(*file.arrival.version),
            content=content,
            written=history.written_part(file.read()),
            photograph=earlier[0].photograph if earlier else request,
            cells=cells,
            copies=sum(rows.agree(cells, other) for other in offered),
            volume=self._volume(file),
            replaces=replaces[-MAX_CORRECTED:],
        )

    def _migrate(self, file: _File) -> None:
        """Enter in the history what a spool of format 1 took under this name, with the row that the table has now."""
        known = self._history.of(file.name)
        version = file.arrival.version
        request = self._history.format_1_id(self._model, file.name, version.size, version.mtime_ns)
        is_same_file = request in self._spool
        if not is_same_file:
            saved = None if known else self._answers.saved_request(file.name)
            if saved is None or saved not in self._spool:
                return
            request = saved
        if any(entry.request == request for entry in known):
            return
        _, offered = self._offered(file)
        entry = self._new_entry(file, offered[0] if offered else {}, offered[:1], [])
        twins = [one for one in known if one.content == entry.content]  # sent to another model
        entry = replace(entry, request=request, photograph=twins[0].photograph if twins else request)
        if not is_same_file:  # Only its answer is left, so its content is not known.
            entry = replace(entry, version="", content="", written=(0, ""), volume="")
        self._history.add(entry)

    def _recognise(self, file: _File) -> tuple[str, list[Entry]]:
        """Return the file's content, and the earlier submissions of that photograph."""
        known = self._history.of(file.name)
        version = self._history.digest(*file.arrival.version)
        content = next((entry.content for entry in known if entry.version == version), "")
        content = content or self._history.content_of(file.read())
        same = next((entry for entry in known if entry.content == content), None)
        if not same and known and self._history.continues(file.read(), known[-1]):
            same = known[-1]
        return content, [entry for entry in known if same and entry.photograph == same.photograph]

    def _others(self, file: _File, own: list[Entry], found: list[Row]) -> list[Entry]:
        """Return the submissions of other photographs that these rows fit."""
        if found and Path(found[0].image).suffix.casefold() == Path(file.name).suffix.casefold():
            entries = self._history.of(file.name)
        else:
            entries = self._history.with_stem_of(file.name)
        return [entry for entry in entries if entry not in own]

    def _require_own_volume(self, file: _File, cells: Cells, others: list[Entry]) -> None:
        volume = self._volume(file)
        for entry in others:
            is_same_patient = "patient_id" in cells and entry.cells.get("patient_id") == cells["patient_id"]
            if volume and entry.volume == volume and not is_same_patient:
                raise TransientHoldError(_USED_VOLUME)

    def _new_row(self, file: _File, offered: list[Cells], others: list[Entry]) -> Cells:
        cells = rows.row_for_new(offered, others)
        # An edit from before this photograph came may have been meant for the last one, whose file had gone by then.
        if self._patients and self._patients.is_older_than(file.arrival.version):
            entry = rows.corrected_by(cells, offered, others)
            if entry:
                copies = sum(rows.agree(cells, other) for other in offered)
                self._history.add(replace(entry, model="", cells=cells, copies=copies))
                raise HoldError(rows.USED_ROW)
        return cells

    def consider(self, arrival: Arrival) -> Dispatch | None:
        """Return what to send, or None if it has been sent as it is. Raise HoldError if its patient is not certain."""
        file = _File(arrival)
        self._migrate(file)
        content, own = self._recognise(file)
        known = self._history.of(file.name)
        if known and known[-1].content != content:
            self._answers.discard(file.name)
        last = next((entry for entry in reversed(own) if entry.model == self._model), None)
        if last and last.content != content:
            last = None
        is_sent = last is not None and last.request in self._spool
        try:
            found, offered = self._offered(file)
        except HoldError:
            if is_sent:
                return None
            raise
        if is_sent and not found:  # Tables are cleared of the patients who have been seen.
            return None
        others = self._others(file, own, found)
        if not self._patients:
            if last and last.cells:
                raise HoldError(_NO_TABLE)
            cells: Cells = {}
        elif own:
            cells = rows.row_for_known(offered, own[-1].cells, others)
        else:
            cells = self._new_row(file, offered, others)
        if last and last.cells == cells:
            if is_sent:
                return None
            entry = last
        else:
            if not own:
                self._require_own_volume(file, cells, others)
            entry = self._new_entry(file, cells, offered, own)
            self._answers.discard(file.name)
            self._history.add(entry)
        self._answers.expect(file.name, entry.request)
        corrects = [
            one.request for one in own if one.request in entry.replaces and rows.may_be_one_patient(one.cells, cells)
        ]
        return Dispatch(entry, file.read(), found[offered.index(cells)] if found else None, corrects)
