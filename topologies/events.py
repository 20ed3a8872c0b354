"""The events of a scenario as its author writes them, and the sequence of changes that they add up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from .base_model import Name, Spec, SpecError
from .changes import (
    Change,
    ControllerKill,
    ControllerRestart,
    FloodEnd,
    FloodStart,
    Handover,
    LinkBlackhole,
    LinkChange,
    LinkFailure,
    LinkRestore,
    NodeKill,
    NodeRestart,
    ScanEnd,
    ScanStart,
)
from .units import POSITIVE, Rate, Time

CONTROLLER = "controller"  # The name by which an event kills the controller. No switch or device may have it.
DEFAULT_INTERRUPTION = 0.04
DEFAULT_FLOOD_RATE = 50e6
# For the key that gives each kind of event, these are the other fields that it takes besides `at`.
_OPTIONS = {
    "fail_link": ("lasting",),
    "blackhole_link": ("lasting",),
    "restore_link": (),
    "handover": ("to", "interruption"),
    "kill": ("lasting",),
    "flood": ("lasting", "rate"),
    "scan": ("lasting",),
}

LinkReference = str | tuple[str, str]  # A link's name, or the two switches that it joins.


def _check_link_reference(given: object) -> object:
    if isinstance(given, str) or (isinstance(given, list) and [type(end) for end in given] == [str, str]):
        return given
    raise ValueError("expected a link's name, or its two switches such as [access, north]")


LinkName = Annotated[LinkReference, BeforeValidator(_check_link_reference)]


class Event(Spec):
    """Something that happens to a link, a device or the controller at a given time."""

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
    def _check_keys(self) -> Self:
        if sum(getattr(self, key) is not None for key in _OPTIONS) != 1:
            raise SpecError(f"give exactly one of {', '.join(_OPTIONS)}")
        if misplaced := self.model_fields_set - {"at", self.key, *_OPTIONS[self.key]}:
            field = min(misplaced)
            raise SpecError(f"does not go with `{self.key}`", "for" if field == "lasting" else field)
        if self.handover and not self.to:
            raise SpecError("a handover needs `to`, the target cell")
        return self

    @property
    def key(self) -> str:
        """Return the key that gives this event its kind, such as `fail_link`."""
        return next(key for key in _OPTIONS if getattr(self, key) is not None)

    @property
    def subject(self) -> LinkReference:
        """Return the link, device or controller that the event happens to, as the scenario writes it."""
        subject: LinkReference = getattr(self, self.key)
        return subject

    def changes(self) -> Iterator[Change]:
        """Yield the change that starts the event, and then the change that ends it if it has a `for`."""
        start, end = self._start_and_end()
        yield start
        if end and self.lasting:
            yield end

    def _start_and_end(self) -> tuple[Change, Change | None]:
        name = self.subject if isinstance(self.subject, str) else "-".join(self.subject)
        end = self.at + (self.lasting or 0)
        if self.fail_link is not None:
            return LinkFailure(self.at, name), LinkRestore(end, name)
        if self.blackhole_link is not None:
            return LinkBlackhole(self.at, name), LinkRestore(end, name)
        if self.restore_link is not None:
            return LinkRestore(self.at, name), None
        if self.handover:
            interruption = DEFAULT_INTERRUPTION if self.interruption is None else self.interruption
            return Handover(self.at, name, str(self.to), interruption), None
        if self.kill == CONTROLLER:
            return ControllerKill(self.at, name), ControllerRestart(end, name)
        if self.kill:
            return NodeKill(self.at, name), NodeRestart(end, name)
        if self.flood:
            rate = self.rate or DEFAULT_FLOOD_RATE
            return FloodStart(self.at, name, rate), FloodEnd(end, name, rate)
        return ScanStart(self.at, name), ScanEnd(end, name)


class _Step(NamedTuple):
    change: Change
    event: Event
    ends_event: bool


def _link_state(outages: list[_Step]) -> type[LinkChange]:
    """Return the kind of change that gives a link its state. Losing the carrier outweighs going silent."""
    if any(isinstance(outage.change, LinkFailure) for outage in outages):
        return LinkFailure
    return LinkBlackhole if outages else LinkRestore


def _change_links(step: _Step, outages: dict[int, list[_Step]], links: Iterable[int]) -> Iterator[Change]:
    """Update the outages under way on those links, and yield the changes of state that result."""
    change = step.change
    changed: dict[type[LinkChange], list[int]] = defaultdict(list)
    for link in links:
        before = _link_state(outages[link])
        if not isinstance(change, LinkRestore):
            outages[link].append(step)
        elif step.ends_event:
            outages[link] = [outage for outage in outages[link] if outage.event is not step.event]
        else:
            outages[link].clear()
        after = _link_state(outages[link])
        if before is LinkFailure and after is LinkBlackhole:  # The carrier must return before the link can be silent.
            changed[LinkRestore].append(link)
        if before is not after:
            changed[after].append(link)
    if not changed and not isinstance(change, LinkRestore):
        yield change  # The event belongs on the timeline, although its links were down already.
    for state in sorted(changed, key=lambda state: state is not LinkRestore):
        yield state(change.at, change.name, tuple(changed[state]))


def changes_in_order(events: Iterable[Event], find_links: Callable[[LinkReference], list[int]]) -> tuple[Change, ...]:
    """Return what happens, by time. A link or node stays down until the last of its overlapping outages is over."""
    steps = [_Step(change, event, index > 0) for event in events for index, change in enumerate(event.changes())]
    # What ends at some moment does so before anything begins at that moment.
    steps.sort(key=lambda step: (step.change.at, not step.ends_event))
    outages: dict[int, list[_Step]] = defaultdict(list)
    kills = Counter[str]()
    changes: list[Change] = []
    for step in steps:
        change = step.change
        match change:
            case LinkChange():
                changes += _change_links(step, outages, find_links(step.event.subject))
            case NodeKill() | ControllerKill():
                kills[change.name] += 1
                changes.append(change)
            case NodeRestart() | ControllerRestart():
                kills[change.name] -= 1
                if not kills[change.name]:
                    changes.append(change)
            case _:
                changes.append(change)
    return tuple(changes)
