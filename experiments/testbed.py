"""The emulated network under its controller, inside the sandbox."""

from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from ..topologies.emulation import CONTROL_PORT, Emulation
from ..topologies.network import Network
from ..topologies.worker import Worker
from .scenario import Scenario


def _control(network: Network, parent: Connection) -> None:
    from ..controller.app import serve  # OS-Ken is slow to import, and here that overlaps with building the network

    serve(network, CONTROL_PORT, partial(parent.send, "listening"), partial(parent.send, "ready"))


def bring_up(scenario: Scenario, scratch: Path) -> Emulation:
    """Returns once every switch has its rules."""
    network, logs = scenario.network(), scratch / "logs"
    logs.mkdir()
    controller = Worker("controller", partial(_control, network), logs)
    emulation = Emulation(network, scenario.tcp, scenario.seed, scratch, logs)
    controller.receive()  # a switch that finds nobody listening waits a second before it tries again
    emulation.start()
    controller.receive()
    return emulation
