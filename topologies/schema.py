"""The parts of a scenario that describe its network."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from ..dataplane.capacity_trace import Trace
from ..dataplane.scheduling_policies import SCHEDULERS
from . import qos, radio
from .base_model import Key, Name, Spec, SpecError, one_of, registered, require_known
from .formats.graph_files import MAX_SWITCHES, GraphFile, read_graph
from .formats.trace_files import TraceFile, read_trace
from .units import POSITIVE, Rate, Share, Time, Width

DEFAULT_CQI = 12
ASSUMED_RATE, ASSUMED_DELAY = 1e9, 0.001
AS_PATH = PlainSerializer(lambda file: str(file.path))
_NO_DIFFERENTIATOR = 0xFFFFFF


def from_file(read: Callable[[Path], object]) -> PlainValidator:
    def check(given: object) -> object:
        if not isinstance(given, str | Path):
            raise ValueError("should be the path of a file")
        return read(Path(given).expanduser())

    return PlainValidator(check, json_schema_input_type=str)


class Medium(Spec):
    delay: Time = 0.0
    jitter: Time = 0.0
    loss: Share = 0.0
    buffer: Annotated[Time, POSITIVE] = 0.05

    @model_validator(mode="after")
    def _jitter_fits(self) -> Self:
        if self.jitter > self.delay:
            raise SpecError("jitter varies the delay both ways, so it cannot be larger than the delay", "jitter")
        return self


class LinkSpec(Medium):
    name: Name | None = None
    between: tuple[Name, Name]
    rate: Annotated[Rate, POSITIVE]
    bfd: bool | None = None  # by default, only where an event makes the link go silent

    @property
    def label(self) -> str:
        return self.name or "-".join(self.between)


class Topology(Spec):
    file: Annotated[GraphFile, from_file(read_graph), AS_PATH] | None = None
    rate: Annotated[Rate, POSITIVE] | None = None
    delay: Time | None = None
    switches: tuple[Name, ...] = Field(default=(), max_length=MAX_SWITCHES)
    links: tuple[LinkSpec, ...] = ()

    @property
    def all_switches(self) -> tuple[str, ...]:
        return (*self.switches, *(self.file.switches if self.file else ()))

    def fillers(self) -> tuple[float, float]:
        """The rate and the delay of the file's links that give none."""
        known = [edge.delay for edge in self.file.edges if edge.delay] if self.file else []
        return self.rate or ASSUMED_RATE, median(known or [ASSUMED_DELAY]) if self.delay is None else self.delay

    @cached_property
    def all_links(self) -> tuple[LinkSpec, ...]:
        rate, delay = self.fillers()
        return self.links + tuple(
            LinkSpec.model_construct(
                between=edge.between, rate=edge.rate or rate, delay=delay if edge.delay is None else edge.delay
            )
            for edge in (self.file.edges if self.file else ())
        )

    def links_called(self, reference: str | tuple[str, str], *where: Key) -> list[int]:
        """Places in `all_links`: of the link of that name, or of every link between those two switches."""
        links = list(enumerate(self.all_links))
        if isinstance(reference, str):
            require_known("link", reference, [link.label for _, link in links], *where)
            return [index for index, link in links if link.label == reference]
        for switch in reference:
            require_known("switch", switch, self.all_switches, *where)
        if found := [index for index, link in links if set(link.between) == set(reference)]:
            return found
        raise SpecError(f"no link joins {reference[0]} and {reference[1]}", *where)

    @model_validator(mode="after")
    def _links_join_switches(self) -> Self:
        switches, names = self.all_switches, [link.name for link in self.links]
        if not switches:
            raise SpecError("give `switches`, or a `file`")
        for key in ("rate", "delay"):
            if not self.file and getattr(self, key) is not None:
                raise SpecError("only fills in what a topology `file` leaves out", key)
        for index, link in enumerate(self.links):
            for end, switch in enumerate(link.between):
                require_known("switch", switch, switches, "links", index, "between", end)
            if link.between[0] == link.between[1]:
                raise SpecError("a link must join two different switches", "links", index, "between")
            if link.name and names.index(link.name) < index:
                raise SpecError(f"another link is already called {link.name!r}", "links", index, "name")
        return self


