"""The control plane's process: starts, kills and restarts the controller, and joins it to the cells."""

import importlib
import logging
import os
import socket
import subprocess
import threading
import time
from collections import deque
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ...common.errors import HostError, InputError
from ...controller.policy.settings import Settings
from ...controller.policy.state import Decision, State
from ...security.identity import Identity
from ...topologies.emulation.child_process import ChildProcess
from ...topologies.emulation.control_channel import CONTROL_HOST, CONTROL_PORT
from ...topologies.emulation.engine import BlockUe
from ...topologies.events import Change
from ...topologies.network import Network
from ..run_options import Options

log = logging.getLogger(__name__)


def _run_command(command: str) -> None:
    where = {"OPENFLOW_HOST": CONTROL_HOST, "OPENFLOW_PORT": str(CONTROL_PORT)}
    filled = command.replace("{host}", CONTROL_HOST).replace("{port}", str(CONTROL_PORT))
    subprocess.run(filled, shell=True, env=os.environ | where, stdin=subprocess.DEVNULL, check=False)


@dataclass
class ControlPlane:
    network: Network
    settings: Settings
    options: Options
    logs: Path
    engine: Connection
    identity: Identity | None  # of our own controller

    def __post_init__(self) -> None:
        self._controller: ChildProcess | None = None
        self._started = False
        self._cells: dict[str, str] = {}  # of the devices that have moved
        self._decisions: list[Decision] = []

    def _run_own(self, parent: Connection, identity: Identity) -> None:
        from ...controller.openflow import app
        from ...controller.openflow.event_loop import HandedOver, Loop

        def announce(decision: Decision) -> None:
            log.info("%s", decision.text)
            parent.send(decision)

        def hear_of_handovers() -> None:
            while True:
                device, cell, arrives = parent.recv()
                time.sleep(max(arrives - time.monotonic(), 0))
                loop.inbox.put(HandedOver(device, cell))

        state = State(self.network, self.settings, announce)
        state.moved = {
            self.network.endpoints[name]: self.network.cell_ports[cell] for name, cell in self._cells.items()
        }
        loop = Loop(state)
        app.start(loop, self.network.switches, socket.create_server((CONTROL_HOST, CONTROL_PORT)), identity)
        threading.Thread(target=hear_of_handovers, daemon=True).start()
        loop.run(lambda: parent.send("ready"), first=not self._started)

    def _run_controller(self, parent: Connection) -> None:
        if self.options.controller_command:
            _run_command(self.options.controller_command)
        elif self.options.controller_app:
            from ...controller.ryu.runner import serve_app

            serve_app(self.options.controller_app, CONTROL_HOST, CONTROL_PORT)
        elif self.identity:
            self._run_own(parent, self.identity)

    def _start(self) -> None:
        self._controller = self._controller or ChildProcess("controller", self._run_controller, self.logs)

    def _play(self, change: Change) -> None:
        if change.kind == "handover":
            self._cells[change.name] = change.to
            if self._controller and self.options.own_controller:
                self._controller.send((change.name, change.to, time.monotonic() + self.settings.delay))
        elif change.subject == "controller" and change.kind == "restart":
            self._start()
        elif change.subject == "controller" and change.kind == "kill" and self._controller:
            self._controller.kill()
            self._controller = None

    def _hear(self, controller: ChildProcess, parent: Connection) -> None:
        try:
            message = controller.receive()
        except HostError as error:
            raise (error if self.options.own_controller else InputError(f"your {error}")) from None
        if isinstance(message, Decision):
            self._decisions.append(message)
            if message.kind == "confine":  # dropping at the switch would leave the flood its share of the air
                self.engine.send(BlockUe(message.subject))
        elif not self._started:
            self._started = True
            parent.send("ready")

    def run(self, parent: Connection) -> None:
        """A time from the parent starts the clock of events. Anything else asks for the decisions so far."""
        if not self.options.controller_command:
            importlib.import_module(
                "...controller.openflow.app", __package__
            )  # slow, so once, while the network is built
        self._start()
        changes: deque[tuple[float, Change]] = deque()
        while True:
            lines = [parent, *([self._controller.line] if self._controller else [])]
            for line in wait(lines, max(changes[0][0] - time.monotonic(), 0) if changes else None):
                if line is not parent and self._controller:
                    self._hear(self._controller, parent)
                elif isinstance(zero := parent.recv(), float):
                    changes = deque((zero + change.at, change) for change in self.network.changes)
                else:
                    parent.send(self._decisions)
            while changes and changes[0][0] <= time.monotonic():
                self._play(changes.popleft()[1])
