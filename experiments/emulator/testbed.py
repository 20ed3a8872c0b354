"""Starts the emulated network and its controller, inside the sandbox."""

import math
import multiprocessing
import time
from multiprocessing.connection import wait
from pathlib import Path

from ...common.errors import InputError
from ...security.authority import Authority
from ...security.identity import AUTHORITY, CERTIFICATE, KEY, Identity, Principal
from ...topologies.changes import NodeChange
from ...topologies.emulation.child_process import REPLY_TIMEOUT, ChildProcess
from ...topologies.emulation.control_channel import CONTROL_HOST, CONTROL_PORT, SwitchTls
from ...topologies.emulation.engine_stats import MeasurementWindow
from ..plugins import load_plugins
from ..results.measurements import TimelineEntry, timeline_of
from ..run_options import RunOptions
from ..scenario.model import Scenario
from .control_plane import ControlPlane
from .engine_plan import switches_by_engine

# A third-party controller gets this many seconds to set up the switches, as it gives no sign of having done so.
_THIRD_PARTY_SETUP_TIME = 0.7
_COMMON_TDD_PERIOD = 0.005  # This is a multiple of the length of every TDD pattern.


class Testbed:
    """A running network with its control plane, but with no workload."""

    def __init__(self, scenario: Scenario, options: RunOptions, scratch: Path, is_shell: bool = False) -> None:
        """Start the network, and return once every switch has its rules."""
        load_plugins(options.plugins)
        self.network = scenario.network
        self.logs = scratch / "logs"
        self.logs.mkdir()
        self.authority = Authority.create(scratch / "pki")
        self._identities = self._issue_identities() if options.uses_built_in_controller else {}
        # Two engines cannot write one link's capture.
        groups = [set(self.network.switches)] if options.captures else switches_by_engine(scenario, is_shell)
        from_control_plane, to_engines = zip(*(multiprocessing.Pipe(duplex=False) for _ in groups), strict=True)
        control_plane = ControlPlane(
            self.network, scenario.controller, options, self.logs, to_engines, self._identities.get("controller")
        )
        self.control = ChildProcess("control-plane", control_plane.run, self.logs)
        # This comes only now, so that the control plane makes its own slow imports at the same time.
        from ...topologies.emulation.emulated_network import Emulation

        self.emulation = Emulation(self.network, scenario.tcp, scratch, self.logs, is_shell)
        self.emulation.start_engines(
            list(zip(groups, from_control_plane, strict=True)),
            scenario.seed,
            options.uses_built_in_controller,
            options.captures,
        )
        self.emulation.start_switches(scenario.controller.delay, self._switch_tls())
        if options.uses_built_in_controller:
            self.control.receive()
        else:
            self._await_third_party_controller(scenario.controller.delay)

    def _issue_identities(self) -> dict[str, Identity]:
        switches = {name: self.authority.issue(Principal(name, "switch")) for name in self.network.switches}
        return switches | {"controller": self.authority.issue(Principal("controller", "controller"), [CONTROL_HOST])}

    def _switch_tls(self) -> dict[str, SwitchTls]:
        if not self._identities:  # A third-party controller has no certificate from this authority.
            return {}
        facing_switch = self._identities["controller"].tls_context(server=True)
        return {
            name: SwitchTls(
                [str(identity.folder / file) for file in (KEY, CERTIFICATE, AUTHORITY)],
                facing_switch,
                identity.tls_context(server=False),
            )
            for name, identity in self._identities.items()
        }

    def _await_third_party_controller(self, delay: float) -> None:
        if not wait([self.emulation.relay.pipe, self.control.pipe], REPLY_TIMEOUT):
            raise InputError(
                f"your controller did not listen on {CONTROL_HOST}:{CONTROL_PORT} within {REPLY_TIMEOUT} s"
            )
        if wait([self.control.pipe], _THIRD_PARTY_SETUP_TIME + 8 * delay):
            self.control.receive()

    def start_clock(self, after: float = 0, duration: float = math.inf, bins: int = 1) -> float:
        """Start the run at least `after` seconds from now, and return its time 0 on the monotonic clock.

        Time 0 begins a TDD period, so that a seed also fixes how captures fall among slots.
        """
        self._time_zero = math.ceil((time.monotonic() + after) / _COMMON_TDD_PERIOD) * _COMMON_TDD_PERIOD
        self.emulation.measure(MeasurementWindow(self._time_zero, duration, bins))
        self.control.send(self._time_zero)
        return self._time_zero

    def timeline(self, nodes_run: bool = True) -> list[TimelineEntry]:
        """Return the events and the controller's decisions up to now. Events on nodes count only if `nodes_run`."""
        elapsed = time.monotonic() - self._time_zero
        self.control.send("decisions")
        applied = (change for change in self.network.changes if nodes_run or not isinstance(change, NodeChange))
        return timeline_of(applied, self.control.receive(), elapsed, self._time_zero)
