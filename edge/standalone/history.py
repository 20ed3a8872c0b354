"""What a camera remembers of the photographs that it has taken from its folder.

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

Cells = dict[str, str]  # the digest of each cell of a row that is not empty, by its column

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One submission of a photograph."""

    request: int
    model: str  # empty if nothing was sent, and the entry only marks a row as this photograph's
    name: str
    stem: str
    version: str  # of the file, which spares reading it again at each start
    content: str
    written: tuple[int, str]  # the length and digest of the content before any zeros at its end
    photograph: int  # the request under which it was first sent, which its later submissions share
    cells: Cells
    copies: int  # how many rows of the table agreed with `cells`
    volume: str = ""  # the version of its OCTA volume
    replaces: list[int] = field(default_factory=list)  # the requests whose records are withdrawn for this one


class History:
    def __init__(self, folder: Path, vault: Vault) -> None:
        self._path = folder / "history.jsonl"
        self._vault = vault
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for line in filter(None, lines):
            try:
                entry = Entry(**json.loads(line))
            except (ValueError, TypeError):
                log.warning("a line of %s is incomplete, as after a crash, and is passed over", self._path)
                continue
            self._by_stem[entry.stem].append(entry)

    def digest(self, *facts: object) -> str:
        return self._vault.digest(json.dumps(facts))[:16].hex()

    def request_id(self, *facts: object) -> int:
        """The same facts always give the same id, so that sending a photograph again cannot make a second record."""
        return int(self.digest(*facts)[:16], 16) >> 1

    def format_1_id(self, model: str, name: str, size: int, mtime_ns: int) -> int:
        """Return the id that a spool of format 1, which had no history, gave this file."""
        return int.from_bytes(self._vault.digest(f"{model} {size} {mtime_ns} {name}")[:8]) >> 1

    def stem_of(self, name: str) -> str:
        """Names that one row of the table could fit have the same stem."""
        return self.digest(unicodedata.normalize("NFC", PurePath(name).stem).casefold())

    def content_of(self, data: bytes) -> str:
        return self.digest(hashlib.sha256(data).hexdigest())

    def written_part(self, data: bytes) -> tuple[int, str]:
        """Some programs make a file at its full size, and then fill it."""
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
        """The oldest first."""
        return list(self._by_stem.get(self.stem_of(name), ()))

    def of(self, name: str) -> list[Entry]:
        """The oldest first."""
        digest = self.digest(name)
        return [entry for entry in self.with_stem_of(name) if entry.name == digest]

    def has_version(self, name: str, version: Version) -> bool:
        return any(entry.version == self.digest(*version) for entry in self.of(name))

    def add(self, entry: Entry) -> None:
        """It is on the disk when this returns."""
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
            file.write("\n" + json.dumps(asdict(entry)))  # The newline ends any line that a crash cut short.
            file.flush()
            os.fsync(file.fileno())
        self._by_stem[entry.stem].append(entry)
