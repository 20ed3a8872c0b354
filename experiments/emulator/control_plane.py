"""The process that starts, kills and restarts the controller, and passes messages between it and the cells."""

import importlib
import logging
import os
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ...common.errors import HostError, InputError
from ...controller.policy.settings import Settings
from ...controller.policy.state import ControllerState, Decision
from ...security.identity import Identity
from ...topologies.changes import Change, ControllerKill, ControllerRestart, Handover
from ...topologies.emulation.child_process import ChildProcess
from ...topologies.emulation.control_channel import CONTROL_HOST, CONTROL_PORT
from ...topologies.emulation.engine import BlockUe
from ...topologies.emulation.linux import CONTROL_PRIORITY, prioritise_threads
from ...topologies.network import Network
from ..run_options import RunOptions

log = logging.getLogger(__name__)


def _run_controller_command(command: str) -> None:
    environment = {"OPENFLOW_HOST": CONTROL_HOST, "OPENFLOW_PORT": str(CONTROL_PORT)}
    command_line = command.replace("{host}", CONTROL_HOST).replace("{port}", str(CONTROL_PORT))
    subprocess.run(command_line, shell=True, env=os.environ | environment, stdin=subprocess.DEVNULL, check=False)


@dataclass
class ControlPlane:
    """Supervises the controller's process. `engines` are the pipes to the link engines."""

    network: Network
    settings: Settings
    options: RunOptions
    logs: Path
    engines: Sequence[Connection]
    identity: Identity | None  # The built-in controller has one, and a third-party controller does not.

    def __post_init__(self) -> None:
        self._controller: ChildProcess | None = None
        self._started = False
        self._serving_cells: dict[str, str] = {}  # For each UE that has been handed over.
        self._decisions: list[Decision] = []

    def _run_built_in(self, parent: Connection, identity: Identity) -> None:
        from ...controller.openflow import app
        from ...controller.openflow.event_loop import ControlLoop, HandedOver

        def announce(decision: Decision) -> None:
            log.info("%s", decision.text)
            parent.send(decision)

        def receive_handovers() -> None:
            while True:
                ue, cell, arrives_at = parent.recv()
                time.sleep(max(arrives_at - time.monotonic(), 0))
                loop.inbox.put(HandedOver(ue, cell))

        def on_ready() -> None:
            # Otherwise busy switches would starve it, and its decisions would come at the host's pace.
            prioritise_threads(os.getpid(), CONTROL_PRIORITY)
            parent.send("ready")

        state = ControllerState(self.network, self.settings, announce)
        state.moved = {
            self.network.endpoints[name]: self.network.cell_ports[cell] for name, cell in self._serving_cells.items()
        }
        loop = ControlLoop(state)
        app.start(loop, self.network.switches, socket.create_server((CONTROL_HOST, CONTROL_PORT)), identity)
        threading.Thread(target=receive_handovers, daemon=True).start()
        loop.run(on_ready, first=not self._started)

    def _run_controller(self, parent: Connection) -> None:
        if self.options.controller_command:
            _run_controller_command(self.options.controller_command)
        elif self.options.controller_app:
            from ...controller.ryu.runner import serve_app

            serve_app(self.options.controller_app, CONTROL_HOST, CONTROL_PORT)
        elif self.identity:
            self._run_built_in(parent, self.identity)

    def _start_controller(self) -> None:
        if not self._controller:
            self._controller = ChildProcess("controller", self._run_controller, self.logs)

    def _apply(self, change: Change) -> None:
        match change:
            case Handover():
                self._serving_cells[change.name] = change.cell
                if self._controller and self.options.uses_built_in_controller:
                    self._controller.send((change.name, change.cell, time.monotonic() + self.settings.delay))
            case ControllerRestart():
                self._start_controller()
            case ControllerKill() if self._controller:
                self._controller.kill()
                self._controller = None

    def _handle_controller_message(self, controller: ChildProcess, parent: Connection) -> None:
        try:
            message = controller.receive()
        except HostError as error:
            if self.options.uses_built_in_controller:
                raise
            raise InputError(f"your {error}") from None
        if isinstance(message, Decision):
            self._decisions.append(message)
            if message.kind == "confine":  # Dropping at the switch alone would leave a flood its share of the PRBs.
                for engine in self.engines:
                    engine.send(BlockUe(message.subject))
        elif not self._started:
            self._started = True
            parent.send("ready")

    def run(self, parent: Connection) -> None:
        """Start the controller, and serve the parent until killed.

        A time from the parent starts the clock of events. Any other message asks for the controller's decisions.
        """
        if not self.options.controller_command:
            # This is slow, so it is done once, while the network is being built, and not at each restart.
            importlib.import_module("...controller.openflow.app", __package__)
        self._start_controller()
        changes: deque[tuple[float, Change]] = deque()
        while True:
            pipes = [parent]
            if self._controller:
                pipes.append(self._controller.pipe)
            timeout = max(changes[0][0] - time.monotonic(), 0) if changes else None
            for pipe in wait(pipes, timeout):
                if pipe is not parent and self._controller:
                    self._handle_controller_message(self._controller, parent)
                    continue
                match parent.recv():
                    case float(time_zero):
                        changes = deque((time_zero + change.at, change) for change in self.network.changes)
                    case _:
                        parent.send(self._decisions)
            while changes and changes[0][0] <= time.monotonic():
                _, change = changes.popleft()
                self._apply(change)
