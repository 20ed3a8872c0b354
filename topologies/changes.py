"""The changes that a scenario's events make to a running network, with one class for each kind."""

from dataclasses import dataclass
from typing import ClassVar

from .units import RATE, TIME

SCAN_PROBE_RATE = 100  # A scanning camera sends this many probes a second.


@dataclass(frozen=True)
class Change:
    """The start or the end of an event. `str()` gives its text for the timeline."""

    kind: ClassVar[str]  # The name under which results store it. Code dispatches on the class instead.
    _action: ClassVar[str]

    at: float
    name: str  # The name of the link, device or controller that it happens to.

    def __str__(self) -> str:
        return f"{self.name} {self._action}"


@dataclass(frozen=True)
class LinkChange(Change):
    """A change to one link, or to all the links between two switches."""

    links: tuple[int, ...] = ()  # The indexes, in the topology's list, of the links whose state really changes.

    def __str__(self) -> str:
        return f"link {self.name} {self._action}"


@dataclass(frozen=True)
class LinkFailure(LinkChange):
    """A link loses its carrier, which its switches see at once."""

    kind = "fail_link"
    _action = "loses its carrier"


@dataclass(frozen=True)
class LinkBlackhole(LinkChange):
    """A link drops every frame but keeps its carrier, so that only BFD can detect the failure."""

    kind = "blackhole_link"
    _action = "goes silent"


@dataclass(frozen=True)
class LinkRestore(LinkChange):
    kind = "restore_link"
    _action = "is restored"


@dataclass(frozen=True)
class Handover(Change):
    """A UE moves to another cell, and is off the air for `interruption` seconds."""

    kind = "handover"

    cell: str
    interruption: float

    def __str__(self) -> str:
        return f"{self.name} is handed over to cell {self.cell}, with a gap of {TIME.write(self.interruption)}"


@dataclass(frozen=True)
class ControllerKill(Change):
    kind = "kill"
    _action = "is killed"


@dataclass(frozen=True)
class ControllerRestart(Change):
    kind = "restart"
    _action = "is restarted"


@dataclass(frozen=True)
class NodeChange(Change):
    """A change to the process of a camera or a cloud. It has no effect in a shell, which runs neither."""


@dataclass(frozen=True)
class NodeKill(NodeChange):
    kind = "kill"
    _action = "is killed"


@dataclass(frozen=True)
class NodeRestart(NodeChange):
    kind = "restart"
    _action = "is restarted"


@dataclass(frozen=True)
class FloodStart(NodeChange):
    """A camera starts to flood its cloud with UDP, at `rate` bit/s."""

    kind = "flood"

    rate: float

    def __str__(self) -> str:
        return f"{self.name} floods its cloud at {RATE.write(self.rate)}"


@dataclass(frozen=True)
class FloodEnd(NodeChange):
    """A camera ends its flood of `rate` bit/s. Any other flood of that camera goes on."""

    kind = "calm"
    _action = "stops flooding"

    rate: float


@dataclass(frozen=True)
class ScanStart(NodeChange):
    kind = "scan"
    _action = "scans addresses and ports"


@dataclass(frozen=True)
class ScanEnd(NodeChange):
    kind = "calm"
    _action = "stops scanning"
