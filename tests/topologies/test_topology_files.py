import json
import re

import networkx
import pytest
from support import opticnerve, write

from opticnerve.common.errors import InputError
from opticnerve.experiments.scenario.describe import describe
from opticnerve.experiments.scenario.loader import load

PLACES = [
    ("Paris", 2.35, 48.86),
    ("Zürich", 8.54, 47.37),
    ("None", None, None),
    ("Paris", 2.2, 48.9),
    ("4?", None, None),
]
EDGES = [(0, 1, 1e10), (0, 1, None), (1, 2, None), (2, 3, None), (3, 3, None)]


def graphml():
    graph = networkx.MultiGraph()
    for node, (label, longitude, latitude) in enumerate(PLACES):
        graph.add_node(node, label=label, **({"Longitude": longitude, "Latitude": latitude} if longitude else {}))
    graph.add_edges_from((a, b, {"LinkSpeedRaw": rate} if rate else {}) for a, b, rate in EDGES)
    return "\n".join(networkx.generate_graphml(graph))


def gml():
    nodes = (
        f'node [ id {n} label "{name}" {f"lon {x} lat {y}" if x else ""} ]' for n, (name, x, y) in enumerate(PLACES)
    )
    edges = (f"edge [ source {a} target {b} {f'LinkSpeedRaw {rate}' if rate else ''} ]" for a, b, rate in EDGES)
    return "\n".join(["graph [", *nodes, *edges, "]"])


def node_link():
    nodes = [{"id": n, "name": name} | ({"pos": [x, y]} if x else {}) for n, (name, x, y) in enumerate(PLACES)]
    edges = [{"source": a, "target": b, "LinkSpeedRaw": rate} for a, b, rate in EDGES]
    return json.dumps({"directed": False, "multigraph": False, "nodes": nodes, "edges": edges}, ensure_ascii=False)


def scenario(folder, text, more=""):
    write(folder, text, "net")
    return write(folder, f"version: 1\nduration: 1s\ntopology: {{file: net, rate: 50Mbit/s}}\n{more}")


@pytest.mark.parametrize("text", [graphml(), gml(), node_link(), "\ufeff" + gml().replace("\n", "\r\n")], ids=range(4))
def test_each_format_gives_the_same_network_and_says_what_it_assumed(tmp_path, text):
    built = describe(load(scenario(tmp_path, text)))
    assert list(built["switches"]) == ["Paris_0", "Zurich", "n2", "Paris_3", "n4"]
    assert [link["name"] for link in built["links"]] == [
        "Paris_0-Zurich",
        "Paris_0-Zurich.2",
        "Zurich-n2",
        "n2-Paris_3",
    ]
    assert [link["rate_mbps"] for link in built["links"]] == [10_000, 50, 50, 50]
    assert [link["delay_ms"] for link in built["links"]] == pytest.approx([2.44, 2.44, 1.25, 1.25], abs=0.01)  # 488 km
    for note in (
        "to itself",
        "amid their neighbours: n2",
        "are parallel to another",
        "3 of 4 links give no rate",
        "2 islands",
    ):
        assert note in " ".join(built["notes"])


def test_a_length_in_the_file_wins_and_a_link_without_any_gets_the_median(tmp_path):
    edges = [{"source": "a", "target": "b", "dist": 400}, {"source": "b", "target": "c"}]
    text = json.dumps({"nodes": [{"id": "a", "pos": [1, 1]}, {"id": "b", "pos": [1, 2]}, {"id": "c"}], "links": edges})
    assert [link.delay for link in load(scenario(tmp_path, text)).topology.all_links] == [0.002, 0.002]
    assert load(scenario(tmp_path, text), ["topology.delay=7ms"]).topology.all_links[1].delay == 0.007


def test_check_lists_names_with_labels_and_an_island_is_named(tmp_path):
    assert re.search(r"Zurich +2 +Zürich", opticnerve("check", scenario(tmp_path, gml())).stdout)
    with pytest.raises(InputError, match="no links lead from a at Zurich to b at n4"):
        load(scenario(tmp_path, gml(), "hosts: {a: {at: Zurich}, b: {at: n4}}"))


@pytest.mark.parametrize(
    "text", ["", "<graphml>", "{}", '{"nodes": 3}', "graph [ node [ id 1 ]", "graph [ ]", "[" * 9999]
)
def test_a_damaged_file_is_refused_by_name(tmp_path, text):
    with pytest.raises(InputError, match=r":3: topology\.file: net"):
        load(scenario(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graphml().replace('target="2"', 'target="two"'), "an edge ends at 'two', which is not the id of any node"),
        (node_link().replace('"target": 2', '"target": "2"'), "an edge ends at '2'"),
        (node_link().replace('"id": 4', '"id": 3'), "the id 3 is given to two nodes"),
    ],
    ids=range(3),
)
def test_no_switch_is_made_up_or_merged(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(scenario(tmp_path, text))


def test_every_published_file_loads_whole(tmp_path, data):
    paths = list((data / "network/topologies").rglob("*.*"))
    assert len(paths) == 35
    for path in paths:
        topology = load(scenario(tmp_path, ""), [f"topology.file={path}"]).topology
        text = path.read_text(encoding="utf-8")
        assert len(set(topology.all_switches)) == len(re.findall(r'<node |\bnode \[|"pos"', text)), path
        loops = 2 * (path.stem == "Interoute")
        assert len(topology.all_links) + loops == len(re.findall(r'<edge |\bedge \[|"source"', text)), path
        assert all(0 <= link.delay < 0.1 for link in topology.all_links)


@pytest.mark.switches
def test_packets_cross_a_published_network_in_the_time_that_check_says(tmp_path, data):
    path = scenario(
        tmp_path,
        (data / "network/topologies/zoo/Abilene.gml").read_text(),
        "hosts: {a: {at: Seattle}, b: {at: New_York}}",
    )
    (route,) = describe(load(path))["paths"]
    output = opticnerve("shell", path, input="a ping -c 5 -i 0.1 b\n").stdout
    assert float(re.search(r"mdev = ([\d.]+)", output)[1]) == pytest.approx(2 * route["delay_ms"] + 0.5, abs=0.5)
    assert 20 < route["delay_ms"] < 25
