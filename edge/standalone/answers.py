"""Writes each photograph's answer, or the reason why it is held, to the camera's answers folder."""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...proto import wire_pb2 as wire
from ...proto.json_format import answer_to_dict
from ...security.private_files import write_private

_MAX_NAME_BYTES = 240  # A longer name would leave no space for a suffix, so its hash is used.


class Answers:
    """The answers folder, which has a NAME.json or a NAME.held for each photograph."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._expected: dict[str, int | None] = {}  # Only this request's answer may be saved under each name.

    def _path(self, name: str, suffix: str) -> Path:
        raw = os.fsencode(name)
        if len(raw) > _MAX_NAME_BYTES:
            name = hashlib.sha256(raw).hexdigest()
        return self.folder / f"{name}{suffix}"

    def _write(self, path: Path, text: str) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        write_private(path, text.encode(), b"\n")

    def expect(self, name: str, request: int) -> None:
        """Save no answer under this name but this request's."""
        with self._lock:
            self._expected[name] = request

    def discard(self, name: str) -> None:
        """Remove an answer that is no longer that of the file of this name, and save none that is on its way."""
        with self._lock:
            self._expected[name] = None
            self._path(name, ".json").unlink(missing_ok=True)

    def save(self, name: str, answer: wire.Answer) -> None:
        """Write an answer, unless it is for an earlier photograph of that name. Answers come in any order."""
        fields = {key: value for key, value in answer_to_dict(answer).items() if not key.endswith("_at")}
        text = json.dumps({"image": os.fsencode(name).decode(errors="replace")} | fields)
        with self._lock:
            if self._expected.get(name, answer.id) == answer.id:
                self._write(self._path(name, ".json"), text)

    def _saved(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path(name, ".json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def saved_request(self, name: str) -> int | None:
        """Return the id in the answer that is saved under a name."""
        request = str(self._saved(name).get("id"))
        return int(request) if request.isdecimal() else None

    def saved_outcomes(self, names: Iterable[str]) -> Counter[str]:
        """Count the assessments and the rejections among the answers that are saved under these names."""
        saved = map(self._saved, names)
        return Counter(outcome for answer in saved for outcome in ("assessment", "rejected") if outcome in answer)

    def hold(self, name: str, reason: str) -> None:
        self._write(self._path(name, ".held"), reason)

    def release(self, name: str) -> None:
        self._path(name, ".held").unlink(missing_ok=True)
