"""The parts of a scenario that describe its network."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from . import radio
from .strict import Name, Spec, SpecError, one_of, require_known
from .units import POSITIVE, Rate, Share, Time, Width

DEFAULT_CQI = 12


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


class Link(Medium):
    name: Name | None = None
    between: tuple[Name, Name]
    rate: Annotated[Rate, POSITIVE]

    @property
    def label(self) -> str:
        return self.name or "-".join(self.between)


class Topology(Spec):
    planned = ("file", "rate")
    switches: tuple[Name, ...] = Field(min_length=1, max_length=1000)
    links: tuple[Link, ...] = ()

    @model_validator(mode="after")
    def _links_join_switches(self) -> Self:
        names = [link.name for link in self.links]
        for index, link in enumerate(self.links):
            for end, switch in enumerate(link.between):
                require_known("switch", switch, self.switches, "links", index, "between", end)
            if link.between[0] == link.between[1]:
                raise SpecError("a link must join two different switches", "links", index, "between")
            if link.name and names.index(link.name) < index:
                raise SpecError(f"another link is already called {link.name!r}", "links", index, "name")
        return self


class Cell(Medium):
    planned = ("trace", "downlink")
    at: Name
    bandwidth: Width = 20e6
    tdd: Annotated[str, one_of("TDD pattern", *radio.SPECIAL_SLOT)] = "DDDSU"
    layers: int = Field(default=1, ge=1, le=4)
    scheduler: Annotated[str, one_of("scheduler", "proportional-fair")] = "proportional-fair"
    delay: Time = 0.005

    @model_validator(mode="after")
    def _standard_bandwidth(self) -> Self:
        widths = [f"{megahertz}MHz" for megahertz in radio.RESOURCE_BLOCKS]
        require_known("channel bandwidth", f"{self.bandwidth / 1e6:g}MHz", widths, "bandwidth")
        return self

    def capacity(self, direction: Literal["D", "U"], cqi: int) -> float:
        return radio.capacity(direction, self.bandwidth, self.tdd, self.layers, cqi)


class Slice(Spec):
    planned = ("sd",)
    sst: int = Field(default=1, ge=0, le=255)
    five_qi: Annotated[int, Field(alias="5qi")] = 9
    guaranteed: Rate = 0.0
    limit: Annotated[Rate, POSITIVE] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_known("5QI", str(self.five_qi), [str(number) for number in radio.PRIORITY], "5qi")
        if self.limit and self.guaranteed > self.limit:
            raise SpecError("the limit is below the guarantee", "limit")
        return self

    @property
    def priority(self) -> int:
        return radio.PRIORITY[self.five_qi]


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
