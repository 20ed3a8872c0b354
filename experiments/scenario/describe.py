"""Describes the network that a scenario builds as plain data, for `opticnerve check` and for a run's summary."""

from collections import defaultdict
from collections.abc import Mapping

from ...controller.policy.routing import Router
from ...topologies.network import Link, Network
from .assumptions import notes_on
from .model import Scenario
from .network_description import (
    EndpointDescription,
    LinkDescription,
    NetworkDescription,
    PathDescription,
    SliceDescription,
    SwitchDescription,
)


def _switches(scenario: Scenario) -> dict[str, SwitchDescription]:
    labels = scenario.topology.file.labels if scenario.topology.file else {}
    switches: dict[str, SwitchDescription] = {}
    for name, dpid in scenario.network.switches.items():
        switches[name] = {"dpid": dpid}
        if name in labels:
            switches[name]["label"] = labels[name]
    return switches


def _links(network: Network, slices_by_link: Mapping[Link, set[str]]) -> list[LinkDescription]:
    return [
        {
            "name": link.name,
            "between": list(link.spec.between),
            "ports": [end.number for end in link.ends],
            "rate_mbps": link.spec.rate / 1e6,
            "delay_ms": round(link.spec.delay * 1000, 6),
            "slices": sorted(slices_by_link.get(link, ())),
            "bfd": link.bfd,
        }
        for link in network.links
    ]


def _slices(network: Network) -> dict[str, SliceDescription]:
    return {
        name: {
            "mark": network.dscp[name],
            "sst": spec.sst,
            "5qi": spec.five_qi,
            "priority": spec.quality.priority,
            "s_nssai": spec.s_nssai,
            "resource": spec.quality.resource,
            "delay_budget_ms": spec.quality.delay_budget * 1000,
        }
        for name, spec in network.slices.items()
    }


def _endpoints(scenario: Scenario) -> dict[str, EndpointDescription]:
    network = scenario.network
    endpoints: dict[str, EndpointDescription] = {}
    for (kind, group), names, _ in scenario.groups():
        for name in names:
            endpoint = network.endpoints[name]
            uplink_mbps = None
            if endpoint.cell:
                uplink_mbps = round(network.cells[endpoint.cell].capacity("U", endpoint.cqi) / 1e6, 3)
            endpoints[name] = {
                "group": str(group),
                "kind": str(kind),
                "address": str(endpoint.address),
                "mac": endpoint.mac.hex(":"),
                "switch": endpoint.port.switch,
                "port": endpoint.port.number,
                "cell": endpoint.cell,
                "slice": endpoint.slice,
                "uplink_mbps": uplink_mbps,
            }
    return endpoints


def describe(scenario: Scenario) -> NetworkDescription:
    """Return the scenario's switches, links, cells, slices and endpoints, with the paths that a run starts with."""
    network = scenario.network
    router = Router(network, scenario.controller.routing)
    paths: list[PathDescription] = []
    slices_by_link: dict[Link, set[str]] = defaultdict(set)
    for demand, path in router.plan().paths.items():
        delay_ms = round(router.delay(path) * 1000, 6)
        paths.append({"slice": demand.slice, "switches": router.switches(demand, path), "delay_ms": delay_ms})
        for link in router.links(path):
            slices_by_link[link].add(demand.slice)
    return {
        "name": scenario.name,
        "switches": _switches(scenario),
        "links": _links(network, slices_by_link),
        "cells": {name: {"switch": port.switch, "port": port.number} for name, port in network.cell_ports.items()},
        "slices": _slices(network),
        "endpoints": _endpoints(scenario),
        "paths": paths,
        "events": [{"at_s": change.at, "text": str(change)} for change in network.changes],
        "notes": notes_on(scenario, network),
    }
