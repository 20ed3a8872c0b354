"""The twin, as a backend."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import EYE
from retries import until_trustworthy
from support import ROOT, distrust, opticnerve, read_results, small, twin, with_settings, write

from opticnerve.experiments import change, load, read, run
from opticnerve.experiments.results.summary import summarise
from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.twin.simulate import simulate

STAGES = ["edge_ms", "uplink_ms", "queue_ms", "cloud_ms", "downlink_ms"]
WIRED = {"cameras.ward": {"at": "access", "slice": "urgent", "compute": {"fixed": "1ms"}}, "duration": "30s"}
FLOOD = {"cell": "town", "slice": "public", "to": "region", "rate": "60Mbit/s", "devices": 10}
DETOUR = {
    "topology.switches": ["access", "spare", "core"],
    "topology.links": [
        {"name": "backhaul", "between": ["access", "core"], "rate": "50Mbit/s", "delay": "10ms"},
        {"between": ["access", "spare"], "rate": "50Mbit/s", "delay": "20ms"},
        {"between": ["spare", "core"], "rate": "50Mbit/s", "delay": "20ms"},
    ],
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Return the changes that make the cameras send a photograph of 1.9 MB."""
    path = tmp_path_factory.mktemp("large") / "eye.ppm"
    EYE.resize((800, 800)).save(path)
    return {"cameras.ward.images": path, "cameras.ward.split": "raw"}


