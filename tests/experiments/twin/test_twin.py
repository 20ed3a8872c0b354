"""The twin, as a backend."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from pictures import EYE
from profiles import profile
from retries import until_trustworthy
from support import DETOUR, ROOT, distrust, opticnerve, read_results, twin, with_settings, write

from opticnerve.dataplane import IS_COMPILED
from opticnerve.experiments import change, load, payloads, read, run
from opticnerve.experiments.twin.simulate import simulate
from opticnerve.experiments.twin.size_cache import Payload, cached

STAGES = ["edge_ms", "uplink_ms", "queue_ms", "cloud_ms", "downlink_ms"]
WIRED = {"cameras.ward": {"at": "access", "slice": "urgent", "compute": {"fixed": "1ms"}}, "duration": "30s"}
FLOOD = {"cell": "town", "slice": "public", "to": "region", "rate": "60Mbit/s", "devices": 10}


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
    # In benchmarks/tcp.py, Linux's CUBIC gives the formula a constant of 1.06, where an ideal Reno has 1.22.
    assert lossy["uplink_ms"].median() == pytest.approx(packets / (1.06 / 0.01**0.5) * 20.5, rel=0.1)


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
    rows = twin({"clouds.region.compute": profile(tmp_path), "cameras.ward.count": 9, "duration": "9s"}).rows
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


def test_a_plugins_scheduler_decides_every_slot(tmp_path):
    plugin = """
from opticnerve.experiments.plugins import cell_scheduler

@cell_scheduler("by-number")
def by_number(device):
    return device.backlog > 0 and device.waited >= 0 and device.name == "second1"
