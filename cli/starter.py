"""`init` and `schema`."""

import json
import os
import re
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

import networkx

from ..experiments.scenario.json_schema import scenario_schema
from ..topologies.formats.graph_files import read_graph


def _schema_text() -> str:
    return json.dumps(scenario_schema(), indent=1) + "\n"


def schema(_: Namespace) -> int:
    print(_schema_text(), end="")
    return 0


def _on_topology(starter: str, path: Path, folder: Path) -> str:
    """With the cloud at its centre, and the cell as many hops away as can be."""
    file = read_graph(path)
    graph = networkx.Graph([edge.between for edge in file.edges])
    graph.add_nodes_from(file.switches)
    island = graph.subgraph(max(networkx.connected_components(graph), key=len))
    hops = networkx.single_source_shortest_path_length(island, core := min(networkx.center(island)))
    places = {"core": core, "access": max(sorted(hops), key=hops.__getitem__)}
    named = json.dumps(Path(os.path.relpath(path, folder)).as_posix(), ensure_ascii=False)
    topology = f"topology:                  # `opticnerve check` lists its switches\n  file: {named}\n"
    starter = re.sub(r"at: (access|core)\b", lambda found: f"at: {json.dumps(places[found[1]])}", starter)
    first_link = networkx.shortest_path(island, core, places["access"])[:2]
    starter = starter.replace("fail_link: backhaul", f"fail_link: {json.dumps(first_link)}")
    return re.sub(r"(?m)^topology:\n( .*\n)+", lambda _: topology, starter)


def init(options: Namespace) -> int:
    starter = (files("opticnerve.experiments") / "starter.yaml").read_text(encoding="utf-8")
    if options.topology:
        starter = _on_topology(starter, options.topology, options.file.parent)
    with options.file.open("x", encoding="utf-8") as file:
        file.write(starter)
    if not (beside := options.file.with_name("scenario.schema.json")).exists():
        beside.write_text(_schema_text())
    print(f"Wrote {options.file}; editors find its keys in {beside.name}.")
    print(f"Try: opticnerve run {options.file} --backend simulate")
    return 0