@pytest.mark.slow
def test_it_needs_nothing_of_linux_and_a_seed_gives_the_same_in_any_process(tmp_path):
    elsewhere = (
        "import os, sys; from opticnerve.cli.main import main; status = main(sys.argv[1:]);"
        "assert not {'opticnerve.topologies.emulation.linux', 'mininet', 'os_ken'} & sys.modules.keys();"
        "sys.exit(status)"
    )
    arguments = ["run", "metro-ring", "--backend", "simulate", "--out", tmp_path / "a"]
    done = subprocess.run(
        [sys.executable, "-c", elsewhere, *arguments], env={"PATH": ""}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    first = read(tmp_path / "a")
    again = run(load("metro-ring"), "simulate")
    assert first.rows.equals(again.rows)
    assert all(first.summary[key] == again.summary[key] for key in ("slices", "timeline", "dropped_frames", "budgets"))
    assert not run(load("metro-ring", {"seed": 2}), "simulate").rows.equals(again.rows)
    assert [row["kind"] for row in first.summary["timeline"] if row["kind"] in ("rebalance", "confine")] == [
        *["rebalance"] * 2,
        "confine",
    ]
    assert "backend simulate" in (tmp_path / "a/report.html").read_text()


def test_what_needs_real_packets_is_refused(tmp_path):
    done = opticnerve("run", "rural-clinic", "--backend", "simulate", "--pcap", cwd=tmp_path)
    assert (done.returncode, "need real packets" in done.stderr) == (2, True)


@pytest.mark.switches
def test_validate_gives_both_backends_the_same_work_and_they_agree(tmp_path):
    van = "{cell: town, slice: public, arrivals: {poisson: 1/s}, split: shrink, compute: live}"
    # The van needs a few dozen images, or a single one moves its median by more than the tolerance.
    changes = ["duration=30s", f"cameras.van={van}", "cameras.ward.count=4", "cameras.ward.compute=epyc-core"]

    def attempt():
        done = opticnerve("validate", write(tmp_path), "--out", tmp_path / "out", *with_settings(changes))
        return done, distrust(read_results(tmp_path / "out/emulate")[0])

    done = until_trustworthy(attempt, alone=True)
    assert done.returncode == 0, done.stderr
    real, real_rows = read_results(tmp_path / "out/emulate")
    _, twin_rows = read_results(tmp_path / "out/simulate")
    for one, other in zip(real_rows, twin_rows, strict=True):
        assert all(one[key] == other[key] for key in ("id", "status", "captured_s", "bytes_up", "bytes_down", "split"))
        if one["camera"] == "van1":
            assert float(one["edge_ms"]) == pytest.approx(float(other["edge_ms"]), abs=0.01)
    gaps = {
        (gap["slice"], gap["stage"], gap["statistic"]): gap
        for gap in json.loads((tmp_path / "out/validation.json").read_text())["gaps"]
    }
    assert gaps["urgent", "latency", "p50"]["emulate_ms"] == real["slices"]["urgent"]["latency_ms"]["p50"]
    assert abs(gaps["urgent", "latency", "p50"]["gap"]) < 0.15  # a busy host slows only the emulator
    assert ("public", "downlink", "p95") in gaps
    assert real["queueing_ms"]["town uplink"]["urgent"] > real["queueing_ms"]["access:1 to core:1"]["urgent"] > 0


def test_an_idle_stream_starts_slowly_again_and_a_busy_one_does_not():
    far = WIRED | {"topology.links.backhaul.delay": "50ms"}
    idle, busy = (
        twin(far | {"cameras.ward.arrivals": {"every": gap}}).rows["uplink_ms"].median() for gap in ("3s", "200ms")
    )
    assert (idle, busy) == pytest.approx((100 + 50 + 4, 50 + 6), abs=2)  # 18 packets: two windows, or one
    assert twin(far | {"cameras.ward.arrivals": {"every": "3s"}, "tcp": "bbr"}).rows["uplink_ms"].median() < 120


def test_a_large_upload_takes_its_links_time_or_under_loss_that_of_mathis_formula(large):
    sparse = WIRED | large | {"cameras.ward.arrivals": {"every": "20s"}, "duration": "1000s", "drain": "20s"}
    rows = twin(sparse | {"topology.links.backhaul.rate": "5Mbit/s"}).rows
    packets = rows["bytes_up"][0] / 1448
    assert rows["uplink_ms"].median() == pytest.approx(packets * 1514 * 8 / 5e3, rel=0.04)
    lossy = twin(sparse | {"topology.links.backhaul.loss": "1%"}).rows
    assert lossy["uplink_ms"].median() == pytest.approx(packets / (1.22 / 0.01**0.5) * 20.5, rel=0.15)


def test_guarantees_limits_and_priorities_divide_a_flooded_cell():
    traffic = {name: FLOOD | {"slice": name} for name in ("urgent", "public", "first")}
    slices = {
        "urgent": {"5qi": 70},
        "public": {"5qi": 9, "guaranteed": "3Mbit/s"},
        "first": {"5qi": 5, "limit": "5Mbit/s"},
    }
    rates = twin({"cameras": None, "traffic": traffic, "slices": slices, "duration": "20s"}).summary["slices"]
    assert [rates[name]["uplink_mbps"] for name in traffic] == pytest.approx([10, 3, 5], rel=0.01)


@pytest.mark.parametrize("kind", ["udp", "tcp"])
def test_slicing_shields_from_a_flood_that_fills_the_cell(kind):
    flooded = {"traffic.crowd": FLOOD | {"kind": kind}, "duration": "20s"}
    idle, sliced, exposed = (twin(changes) for changes in ({"duration": "20s"}, flooded, flooded | {"slicing": False}))
    uplinks = [results.rows["uplink_ms"].median() for results in (idle, sliced, exposed)]
    assert uplinks[1] < 1.25 * uplinks[0] < uplinks[2]
    assert sum(row["uplink_mbps"] for row in sliced.summary["slices"].values()) == pytest.approx(18, rel=0.03)


def test_a_trace_sets_what_gets_through_and_when(tmp_path, large):
    trace = write(tmp_path, "time_s,mbps\n0,10\n5,0\n7,2\n10,2", "drive.csv")
    traced = {"cells.town.trace": trace, "duration": "10s"}
    summary = twin(traced | {"cameras": None, "traffic.crowd": FLOOD}).summary
    assert summary["slices"]["public"]["uplink_mbps_over_time"][2::5] == pytest.approx([10, 10, 0, 2], abs=0.05)
    rows = twin(traced).rows
    assert (rows.query("5 < captured_s < 7").eval("captured_s + latency_ms / 1000") > 7).all()
    first = twin(traced | large | {"cameras.ward.count": 1, "cameras.ward.arrivals": {"every": "3s"}}).rows.iloc[0]
    assert first["uplink_ms"] == pytest.approx(first["bytes_up"] * 1514 / 1448 * 8 / 10e3, rel=0.08)


@pytest.mark.parametrize("kind", ["fail_link", "blackhole_link"])
def test_traffic_takes_the_detour_even_with_no_controller_or_waits_for_the_repair(kind):
    events = [{"at": "1s", "kill": "controller"}, {"at": "2s", kind: "backhaul", "for": "2s"}]
    changes = {"duration": "8s", "events": events}
    rows = twin(DETOUR | changes).rows
    before, during = (rows.query(f"{start} < captured_s < {start + 1}")["downlink_ms"].median() for start in (0, 2.5))
    assert during - before == pytest.approx(30, abs=3)
    assert rows["latency_ms"].max() < 600
    results = twin(changes)
    assert results.summary["requests"]["unanswered"] == 0
    assert (results.rows.query("2 < captured_s < 4").eval("captured_s + latency_ms / 1000") > 4).all()


def test_a_handover_pauses_a_transfer_and_moves_it(large):
    moving = large | {
        "cells.road": {"at": "core", "bandwidth": "100MHz"},
        "cameras.ward.count": 1,
        "cameras.ward.arrivals": {"every": "3s"},
    }
    still = twin(moving).rows.iloc[0]
    event = {"at": f"{still['captured_s'] + 0.45}s", "handover": "ward1", "to": "road", "interruption": "1s"}
    assert 1450 < twin(moving | {"events": [event]}).rows["uplink_ms"][0] < 1450 + still["uplink_ms"] / 4


def test_a_killed_cloud_answers_everything_once_it_is_back():
    results = twin({"duration": "6s", "events": [{"at": "1s", "kill": "region", "for": "2s"}]})
    answered_at = results.rows.eval("captured_s + latency_ms / 1000")
    assert results.summary["requests"]["unanswered"] == 0
    assert not answered_at.between(1.1, 3).any()
    assert answered_at[answered_at > 3].min() < 4.4


def test_a_flooding_camera_is_quarantined_and_the_other_goes_on():
    results = twin({"events": [{"at": "1s", "flood": "ward1"}]})
    (quarantined,) = [row["at_s"] for row in results.summary["timeline"] if row["kind"] == "confine"]
    assert 1 < quarantined <= 1.5
    later = results.rows.query("captured_s > 1.5")
    assert set(zip(later["camera"], later["status"], strict=True)) == {("ward1", "unanswered"), ("ward2", "answered")}


def test_a_cloud_batches_what_waits(tmp_path):
    import test_compute

    rows = twin(
        {"clouds.region.compute": test_compute.profile(tmp_path), "cameras.ward.count": 9, "duration": "9s"}
    ).rows
    assert rows["status"].eq("answered").all()  # one at a time, it would need 42 s
    assert rows["cloud_ms"].median() > 170


def test_photographs_are_rejected_where_the_real_pipeline_rejects_them(tmp_path):
    EYE.resize((500, 500)).save(tmp_path / "eye.png")
    EYE.resize((12, 12)).resize((500, 500)).save(tmp_path / "blur.png")
    for split, cloud, sent in (("segment", {"fixed": "1ms"}, False), ("raw", "live", True)):
        rows = twin({"cameras.ward.images": tmp_path, "cameras.ward.split": split, "clouds.region.compute": cloud}).rows
        assert rows["status"].value_counts().to_dict() == {"answered": 12, "rejected": 12}
        assert (rows.query("status == 'rejected'")["bytes_up"] > 0).eq(sent).all()


def test_plugins_work_in_the_twin():
    plugins = [ROOT / "examples" / name for name in ("widest_path.py", "longest_wait.py")]
    changes = {"controller.routing": "widest", "cells.docks.scheduler": "longest-wait", "duration": "2s"}
    summary = run(load("metro-ring", changes, plugins), "simulate", plugins=plugins).summary
    assert summary["network"]["paths"][0]["switches"][:2] == ["harbour", "park"]
    assert any("longest-wait" in note for note in summary["notes"])


@pytest.mark.parametrize("slowdown", [1, 8])
@pytest.mark.parametrize("rate", [0.5, 3, 100])
def test_auto_is_within_a_tenth_of_the_best_split(rate, slowdown):
    camera = {
        "at": "access",
        "arrivals": {"poisson": "6/min"},
        "compute": {"profile": "epyc-core", "slowdown": slowdown},
    }
    changes = {
        "cameras.ward": camera,
        "clouds.region.compute": "epyc-core",
        "duration": "1h",
        "topology.links.backhaul.rate": f"{rate}Mbit/s",
    }
    p95 = {
        split: twin(changes | {"cameras.ward.split": split}).graded["default"]["latency_ms"].quantile(0.95, "higher")
        for split in ("raw", "shrink", "segment", "auto")
    }
    assert p95["auto"] <= 1.1 * min(p95.values())


def _amount(unit, *values):
    return st.sampled_from([f"{value}{unit}" for value in values])


EVENTS = st.lists(
    st.builds(
        lambda at, what, lasting: {"at": at} | what | ({"for": lasting} if lasting else {}),
        _amount("s", 0, 0.5, 1, 2.2),
        st.sampled_from(
            [{kind: "backhaul"} for kind in ("fail_link", "blackhole_link")]
            + [{"kill": "region"}, {"kill": "controller"}, {"flood": "ward1"}, {"scan": "ward2"}]
        ),
        st.none() | _amount("s", 0.01, 0.5, 1),
    ),
    max_size=4,
)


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
def test_any_scenario_ends_with_times_in_order_and_no_more_traffic_than_fits(large, changes, big, moving):
    fixed = DETOUR | {"hosts.phone": {"cell": "town", "cqi": 7}, "cells.road": {"at": "spare"}} | (large if big else {})
    handover = [{"at": "1.1s", "handover": "ward1", "to": "road"}] if moving else []
    fixed["budgets"] = [
        {"slice": "urgent", "latency": {"p50": "300ms", "max": "5s"}, "answered": "90%"},
        {"cameras": "ward", "stage": "uplink", "latency": {"p95": "100ms"}, "bandwidth": {"max": "9Mbit/s"}},
    ]
    scenario = change(small(fixed), changes | {"events": changes["events"] + handover})
    result = simulate(scenario)
    for row in result.requests:
        assert min(row.stages) >= 0
        assert row.status != "answered" or row.stage_ends[-1] <= 13 + 1e-6
    cameras = sum(size for device, size in result.delivered_by.items() if device.startswith("ward"))
    assert 0 <= cameras * 8 / 3 <= 2.2 * scenario.cells["road"].capacity("U", 15)
    assert min(min(bins) for bins in result.delivered.values()) >= 0
    summary = json.loads(json.dumps(summarise(scenario, RunOptions(), result), allow_nan=False))
    for judged in summary["budgets"]:
        if judged["verdict"] == "pass" and "_ms" in judged["metric"]:
            assert judged["observed"] <= judged["limit"]
