"""The controller's decisions, against a fake of OpenFlow's tables."""

from itertools import permutations
from typing import NamedTuple

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.controller.policy.guard import CameraCounters, Guard
from opticnerve.controller.policy.routing import Demand
from opticnerve.controller.policy.rules import EXPLICIT_NULL, Admit, Drop, PopLabel, PushLabel, SwapLabel, Transit
from opticnerve.controller.policy.state import ControllerState
from opticnerve.experiments.scenario.describe import describe
from opticnerve.experiments.scenario.loader import load
from opticnerve.experiments.scenario.model import Scenario
from opticnerve.topologies.network import Port


@st.composite
def states(draw):
    """Draw the controller of a connected network, with loops, parallel links and ties."""
    size = draw(st.integers(2, 8))
    switch = st.integers(0, size - 1)
    pairs = [(draw(st.integers(0, index - 1)), index) for index in range(1, size)]
    pairs += draw(st.lists(st.tuples(switch, switch).filter(lambda pair: pair[0] != pair[1]), max_size=10))
    links = [
        {"between": [f"s{a}", f"s{b}"], "rate": "1Gbit/s", "delay": f"{draw(st.integers(0, 4))}ms"} for a, b in pairs
    ]
    place = st.just({"cell": "town"}) | switch.map(lambda index: {"at": f"s{index}"})
    scenario = {
        "version": 1,
        "duration": "1s",
        "topology": {"switches": [f"s{index}" for index in range(size)], "links": links},
        "cells": {"town": {"at": f"s{draw(switch)}"}},
        "slices": {"red": {}, "blue": {}},
        "clouds": {"region": {"at": f"s{draw(switch)}"}},
        "cameras": {"ward": draw(place) | {"count": 2, "slice": "red"}},
        "hosts": {f"h{index}": draw(place) | {"slice": draw(st.sampled_from(["red", "blue"]))} for index in range(4)},
    }
    return state_of(Scenario.model_validate(scenario))


def state_of(scenario):
    decisions = []
    state = ControllerState(scenario.network, scenario.controller, decisions.append)
    state.decisions = decisions
    return state


class Delivery(NamedTuple):
    dscp: int
    delay: float
    port: Port


def send(network, tables, source, target, dead=None, port=None):
    """Walk a packet through the tables as OpenFlow would. Return its delivery, or None if it is dropped."""
    ingress = port or source.port
    source_address = str(source.address)
    target_address = str(target.address)

    def rules(kind, **fields):
        table = tables[ingress.switch]
        return [rule for rule in table if isinstance(rule, kind) and fields.items() <= vars(rule).items()]

    admits = rules(Admit, port=ingress.number, source=source_address)
    if rules(Drop, address=source_address, quarantined=True) or not admits:
        return None
    pushes = rules(PushLabel, peer_group=admits[0].peer_group, destination=target_address)
    if not pushes:
        return None
    label = pushes[-1].label
    delay = 0
    for _ in range(2 * len(network.switches)):
        if label == EXPLICIT_NULL:
            hairpins = rules(PopLabel, destination=target_address, port=ingress.number, hairpin=True)
            pop = (hairpins or rules(PopLabel, destination=target_address))[0]
            assert pop.mac == target.mac.hex(":")
            assert pop.port != ingress.number or pop.hairpin
            return Delivery(pushes[-1].dscp, delay, Port(ingress.switch, pop.port))
        (swap,) = rules(SwapLabel, label=label, in_port=ingress.number) or rules(SwapLabel, label=label, in_port=None)
        live_hops = [hop for hop in swap.next_hops if not dead or Port(ingress.switch, hop.port) not in dead.ends]
        if not live_hops:
            return None
        out_port, label = live_hops[0]
        assert out_port != ingress.number or swap.in_port
        egress = Port(ingress.switch, out_port)
        (link,) = [link for link in network.links if egress in link.ends]
        ingress = link.peer_port(egress)
        delay += link.spec.delay
        assert Transit(ingress.number) in tables[ingress.switch]
    raise AssertionError("the packet went round in a loop")


def least_delays(network, without=None):
    graph = networkx.MultiGraph(
        [(*link.spec.between, {"weight": link.spec.delay}) for link in network.links if link is not without]
    )
    graph.add_nodes_from(network.switches)
    return dict(networkx.all_pairs_dijkstra_path_length(graph))


def pairs(network):
    """Return the source and target of both directions of each conversation."""
    return [ends for client, server, *_ in network.conversations for ends in ((client, server), (server, client))]


@given(states())
def test_allowed_pairs_take_the_least_delay_in_their_slice_and_all_else_is_dropped(state):
    network = state.network
    least = least_delays(network)
    for source, target in permutations(network.endpoints.values(), 2):
        kinds = {source.name[0], target.name[0]}
        outcome = send(network, state.tables(), source, target)
        if kinds == {"w", "r"} or (kinds == {"h"} and source.slice == target.slice):
            delay = pytest.approx(least[source.port.switch][target.port.switch])
            assert outcome == (network.dscp[source.slice or target.slice], delay, target.port)
        else:
            assert outcome is None


