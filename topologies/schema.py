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
from .units import POSITIVE, Bandwidth, Rate, Share, Time

DEFAULT_CQI = 12
# These stand in for what neither a topology file nor the scenario says about a link.
ASSUMED_RATE = 1e9
ASSUMED_DELAY = 0.001
AS_PATH = PlainSerializer(lambda file: str(file.path))
_NO_SD = 0xFFFFFF  # This slice differentiator (SD) is reserved to mean that there is none.


def from_file(read: Callable[[Path], object]) -> PlainValidator:
    """Return a validator that takes a path, and gives what `read` makes of that file."""

    def check(given: object) -> object:
        if not isinstance(given, str | Path):
            raise ValueError("should be the path of a file")
        return read(Path(given).expanduser())

    return PlainValidator(check, json_schema_input_type=str)


class Medium(Spec):
    """The impairments and the buffer that both links and cells have."""

    delay: Time = 0.0
    jitter: Time = 0.0
    loss: Share = 0.0
    buffer: Annotated[Time, POSITIVE] = 0.05

    @model_validator(mode="after")
    def _check_jitter(self) -> Self:
        if self.jitter > self.delay:
            raise SpecError("jitter varies the delay both ways, so it cannot be larger than the delay", "jitter")
        return self


class LinkSpec(Medium):
    """A wired link, as a scenario writes it."""

    name: Name | None = None
    between: tuple[Name, Name]
    rate: Annotated[Rate, POSITIVE]
    bfd: bool | None = None  # By default, BFD runs only on the links that a `blackhole_link` event affects.

    @property
    def label(self) -> str:
        return self.name or "-".join(self.between)


class Topology(Spec):
    """The switches and links, which are listed in the scenario, read from a file, or both."""

    file: Annotated[GraphFile, from_file(read_graph), AS_PATH] | None = None
    rate: Annotated[Rate, POSITIVE] | None = None
    delay: Time | None = None
    switches: tuple[Name, ...] = Field(default=(), max_length=MAX_SWITCHES)
    links: tuple[LinkSpec, ...] = ()

    @property
    def all_switches(self) -> tuple[str, ...]:
        return (*self.switches, *(self.file.switches if self.file else ()))

    def file_link_defaults(self) -> tuple[float, float]:
        """Return the rate and the delay for those of the file's links that give none."""
        rate = self.rate or ASSUMED_RATE
        if self.delay is not None:
            return rate, self.delay
        known = [edge.delay for edge in self.file.edges if edge.delay] if self.file else []
        return rate, median(known or [ASSUMED_DELAY])

    @cached_property
    def all_links(self) -> tuple[LinkSpec, ...]:
        if not self.file:
            return self.links
        rate, delay = self.file_link_defaults()
        return self.links + tuple(
            LinkSpec.model_construct(
                between=edge.between, rate=edge.rate or rate, delay=delay if edge.delay is None else edge.delay
            )
            for edge in self.file.edges
        )

    def find_links(self, reference: str | tuple[str, str], *where: Key) -> list[int]:
        """Return the indexes in `all_links` of the links of that name, or of those between those two switches."""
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
    def _check_links(self) -> Self:
        switches = self.all_switches
        names = [link.name for link in self.links]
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
    """A 5G NR cell, whose gNB is wired to the switch `at`."""

    at: Name
    bandwidth: Bandwidth = 20e6
    tdd: Annotated[str, one_of("TDD pattern", *radio.SPECIAL_SLOT)] = "DDDSU"
    layers: int = Field(default=1, ge=1, le=4)  # The number of MIMO layers.
    scheduler: Annotated[str, registered("scheduler", SCHEDULERS)] = "proportional-fair"
    delay: Time = 0.005
    request_delay: Time = 0.004  # The time from an idle UE's scheduling request to its uplink grant.
    retransmit: Share = 0.1  # The block error rate (BLER), which HARQ makes good.
    trace: Annotated[TraceFile, from_file(read_trace), AS_PATH] | None = None
    downlink: Annotated[Rate, POSITIVE] | None = None

    @model_validator(mode="after")
    def _check_radio(self) -> Self:
        bandwidths = [f"{megahertz}MHz" for megahertz in radio.PRBS]
        require_known("channel bandwidth", f"{self.bandwidth / 1e6:g}MHz", bandwidths, "bandwidth")
        if self.retransmit == 1:
            raise SpecError("must be less than 100%", "retransmit")
        return self

    def peak(self, direction: radio.Direction, cqi: int) -> float:
        """Return the bit/s of a UE that is alone in the cell, before retransmissions."""
        return radio.capacity(direction, self.bandwidth, self.tdd, self.layers, cqi)

    def peak_rates(self, direction: radio.Direction) -> tuple[float, ...]:
        """Return the peak rate at each CQI, from 0 up."""
        return tuple(self.peak(direction, cqi) for cqi in range(len(radio.CQI_EFFICIENCY)))

    @cached_property
    def rate_traces(self) -> dict[radio.Direction, Trace]:
        """Return the trace of each direction in which all UEs have one given rate, and not that of their own CQI."""
        traces: dict[radio.Direction, Trace] = {}
        if self.trace and self.trace.holds_cqi:
            for direction in radio.DIRECTIONS:
                rates = self.peak_rates(direction)
                traces[direction] = Trace.of_steps((length, rates[int(cqi)]) for length, cqi in self.trace.steps)
        elif self.trace:
            traces["U"] = Trace.of_steps(self.trace.steps)
        if self.downlink:
            traces["D"] = Trace.of_steps([(1, self.downlink)])
        return traces

    def bler(self, direction: radio.Direction) -> float:
        """Return the BLER, which is 0 for a measured or given rate, as that already allows for retransmissions."""
        rate_is_given = self.downlink if direction == "D" else self.trace and not self.trace.holds_cqi
        return 0 if rate_is_given else self.retransmit

    def capacity(self, direction: radio.Direction, cqi: int) -> float:
        """Return the long-run bit/s of a UE that is alone in the cell, after retransmissions."""
        trace = self.rate_traces.get(direction)
        rate = trace.mean if trace else self.peak(direction, cqi)
        return rate * (1 - self.bler(direction))