class Cell(Medium):
    at: Name
    bandwidth: Width = 20e6
    tdd: Annotated[str, one_of("TDD pattern", *radio.SPECIAL_SLOT)] = "DDDSU"
    layers: int = Field(default=1, ge=1, le=4)
    scheduler: Annotated[str, registered("scheduler", SCHEDULERS)] = "proportional-fair"
    delay: Time = 0.005
    request_delay: Time = 0.004
    retransmit: Share = 0.1
    trace: Annotated[TraceFile, from_file(read_trace), AS_PATH] | None = None
    downlink: Annotated[Rate, POSITIVE] | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        widths = [f"{megahertz}MHz" for megahertz in radio.RESOURCE_BLOCKS]
        require_known("channel bandwidth", f"{self.bandwidth / 1e6:g}MHz", widths, "bandwidth")
        if self.retransmit == 1:
            raise SpecError("must be less than 100%", "retransmit")
        return self

    def peak(self, direction: radio.Direction, cqi: int) -> float:
        """Bits a second, before retransmissions."""
        return radio.capacity(direction, self.bandwidth, self.tdd, self.layers, cqi)

    @cached_property
    def supply(self) -> dict[radio.Direction, Trace]:
        """For each direction in which all devices have one given rate, and not that of their own CQI."""
        found: dict[radio.Direction, Trace] = {}
        if self.trace and self.trace.holds_cqi:
            for way in radio.DIRECTIONS:
                peaks = [self.peak(way, cqi) for cqi in range(len(radio.EFFICIENCY))]
                found[way] = Trace.of_steps((length, peaks[int(cqi)]) for length, cqi in self.trace.steps)
        elif self.trace:
            found["U"] = Trace.of_steps(self.trace.steps)
        if self.downlink:
            found["D"] = Trace.of_steps([(1, self.downlink)])
        return found

    def block_errors(self, direction: radio.Direction) -> float:
        """A rate that was measured, or given outright, has already paid for its retransmissions."""
        given = self.downlink if direction == "D" else self.trace and not self.trace.holds_cqi
        return 0 if given else self.retransmit

    def capacity(self, direction: radio.Direction, cqi: int) -> float:
        """Bits a second that a device gets alone, in the long run."""
        supply = self.supply.get(direction)
        return (supply.mean if supply else self.peak(direction, cqi)) * (1 - self.block_errors(direction))


def _differentiator(given: object) -> int | None:
    """Six hexadecimal digits, as in TS 29.571, or any number of them after 0x; a shorter number is decimal."""
    if match := re.fullmatch(r"0[xX]([\da-fA-F]{1,6})|([\da-fA-F]{6})|(\d{1,5})", str(given)):
        value = int(match[3]) if match[3] else int(match[1] or match[2], 16)
        return None if value == _NO_DIFFERENTIATOR else value
    raise ValueError(f"expected six hexadecimal digits, such as 00002A, not {given!r}")


class Slice(Spec):
    sst: int = Field(default=1, ge=0, le=255)
    sd: Annotated[
        int | None,
        BeforeValidator(_differentiator, json_schema_input_type=str | int),
        PlainSerializer(lambda sd: f"{sd:06X}", when_used="unless-none"),
    ] = None
    five_qi: Annotated[int, Field(alias="5qi")] = 9
    guaranteed: Rate = 0.0
    limit: Annotated[Rate, POSITIVE] | None = None
    deadline: Time = 1.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_known("5QI", str(self.five_qi), [str(number) for number in qos.FIVE_QI], "5qi")
        if self.limit and self.guaranteed > self.limit:
            raise SpecError("the limit is below the guarantee", "limit")
        return self

    @property
    def quality(self) -> qos.Quality:
        return qos.FIVE_QI[self.five_qi]

    @property
    def s_nssai(self) -> str:
        return str(self.sst) if self.sd is None else f"{self.sst}-{self.sd:06X}"

    @property
    def low_latency(self) -> bool:
        return self.sst == qos.URLLC or self.quality.resource == "delay-critical GBR"

    @property
    def best_effort(self) -> bool:
        return self.five_qi in qos.BUFFERED and not self.guaranteed and not self.low_latency


class Device(Spec):
    """Anything that joins a slice, on a cell or wired to a switch."""

    cell: Name | None = None
    at: Name | None = None
    cqi: int | None = Field(default=None, ge=1, le=15)
    slice: Name | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.cell is None) == (self.at is None):
            raise SpecError("give either `cell`, or `at` to wire it to a switch")
        if self.at and self.cqi:
            raise SpecError("only a device on a cell has a CQI", "cqi")
        return self
