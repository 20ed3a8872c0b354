"""A broken deployment must not end with status 0, in any of the ways in which it might."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import opticnerve, small, twin, with_settings, write

from opticnerve.experiments import run
from opticnerve.experiments.backends import execute
from opticnerve.experiments.cpu_time import UsageTimer
from opticnerve.experiments.emulator.fidelity import judge_fidelity, notes_on_host_delay
from opticnerve.experiments.emulator.service_time import Step
from opticnerve.experiments.results.evidence import Evidence
from opticnerve.experiments.results.measurements import Request
from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.sweeps.capacity import find_capacity
from opticnerve.experiments.validation import write_validation
from opticnerve.topologies.emulation.engine_stats import EngineReport

LOOSE = {"duration": "10s", "drain": "60s", "budgets": [{"slice": "urgent", "latency": {"p95": "30s"}}]}
TEN_A_SECOND = {"clouds.region.compute": {"fixed": "100ms"}, "cameras.ward.arrivals": {"poisson": "1/s"}}
NO_GUARANTEE = {"slices.urgent.guaranteed": None}


@pytest.mark.parametrize("seed", range(8))
def test_an_overloaded_cloud_passes_with_no_seed(seed):
    (judged,) = twin(LOOSE | TEN_A_SECOND | {"cameras.ward.count": 11, "seed": seed}).summary["budgets"]
    assert judged["verdict"] != "pass"
    assert judged["place"] == "cloud region"
    assert "cloud region is overloaded, at 110.0%" in judged["reason"]


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"cameras.ward.compute.fixed": "253ms"}, "cameras ward"),
        ({"topology.links.backhaul.rate": "1.6Mbit/s"}, "link backhaul"),
        ({"slices.urgent.limit": "1.6Mbit/s"}, "cell town"),
        ({"cameras.ward.cqi": 2}, "cell town"),
        (
            {
                "slices.public.5qi": 5,
                "traffic.voice": {"at": "access", "slice": "public", "to": "region", "rate": "48.5Mbit/s"},
            },
            "link backhaul",
        ),
        # Only the backlog shows these two, as no rate is exceeded on paper.
        ({"topology.links.backhaul.loss": "5%", "topology.links.backhaul.delay": "60ms"}, "link backhaul"),
        ({"events": [{"at": "9s", "fail_link": "backhaul", "for": "2s"}]}, "link backhaul"),
    ],
)
def test_no_overload_passes_and_each_names_its_resource(changes, place):
    (judged,) = twin(LOOSE | NO_GUARANTEE | changes).summary["budgets"]
    assert judged["verdict"] != "pass", judged["reason"]
    assert judged["place"] == place, judged["reason"]
    assert place in judged["reason"]


def test_a_slice_that_is_served_first_passes_beside_one_that_overloads_their_cloud():
    van = {"count": 12, "at": "core", "slice": "public", "arrivals": {"every": "1s"}, "compute": {"fixed": "1ms"}}
    budgets = [{"slice": name, "latency": {"p95": "30s"}} for name in ("urgent", "public")]
    judged = twin(LOOSE | {"clouds.region.compute": {"fixed": "60ms"}, "cameras.van": van, "budgets": budgets})
    assert [row["verdict"] for row in judged.summary["budgets"]] == ["pass", "fail"]


def test_capacity_stops_short_of_an_overload():
    scenario = small(LOOSE | TEN_A_SECOND | {"budgets": [{"slice": "urgent", "latency": {"p95": "3s"}}]})
    found = find_capacity(scenario, "cameras.ward.count", RunOptions())
    assert found.capacity in (8, 9)
    assert found.beyond.resource == "cloud region"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"events": [{"at": "5min", "kill": "region"}]}, "the event at 5min (region is killed)"),
        ({"traffic.late": {"cell": "town", "to": "region", "rate": "1Mbit/s", "start": "1min"}}, "traffic late"),
    ],
)
def test_what_a_run_ended_too_soon_to_try_leaves_it_undecided(changes, message):
    summary = twin(LOOSE | changes).summary
    assert summary["verdict"] == "inconclusive"
    assert message in summary["budgets"][0]["reason"]
    assert any(message in note for note in summary["notes"])


def test_a_dead_network_does_not_pass_for_a_frugal_one():
    budgets = [{"slice": "urgent", "bandwidth": {"max": "5Mbit/s"}}]
    assert twin({"budgets": budgets, "events": [{"at": "0s", "fail_link": "backhaul"}]}).verdict == "inconclusive"


@pytest.mark.parametrize(("kind", "subject"), [("fail_link", "backhaul"), ("kill", "region"), ("kill", "ward1")])
def test_a_short_outage_inside_a_long_one_does_not_end_it(kind, subject):
    events = [{"at": "1s", kind: subject, "for": "6s"}, {"at": "1.5s", kind: subject, "for": "100ms"}]
    assert twin({"duration": "10s", "events": events}).summary["slices"]["urgent"]["latency_ms"]["max"] > 5700


@given(st.lists(st.tuples(st.sampled_from(["fail_link", "blackhole_link"]), st.integers(0, 9), st.integers(1, 5))))
def test_a_link_is_down_whenever_any_of_its_outages_lasts(outages):
    names = ["backhaul", ["core", "access"]]
    events = [{"at": f"{at}s", kind: names[at % 2], "for": f"{span}s"} for kind, at, span in outages]
    changes = small({"duration": "20s", "events": events}).network.changes
    for second in range(16):
        lasting = {kind for kind, at, span in outages if at <= second < at + span}
        state = ["restore_link", *(change.kind for change in changes if change.at <= second and change.links)][-1]
        if "fail_link" in lasting:
            assert state == "fail_link"
        elif lasting:
            assert state == "blackhole_link"
        else:
            assert state == "restore_link"


def test_overlapping_floods_add_up_and_each_ends_alone():
    floods = [{"at": f"{at}s", "flood": "ward1", "rate": "3Mbit/s", "for": f"{span}s"} for at, span in ((0, 3), (1, 1))]
    quiet = {"controller.guard": False, "cameras.ward.arrivals": {"every": "1h"}, "events": floods}
    rates = twin(quiet).summary["slices"]["urgent"]["uplink_mbps_over_time"]
    assert rates == pytest.approx([3, 3, 6, 6, 3, 3], abs=0.2)


@pytest.mark.parametrize("mistake", [["--set", "duraton=3s"], ["--plugin", "missing.py"], ["--pcap"]])
@pytest.mark.slow
def test_a_run_that_fails_leaves_no_earlier_test_report(tmp_path, mistake):
    arguments = ["run", write(tmp_path), "--backend", "simulate", "--out", tmp_path / "out"]
    assert opticnerve(*arguments).returncode == opticnerve(*arguments, "--help").returncode == 0
    assert (tmp_path / "out/junit.xml").exists()
    assert opticnerve(*arguments, *mistake).returncode == 2
    assert not (tmp_path / "out/junit.xml").exists()
    assert (tmp_path / "out/requests.csv").exists()


def test_anothers_test_report_is_left_alone(tmp_path):
    theirs = write(tmp_path, "<testsuites/>", "junit.xml")
    assert opticnerve("run", write(tmp_path), "--out", tmp_path).returncode == 2
    assert theirs.exists()


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ({"duration": "0.5s"}, {"duration": "0.5s", "clouds.region.compute.fixed": "4s"}, 3),
        ({"duration": "0.5s"}, {"duration": "0.5s"}, 3),
        ({}, {"cameras.ward.slice": "public", "cameras.van": {"at": "core", "compute": {"fixed": "1ms"}}}, 2),
        (TEN_A_SECOND | {"cameras.ward.count": 8}, TEN_A_SECOND | {"cameras.ward.count": 11}, 3),
    ],
)
@pytest.mark.slow
def test_a_baseline_approves_nothing_that_it_could_not_judge(tmp_path, before, after, status):
    for name, changes in (("before", before), ("after", after)):
        run(small(changes), "simulate", tmp_path / name)
    done = opticnerve("report", "after", "--baseline", "before", cwd=tmp_path)
    assert done.returncode == status, done.stdout + done.stderr


BULK_TRAFFIC = {"cameras": {}, "traffic.bulk": {"at": "access", "to": "region", "rate": "20Mbit/s"}}


@pytest.mark.parametrize(
    ("changes", "twins_changes", "verdict"),
    [
        (BULK_TRAFFIC, {}, "pass"),
        (BULK_TRAFFIC, {"traffic.bulk.rate": "35Mbit/s"}, "fail"),
        ({"cameras": {}}, {}, "inconclusive"),
        ({}, {"clouds.region.compute.fixed": "60ms"}, "fail"),
        ({"duration": "0.5s"}, {"clouds.region.compute.fixed": "60ms"}, "inconclusive"),
    ],
)
def test_a_validation_approves_only_what_it_compared_and_found_close(tmp_path, changes, twins_changes, verdict):
    scenarios = small(changes), small(changes | twins_changes)
    first, second = (Evidence(one, execute(one, "simulate", RunOptions())) for one in scenarios)
    assert write_validation(tmp_path, first, second)[0] == verdict
    assert json.loads((tmp_path / "validation.json").read_text())["within_tolerance"] == (verdict == "pass")
    first.run = replace(first.run, fidelity={"trustworthy": False})
    assert write_validation(tmp_path, first, second)[0] == "inconclusive"


@pytest.mark.switches
def test_validate_gives_no_verdict_on_an_empty_network(tmp_path):
    settings = with_settings(["cameras={}", "duration=0.5s"])
    assert opticnerve("validate", write(tmp_path), *settings, "--out", tmp_path / "out").returncode == 3


PUNCTUAL_ENGINE = EngineReport(
    real_time=True,
    frames=100,
    **dict.fromkeys(("late_frames", "spilled", "unmarked", "stalled_share"), 0),
    **dict.fromkeys(("lateness_p50", "lateness_p99", "lateness_max"), 0),
    **{name: {} for name in ("delivered", "delivered_by", "downlink", "dropped", "waits")},
)


@pytest.mark.parametrize(("host_delay", "missing", "trustworthy"), [(0.009, 0, True), (0.01, 0, False), (0, 1, False)])
def test_the_host_may_add_a_twentieth_to_a_slices_p95(host_delay, missing, trustworthy):
    rows = [Request("ward1", 0, "urgent", 0, "answered", [0.2] * 5, host_delay=host_delay)] * 100
    assert judge_fidelity(PUNCTUAL_ENGINE, [], {}, rows, missing)["trustworthy"] == trustworthy


@pytest.mark.parametrize("live", [False, True])
def test_waking_the_nodes_of_a_very_short_latency_is_noted_and_voids_only_a_live_run(live):
    rows = [Request("ward1", 0, "urgent", 0, "answered", [0.02] * 5, host_delay=0.002)] * 100
    assert judge_fidelity(PUNCTUAL_ENGINE, [Step("ward1", 0, live, 1, 0.005, 0.002)], {}, rows)["trustworthy"] != live
    assert notes_on_host_delay(rows) == ["2.0 ms of slice urgent's p95 of 20.0 ms is the host's own delay"]


def test_a_rival_for_the_core_is_not_counted_as_work():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    try:
        with subprocess.Popen(spin, stdout=subprocess.PIPE) as rival:
            rival.stdout.readline()
            timer = UsageTimer()
            while timer.usage().cpu < 0.2:
                pass
            usage = timer.usage()
            rival.kill()
    finally:
        os.sched_setaffinity(0, allowed)
    assert usage.blocked < 0.25 * usage.cpu  # It waited about as long as it worked.
