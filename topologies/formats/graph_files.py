"""Reads GraphML, GML and node-link JSON, as the Topology Zoo and TopoHub publish them."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ...common.errors import InputError
from ...common.inputs import read_bytes, text_of

MAX_MIB, MAX_SWITCHES, MAX_LINKS = 16, 1000, 20_000
FIBRE_SPEED = 200_000  # km a second
_EARTH_RADIUS = 6371.0

Vector = tuple[float, ...]  # from the Earth's centre, which has no seam at the date line


class Edge(NamedTuple):
    between: tuple[str, str]
    rate: float | None
    delay: float | None


@dataclass(frozen=True)
class GraphFile:
    path: Path
    switches: tuple[str, ...] = field(repr=False)
    labels: Mapping[str, str] = field(repr=False)  # of the switches whose name is not their label
    edges: tuple[Edge, ...] = field(repr=False)
    assumed: tuple[str, ...] = field(repr=False)


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _as_listed(graph: Any, ids: Sequence[Hashable]) -> Any:
    """NetworkX would make up a node for a misspelt end of an edge, and merge two nodes of one id."""
    counts = Counter(ids)
    for node in graph:
        if counts[node] != 1:
            raise InputError(
                f"the id {node!r} is given to two nodes"
                if counts[node]
                else f"an edge ends at {node!r}, which is no node's id"
            )
    return graph


def _parse(text: str) -> Any:
    import networkx  # slow to import, and most scenarios name no file

    text = text.lstrip()
    if text.startswith("<"):
        ids = [node.attrib["id"] for node in ElementTree.fromstring(text).iterfind(".//{*}node")]
        return _as_listed(networkx.parse_graphml(text, force_multigraph=True), ids)
    if text.startswith("{"):
        data = json.loads(text)
        graph = networkx.node_link_graph(data | {"multigraph": True}, edges="links" if "links" in data else "edges")
        ids = [node.get("id", place) for place, node in enumerate(data["nodes"])]
        return _as_listed(graph, [tuple(one) if isinstance(one, list) else one for one in ids])
    # The Zoo's GML has parallel edges without saying so, and TopoHub's has raw UTF-8 where GML wants entities.
    if not re.search(r"^\s*multigraph\s+1", text, re.MULTILINE):
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph\s+0", "", text), count=1)
    return networkx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _number(attributes: Mapping[str, Any], *keys: str) -> float | None:
    for key in keys:
        if (given := attributes.get(key)) not in (None, ""):
            try:
                if math.isfinite(value := float(given)):
                    return value
            except (TypeError, ValueError):
                pass
            raise ValueError(f"{key} should be a number, not {given!r}")
    return None


def _coordinates(attributes: Mapping[str, Any]) -> tuple[float, float] | None:
    if isinstance(position := attributes.get("pos"), list):
        attributes = dict(zip(("lon", "lat"), position, strict=False))
    longitude = _number(attributes, "Longitude", "longitude", "lon")
    latitude = _number(attributes, "Latitude", "latitude", "lat")
    return None if longitude is None or latitude is None else (longitude, latitude)


def _vector(longitude: float, latitude: float) -> Vector:
    east, north = math.radians(longitude), math.radians(latitude)
    return math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)


def _kilometres(first: Vector, second: Vector) -> float:
    return 2 * _EARTH_RADIUS * math.asin(min(math.dist(first, second) / 2, 1))


def _names(labels: Mapping[Hashable, str]) -> dict[Hashable, str]:
    def plain(text: str) -> str:
        letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        return re.sub(r"[^A-Za-z0-9-]+", "_", letters).strip("_-")

    stems = {}
    for node, label in labels.items():
        stem = (plain(label) if label != "None" else "") or plain(str(node))
        stems[node] = (stem if stem[:1].isalpha() else f"n{stem}")[:32]
    uses, names = Counter([*stems.values(), "controller"]), {}
    taken = set(uses)
    for node, name in stems.items():
        if uses[name] > 1:
            name = f"{name}_{plain(str(node))[:4]}"
            while name in taken:
                name += "x"
            taken.add(name)
        names[node] = name
    return names


def _place_among_neighbours(graph: Any, places: dict[Hashable, Vector]) -> list[Hashable]:
    """Nodes that lie between known places; a single neighbour says nothing. Returns those that it placed."""
    placed: list[Hashable] = []
    while ring := {
        node: [sum(axis) for axis in zip(*near, strict=True)]
        for node in graph
        if node not in places and len(near := {places[other] for other in graph[node] if other in places}) > 1
    }:
        places |= {node: tuple(axis / (math.hypot(*total) or 1) for axis in total) for node, total in ring.items()}
        placed += ring
    return placed


def _convert(path: Path, graph: Any) -> GraphFile:
    assumed = []
    if not 0 < len(graph) <= MAX_SWITCHES or graph.number_of_edges() > MAX_LINKS:
        raise ValueError(f"a topology needs 1 to {MAX_SWITCHES:,} nodes, and at most {MAX_LINKS:,} edges")
    if graph.is_directed():
        graph = graph.to_undirected()
        assumed.append("the file's edges have a direction; each link carries both, and opposite edges became one link")
    labels = {node: str(row.get("label", row.get("name", node))).strip() for node, row in graph.nodes(data=True)}
    names = _names(labels)
    given = {node: point for node, row in graph.nodes(data=True) if (point := _coordinates(row))}
    if any(abs(longitude) > 360 or abs(latitude) > 90 for longitude, latitude in given.values()):
        assumed.append("the positions are not longitudes and latitudes, and were ignored")
        given = {}
    elif len(given) > 4 and all(axis.is_integer() for point in given.values() for axis in point):
        assumed.append("every position is a whole number, so this may be a drawing, and its delays not real")
    places = {node: _vector(*point) for node, point in given.items()}
    guessed = _place_among_neighbours(graph, places)

    edges, measured = [], Counter[str]()
    for a, b, row in graph.edges(data=True):
        length, rate = _number(row, "dist"), _number(row, "LinkSpeedRaw")
        if min(length or 0, rate or 0) < 0:
            raise ValueError(f"the edge from {labels[a]} to {labels[b]} has a negative length or speed")
        if a == b:
            assumed.append(f"the link from {names[a]} to itself was left out")
            continue
        if length is not None:
            measured["its length in the file"] += 1
        elif a in places and b in places:
            length = _kilometres(places[a], places[b])
            measured["the great circle between its ends"] += 1
        edges.append(Edge((names[a], names[b]), rate or None, length and round(length / FIBRE_SPEED, 9)))
    assumed += [f"for {count} links, delay is {how} at {FIBRE_SPEED:,} km/s" for how, count in measured.items()]
    if guessed:
        where = listed([names[node] for node in guessed])
        assumed.append(f"{len(guessed)} switches have no coordinates, and lie amid their neighbours: {where}")
    if parallel := len(edges) - len({frozenset(edge.between) for edge in edges}):
        assumed.append(f"{parallel} links run beside another, and stay separate links")
    renamed = {names[node]: label for node, label in labels.items() if label != names[node]}
    return GraphFile(path.resolve(), tuple(names.values()), renamed, tuple(edges), tuple(assumed))


def read_graph(path: Path) -> GraphFile:
    text = text_of(read_bytes(path, MAX_MIB))
    try:
        graph = _parse(text)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except Exception as error:  # three parsers, each with errors of its own
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0][:200]
        raise InputError(f"{path.name} is not GraphML, GML or node-link JSON: {reason}") from None
    try:
        return _convert(path, graph)
    except ValueError as error:
        raise InputError(f"{path.name}: {error}") from None
