"""The main job, on real switches and real TLS."""

import html
import re
import statistics
from xml.etree import ElementTree

import pytest
from PIL import Image
from support import opticnerve, read_capture, run, small, write

from opticnerve.edge.images import built_in_photograph
from opticnerve.experiments.emulator.engine_plan import switches_by_engine
from opticnerve.experiments.payloads import Workload
from opticnerve.experiments.scenario.loader import load

STAGES = ("edge_ms", "uplink_ms", "queue_ms", "cloud_ms", "downlink_ms")
LIVE = ("cameras.ward.compute=live", "clouds.region.compute=live", "cameras.ward.arrivals.every=1s")
# Among only a few, proportional fairness alone would let a whole image through at once.
FLOOD = "traffic.crowd={cell: town, slice: public, to: region, rate: 40Mbit/s, devices: 24}"


def median(rows, column):
    return statistics.median(float(row[column]) for row in rows)


def junit(folder):
    suite = ElementTree.parse(folder / "out/junit.xml").find("testsuite")
    return [int(suite.get(name)) for name in ("tests", "failures", "errors")]


@pytest.mark.switches
def test_the_demo_passes_with_every_file_in_agreement(tmp_path):
    done, summary, rows = run(tmp_path, scenario="rural-clinic", alone=True)
    assert (done.returncode, summary["verdict"], summary["format"]) == (0, "pass", 2)
    assert summary["requests"] == {"captured": len(rows), "answered": len(rows), "rejected": 0, "unanswered": 0}
    for row in rows:
        assert sum(float(row[stage]) for stage in STAGES) == pytest.approx(float(row["latency_ms"]), abs=1e-6)
        assert min(float(row["uplink_ms"]), float(row["downlink_ms"])) > 13  # the path's delay
        assert 0 < float(row["risk"]) < 1
    urgent = [row for row in rows if row["slice"] == "urgent"]
    assert max(int(row["bytes_up"]) for row in urgent) <= 30_000
    slowest = summary["slices"]["urgent"]["latency_ms"]["max"]
    assert slowest == pytest.approx(max(float(row["latency_ms"]) for row in urgent), abs=0.002)
    assert f"{slowest:.1f}" in done.stdout
    sent = sum(int(row["bytes_up"]) for row in urgent) * 8e-6 / 90
    assert sent < summary["slices"]["urgent"]["uplink_mbps"] < 1.2 * sent
    assert 14.5 < summary["slices"]["public"]["uplink_mbps"] < 18 * 87 / 90
    answers = sum(int(row["bytes_down"]) for row in urgent) * 8e-6 / 90
    assert answers < summary["slices"]["urgent"]["downlink_mbps"] < 1.4 * answers
    assert junit(tmp_path) == [4, 0, 0]
    assert load(tmp_path / "out/scenario.yaml") == load("rural-clinic")
    assert "ward1 connected" in (tmp_path / "out/logs/region.log").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<svg") == 5 + 11  # with a bar for the eye and for each clinical value
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.switches
def test_fixed_compute_takes_its_time_and_a_broken_budget_gives_one(tmp_path):
    name = '<script>alert("$x$")</script> & co'
    done, summary, rows = run(tmp_path, "budgets=[{slice: urgent, latency: {p95: 40ms}}]", f"name={name}")
    assert (done.returncode, summary["verdict"], len(rows)) == (1, "fail", 24)
    assert 10 <= median(rows, "edge_ms") < 15
    assert 20 <= median(rows, "cloud_ms") + median(rows, "queue_ms") + 0.2 < 25
    assert {row["risk"] for row in rows} == {""}
    assert junit(tmp_path) == [2, 1, 0]
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page
    assert name in html.unescape(page)


@pytest.mark.switches
def test_too_few_images_give_no_verdict(tmp_path):
    done, summary, _ = run(tmp_path, "budgets=[{slice: urgent, latency: {p95: 5s}}]")
    assert (done.returncode, summary["verdict"], junit(tmp_path)) == (3, "inconclusive", [2, 0, 1])
    assert "at least 59 images" in done.stdout


@pytest.mark.switches
def test_an_overloaded_cloud_slows_no_capture_and_what_it_leaves_is_infinitely_late(tmp_path):
    settings = ["clouds.region.compute={fixed: 500ms}", "drain=0.4s", "budgets=[{slice: urgent, answered: 90%}]"]
    done, summary, rows = run(tmp_path, *settings)
    assert (done.returncode, summary["requests"]["captured"], summary["requests"]["answered"]) == (1, 24, 6)
    assert summary["slices"]["urgent"]["latency_ms"]["p50"] is None
    assert median(rows, "edge_ms") < 15
    assert (rows[-1]["status"], rows[-1]["latency_ms"]) == ("unanswered", "")