"""
    flood = {"cell": "town", "to": "region", "rate": "30Mbit/s"}
    traffic = {"first": flood, "second": flood}
    scenario = load(write(tmp_path), {"cameras": None, "traffic": traffic}, [write(tmp_path, plugin, "plugin.py")])
    delivered = simulate(change(scenario, {"cells.town.scheduler": "by-number"})).delivered_by
    assert delivered["first1"] < 0.01 * delivered["second1"]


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


def test_a_slices_limit_holds_for_ues_of_mixed_channels():
    near = {"cell": "town", "cqi": 15, "slice": "public", "split": "raw", "arrivals": {"every": "400ms"}}
    far = {"cell": "town", "cqi": 2, "slice": "public", "arrivals": {"every": "2s"}}
    changes = {"cameras": {"near": near, "far": far}, "slices.public.limit": "4Mbit/s", "duration": "12s"}
    assert 3.8 < twin(changes).summary["slices"]["public"]["uplink_mbps"] <= 4


def test_background_tcp_keeps_to_its_rate_and_udp_reports_its_queueing():
    paced = {"cell": "town", "slice": "public", "to": "region", "kind": "tcp", "rate": "400kbit/s"}
    summary = twin({"traffic.paced": paced, "duration": "12s"}).summary
    assert summary["slices"]["public"]["uplink_mbps"] == pytest.approx(0.41, abs=0.01)
    summary = twin({"cameras": None, "traffic.crowd": FLOOD | {"devices": 1}}).summary
    assert summary["queueing_ms"]["town uplink"]["public"] == pytest.approx(50 / 0.9, rel=0.05)


def test_bbr_runs_between_two_devices_of_one_switch():
    rows = twin({"tcp": "bbr", "cameras.ward": {"at": "core", "compute": {"fixed": "1ms"}}}).rows
    assert rows["status"].eq("answered").all()
    assert rows["uplink_ms"].max() < 3


@pytest.mark.slow
@pytest.mark.parametrize("tcp", ["cubic", "bbr"])
def test_compiled_and_interpreted_give_identical_results(tmp_path, tcp):
    assert IS_COMPILED, "the data plane has no build: install opticnerve again"
    changes = DETOUR | {
        "tcp": tcp,
        "topology.links.backhaul.loss": "1%",
        "topology.links.backhaul.jitter": "1ms",
        "traffic": {"udp": FLOOD | {"rate": "9Mbit/s"}, "tcp": FLOOD | {"kind": "tcp", "devices": 2}},
        "events": [{"at": "1s", "blackhole_link": "backhaul", "for": "1s"}, {"at": "2s", "flood": "ward1"}],
    }
    compiled = twin(changes)
    settings = with_settings(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in changes.items()
    )
    words = ["run", write(tmp_path), "--backend", "simulate", "--out", tmp_path / "out", *settings]
    done = opticnerve(*words, env=os.environ | {"OPTICNERVE_INTERPRETED": "1"})
    assert "runs interpreted" in done.stderr
    interpreted = read(tmp_path / "out")
    assert interpreted.rows.equals(compiled.rows)
    for key in ("slices", "timeline", "dropped_frames", "queueing_ms"):
        assert interpreted.summary[key] == compiled.summary[key]


def test_payload_sizes_are_kept_by_content_for_other_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    prepare = Mock(wraps=payloads.prepare)
    payloads.stock_answers("risk")
    monkeypatch.setattr(payloads, "prepare", prepare)

    def size_sent(name, side):
        EYE.resize((side, side)).save(tmp_path / name)
        return twin({"cameras.ward.images": tmp_path / name, "cameras.ward.split": "raw"}).rows["bytes_up"][0]

    first = size_sent("a.png", 400)
    assert (size_sent("b.png", 400), prepare.call_count) == (first, 1)
    assert size_sent("a.png", 500) > first
    entries = [path for path in (tmp_path / "cache/opticnerve/payload-sizes").iterdir() if path.is_file()]
    assert [entry.stat().st_size < 40 for entry in entries] == [True, True]
    for entry in entries:
        entry.write_text("[1")
    assert size_sent("c.png", 400) == first


def test_the_controller_rebalances_at_its_polls_and_later_over_a_slow_channel():
    def moved_at(delay):
        flood = {"at": "access", "slice": "public", "to": "region", "rate": "70Mbit/s", "start": "1s"}
        changes = DETOUR | {"traffic.bulk": flood, "controller.delay": delay, "duration": "5s"}
        return next(row["at_s"] for row in twin(changes).summary["timeline"] if row["kind"] == "rebalance")

    # The load must fill 90% of a second's window, and the slice's own counters must span half a second.
    assert 1.9 <= moved_at("0ms") <= 2.5
    assert moved_at("0ms") + 0.2 < moved_at("100ms") < 4


def test_workers_that_need_the_same_payload_make_it_once_and_need_no_cache(tmp_path, monkeypatch):
    measure = Mock(side_effect=lambda: time.sleep(0.2) or Payload(5, 6, True))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor(4) as workers:
        assert set(workers.map(lambda _: cached(("eye",), measure), range(4))) == {(5, 6, True)}
    assert measure.call_count == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(write(tmp_path)))
    assert cached(("eye",), measure) == (5, 6, True)


def test_a_scheduler_that_raises_is_named(tmp_path):
    plugin = "from opticnerve.experiments.plugins import *\n@cell_scheduler('faulty')\ndef faulty(device): 1 / 0"
    changes = {"cells.town.scheduler": "faulty", "traffic.crowd": FLOOD}
    with pytest.raises(ValueError, match=r"cell scheduler faulty failed: ZeroDivisionError"):
        run(load(write(tmp_path), changes, [write(tmp_path, plugin, "plugin.py")]), "simulate")


def test_an_image_that_two_clouds_answer_counts_once():
    links = [
        {"name": "slow", "between": ["access", "core"], "rate": "50Mbit/s", "delay": "10ms", "bfd": False},
        {"between": ["access", "spare"], "rate": "50Mbit/s"},
    ]
    compute = {"fixed": "200ms", "workers": 9}
    changes = {
        "topology": {"switches": ["access", "spare", "core"], "links": links},
        "clouds": {"first": {"at": "core", "compute": compute}, "second": {"at": "spare", "compute": compute}},
        "cameras.ward.cloud": ["first", "second"],
        "cameras.ward.count": 8,
        "duration": "9s",
    }
    for tenths in range(20, 45, 3):
        outage = {"at": "1s", "blackhole_link": "slow", "for": f"{tenths / 10}s"}
        assert twin(changes | {"events": [outage]}).summary["requests"]["answered"] == 8 * 36
