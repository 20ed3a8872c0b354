"""`opticnerve check` validates a scenario, and prints the network that it would build."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..options import add_json
from ..scenarios import add_scenario, load_scenario
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table

if TYPE_CHECKING:
    from ...experiments.scenario.network_description import NetworkDescription


def add_options(parser: ArgumentParser) -> None:
    add_scenario(parser)
    add_json(parser)


def _print_switches(network: "NetworkDescription") -> None:
    header = ["switch", "datapath id"]
    if any("label" in switch for switch in network["switches"].values()):
        header.append("label in the file")
    print_table(header, ([name, *switch.values()] for name, switch in network["switches"].items()))


def _print_links(network: "NetworkDescription") -> None:
    rows = []
    for link in network["links"]:
        ends = [f"{switch}:{port}" for switch, port in zip(link["between"], link["ports"], strict=True)]
        rows.append([link["name"], *ends, f"{link['rate_mbps']:g}", f"{link['delay_ms']:g}"])
    print_table(["link", "from", "to", "Mbit/s", "delay ms"], rows, numbers_from=3)


def _print_cells(network: "NetworkDescription") -> None:
    rows = ([name, f"{cell['switch']}:{cell['port']}"] for name, cell in network["cells"].items())
    print_table(["cell", "port"], rows)


def _print_slices(network: "NetworkDescription") -> None:
    rows = (
        [name, qos["resource"], qos["mark"], qos["s_nssai"], qos["5qi"], qos["priority"], f"{qos['delay_budget_ms']:g}"]
        for name, qos in network["slices"].items()
    )
    print_table(["slice", "type", "DSCP", "S-NSSAI", "5QI", "priority", "delay budget ms"], rows, numbers_from=2)


def _print_endpoints(network: "NetworkDescription") -> None:
    rows = (
        [
            name,
            endpoint["address"],
            f"{endpoint['switch']}:{endpoint['port']}",
            endpoint["slice"] or "-",
            endpoint["cell"] or "-",
            endpoint["uplink_mbps"] or "-",
        ]
        for name, endpoint in network["endpoints"].items()
    )
    print_table(["device", "address", "port", "slice", "cell", "uplink alone, Mbit/s"], rows, numbers_from=5)


def _print_paths(network: "NetworkDescription") -> None:
    rows = ([path["slice"], " > ".join(path["switches"]), f"{path['delay_ms']:g}"] for path in network["paths"])
    print_table(["slice", "path", "delay ms"], rows, numbers_from=2)


def run(options: Namespace) -> int:
    with fast_imports():
        import json

        from ...experiments.scenario.describe import describe

    network = describe(load_scenario(options))
    if options.json:
        print(json.dumps(network, indent=1))
        return SUCCESS
    _print_switches(network)
    _print_links(network)
    _print_cells(network)
    _print_slices(network)
    _print_endpoints(network)
    _print_paths(network)
    print_table(["at s", "event"], ([f"{event['at_s']:g}", event["text"]] for event in network["events"]))
    for note in network["notes"]:
        print(f"Note: {note}.")
    print(f"{network['name']} is valid.")
    return SUCCESS
