"""Builds the data plane of a network. Both backends carry their packets through what is made here."""

from collections.abc import Iterator, Mapping

from ..dataplane.bearer import Bearer, CellSlice
from ..dataplane.channel import Channel
from ..dataplane.mac_scheduler import MacScheduler
from ..dataplane.shaper import SliceShaper
from ..dataplane.wired_link import LinkSlice, WiredLink
from .changes import LinkChange, LinkRestore
from .network import Endpoint, Link, Network, Port
from .parameters import cell_parameters, link_parameters, slice_parameters
from .radio import DIRECTIONS, Direction
from .schema import Slice


class Channels:
    """Every direction of every link and cell, with its queues. A link's direction goes by the port that it leaves."""

    def __init__(self, network: Network, seed: int) -> None:
        self.links: dict[Port, WiredLink] = {}
        self.link_slices: dict[Port, dict[str, LinkSlice]] = {}
        self.unmarked: dict[Port, LinkSlice] = {}  # These take the frames that have no slice's DSCP.
        self.cells: dict[tuple[str, Direction], MacScheduler] = {}
        self.bearers: dict[tuple[Endpoint, str, Direction], Bearer] = {}  # A UE has them in each cell that it visits.
        self._network = network
        self._seed = seed
        self._by_name: dict[str, Channel] = {}
        self._shapers: dict[str, Mapping[str, SliceShaper]] = {}  # By channel and slice.
        self._cell_slices: dict[tuple[str, Direction], dict[str, CellSlice]] = {}
        self._default_slice = slice_parameters(Slice())
        self._slices = {name: slice_parameters(spec) for name, spec in network.slices.items()}
        for link in network.links:
            for port in link.ends:
                self._add_link(link, port)
        for cell in network.cells:
            for direction in DIRECTIONS:
                self._add_cell(cell, direction)
        for ue in network.endpoints.values():
            for cell in ue.cells:
                for direction in DIRECTIONS:
                    cell_slice = self._cell_slices[cell, direction][str(ue.slice)]
                    bearer = self.cells[cell, direction].add_bearer(ue.name, cell_slice, ue.cqi)
                    self.bearers[ue, cell, direction] = bearer

    def _add_link(self, link: Link, port: Port) -> None:
        name = link.channel(port)
        channel = WiredLink(link_parameters(link.spec), f"{self._seed} {name}")
        unmarked = channel.add_slice(self._default_slice)
        if self._network.slicing:
            slices = {slice_name: channel.add_slice(parameters) for slice_name, parameters in self._slices.items()}
        else:
            slices = dict.fromkeys(self._slices, unmarked)
        self.links[port] = channel
        self.link_slices[port] = slices
        self.unmarked[port] = unmarked
        self._by_name[name] = channel
        self._shapers[name] = slices

    def _add_cell(self, cell: str, direction: Direction) -> None:
        name = f"{cell} {DIRECTIONS[direction]}"
        mac = MacScheduler(cell_parameters(self._network.cells[cell], direction), f"{self._seed} {name}")
        if self._network.slicing:
            slices = {slice_name: mac.add_slice(parameters) for slice_name, parameters in self._slices.items()}
        else:
            slices = dict.fromkeys(self._slices, mac.add_slice(self._default_slice))
        self.cells[cell, direction] = mac
        self._cell_slices[cell, direction] = slices
        self._by_name[name] = mac
        self._shapers[name] = slices

    def start_traces(self, now: float) -> None:
        """Make every cell's capacity trace begin at that time."""
        for mac in self.cells.values():
            mac.trace_start = now

    def ports_of(self, change: LinkChange) -> Iterator[Port]:
        """Yield both ends of each link that a change affects."""
        for link in self._network.links_of[change]:
            yield from link.ends

    def change_links(self, change: LinkChange, now: float) -> None:
        for port in self.ports_of(change):
            if isinstance(change, LinkRestore):
                self.links[port].restore()
            else:
                self.links[port].fail(now)

    def dropped(self) -> dict[str, dict[str, int]]:
        """Return the number of dropped frames, by channel and cause."""
        return {
            name: {"overflowed": channel.overflowed, "lost": channel.lost, "severed": channel.severed}
            for name, channel in self._by_name.items()
        }

    def waits(self) -> dict[str, dict[str, float]]:
        """Return the mean seconds in a queue, by channel and slice, wherever something was sent."""
        waits = {
            channel: {name: one.byte_seconds / one.sent_bytes for name, one in shapers.items() if one.sent_bytes}
            for channel, shapers in self._shapers.items()
        }
        return {channel: by_slice for channel, by_slice in waits.items() if by_slice}
