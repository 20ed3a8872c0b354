"""What a scenario builds, as plain data: for `check`, and for a run's summary."""

from collections import defaultdict
from typing import Any

from ..controller.routing import Router
from .notes import notes_on
from .scenario import Scenario


def describe(scenario: Scenario) -> dict[str, Any]:
    network = scenario.network
    router = Router(network, scenario.controller.routing)
    paths, labels = router.plan().paths, scenario.topology.file.labels if scenario.topology.file else {}
    users = defaultdict(set)
    for demand, path in paths.items():
        for trunk in router.trunks(path):
            users[trunk].add(demand.slice)
    return {
        "name": scenario.name,
        "switches": {
            name: {"dpid": number} | ({"label": labels[name]} if name in labels else {})
            for name, number in network.switches.items()
        },
        "links": [
            {
                "name": trunk.name,
                "between": list(trunk.link.between),
                "ports": [end.number for end in trunk.ends],
                "rate_mbps": trunk.link.rate / 1e6,
                "delay_ms": round(trunk.link.delay * 1000, 6),
                "slices": sorted(users[trunk]),
                "bfd": trunk.bfd,
            }
            for trunk in network.trunks
        ],
        "cells": {name: {"switch": port.switch, "port": port.number} for name, port in network.cell_ports.items()},
        "slices": {
            name: {"mark": network.marks[name], "sst": spec.sst, "5qi": spec.five_qi, "priority": spec.quality.priority}
            | {
                "s_nssai": spec.s_nssai,
                "resource": spec.quality.resource,
                "delay_budget_ms": spec.quality.delay_budget * 1000,
            }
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
                "slice": demand.slice,
                "switches": router.switches(demand, path),
                "delay_ms": round(router.delay(path) * 1000, 6),
            }
            for demand, path in paths.items()
        ],
        "events": [{"at_s": change.at, "text": str(change)} for change in network.changes],
        "notes": notes_on(scenario, network),
    }