def _parse_sd(given: object) -> int | None:
    """Parse an SD: six hexadecimal digits as in TS 29.571, or up to six after 0x. A shorter number is decimal."""
    if match := re.fullmatch(r"0[xX]([\da-fA-F]{1,6})|([\da-fA-F]{6})|(\d{1,5})", str(given)):
        value = int(match[3]) if match[3] else int(match[1] or match[2], 16)
        return None if value == _NO_SD else value
    raise ValueError(f"expected six hexadecimal digits, such as 00002A, not {given!r}")


class Slice(Spec):
    """A network slice: its S-NSSAI, which is the SST and the SD, and its QoS profile."""

    sst: int = Field(default=1, ge=0, le=255)
    sd: Annotated[
        int | None,
        BeforeValidator(_parse_sd, json_schema_input_type=str | int),
        PlainSerializer(lambda sd: f"{sd:06X}", when_used="unless-none"),
    ] = None
    five_qi: Annotated[int, Field(alias="5qi")] = 9
    guaranteed: Rate = 0.0  # The guaranteed flow bit rate (GFBR), for the slice as a whole.
    limit: Annotated[Rate, POSITIVE] | None = None  # The maximum flow bit rate (MFBR), likewise.
    deadline: Time = 1.0

    @model_validator(mode="after")
    def _check_qos(self) -> Self:
        require_known("5QI", str(self.five_qi), [str(number) for number in qos.FIVE_QI], "5qi")
        if self.limit and self.guaranteed > self.limit:
            raise SpecError("the limit is below the guarantee", "limit")
        return self

    @property
    def quality(self) -> qos.QosCharacteristics:
        """Return the QoS characteristics of the slice's 5QI."""
        return qos.FIVE_QI[self.five_qi]

    @property
    def s_nssai(self) -> str:
        return str(self.sst) if self.sd is None else f"{self.sst}-{self.sd:06X}"

    @property
    def low_latency(self) -> bool:
        """Return whether the slice is URLLC or delay-critical, and so has configured grants on the uplink."""
        return self.sst == qos.URLLC_SST or self.quality.resource == "delay-critical GBR"

    @property
    def best_effort(self) -> bool:
        """Return whether the controller may move the slice to a longer path to relieve a link."""
        return self.five_qi in qos.BEST_EFFORT_5QIS and not self.guaranteed and not self.low_latency


class Device(Spec):
    """Anything that joins a slice: a UE on a cell, or a host that is wired to a switch."""

    cell: Name | None = None
    at: Name | None = None
    cqi: int | None = Field(default=None, ge=1, le=15)
    slice: Name | None = None

    @model_validator(mode="after")
    def _check_attachment(self) -> Self:
        if (self.cell is None) == (self.at is None):
            raise SpecError("give either `cell`, or `at` to wire it to a switch")
        if self.at and self.cqi:
            raise SpecError("only a device on a cell has a CQI", "cqi")
        return self
