from itertools import permutations

import networkx
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.controller.policy import Admit, Forward, Transit, TurnBack, rules
from opticnerve.experiments.scenario import Scenario
from opticnerve.topologies.network import Port


@st.composite
def networks(draw):
    """Connected, with loops, parallel links and ties."""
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
    return Scenario.model_validate(scenario).network()


def send(network, tables, source, target):
    """Walks a packet through the tables as OpenFlow would. Returns its mark and delay, or None if it is dropped."""
    at, delay = source.port, 0
    marks = [
        rule.mark
        for rule in tables[at.switch]
        if isinstance(rule, Admit)
        and (rule.port, rule.source, rule.destination) == (at.number, source.address, target.address)
    ]
    if not marks:
        return None
    for _ in network.switches:
        if TurnBack(target.address, at.number) in tables[at.switch]:
            assert at == target.port
            return *marks, delay
        (out,) = [r.port for r in tables[at.switch] if isinstance(r, Forward) and r.destination == target.address]
        assert out != at.number
        if (leaving := Port(at.switch, out)) == target.port:
            return *marks, delay
        (trunk,) = [trunk for trunk in network.trunks if leaving in trunk.ends]
        at, delay = trunk.ends[1 - trunk.ends.index(leaving)], delay + trunk.link.delay
        assert Transit(at.number) in tables[at.switch]
    raise AssertionError("the packet went round in a loop")


@given(networks())
def test_allowed_pairs_take_the_least_delay_in_their_slice_and_all_else_is_dropped(network):
    graph = networkx.MultiGraph([(*trunk.link.between, {"weight": trunk.link.delay}) for trunk in network.trunks])
    least, tables = networkx.floyd_warshall(graph), rules(network)
    for source, target in permutations(network.endpoints.values(), 2):
        kinds = {source.name[0], target.name[0]}
        outcome = send(network, tables, source, target)
        if kinds == {"w", "r"} or (kinds == {"h"} and source.slice == target.slice):
            assert outcome[0] == network.marks[source.slice or target.slice]
            assert abs(outcome[1] - least[source.port.switch][target.port.switch]) < 1e-9
        else:
            assert outcome is None
