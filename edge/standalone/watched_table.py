"""Reads the patients table again whenever it changes."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from ...common.errors import InputError
from ...common.tables import is_workbook
from ..patient_table import PatientTable, Row, read_patients
from .open_files import has_writer
from .row_matching import HoldError
from .watched_folder import SETTLE_TIME, version_of

_UNUSABLE = "the patients table is missing or has a mistake"
_UNCLEAR_PATH = "its row in the patients table gives a path that does not tell it apart"
_LIKE_AN_IDENTIFIER = re.compile(r"(?i:patient|subject|participant|record|ident|number|\b(p?id|no|nr)\b)|[a-z]I[dD]\b")

log = logging.getLogger(__name__)


def _is_half_written(path: Path) -> bool:
    """Return whether a program is in the middle of a row, in which patient 1002 might read as patient 100."""
    if not has_writer(path):
        return False
    try:
        data = path.read_bytes()
    except OSError:
        return False
    # In UTF-16 a zero byte may follow the line's end. Half a workbook cannot be read at all.
    return not is_workbook(data) and not data.removesuffix(b"\0").endswith((b"\n", b"\r"))


class WatchedTable:
    """The table as it was last saved. It must be usable at the start, and a later mistake holds new photographs."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock
        self._version = version_of(path)
        self._changed_at: float | None = None
        self._ignored: list[str] = []
        self._error = ""
        self._awaits_writer = False
        self._table: PatientTable | None = self._read()

    def _read(self) -> PatientTable:
        self._awaits_writer = _is_half_written(self._path)
        if self._awaits_writer:
            raise InputError(f"{self._path}: a program is still writing its last row")
        table = read_patients(self._path, repeats=True)
        for column_name in table.ignored:
            # Its patients would be stored under their files' names, where no erasure would look for them.
            if not table.has_identifiers and _LIKE_AN_IDENTIFIER.search(column_name.replace("_", " ")):
                raise InputError(
                    f"{self._path}: the column {column_name!r} may identify the patients; "
                    "name it `patient_id` if it does, and if not add an empty column of that name"
                )
        if table.ignored and table.ignored != self._ignored:
            log.warning("these columns of the patients table are not used: %s", ", ".join(table.ignored))
        self._ignored = table.ignored
        return table

    @property
    def settled(self) -> bool:
        """Whether the file has stopped changing, so that the table is what it holds."""
        return self._changed_at is None

    def refresh(self) -> bool:
        """Read the file again if it has changed and then settled. Return whether it was read."""
        version = version_of(self._path)
        if version != self._version or (self._awaits_writer and not has_writer(self._path)):
            self._awaits_writer = False
            self._version = version
            self._changed_at = self._clock()
        if self._changed_at is None or self._clock() < self._changed_at + SETTLE_TIME:
            return False
        self._changed_at = None
        try:
            self._table = self._read()
        except InputError as error:  # Its message may quote a patient's values, so it is not logged.
            self._table = None
            self._error = str(error)
            log.error("%s; new photographs are held until it is fixed", _UNUSABLE)
        return True

    def rows_for(self, photograph: Path) -> list[Row]:
        """Return the rows that fit a photograph's name. Raise HoldError if the table cannot say."""
        if self._table is None:
            raise HoldError(_UNUSABLE, self._error)
        try:
            return self._table.rows_for(photograph)
        except InputError as error:
            raise HoldError(_UNCLEAR_PATH, str(error)) from None
