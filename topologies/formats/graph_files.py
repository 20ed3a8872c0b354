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
from ..events import CONTROLLER

MAX_MIB = 16
MAX_SWITCHES = 1000
MAX_LINKS = 20_000
FIBRE_SPEED = 200_000  # In km/s.
_EARTH_RADIUS = 6371.0  # In km.

Vector = tuple[float, ...]  # A unit vector from the Earth's centre. Unlike a longitude, it has no seam.


class Edge(NamedTuple):
    """A link in a topology file. Its rate or delay is None if the file does not give one."""

    between: tuple[str, str]
    rate: float | None
    delay: float | None


@dataclass(frozen=True)
class GraphFile:
    """The switches and links of a topology file."""

    path: Path
    switches: tuple[str, ...] = field(repr=False)
    labels: Mapping[str, str] = field(repr=False)  # By switch, for those whose name differs from their label.
    edges: tuple[Edge, ...] = field(repr=False)
    assumed: tuple[str, ...] = field(repr=False)  # Notes for the user on how the file was interpreted.


def join_names(names: Sequence[str], limit: int = 8) -> str:
    """Join the first few names with commas, and say how many more there are."""
    text = ", ".join(names[:limit])
    if len(names) > limit:
        text += f" and {len(names) - limit} more"
    return text


def _check_ids(graph: Any, ids: Sequence[Hashable]) -> Any:
    """Return the graph, unless NetworkX made up a node for a misspelt end of an edge, or merged two of one id."""
    counts = Counter(ids)
    for node in graph:
        if counts[node] > 1:
            raise InputError(f"the id {node!r} is given to two nodes")
        if not counts[node]:
            raise InputError(f"an edge ends at {node!r}, which is not the id of any node")
    return graph


def _parse(text: str) -> Any:
    import networkx  # This is slow to import, and limit scenarios name no file.

    text = text.lstrip()
    if text.startswith("<"):
        ids = [node.attrib["id"] for node in ElementTree.fromstring(text).iterfind(".//{*}node")]
        return _check_ids(networkx.parse_graphml(text, force_multigraph=True), ids)
    if text.startswith("{"):
        data = json.loads(text)
        graph = networkx.node_link_graph(data | {"multigraph": True}, edges="links" if "links" in data else "edges")
        ids = [node.get("id", index) for index, node in enumerate(data["nodes"])]
        return _check_ids(graph, [tuple(one) if isinstance(one, list) else one for one in ids])
    # The Zoo's GML has parallel edges without saying so, and TopoHub's has raw UTF-8 where GML wants entities.
    if not re.search(r"^\s*multigraph\s+1", text, re.MULTILINE):
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph\s+0", "", text), count=1)
    return networkx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _number(attributes: Mapping[str, Any], *keys: str) -> float | None:
    """Return the value of the first of those attributes that is given."""
    for key in keys:
        given: Any = attributes.get(key)
        if given in (None, ""):
            continue
        try:
            value = float(given)
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{key} should be a number, not {given!r}")
        return value
    return None


def _coordinates(attributes: Mapping[str, Any]) -> tuple[float, float] | None:
    position = attributes.get("pos")
    if isinstance(position, list):
        attributes = dict(zip(("lon", "lat"), position, strict=False))
    longitude = _number(attributes, "Longitude", "longitude", "lon")
    latitude = _number(attributes, "Latitude", "latitude", "lat")
    return None if longitude is None or latitude is None else (longitude, latitude)


def _vector(longitude: float, latitude: float) -> Vector:
    east = math.radians(longitude)
    north = math.radians(latitude)
    return math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)


def _great_circle_km(first: Vector, second: Vector) -> float:
    return 2 * _EARTH_RADIUS * math.asin(min(math.dist(first, second) / 2, 1))


def _switch_names(labels: Mapping[Hashable, str]) -> dict[Hashable, str]:
    """Make a valid and unique switch name from each node's label."""

    def to_name(text: str) -> str:
        letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        return re.sub(r"[^A-Za-z0-9-]+", "_", letters).strip("_-")

    stems = {}
    for node, label in labels.items():
        stem = "" if label == "None" else to_name(label)  # The Zoo gives this label to nodes that have none.
        stem = stem or to_name(str(node))
        if not stem[:1].isalpha():
            stem = f"n{stem}"
        stems[node] = stem[:32]
    uses = Counter([*stems.values(), CONTROLLER])
    taken = set(uses)
    names = {}
    for node, name in stems.items():
        if uses[name] > 1:
            name = f"{name}_{to_name(str(node))[:4]}"
            while name in taken:
                name += "x"
            taken.add(name)
        names[node] = name
    return names


