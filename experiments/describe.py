"""What a scenario builds, as plain data: for `check`, and for a run's summary."""

from typing import Any

from ..controller.routing import Routes
from .scenario import Scenario


def describe(scenario: Scenario) -> dict[str, Any]:
    network = scenario.network()
    routes = Routes(network)
    ends = {(talk.slice, talk.client.port.switch, talk.server.port.switch): None for talk in network.conversations}
    paths = [(name, source, target, list(routes.hops(source, target))) for name, source, target in ends]
    return {
        "name": scenario.name,
        "switches": {name: {"dpid": number} for name, number in network.switches.items()},
        "links": [
            {
                "name": trunk.link.label,
                "between": list(trunk.link.between),
                "ports": [end.number for end in trunk.ends],
                "rate_mbps": trunk.link.rate / 1e6,
                "delay_ms": round(trunk.link.delay * 1000, 6),
                "slices": sorted({name for name, _, _, hops in paths if any(hop is trunk for hop, _ in hops)}),
            }
            for trunk in network.trunks
        ],
        "cells": {name: {"switch": port.switch, "port": port.number} for name, port in network.cell_ports.items()},
        "slices": {
            name: {"mark": network.marks[name], "sst": spec.sst, "5qi": spec.five_qi, "priority": spec.priority}
            for name, spec in network.slices.items()
        },
        "endpoints": {
            name: {
                "group": group,
                "kind": kind,
                "address": str(endpoint.address),
                "mac": endpoint.mac.hex(":"),
                "switch": endpoint.port.switch,
                "port": endpoint.port.number,
                "cell": endpoint.cell,
                "slice": endpoint.slice,
                "uplink_mbps": endpoint.cell
                and round(network.cells[endpoint.cell].capacity("U", endpoint.cqi) / 1e6, 3),
            }
            for (kind, group), names, _ in scenario.groups()
            for name in names
            for endpoint in [network.endpoints[name]]
        },
        "paths": [
            {
                "slice": name,
                "switches": [*(port.switch for _, port in hops), target],
                "delay_ms": round(sum(trunk.link.delay for trunk, _ in hops) * 1000, 6),
            }
            for name, _, target, hops in paths
        ],
    }
