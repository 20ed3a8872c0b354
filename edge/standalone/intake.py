"""Decides what to do with a whole file in the watched folder: send it, replace its record, hold it, or nothing."""

from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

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
from .watched_table import WatchedTable

_NO_TABLE = "it was taken with a row of a patients table, so it needs --patients"
_USED_VOLUME = "its OCTA volume was given to an earlier photograph of that name, so it waits for a new one"


class FileChangedError(Exception):
    """The file is no longer the one that arrived."""


class TransientHoldError(HoldError):
    """The cause of this hold may end while the photograph and the table stay as they are."""


@dataclass(frozen=True)
class Dispatch:
    """A photograph that is to be sent."""

    entry: Entry
    data: bytes
    row: Row | None
    corrects: list[int]  # If one of these earlier requests was erased, the cloud does not store this one either.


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
                raise TransientHoldError(f"its file cannot be used: {error}") from None
            self._require_unchanged()
        return self._data


class Intake:
    """Matches each photograph to its row, and enters it in the history before it is sent."""

    def __init__(
        self,
        history: History,
        spool: Spool,
        answers: Answers,
        table: WatchedTable | None,
        model: str,
        octa: Path | None,
    ) -> None:
        self._history = history
        self._spool = spool
        self._answers = answers
        self._table = table
        self._model = model
        self._octa = octa
        for metadata in spool.unanswered.values():
            if entries := history.with_name(metadata.name):
                answers.expect(metadata.name, entries[-1].request)

    def _offered(self, file: _File) -> tuple[list[Row], list[Cells]]:
        """Return the rows that fit the file's name, and the cells of each."""
        found = self._table.rows_for(file.arrival.path) if self._table else []
        return found, [self._history.cells_of(row, file.name) for row in found]

    def _volume_version(self, file: _File) -> str:
        path = volumes.path_for(file.arrival.path, self._octa) if self._octa else None
        version = version_of(path) if path else None
        return self._history.digest(version.size, version.mtime_ns) if version else ""

    def _new_entry(self, file: _File, cells: Cells, offered: list[Cells], earlier: list[Entry]) -> Entry:
        """Return the entry for a new submission. `earlier` are the submissions of this same photograph."""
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
            copies=rows.count_agreeing(cells, offered),
            volume=self._volume_version(file),
            replaces=replaces[-MAX_CORRECTED:],
        )

    def _migrate(self, file: _File) -> None:
        """Enter in the history what a spool of format 1 took under this name, with the row that the table has now."""
        known = self._history.with_name(file.name)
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
        sent_to_other_models = [other for other in known if other.content == entry.content]
        photograph = sent_to_other_models[0].photograph if sent_to_other_models else request
        entry = replace(entry, request=request, photograph=photograph)
        if not is_same_file:  # Only its answer is left, so its content is not known.
            entry = replace(entry, version="", content="", written=(0, ""), volume="")
        self._history.add(entry)

    def _recognise(self, file: _File) -> tuple[str, list[Entry]]:
        """Return the digest of the file's content, and the earlier submissions of that photograph."""
        known = self._history.with_name(file.name)
        version = self._history.digest(*file.arrival.version)
        content = next((entry.content for entry in known if entry.version == version), "")
        if not content:
            content = self._history.content_of(file.read())
        if known and known[-1].content != content:
            self._answers.discard(file.name)
        same = next((entry for entry in known if entry.content == content), None)
        if not same and known and self._history.continues(file.read(), known[-1]):
            same = known[-1]
        if not same:
            return content, []
        return content, [entry for entry in known if entry.photograph == same.photograph]

    def _last_submission(self, own: list[Entry], content: str) -> Entry | None:
        """Return the photograph's latest submission to this model, unless that was of an unfinished file."""
        submissions = [entry for entry in own if entry.model == self._model]
        if submissions and submissions[-1].content == content:
            return submissions[-1]
        return None

    def _others(self, file: _File, own: list[Entry], found: list[Row]) -> list[Entry]:
        """Return the submissions of other photographs that these rows fit."""
        in_table = PureWindowsPath(found[0].image) if found else None  # This takes either kind of slash.
        if in_table and in_table.suffix.casefold() == Path(file.name).suffix.casefold():
            entries = self._history.with_name_like(file.name, in_table.name)
        else:
            entries = self._history.with_stem_of(file.name)
        return [entry for entry in entries if entry not in own]

    def _require_own_volume(self, file: _File, cells: Cells, own: list[Entry]) -> None:
        """Hold a photograph whose OCTA volume was sent for another patient. A volume is found by the name's stem."""
        volume = self._volume_version(file)
        if not volume or any(entry.volume == volume for entry in own):
            return
        for entry in self._history.with_stem_of(file.name):
            is_same_patient = "patient_id" in cells and entry.cells.get("patient_id") == cells["patient_id"]
            if entry.volume == volume and not is_same_patient:
                raise TransientHoldError(_USED_VOLUME)

    def _overwritten_by(self, file: _File) -> list[Entry]:
        """Return the other photographs that were held under this name, and are gone without having had a row."""
        held = self._history.held_under(file.name)
        return [entry for entry in held if not self._history.continues(file.read(), entry)]

    def _remember_hold(self, file: _File, content: str) -> None:
        if all(entry.content != content for entry in self._history.held_under(file.name)):
            self._history.add(replace(self._new_entry(file, {}, [], []), model="", held=True))

    def _choose_row(self, file: _File, offered: list[Cells], own: list[Entry], others: list[Entry]) -> Cells:
        if own:
            return rows.row_for_known(offered, own[-1].cells, others)
        if overwritten := self._overwritten_by(file):
            cells = rows.confirmed_row(offered, others)
            # The remaining rows are for the photographs that are gone, and must not pass to the next.
            gone = replace(overwritten[-1], held=False, version="", content="", written=(0, ""), volume="")
            for row in offered:
                if row != cells:
                    self._history.add(replace(gone, cells=row, copies=rows.count_agreeing(row, offered)))
            return cells
        cells = rows.row_for_new(offered, others)
        # The edit may have been meant for an earlier photograph, whose file had gone. The row is then marked as used.
        if corrected := rows.corrected_by(cells, offered, others):
            for entry in corrected:
                self._history.add(replace(entry, model="", cells=cells, copies=rows.count_agreeing(cells, offered)))
            raise HoldError(rows.USED_ROW)
        return cells

    def consider(self, arrival: Arrival) -> Dispatch | None:
        """Return what to send, or None if it has been sent as it is. Raise HoldError if its patient is not certain."""
        file = _File(arrival)
        self._migrate(file)
        content, own = self._recognise(file)
        try:
            return self._dispatch(file, content, own)
        except HoldError:
            if not own:
                self._remember_hold(file, content)
            raise

    def _dispatch(self, file: _File, content: str, own: list[Entry]) -> Dispatch | None:
        last = self._last_submission(own, content)
        is_sent = last is not None and last.request in self._spool
        try:
            found, offered = self._offered(file)
        except HoldError:
            if is_sent:
                return None
            raise
        if is_sent and not found:  # Tables are cleared of the patients who have been seen.
            return None

        cells: Cells = {}
        row = None
        if self._table:
            cells = self._choose_row(file, offered, own, self._others(file, own, found))
            row = found[offered.index(cells)]
        elif last and last.cells:
            raise HoldError(_NO_TABLE)

        if last and last.cells == cells:
            if is_sent:
                return None
            entry = last
        else:
            self._require_own_volume(file, cells, own)
            entry = self._new_entry(file, cells, offered, own)
            self._answers.discard(file.name)
            self._history.add(entry)
        self._answers.expect(file.name, entry.request)
        replaced = [earlier for earlier in own if earlier.request in entry.replaces]
        corrects = [earlier.request for earlier in replaced if rows.may_be_one_patient(earlier.cells, cells)]
        return Dispatch(entry, file.read(), row, corrects)
