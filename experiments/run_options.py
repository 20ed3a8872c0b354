"""What the command line adds to a scenario. Code is named here, so that a scenario stays data."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def _fingerprint(path: Path) -> dict[str, str]:
    return {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


@dataclass(frozen=True)
class Options:
    plugins: tuple[Path, ...] = ()
    controller_app: Path | None = None
    controller_command: str | None = None
    captures: Path | None = None  # a folder for them

    @property
    def own_controller(self) -> bool:
        return not (self.controller_app or self.controller_command)

    def provenance(self) -> dict[str, Any]:
        """A command may hold secrets, and results get passed around, so only its kind is kept."""
        app = self.controller_app and {"kind": "app"} | _fingerprint(self.controller_app)
        return {
            "controller": app or {"kind": "own" if self.own_controller else "command"},
            "plugins": list(map(_fingerprint, self.plugins)),
        }
