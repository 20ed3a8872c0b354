"""`opticnerve init` writes a starter scenario, with the JSON Schema that editors check it against."""

import os
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..options import existing_file
from ..startup import fast_imports
from ..status import SUCCESS
from .schema import schema_text


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=Path("scenario.yaml"),
        metavar="FILE",
        help="the scenario file to write, which must not exist yet (default: %(default)s)",
    )
    parser.add_argument(
        "--topology",
        type=existing_file,
        metavar="GRAPH",
        help="place the scenario on the network in this GraphML, GML or JSON file",
    )


def _place_on_topology(starter: str, topology_path: Path, scenario_folder: Path) -> str:
    """Return the starter on a topology file, with the cloud at its centre and the cell as many hops away as can be."""
    import json

    import networkx

    from ...topologies.formats.graph_files import read_graph

    topology = read_graph(topology_path)
    graph = networkx.Graph([edge.between for edge in topology.edges])
    graph.add_nodes_from(topology.switches)
    component = graph.subgraph(max(networkx.connected_components(graph), key=len))
    core = min(networkx.center(component))
    hops = networkx.single_source_shortest_path_length(component, core)
    access = max(sorted(hops), key=hops.__getitem__)
    first_link = networkx.shortest_path(component, core, access)[:2]

    # Names are written as JSON, which is also valid YAML whatever characters they hold.
    switches = {"core": core, "access": access}
    starter = re.sub(r"at: (access|core)\b", lambda match: f"at: {json.dumps(switches[match[1]])}", starter)
    starter = starter.replace("fail_link: backhaul", f"fail_link: {json.dumps(first_link)}")
    file = json.dumps(Path(os.path.relpath(topology_path, scenario_folder)).as_posix(), ensure_ascii=False)
    section = f"topology:                  # `opticnerve check` lists its switches\n  file: {file}\n"
    return re.sub(r"(?m)^topology:\n( .*\n)+", lambda _: section, starter)


def run(options: Namespace) -> int:
    with fast_imports():
        from importlib.resources import files

        from ... import experiments

    starter = (files(experiments) / "starter.yaml").read_text(encoding="utf-8")
    if options.topology:
        starter = _place_on_topology(starter, options.topology, options.file.parent)
    with options.file.open("x", encoding="utf-8") as file:
        file.write(starter)
    schema_path = options.file.with_name("scenario.schema.json")
    if not schema_path.exists():
        schema_path.write_text(schema_text())
    print(f"Wrote {options.file}; editors find its keys in {schema_path.name}.")
    print(f"Try: opticnerve run {options.file} --backend simulate")
    return SUCCESS
