"""A patients table that is read again when it changes."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from ...common.errors import InputError
from ..patient_table import PatientTable, Row, read_patients
from .row_matching import HoldError
from .watched_folder import SETTLED, Version, version_of

_UNUSABLE = "the patients table is missing or has a mistake"
_UNCLEAR_PATH = "its row in the patients table gives a path that does not tell it apart"
_LIKE_AN_IDENTIFIER = re.compile(r"(?i:patient|subject|participant|record|ident|number|\b(p?id|no|nr)\b)|[a-z]I[dD]\b")

log = logging.getLogger(__name__)


class Patients:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock
        self._version = version_of(path)
        self._changed_at: float | None = None
        self._ignored: list[str] = []
        self._mistake = ""
        self._table: PatientTable | None = self._read()

    def _read(self) -> PatientTable:
        table = read_patients(self._path, repeats=True)
        for title in table.ignored:
            # Its patients would be stored under their files' names, where no erasure would look for them.
            if not table.has_identifiers and _LIKE_AN_IDENTIFIER.search(title.replace("_", " ")):
                raise InputError(
                    f"{self._path}: the column {title!r} may identify the patients; "
                    "title it `patient_id` if it does, and if not add an empty column of that title"
                )
        if table.ignored and table.ignored != self._ignored:
            log.warning("these columns of the patients table are not used: %s", ", ".join(table.ignored))
        self._ignored = table.ignored
        return table

    @property
    def settled(self) -> bool:
        """The file is not being saved, so the table is what it holds."""
        return self._changed_at is None

    def is_older_than(self, version: Version) -> bool:
        return self._version is not None and self._version.ctime_ns < version.ctime_ns

    def refresh(self) -> bool:
        """Return whether the table has been read again."""
        version = version_of(self._path)
        if version != self._version:
            self._version = version
            self._changed_at = self._clock()
        if self._changed_at is None or self._clock() < self._changed_at + SETTLED:
            return False
        self._changed_at = None
        try:
            self._table = self._read()
        except InputError as error:  # Its message may quote a patient's values, so it is not logged.
            self._table = None
            self._mistake = str(error)
            log.error("%s; new photographs are held until it is mended", _UNUSABLE)
        return True

    def rows_for(self, photograph: Path) -> list[Row]:
        if self._table is None:
            raise HoldError(_UNUSABLE, self._mistake)
        try:
            return self._table.rows_for(photograph)
        except InputError as error:
            raise HoldError(_UNCLEAR_PATH, str(error)) from None
