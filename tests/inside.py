"""Jobs that tests run inside the sandbox."""

import multiprocessing

from opticnerve.topologies.emulation.emulated_network import Emulation


def _start_network(scenario, scratch):
    """Start the switches and the link engines with no controller, and return the emulation."""
    logs = scratch / "logs"
    logs.mkdir()
    emulation = Emulation(scenario.network, scenario.tcp, scratch, logs, is_shell=True)
    commands, _control_plane_end = multiprocessing.Pipe()
    emulation.start_engines(
        [(set(scenario.network.switches), commands)], scenario.seed, instant_switches=True, captures=None
    )
    emulation.start_switches(control_delay=0, tls={})
    return emulation


def ping_without_a_controller(scenario, scratch, _):
    emulation = _start_network(scenario, scratch)
    return emulation.mininet["probe"].cmd("ping -c 3 -i 0.2 -W 1", emulation.mininet["server"].IP())
