"""The options that the command line adds to a scenario. They name any code to run, so that a scenario stays data."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from .results.schema import ControllerProvenance, FileDigest


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class RunOptions:
    """A run's plugins, its third-party controller if it has one, and where its packet captures go."""

    plugins: tuple[Path, ...] = ()
    controller_app: Path | None = None
    controller_command: str | None = None
    captures: Path | None = None  # The folder for packet captures.

    @property
    def uses_built_in_controller(self) -> bool:
        """Whether opticnerve's controller runs the switches, and not a third-party one."""
        return not (self.controller_app or self.controller_command)

    def controller_provenance(self) -> ControllerProvenance:
        """Describe the controller. A command may hold secrets and results get passed around, so it is left out."""
        if self.controller_app:
            return {"kind": "app", "file": self.controller_app.name, "sha256": _sha256(self.controller_app)}
        if self.controller_command:
            return {"kind": "command"}
        return {"kind": "own"}

    def plugin_digests(self) -> list[FileDigest]:
        return [{"file": path.name, "sha256": _sha256(path)} for path in self.plugins]
