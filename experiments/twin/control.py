"""Runs the controller's policy on the twin's clock, and models how long the switches take to see a change."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...controller.policy.routing import LinkSet, Plan
from ...controller.policy.settings import Settings
from ...controller.policy.state import ControllerState, Decision
from ...topologies.changes import ControllerRestart, Handover, LinkBlackhole, LinkChange, LinkFailure, LinkRestore
from ...topologies.network import Endpoint, Link
from .fabric import Fabric

# These are Open vSwitch's times. BFD goes down after missing three packets 20 ms apart, and while it is down it sends
# one a second. A switch tries to reach its controller once a second.
_BFD_DOWN_TIME = 0.05
_BFD_UP_TIME = 1.5
_RECONNECT_TIME = 1.0
_INSTALL_TRIPS = 3  # New routes take three one-way trips: the paths, their barrier's reply, and then the steering.


class Control:
    """The controller, and the switches' view of their links."""

    def __init__(self, fabric: Fabric, settings: Settings) -> None:
        self.decisions: list[Decision] = []
        self.settings = settings
        self._clock = fabric.clock
        self._fabric = fabric
        self._make_state = partial(ControllerState, fabric.network, settings, self._record_decision)
        state = self._make_state()
        self.state: ControllerState | None = state  # This is None while the controller is down.
        self._cut: set[Link] = set()
        self._seen_down: set[Link] = set()
        self._serving_cells: dict[Endpoint, str] = {}  # For each UE that has been handed over.
        self._quarantined: set[Endpoint] = set()
        self._last_link_change: dict[Link, LinkChange] = {}
        self._pending_restart: ControllerRestart | None = None
        fabric.install_paths(state.router, state.plan.paths, state.down)

    def _later(self, delay: float, action: Callable[..., None], *arguments: Any) -> None:
        self._clock.after(delay, lambda _: action(*arguments))

    def _record_decision(self, decision: Decision) -> None:
        self.decisions.append(decision)
        if decision.kind == "confine":
            camera = self._fabric.network.endpoints[decision.subject]
            self._quarantined.add(camera)
            # A cell is told directly, and a switch over the control channel.
            self._later(0 if camera.cell else self.settings.delay, self._fabric.quarantine, camera)

    def install_routes(self, state: ControllerState) -> None:
        """Send the controller's present paths to the switches."""

        def install(plan: Plan, down: LinkSet) -> None:
            if state is self.state:
                self._fabric.install_paths(state.router, plan.paths, down)

        self._later(_INSTALL_TRIPS * self.settings.delay, install, state.plan, state.down)

    def _report_ports(self, down: LinkSet) -> None:
        if state := self.state:
            ports = ((end, link not in down) for link in state.network.links for end in link.ends)
            state.ports_changed(self._clock.now, ports)
            self.install_routes(state)

    def _detect(self, links: tuple[Link, ...], change: LinkChange) -> None:
        """Let the switches see a change to those links, unless a later change has overtaken it."""
        before = frozenset(self._seen_down)
        for link in links:
            if isinstance(change, LinkRestore):
                if self._last_link_change[link] is change:
                    self._seen_down.discard(link)
            elif link in self._cut:  # Otherwise it came back before BFD missed it.
                self._seen_down.add(link)
            for port in link.ends:
                self._fabric.ports[port].is_live = link not in self._seen_down
        if self._seen_down != before:
            self._later(self.settings.delay, self._report_ports, frozenset(self._seen_down))

    def change_link(self, change: LinkChange) -> None:
        """Fail or restore links. The switches see a change of carrier at once, and any other only through BFD."""
        links = self._fabric.network.links_of[change]
        self._fabric.channels.change_links(change, self._clock.now)
        self._last_link_change |= dict.fromkeys(links, change)
        with_bfd = tuple(link for link in links if link.bfd)
        match change:
            case LinkFailure():
                self._cut.update(links)
                self._detect(links, change)
            case LinkBlackhole():
                self._cut.update(links)
                self._later(_BFD_DOWN_TIME, self._detect, with_bfd, change)
            case LinkRestore():
                self._cut.difference_update(links)
                self._later(_BFD_UP_TIME, self._detect, with_bfd, change)
                self._detect(tuple(link for link in links if not link.bfd), change)

    def _switch_path(self, state: ControllerState, ue: Endpoint, cell: str) -> None:
        """Have the switches send a UE's traffic to its new cell. Until they do, its old cell passes that on."""

        def steer() -> None:
            if state is self.state:
                self._fabric.devices[ue].switch = self._fabric.switch_of(cell)

        self._later(_INSTALL_TRIPS * self.settings.delay, steer)

    def hand_over(self, change: Handover) -> None:
        """Move a UE to its new cell now, and tell the controller after the control channel's delay."""
        ue = self._fabric.network.endpoints[change.name]

        def notify_controller() -> None:
            if self.state:
                self.state.handed_over(self._clock.now, change.name, change.cell)
                self._switch_path(self.state, ue, change.cell)

        self._serving_cells[ue] = change.cell
        self._fabric.hand_over(change)
        self._later(self.settings.delay, notify_controller)

    def kill(self) -> None:
        """Stop the controller. The switches keep their rules."""
        self.state = None
        self._pending_restart = None

    def restart(self, change: ControllerRestart) -> None:
        """Start a new controller, which takes over once the switches have reconnected."""

        def take_over() -> None:
            if self._pending_restart is not change or self.state:
                return
            state = self._make_state()
            self.state = state
            state.quarantined |= self._quarantined
            text = f"resynchronises with {len(state.network.switches)} switches"
            state.decide(self._clock.now, "resynchronise", "controller", text)
            self._report_ports(frozenset(self._seen_down))
            for ue, cell in self._serving_cells.items():
                self._switch_path(state, ue, cell)

        self._pending_restart = change
        self._later(_RECONNECT_TIME + 4 * self.settings.delay, take_over)
