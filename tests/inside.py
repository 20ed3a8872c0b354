"""Jobs that tests run inside the sandbox."""

import multiprocessing

from opticnerve.topologies.emulation.emulated_network import Emulation


def ping_without_a_controller(scenario, scratch, _):
    (logs := scratch / "logs").mkdir()
    emulation, (orders, _) = Emulation(scenario.network, scenario.tcp, scratch, logs), multiprocessing.Pipe()
    emulation.start_engines(scenario.seed, orders, True, None)
    emulation.start_switches(0, {})
    return emulation.mininet["probe"].cmd("ping -c 3 -i 0.2 -W 1", emulation.mininet["server"].IP())
