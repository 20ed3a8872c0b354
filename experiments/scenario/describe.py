"""What a scenario builds, as plain data: for `check`, and for a run's summary."""

from collections import defaultdict
from typing import Any

from ...controller.policy.routing import Router
from .assumptions import notes_on
from .model import Scenario


def describe(scenario: Scenario) -> dict[str, Any]:
    network = scenario.network
    router = Router(network, scenario.controller.routing)
    paths, labels = router.plan().paths, scenario.topology.file.labels if scenario.topology.file else {}
    users = defaultdict(set)
    for demand, path in paths.items():
        for link in router.links(path):
            users[link].add(demand.slice)
    return {
        "name": scenario.name,
        "switches": {
            name: {"dpid": number} | ({"label": labels[name]} if name in labels else {})
            for name, number in network.switches.items()
        },
        "links": [
            {
                "name": link.name,
                "between": list(link.spec.between),
                "ports": [end.number for end in link.ends],
                "rate_mbps": link.spec.rate / 1e6,
                "delay_ms": round(link.spec.delay * 1000, 6),
                "slices": sorted(users[link]),
                "bfd": link.bfd,
            }
            for link in network.links
        ],
        "cells": {name: {"switch": port.switch, "port": port.number} for name, port in network.cell_ports.items()},
        "slices": {
            name: {"mark": network.dscp[name], "sst": spec.sst, "5qi": spec.five_qi, "priority": spec.quality.priority}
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
