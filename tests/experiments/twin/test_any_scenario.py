"""What must hold in the twin for any scenario."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DETOUR, ROOT, small

from opticnerve.controller.policy.rules import meter_burst
from opticnerve.experiments import change
from opticnerve.experiments.results.summary import summarise
from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.twin.simulate import simulate


def _amount(unit, *values):
    return st.sampled_from([f"{value}{unit}" for value in values])


EVENTS = st.lists(
    st.builds(
        lambda at, what, lasting: {"at": at} | what | ({"for": lasting} if lasting else {}),
        _amount("s", 0, 0.5, 1, 2.2),
        st.sampled_from(
            [{kind: "backhaul"} for kind in ("fail_link", "blackhole_link")]
            + [{"kill": "region"}, {"kill": "controller"}, {"kill": "ward2"}, {"flood": "ward1"}, {"scan": "ward2"}]
        ),
        st.none() | _amount("s", 0.01, 0.5, 1),
    ),
    max_size=4,
)


def assert_times_are_possible(scenario, result):
    """An image crosses a cell at no more than its peak rate, and then at least the shorter of two paths."""
    cell = scenario.cells["town"]
    cqi = 15 if cell.trace else scenario.cameras["ward"].cqi
    delay = cell.delay + min(scenario.topology.links[0].delay, 0.02)
    for row in result.requests:
        assert min(row.stages, default=0) >= 0
        if row.status == "answered":
            assert row.stage_ends[-1] <= scenario.duration + scenario.drain + 1e-6
            # Its first slot may begin at once, which saves up to a TDD period.
            assert row.stages[1] >= delay + row.bytes_up * 8 / cell.peak("U", cqi) - 0.0025
            assert row.stages[4] >= delay


def assert_rates_are_possible(scenario, result):
    bits = {device: 8 * size for device, size in result.delivered_by.items()}
    cameras = sum(size for device, size in bits.items() if device.startswith("ward"))
    crowd = scenario.traffic["crowd"]
    crowd_bits = sum(size for device, size in bits.items() if device.startswith("crowd"))
    cells = 2 if any(event.handover for event in scenario.events) else 1
    in_cells = cameras + (crowd_bits if crowd.cell else 0)
    assert in_cells <= cells * scenario.cells["town"].peak("U", 15) * scenario.duration
    # Pacing lets each connection's first ten segments, and one burst, go at once.
    assert crowd_bits <= 1.01 * crowd.rate * scenario.duration + crowd.devices * 55 * 1514 * 8
    if cells == 1 and crowd.to == "region":
        assert cameras + crowd_bits <= (scenario.topology.links[0].rate + 50e6) * scenario.duration
    limit = scenario.slices["urgent"].limit
    if limit and scenario.slicing and cells == 1 and not scenario.events:
        assert 8 * sum(result.delivered["urgent"]) <= limit * scenario.duration + meter_burst(limit)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.fixed_dictionaries(
        {
            "slicing": st.booleans(),
            "tcp": st.sampled_from(["cubic", "bbr"]),
            "controller.guard": st.booleans(),
            "topology.links.backhaul.rate": _amount("Mbit/s", 0.1, 2, 20, 10_000),
            "topology.links.backhaul.delay": _amount("ms", 0, 10, 39),
            "topology.links.backhaul.loss": _amount("%", 0, 0, 1, 30, 100),
            "topology.links.backhaul.buffer": _amount("ms", 0.1, 50, 2000),
            "controller.delay": _amount("ms", 0, 0, 150),
            "cameras.ward.cloud": st.sampled_from([["region"], ["region", "second"]]),
            "seed": st.integers(0, 2),
            "slices.urgent": st.sampled_from(
                [{"5qi": 70}, {"5qi": 9, "limit": "3Mbit/s"}, {"guaranteed": "0.1Mbit/s"}]
            ),
            "cells.town.scheduler": st.sampled_from(["proportional-fair", "equal-rate", "max-cqi"]),
            "cells.town.trace": st.none() | st.just(ROOT / "experiments/scenarios/valley-road.csv"),
            "cameras.ward.count": st.integers(2, 6),
            "cameras.ward.cqi": st.integers(3, 15),
            "cameras.ward.split": st.sampled_from(["segment", "raw", "auto"]),
            "traffic.crowd": st.builds(
                lambda kind, rate, name, place: {"kind": kind, "rate": rate, "slice": name, "devices": 3} | place,
                st.sampled_from(["udp", "tcp"]),
                _amount("Mbit/s", 1, 17, 200),
                st.sampled_from(["urgent", "public"]),
                st.sampled_from(
                    [{"cell": "town", "to": "region"}, {"at": "access", "to": "region"}, {"at": "core", "to": "phone"}]
                ),
            ),
            "events": EVENTS,
        }
    ),
    st.booleans(),
    st.booleans(),
)
def test_any_scenario_ends_with_no_rate_exceeded_and_no_latency_under_its_floor(large, changes, big, moving):
    fixed = DETOUR | {"hosts.phone": {"cell": "town", "cqi": 7}, "cells.road": {"at": "spare"}} | (large if big else {})
    fixed |= {"clouds.second": {"at": "core", "compute": {"fixed": "900ms"}}, "cameras.ward.cloud": "region"}
    handover = [{"at": "1.1s", "handover": "ward1", "to": "road"}] if moving else []
    fixed["budgets"] = [
        {"slice": "urgent", "latency": {"p50": "300ms", "max": "5s"}, "answered": "90%"},
        {"cameras": "ward", "stage": "uplink", "latency": {"p95": "100ms"}, "bandwidth": {"max": "9Mbit/s"}},
    ]
    scenario = change(small(fixed), changes | {"events": changes["events"] + handover})
    result = simulate(scenario)
    assert_times_are_possible(scenario, result)
    assert_rates_are_possible(scenario, result)
    assert min(min(bins) for bins in result.delivered.values()) >= 0
    summary = json.loads(json.dumps(summarise(scenario, RunOptions(), result), allow_nan=False))
    for judged in summary["budgets"]:
        if judged["verdict"] == "pass" and "_ms" in judged["metric"]:
            assert judged["observed"] <= judged["limit"]
