"""The emulated network under its controller, inside the sandbox."""

import math
import multiprocessing
import time
from multiprocessing.connection import wait
from pathlib import Path

from ...common.errors import InputError
from ...security.authority import Authority
from ...security.identity import AUTHORITY, CERTIFICATE, KEY, Identity, Principal
from ...topologies.emulation.child_process import PATIENCE, ChildProcess
from ...topologies.emulation.control_channel import CONTROL_HOST, CONTROL_PORT, Security
from ...topologies.emulation.engine_stats import Window
from ..plugins import load_plugins
from ..results.measurements import TimelineEntry, timeline_of
from ..run_options import Options
from ..scenario.model import Scenario
from .control_plane import ControlPlane

_FOREIGN_START = 0.7  # seconds for another's controller to set up the switches; it gives no sign of having done so
_TDD_PERIODS = 0.005  # a multiple of every pattern's length


class Testbed:
    def __init__(self, scenario: Scenario, options: Options, scratch: Path) -> None:
        """Returns once every switch has its rules."""
        load_plugins(options.plugins)
        self.network, self.logs = scenario.network, scratch / "logs"
        self.logs.mkdir()
        self.authority = Authority.create(scratch / "pki")
        self._identities = self._issue() if options.own_controller else {}
        orders, to_engine = multiprocessing.Pipe(duplex=False)
        plane = ControlPlane(
            self.network, scenario.controller, options, self.logs, to_engine, self._identities.get("controller")
        )
        self.control = ChildProcess("control-plane", plane.run, self.logs)
        from ...topologies.emulation.emulated_network import (
            Emulation,  # only now, as the controller has imports of its own to make
        )

        self.emulation = Emulation(self.network, scenario.tcp, scratch, self.logs)
        self.emulation.start_engines(scenario.seed, orders, options.own_controller, options.captures)
        self.emulation.start_switches(scenario.controller.delay, self._channel_security())
        if options.own_controller:
            self.control.receive()
        else:
            self._await_foreign_controller(scenario.controller.delay)

    def _issue(self) -> dict[str, Identity]:
        switches = {name: self.authority.issue(Principal(name, "switch")) for name in self.network.switches}
        return switches | {"controller": self.authority.issue(Principal("controller", "controller"), [CONTROL_HOST])}

    def _channel_security(self) -> dict[str, Security]:
        if not self._identities:  # another's controller has no certificate of ours
            return {}
        facing_switch = self._identities["controller"].tls_context(server=True)
        return {
            name: Security(
                [str(own.folder / file) for file in (KEY, CERTIFICATE, AUTHORITY)],
                facing_switch,
                own.tls_context(server=False),
            )
            for name, own in self._identities.items()
        }

    def _await_foreign_controller(self, delay: float) -> None:
        if not wait([self.emulation.relay.line, self.control.line], PATIENCE):
            raise InputError(f"your controller did not listen on {CONTROL_HOST}:{CONTROL_PORT} within {PATIENCE} s")
        if wait([self.control.line], _FOREIGN_START + 8 * delay):
            self.control.receive()

    def start_clock(self, after: float = 0, duration: float = math.inf, bins: int = 1) -> float:
        """Returns time 0, which begins a TDD period, so that a seed also fixes how captures fall among slots."""
        self._zero = math.ceil((time.monotonic() + after) / _TDD_PERIODS) * _TDD_PERIODS
        self.emulation.measure(Window(self._zero, duration, bins))
        self.control.send(self._zero)
        return self._zero

    def timeline(self, nodes_run: bool = True) -> list[TimelineEntry]:
        """So far."""
        elapsed = time.monotonic() - self._zero
        self.control.send("decisions")
        played = (change for change in self.network.changes if nodes_run or not change.needs_nodes)
        return timeline_of(played, self.control.receive(), elapsed, self._zero)