@given(states(), st.data())
def test_any_failure_is_survived_at_once_if_it_can_be_and_then_routed_round(state, data):
    network = state.network
    before = state.tables()
    dead = data.draw(st.sampled_from(network.links))
    least = least_delays(network, dead)
    state.ports_changed(0, [(dead.ends[0], False)])
    after = state.tables()
    for source, target in pairs(network):
        at_once = send(network, before, source, target, dead)
        later = send(network, after, source, target, dead)
        best = least[source.port.switch].get(target.port.switch)
        if best is None:
            assert at_once is later is None
        else:
            assert at_once.port == later.port == target.port
            assert later.delay == pytest.approx(best)
    for switch in network.switches:  # A label always means the same, so old and new rules can stand side by side.
        swaps = {rule for rule in before[switch] | after[switch] if isinstance(rule, SwapLabel)}
        assert len({(swap.label, swap.in_port) for swap in swaps}) == len(swaps)
    state.ports_changed(1, [(dead.ends[0], True)])
    assert state.tables() == before


def test_a_device_can_send_from_its_next_cell_before_the_controller_hears_of_it():
    state = state_of(load("screening-van"))
    network = state.network
    van = network.endpoints["van1"]
    cloud = network.endpoints["region"]
    assert send(network, state.tables(), van, cloud, port=network.cell_ports["road"]).port == cloud.port
    assert send(network, state.tables(), cloud, van).port == network.cell_ports["square"]
    state.handed_over(8, "van1", "road")
    assert send(network, state.tables(), cloud, van).port == network.cell_ports["road"]


@pytest.mark.parametrize(
    ("settings", "urgent", "screening"),
    [
        (["topology.links.uplink.rate=5Mbit/s"], "north", "south"),
        (["topology.links.uplink.rate=5Mbit/s", "slicing=false"], "north", "north"),
        (["topology.links.uplink.rate=20Mbit/s", "controller.routing=by-slice"], "north", "north"),
        (
            ["topology.links.uplink.rate=20Mbit/s", "controller.routing=by-slice", "topology.links.2.loss=0%"],
            "north",
            "south",
        ),
    ],
)
def test_guarantees_and_slice_types_choose_paths(settings, urgent, screening):
    via = {path["slice"]: path["switches"][1] for path in describe(load("rural-clinic", settings))["paths"]}
    assert (via["urgent"], via["screening"]) == (urgent, screening)


def moves(flood, *settings):
    """Play a minute of counters, and return the time and next switch of each move.

    `flood` gives the public slice's Mbit/s at each time.
    """
    state = state_of(load("rural-clinic", ["topology.links.uplink.rate=40Mbit/s", *settings]))
    public = Demand("public", "access", "core")
    sent = dict.fromkeys([*state.router.link_at, "public"], 0)
    for now in (tick / 4 for tick in range(240)):
        for key in (*state.plan.paths[public], "public"):
            sent[key] += flood(now) * 1e6 / 32
        for port in state.router.link_at:
            state.balancer.loads.add(now, port, sent[port])
        state.balancer.demands.add(now, (public, False), sent["public"])
        state.review_loads(now)
    assert {decision.subject for decision in state.decisions} <= {str(public)}
    return [(round(decision.at), decision.text.split(" > ")[1]) for decision in state.decisions]


def test_best_effort_leaves_a_congested_link_once_and_comes_back():
    assert moves(lambda now: 80 if 10 < now < 40 else 0) == [(10, "south"), (40, "north")]
    assert moves(lambda now: 80, "topology.links.2.rate=40Mbit/s") == [(1, "south")]


@pytest.mark.parametrize(
    "setting",
    ["topology.links.2.rate=10Mbit/s", "topology.links.2.delay=400ms", "slicing=false", "slices.public.sst=2"],
)
def test_nothing_moves_to_a_worse_path_or_unless_it_is_best_effort(setting):
    assert moves(lambda now: 80, setting) == []


@pytest.mark.parametrize(
    ("bytes_a_second", "probes_a_second", "attack"),
    [(60_000, 0, "flooding"), (0, 20, "scanning"), (10_000, 2, None)],
)
def test_the_guard_acts_within_two_seconds_and_leaves_pings_and_reconnections_alone(
    bytes_a_second, probes_a_second, attack
):
    guard = Guard()
    start = CameraCounters(10**9, 10**6)
    assert guard.review(0, 0.25, {"camera": start}) == {}
    for tick in range(1, 7 if attack else 400):
        counts = CameraCounters(
            start.byte_count + bytes_a_second * tick // 4, start.probe_count + probes_a_second * tick // 4
        )
        found = guard.review(100 + tick / 4, 0.25, {"camera": counts})
    assert found.get("camera") == attack


@given(states(), st.data())
def test_a_disconnected_switch_is_crossed_only_where_there_is_no_other_path(state, data):
    before = dict(state.plan.paths)
    absent = data.draw(st.sampled_from(sorted(state.network.switches)))
    graph = networkx.MultiGraph([link.spec.between for link in state.network.links])
    graph.remove_node(absent)
    state.connections_changed(0, frozenset([absent]))
    assert state.plan.paths.keys() == before.keys()
    for demand, path in state.plan.paths.items():
        if absent in state.router.switches(demand, path)[1:-1]:
            assert not networkx.has_path(graph, demand.source, demand.target)
    state.connections_changed(1, frozenset())
    assert state.plan.paths == before