@pytest.mark.switches
def test_slicing_shields_the_urgent_slice_from_a_flood(tmp_path):
    _, sliced, shielded = run(tmp_path, FLOOD)
    _, _, exposed = run(tmp_path, FLOOD, "slicing=false")
    assert sum(row["uplink_mbps"] for row in sliced["slices"].values()) == pytest.approx(18, rel=0.04)
    assert median(exposed, "uplink_ms") > 1.5 * median(shielded, "uplink_ms")


def test_engines_follow_the_offered_load_and_the_cores():
    def engines(rate, cores, is_shell=False, **more):
        fast = {
            "topology.links.backhaul.rate": "10Gbit/s",
            "traffic.bulk": {"at": "access", "to": "region", "rate": rate},
        }
        return switches_by_engine(small(fast | more), is_shell, cores)

    together = [{"access", "core"}]
    assert engines("100Mbit/s", cores=8) == engines("900Mbit/s", cores=1) == together
    assert engines("900Mbit/s", cores=8) == engines("1Mbit/s", cores=2, is_shell=True) == [{"access"}, {"core"}]
    assert engines("900Mbit/s", cores=8, **{"topology.links.backhaul.rate": "10Mbit/s"}) == together
    volumes = {"at": "access", "count": 9, "model": "capt-dr", "octa": "30MB", "compute": {"fixed": "1ms"}}
    assert engines("1Mbit/s", cores=8, **{"cameras.ward": volumes}) == [{"access"}, {"core"}]
    moving = {"cells.road": {"at": "core"}, "events": [{"at": "1s", "handover": "ward1", "to": "road"}]}
    assert engines("900Mbit/s", cores=8, **moving) == together


@pytest.mark.switches
def test_frames_keep_their_time_between_two_engines(tmp_path):
    # The traffic that calls for a second engine begins only as the run ends.
    settings = [
        "topology.links.backhaul.rate=1Gbit/s",
        "traffic.bulk={cell: town, slice: public, to: region, rate: 10Mbit/s}",
        "traffic.last={at: access, to: region, rate: 400Mbit/s, start: 1.999s}",
        "duration=2s",
    ]
    assert len(switches_by_engine(load(write(tmp_path), settings), is_shell=False, cores=2)) == 2
    _, summary, rows = run(tmp_path, *settings)
    assert summary["slices"]["public"]["uplink_mbps"] == pytest.approx(10, rel=0.03)
    assert 15.5 < median(rows, "downlink_ms") < 21


@pytest.mark.switches
def test_background_traffic_keeps_its_rate_and_hours(tmp_path):
    traffic = (
        "traffic={bulk: {at: access, slice: public, to: region, kind: tcp, rate: 6Mbit/s, devices: 2},"
        " burst: {at: access, slice: urgent, to: region, rate: 8Mbit/s, start: 1s, stop: 3s}}"
    )
    _, summary, _ = run(tmp_path, traffic, "cameras={}", "duration=4s")
    assert summary["slices"]["public"]["uplink_mbps"] == pytest.approx(6, rel=0.08)
    assert summary["slices"]["urgent"]["uplink_mbps_over_time"] == pytest.approx([0, 0, 8, 8, 8, 8, 0, 0], abs=0.6)


