"""What a scenario makes happen, and when."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from .base_model import Name, Spec, SpecError
from .units import POSITIVE, RATE, TIME, Rate, Time

DEFAULT_INTERRUPTION, DEFAULT_FLOOD = 0.04, 50e6
PROBES_A_SECOND = 100  # of a scan
LINK_EVENTS = ("fail_link", "blackhole_link", "restore_link")
# For each kind of event: the keys that it takes besides `at`, and what undoes it when its `for` is over.
_KINDS: dict[str, tuple[tuple[str, ...], str]] = {
    "fail_link": (("lasting",), "restore_link"),
    "blackhole_link": (("lasting",), "restore_link"),
    "restore_link": ((), ""),
    "handover": (("to", "interruption"), ""),
    "kill": (("lasting",), "restart"),
    "flood": (("lasting", "rate"), "calm"),
    "scan": (("lasting",), "calm"),
}
_WORDS = {
    "fail_link": "link {subject} loses its carrier",
    "blackhole_link": "link {subject} goes silent",
    "restore_link": "link {subject} is restored",
    "handover": "{subject} is handed over to cell {to}, with a gap of {interruption}",
    "kill": "{subject} is killed",
    "restart": "{subject} is restarted",
    "flood": "{subject} floods its cloud at {rate}",
    "scan": "{subject} scans addresses and ports",
    "calm": "{subject} stops misbehaving",
}


@dataclass(frozen=True)
class Change:
    """An event, or the end of one, with its defaults filled in."""

    at: float
    kind: str
    subject: str | tuple[str, str]
    to: str = ""
    interruption: float = 0
    rate: float = 0
    ends: str = ""  # the kind of event whose `for` is over
    links: tuple[int, ...] = ()  # the places in the topology's list of the links whose state it changes

    @property
    def name(self) -> str:
        return self.subject if isinstance(self.subject, str) else "-".join(self.subject)

    @property
    def needs_nodes(self) -> bool:
        """It acts on a camera's or a cloud's process, which a shell does not have."""
        return self.kind not in (*LINK_EVENTS, "handover") and self.subject != "controller"

    def __str__(self) -> str:
        quantities = {"interruption": TIME.write(self.interruption), "rate": RATE.write(self.rate)}
        return _WORDS[self.kind].format(subject=self.name, to=self.to, **quantities)


def _link(given: object) -> object:
    if isinstance(given, str) or (isinstance(given, list) and [type(end) for end in given] == [str, str]):
        return given
    raise ValueError("expected a link's name, or its two switches such as [access, north]")


LinkName = Annotated[str | tuple[str, str], BeforeValidator(_link)]


class Event(Spec):
    at: Time
    fail_link: LinkName | None = None
    blackhole_link: LinkName | None = None
    restore_link: LinkName | None = None
    handover: Name | None = None
    kill: Name | None = None
    flood: Name | None = None
    scan: Name | None = None
    to: Name | None = None
    interruption: Time | None = None
    rate: Annotated[Rate, POSITIVE] | None = None
    lasting: Annotated[Annotated[Time, POSITIVE] | None, Field(alias="for")] = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise SpecError(f"give exactly one of {', '.join(_KINDS)}")
        for key in sorted(self.model_fields_set - {"at", self.kind, *_KINDS[self.kind][0]}):
            raise SpecError(f"does not go with `{self.kind}`", "for" if key == "lasting" else key)
        if self.handover and not self.to:
            raise SpecError("say `to` which cell")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    def changes(self) -> Iterator[Change]:
        interruption = DEFAULT_INTERRUPTION if self.interruption is None else self.interruption
        subject = getattr(self, self.kind)
        yield (first := Change(self.at, self.kind, subject, self.to or "", interruption, self.rate or DEFAULT_FLOOD))
        if self.lasting:
            yield replace(first, at=self.at + self.lasting, kind=_KINDS[self.kind][1], ends=self.kind)


def _state_of(outages: Iterable[Event]) -> str:
    """Return the kind of change that gives a link its state. Losing the carrier outweighs going silent."""
    kinds = {outage.kind for outage in outages}
    return next((kind for kind in ("fail_link", "blackhole_link") if kind in kinds), "restore_link")


def _change_links(
    change: Change, event: Event, outages: dict[int, list[Event]], links: Iterable[int]
) -> Iterator[Change]:
    moves = defaultdict(list)
    for link in links:
        before = _state_of(outages[link])
        if change.kind != "restore_link":
            outages[link].append(event)
        elif change.ends:
            outages[link] = [other for other in outages[link] if other is not event]
        else:
            outages[link].clear()
        after = _state_of(outages[link])
        if (before, after) == ("fail_link", "blackhole_link"):  # its carrier returns first
            moves["restore_link"].append(link)
        if before != after:
            moves[after].append(link)
    if not moves and change.kind != "restore_link":
        yield change  # it stands on the timeline, though the links were down already
    for kind in sorted(moves, key=lambda kind: kind != "restore_link"):
        yield replace(change, kind=kind, links=tuple(moves[kind]))


def in_order(events: Iterable[Event], links_called: Callable[[str | tuple[str, str]], list[int]]) -> tuple[Change, ...]:
    """Return what happens, by time. A link or node stays down until the last of its overlapping outages is over."""
    entries = [(change, event) for event in events for change in event.changes()]
    # What ends at some moment does so before anything begins at it.
    entries.sort(key=lambda entry: (entry[0].at, not entry[0].ends))
    outages: dict[int, list[Event]] = defaultdict(list)
    kills = Counter[str]()
    changes: list[Change] = []
    for change, event in entries:
        if change.kind in LINK_EVENTS:
            changes += _change_links(change, event, outages, links_called(change.subject))
            continue
        if change.kind == "kill":
            kills[change.name] += 1
        elif change.kind == "restart":
            kills[change.name] -= 1
        if change.kind != "restart" or not kills[change.name]:
            changes.append(change)
    return tuple(changes)
