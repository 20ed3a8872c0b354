"""Records the photographs that a camera has taken from its folder.

Names, contents and the patients' values are kept only as keyed digests, so the history names no one.
"""

import hashlib
import json
import logging
import os
import unicodedata
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath

from ...security.vault import Vault
from ..patient_table import Row
from .watched_folder import Version

Cells = dict[str, str]  # This has the digest of each cell of a row that is not empty, by its column.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One submission of a photograph. The field names are those of the stored JSON."""

    request: int
    model: str  # This is empty if nothing was sent, and the entry only marks a row as this photograph's.
    name: str
    stem: str
    version: str  # Knowing the file's version spares reading it again at each start.
    content: str
    written: tuple[int, str]  # These are the length and digest of the content before any zeros at its end.
    photograph: int  # This is the request under which it was first sent, which its later submissions share.
    cells: Cells
    copies: int  # This many rows of the table agreed with `cells`.
    volume: str = ""  # This is the version of its OCTA volume.
    replaces: list[int] = field(default_factory=list)  # The records of these requests are withdrawn for this one.
    held: bool = False  # This marks a photograph that was seen and held, and not a submission.


def _spellings(text: str) -> set[str]:
    cases = (text, text.lower(), text.upper())
    return {text} | {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}


class History:
    """An append-only log of submissions, in the spool's folder."""

    def __init__(self, folder: Path, vault: Vault) -> None:
        self._path = folder / "history.jsonl"
        self._vault = vault
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        self._held: dict[str, list[Entry]] = defaultdict(list)
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for line in filter(None, lines):
            try:
                entry = Entry(**json.loads(line))
            except (ValueError, TypeError):
                log.warning("a line of %s is incomplete, as after a crash, and is skipped", self._path)
                continue
            self._index(entry)

    def _index(self, entry: Entry) -> None:
        if entry.held:
            self._held[entry.name].append(entry)
            return
        self._by_stem[entry.stem].append(entry)
        if entry.model and entry.request == entry.photograph:
            self._held.pop(entry.name, None)

    def held_under(self, name: str) -> list[Entry]:
        """Return the photographs that were held under this name since a new one was last sent."""
        return list(self._held.get(self.digest(name), ()))

    def digest(self, *facts: object) -> str:
        return self._vault.digest(json.dumps(facts))[:16].hex()

    def request_id(self, *facts: object) -> int:
        """Return an id that depends only on the facts, so that sending a photograph again makes no second record."""
        return int(self.digest(*facts)[:16], 16) >> 1

    def format_1_id(self, model: str, name: str, size: int, mtime_ns: int) -> int:
        """Return the id that a spool of format 1, which had no history, gave this file."""
        return int.from_bytes(self._vault.digest(f"{model} {size} {mtime_ns} {name}")[:8]) >> 1

    def stem_of(self, name: str) -> str:
        """Return the digest of a name's stem, which is the same for all the names that one row could fit."""
        return self.digest(unicodedata.normalize("NFC", PurePath(name).stem).casefold())

    def content_of(self, data: bytes) -> str:
        return self.digest(hashlib.sha256(data).hexdigest())

    def written_part(self, data: bytes) -> tuple[int, str]:
        """Return the length and digest of the data before its final zeros. Some programs fill a preallocated file."""
        written = data.rstrip(b"\0")
        return len(written), self.content_of(written)

    def continues(self, data: bytes, entry: Entry) -> bool:
        """Return whether the entry's content was the beginning of this, and so the same photograph, unfinished."""
        length, digest = entry.written
        return self.content_of(data[:length]) == digest

    def cells_of(self, row: Row, name: str) -> Cells:
        values: dict[str, object] = dict(row.patient)
        if row.identifier:
            values["patient_id"] = unicodedata.normalize("NFKC", row.identifier).casefold()
        if row.corrected:
            values["corrected"] = row.corrected
        stem = self.stem_of(name)  # So equal values in different rows do not look equal.
        return {column: self.digest(stem, column, value) for column, value in values.items()}

    def with_stem_of(self, name: str) -> list[Entry]:
        """Return the submissions whose names have this name's stem, the oldest first."""
        return list(self._by_stem.get(self.stem_of(name), ()))

    def with_name(self, name: str) -> list[Entry]:
        """Return the submissions of exactly this name, the oldest first."""
        digest = self.digest(name)
        return [entry for entry in self.with_stem_of(name) if entry.name == digest]

    def with_name_like(self, name: str, name_in_table: str) -> list[Entry]:
        """Return the submissions whose names differ from this only in capitals or in how accents are encoded.

        Only the digests of the exact names are stored, so this tries the likely spellings.
        """
        paths = PurePath(name), PurePath(name_in_table)
        stems = {stem for path in paths for stem in _spellings(path.stem)}
        suffixes = {suffix for path in paths for suffix in _spellings(path.suffix)}
        digests = {self.digest(stem + suffix) for stem in stems for suffix in suffixes}
        return [entry for entry in self.with_stem_of(name) if entry.name in digests]

    def has_version(self, name: str, version: Version) -> bool:
        return any(entry.version == self.digest(*version) for entry in self.with_name(name))

    def add(self, entry: Entry) -> None:
        """Append an entry, and return once it is on the disk."""
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
            file.write("\n" + json.dumps(asdict(entry)))  # The newline ends any line that a crash cut short.
            file.flush()
            os.fsync(file.fileno())
        self._index(entry)