@pytest.mark.parametrize("split", ["raw", "shrink", "segment"])
@pytest.mark.switches
def test_users_photographs_are_graded_or_rejected_and_stay_out_of_the_results(tmp_path, split):
    photos = tmp_path / "photos"
    photos.mkdir()
    (photos / "Jane Doe.jpg").write_bytes(built_in_photograph())
    Image.new("RGB", (600, 600)).save(photos / "lens cap.png")
    settings = [*LIVE, f"cameras.ward.images={photos}", f"cameras.ward.split={split}", "duration=2s"]
    done, summary, _ = run(tmp_path, *settings, "budgets=[{slice: urgent, answered: 100%, rejected: 50%}]")
    assert done.returncode == 0
    assert summary["requests"] == {"captured": 4, "answered": 2, "rejected": 2, "unanswered": 0}
    assert "no field of view" in (tmp_path / "out/logs/ward1.log").read_text()
    assert not any(b"Jane" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.switches
def test_real_photographs_are_all_answered(tmp_path, data):
    _, summary, rows = run(tmp_path, *LIVE, f"cameras.ward.images={data}/fundus/hrf/images")
    assert summary["requests"]["answered"] == len({row["risk"] for row in rows}) == 6


@pytest.mark.switches
def test_a_capture_on_a_link_holds_no_image_or_patient(tmp_path):
    _, _, rows = run(tmp_path, *LIVE, "cameras.ward.split=raw", "cameras.ward.count=1", "duration=2s", flags=["--pcap"])
    assert [row["status"] for row in rows] == ["answered"] * 2
    scenario = load(tmp_path / "out/scenario.yaml")
    frames = [frame for _, frame in read_capture(tmp_path / "out/captures/link-backhaul.pcap")]
    assert {(frame[15] >> 2, frame[23]) for frame in frames} == {
        (1, 6)
    }  # All are TCP, and have the urgent slice's DSCP.
    seen = b"".join(frame[34 + (frame[46] >> 4) * 4 :] for frame in frames)
    sent = [Workload(scenario).capture("ward1", request, "raw") for request in range(2)]
    assert seen.startswith(b"\x16\x03")  # a TLS handshake
    assert len(seen) > sum(submission.ByteSize() for submission in sent)
    for submission in sent:
        pieces = [
            submission.photograph[start : start + 16] for start in range(1000, len(submission.photograph) - 16, 997)
        ]
        assert not any(piece in seen for piece in pieces)
        assert b"total_chol" in submission.SerializeToString()
    assert b"total_chol" not in seen


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    path = write(tmp_path)
    done = opticnerve("run", path, "--out", tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [path])
    assert "holds something other than a run's results" in done.stderr


@pytest.mark.slow
def test_a_report_shows_a_users_own_eye_only_when_asked(tmp_path):
    eye = tmp_path / "mine.jpg"
    eye.write_bytes(built_in_photograph())
    table = write(tmp_path, "image,sbp\nmine.jpg,187", "patients.csv")
    settings = f"cameras.ward.images={eye}", f"cameras.ward.patients={table}"
    for asked in ([], ["--example-eye", eye]):
        run(tmp_path, *settings, flags=["--backend", "simulate", *asked])
        assert ("187 mmHg" in (tmp_path / "out/report.html").read_text()) == bool(asked)


@pytest.mark.switches
def test_live_nodes_that_share_one_core_each_take_what_a_core_of_their_own_would(tmp_path):
    settings = [*LIVE, "cameras.ward.count=24", "cameras.ward.arrivals.every=3s", "cells.town.bandwidth=40MHz"]
    _, summary, rows = run(tmp_path, *settings, prefix=["taskset", "--cpu-list", "0"], alone=True)
    assert (summary["fidelity"]["reasons"], len({row["risk"] for row in rows})) == ([], 24)
    charged = sum(float(row["edge_ms"]) + float(row["cloud_ms"]) for row in rows) / 1000
    assert charged == pytest.approx(summary["fidelity"]["live_cpu_s"], rel=0.05)


@pytest.mark.switches
def test_a_camera_takes_its_time_over_an_image_that_it_rejects(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    (photos / "eye.jpg").write_bytes(built_in_photograph())
    Image.new("RGB", (600, 600)).save(photos / "lens cap.png")
    settings = [f"cameras.ward.images={photos}", "cameras.ward.count=1", "cameras.ward.compute.fixed=300ms"]
    _, summary, _ = run(tmp_path, *settings, "duration=2s")
    assert summary["slices"]["urgent"]["busiest"] == {"place": "cameras ward", "load": 1.2}
    assert summary["slices"]["urgent"]["mean_stage_ms"]["edge"] > 400


@pytest.mark.parametrize("backend", [pytest.param("emulate", marks=pytest.mark.switches), "simulate"])
def test_traffic_counts_in_the_direction_that_it_takes(tmp_path, backend):
    traffic = (
        "traffic={video: {at: core, slice: public, to: phone, rate: 20Mbit/s},"
        " call: {cell: town, slice: urgent, to: phone, rate: 2Mbit/s}}"
    )
    settings = [traffic, "hosts.phone={cell: town}", "cameras={}", "duration=2s"]
    _, summary, _ = run(tmp_path, *settings, flags=["--backend", backend])
    rates = [row[key] for row in summary["slices"].values() for key in ("uplink_mbps", "downlink_mbps")]
    assert rates == pytest.approx([2, 2, 0, 20, 0, 0], rel=0.03)