def _interpolate_positions(graph: Any, positions: dict[Hashable, Vector]) -> list[Hashable]:
    """Put each node that has no position amid its neighbours, and return the nodes that were placed.

    A node needs two neighbours at different positions, as one alone says nothing about the distance.
    """
    placed: list[Hashable] = []
    while True:
        found = {}
        for node in graph:
            if node in positions:
                continue
            neighbours = {positions[other] for other in graph[node] if other in positions}
            if len(neighbours) > 1:
                total = [sum(axis) for axis in zip(*neighbours, strict=True)]
                found[node] = tuple(axis / (math.hypot(*total) or 1) for axis in total)
        if not found:
            return placed
        positions |= found
        placed += found


def _given_positions(graph: Any, assumed: list[str]) -> dict[Hashable, Vector]:
    """Return the positions that the file gives, and add to `assumed` any doubt about them."""
    points = {}
    for node, attributes in graph.nodes(data=True):
        if point := _coordinates(attributes):
            points[node] = point
    if any(abs(longitude) > 360 or abs(latitude) > 90 for longitude, latitude in points.values()):
        assumed.append("the positions are not longitudes and latitudes, and were ignored")
        return {}
    if len(points) > 4 and all(axis.is_integer() for point in points.values() for axis in point):
        assumed.append("every position is a whole number, so this may be a drawing, and its delays not real")
    return {node: _vector(*point) for node, point in points.items()}


def _convert(path: Path, graph: Any) -> GraphFile:
    assumed = []
    if not 0 < len(graph) <= MAX_SWITCHES or graph.number_of_edges() > MAX_LINKS:
        raise ValueError(f"a topology needs 1 to {MAX_SWITCHES:,} nodes, and at limit {MAX_LINKS:,} edges")
    if graph.is_directed():
        graph = graph.to_undirected()
        assumed.append("the file's edges have a direction; each link carries both, and opposite edges became one link")
    labels = {node: str(row.get("label", row.get("name", node))).strip() for node, row in graph.nodes(data=True)}
    names = _switch_names(labels)
    positions = _given_positions(graph, assumed)
    interpolated = _interpolate_positions(graph, positions)

    edges = []
    length_sources = Counter[str]()
    for source, target, attributes in graph.edges(data=True):
        length = _number(attributes, "dist")
        rate = _number(attributes, "LinkSpeedRaw")
        if min(length or 0, rate or 0) < 0:
            raise ValueError(f"the edge from {labels[source]} to {labels[target]} has a negative length or speed")
        if source == target:
            assumed.append(f"the link from {names[source]} to itself was left out")
            continue
        if length is not None:
            length_sources["its length in the file"] += 1
        elif source in positions and target in positions:
            length = _great_circle_km(positions[source], positions[target])
            length_sources["the great circle between its ends"] += 1
        delay = None if length is None else round(length / FIBRE_SPEED, 9)
        edges.append(Edge((names[source], names[target]), rate or None, delay))
    assumed += [f"for {count} links, delay is {how} at {FIBRE_SPEED:,} km/s" for how, count in length_sources.items()]
    if interpolated:
        switches = join_names([names[node] for node in interpolated])
        assumed.append(f"{len(interpolated)} switches have no coordinates, and lie amid their neighbours: {switches}")
    if parallel := len(edges) - len({frozenset(edge.between) for edge in edges}):
        assumed.append(f"{parallel} links are parallel to another, and stay separate links")
    renamed = {names[node]: label for node, label in labels.items() if label != names[node]}
    return GraphFile(path.resolve(), tuple(names.values()), renamed, tuple(edges), tuple(assumed))


def read_graph(path: Path) -> GraphFile:
    """Read a topology file in any of the three formats, or raise `InputError`."""
    text = text_of(read_bytes(path, MAX_MIB))
    try:
        graph = _parse(text)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except Exception as error:  # Each of the three parsers has exceptions of its own.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0][:200]
        raise InputError(f"{path.name} is not GraphML, GML or node-link JSON: {reason}") from None
    try:
        return _convert(path, graph)
    except ValueError as error:
        raise InputError(f"{path.name}: {error}") from None
