"""`opticnerve controller` runs the SDN controller on its own, for the switches of a scenario."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ..nodes import add_identity, start_node
from ..scenarios import add_scenario, load_scenario
from ..startup import fast_imports
from ..status import SUCCESS

_OPENFLOW_PORT = 6653


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_identity(parser, "a controller")
    parser.add_argument(
        "--listen",
        default=f"127.0.0.1:{_OPENFLOW_PORT}",
        metavar="HOST:PORT",
        help="the address on which to accept OpenFlow connections (default: %(default)s)",
    )


def run(options: Namespace) -> int:
    with fast_imports():
        import logging

        from ...common.addresses import Address
        from ...controller.openflow import app
        from ...controller.openflow.event_loop import ControlLoop
        from ...controller.policy.state import ControllerState

    scenario = load_scenario(options)
    identity = start_node(options, "controller")
    logging.getLogger("os_ken").setLevel(logging.WARNING)
    address = Address.parse(options.listen, _OPENFLOW_PORT)
    listener = address.listen("--listen")
    state = ControllerState(
        scenario.network, scenario.controller, lambda decision: logging.info("the controller %s", decision.text)
    )
    loop = ControlLoop(state)
    with suppress(KeyboardInterrupt):
        app.start(loop, scenario.network.switches, listener, identity)
        bound = address._replace(port=listener.getsockname()[1])  # Port 0 asks the kernel to choose one.
        print(f"{identity.principal.name} is listening on {bound}", flush=True)
        loop.run(lambda: print("every switch has its rules", flush=True), first=True)
    print("stopped; the switches keep their rules", flush=True)
    os._exit(SUCCESS)  # OS-Ken's threads cannot be stopped, and would keep the process alive.
