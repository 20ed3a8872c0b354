"""Failures, handovers and attacks, on real switches."""

import html

import pytest
from support import read_capture, run, write

# The way round from `middle` leads back through `access`.
RING = """\
version: 1
duration: 8s
topology:
  switches: [access, middle, core, spare]
  links:
    - {name: near, between: [access, middle], rate: 20Mbit/s, delay: 1ms}
    - {name: far, between: [middle, core], rate: 20Mbit/s, delay: 1ms}
    - {between: [access, spare], rate: 50Mbit/s, delay: 3ms}
    - {between: [spare, core], rate: 50Mbit/s, delay: 3ms}
cells:
  town: {at: access}
  road: {at: spare}
slices:
  urgent: {5qi: 70, guaranteed: 4Mbit/s}
  public: {5qi: 9}
clouds:
  region: {at: core, compute: {fixed: 5ms, workers: 4}}
cameras:
  ward: {count: 3, cell: town, slice: urgent, arrivals: {every: 500ms}, compute: {fixed: 5ms}}
traffic:
  steady: {at: access, slice: urgent, to: region, rate: 6.056Mbit/s}  # a frame every 2 ms
"""


def run_ring(folder, *settings, **options):
    done, summary, rows = run(folder, *settings, scenario=write(folder, RING), **options)
    assert done.returncode == 0, done.stdout
    return summary, rows


def entries(summary, kind):
    return [entry for entry in summary["timeline"] if entry["kind"] == kind]


def outages(folder):
    """Return the milliseconds of the steady stream that were lost, by the nearest second."""

    def udp_ids(device):
        frames = read_capture(folder / f"out/captures/wired-{device}.pcap")
        return [(at, frame[18:20]) for at, frame in frames if frame[23] == 17]

    sent = udp_ids("steady1")
    arrived = {ip_id for _, ip_id in udp_ids("region")}
    lost = {}
    for at, ip_id in sent[:-20]:
        if ip_id not in arrived:
            second = round(at - sent[0][0])
            lost[second] = lost.get(second, 0) + 2
    return lost


@pytest.mark.switches
def test_only_the_moment_of_failure_loses_packets_with_or_without_the_controller(tmp_path):
    events = """events=[{at: 0.6s, blackhole_link: [core, middle], for: 0.3s},
        {at: 4s, kill: controller, for: 0.5s}, {at: 4.2s, fail_link: far}]"""
    summary, rows = run_ring(tmp_path, events, flags=["--pcap"])
    lost = outages(tmp_path)
    assert 30 <= lost.pop(1) <= 100
    assert lost.pop(4, 0) <= 14
    assert lost == {}
    assert {row["status"] for row in rows} == {"answered"}
    via = [entry["text"].split(" > ")[1] for entry in entries(summary, "reroute")]
    assert via == ["spare", "middle", "spare"]
    assert 4.5 < entries(summary, "resynchronise")[0]["at_s"] < 9
    assert sum(causes["severed"] for causes in summary["dropped_frames"].values()) > 15
    page = html.unescape((tmp_path / "out/report.html").read_text())
    assert all(entry["text"] in page for entry in summary["timeline"])


@pytest.mark.switches
def test_a_handover_costs_its_interruption_and_keeps_the_stream(tmp_path):
    events = """events=[{at: 1s, handover: ward1, to: road, interruption: 600ms}, {at: 2s, kill: controller},
        {at: 2.5s, handover: ward1, to: town}]"""
    summary, rows = run_ring(
        tmp_path, events, "duration=4s", "cameras.ward.count=1", "cameras.ward.arrivals.every=100ms"
    )
    assert {row["status"] for row in rows} == {"answered"}
    first = next(row for row in rows if float(row["captured_s"]) > 1)
    assert 1.6 < float(first["captured_s"]) + float(first["latency_ms"]) / 1000 < 1.75
    assert max(float(row["latency_ms"]) for row in rows if float(row["captured_s"]) > 2.3) < 130
    assert (tmp_path / "out/logs/region.log").read_text().count("ward1 connected") == 1
    assert len(entries(summary, "path_switch")) == 1


@pytest.mark.switches
def test_floods_and_scans_are_quarantined_for_good_but_bursts_and_traffic_are_not(tmp_path):
    settings = [
        "events=[{at: 0.5s, flood: ward1}, {at: 1s, scan: ward2}, {at: 3s, kill: controller, for: 100ms}]",
        "cameras.burst={cell: road, split: raw, arrivals: {every: 140ms}, compute: {fixed: 10ms}}",
        "traffic.crowd={cell: town, slice: public, to: region, rate: 6Mbit/s}",
        "duration=7s",
        "drain=1s",
    ]
    summary, rows = run_ring(tmp_path, *settings)
    quarantined = {entry["text"]: entry["at_s"] for entry in entries(summary, "confine")}
    assert quarantined.keys() == {"quarantines ward1 for flooding", "quarantines ward2 for scanning"}
    assert quarantined["quarantines ward1 for flooding"] < 2.5
    assert quarantined["quarantines ward2 for scanning"] < 3
    assert entries(summary, "resynchronise")
    late = {(row["camera"], row["status"]) for row in rows if float(row["captured_s"]) > 3}
    assert late == {("ward1", "unanswered"), ("ward2", "unanswered"), ("ward3", "answered"), ("burst1", "answered")}
    assert min(summary["slices"]["public"]["uplink_mbps_over_time"][6:]) > 5  # The flood gets no more PRBs.


@pytest.mark.switches
def test_best_effort_is_moved_off_a_congested_link(tmp_path):
    flood = "traffic.crowd={at: access, slice: public, to: region, rate: 40Mbit/s}"
    summary, _ = run_ring(tmp_path, flood, "cameras={}", "duration=4s")
    (move,) = entries(summary, "rebalance")
    assert move["text"].startswith("moves public to access > spare > core: link near is offered")
    rates = summary["slices"]["public"]["uplink_mbps_over_time"]
    assert (rates[0], rates[-1]) == pytest.approx((20 - 6.056, 40), rel=0.05)


@pytest.mark.switches
def test_a_killed_cloud_answers_everything_once_it_is_back(tmp_path):
    _, rows = run_ring(tmp_path, "events=[{at: 1s, kill: region, for: 1s}]", "duration=3s", "traffic={}")
    assert {row["status"] for row in rows} == {"answered"}
    answered = [float(row["captured_s"]) + float(row["latency_ms"]) / 1000 for row in rows]
    assert not [time for time in answered if 1.05 < time < 2]


@pytest.mark.parametrize("backend", [pytest.param("emulate", marks=pytest.mark.switches), "simulate"])
def test_a_killed_camera_keeps_its_spool_and_takes_what_fell_due_when_it_returns(tmp_path, backend):
    events = "events=[{at: 0.5s, kill: region, for: 1.2s}, {at: 1.5s, kill: ward1, for: 1s}]"
    settings = ["duration=3.5s", "traffic={}", "cameras.ward.count=1", "cameras.ward.arrivals.every=100ms"]
    _, rows = run_ring(tmp_path, events, *settings, flags=["--backend", backend])
    assert [row["status"] for row in rows] == ["answered"] * 35
    for row in rows:
        due = float(row["captured_s"])
        edge = float(row["edge_ms"]) / 1000
        latency = float(row["latency_ms"]) / 1000
        if 0.6 < due < 2.5:
            assert 2.5 < due + latency < 3.5
        if 0.6 < due < 1.4:
            assert edge < 0.1
        if 1.5 < due < 2.5:
            assert due + edge > 2.5


@pytest.mark.parametrize("backend", [pytest.param("emulate", marks=pytest.mark.switches), "simulate"])
def test_a_camera_fails_over_from_a_dead_cloud_and_from_a_silent_one_and_returns(tmp_path, backend):
    settings = [
        "events=[{at: 0.5s, kill: region, for: 0.5s}, {at: 2.5s, blackhole_link: far, for: 3.5s}]",
        "topology.links=[{name: far, between: [access, core], rate: 50Mbit/s, delay: 1ms, bfd: false}]",
        "topology.switches=[access, core]",
        "cells={town: {at: access}}",
        "clouds.near={at: access, compute: {fixed: 30ms, workers: 32}}",
        *("cameras.ward.cloud=[region, near]", "cameras.ward.count=1", "cameras.ward.arrivals.every=100ms"),
        "traffic={}",
    ]
    summary, rows = run_ring(tmp_path, *settings, flags=["--backend", backend])
    assert {row["status"] for row in rows} == {"answered"}
    assert not entries(summary, "confine")
    assert backend == "simulate" or summary["records"] == {"stored": len(rows), "twice": 0, "missing": 0}

    def during(start, end):
        """Return whether the fallback cloud answered, which its compute time shows, and the worst latency."""
        own = [row for row in rows if start < float(row["captured_s"]) < end]
        return {float(row["cloud_ms"]) > 25 for row in own}, max(float(row["latency_ms"]) for row in own)

    assert during(0.5, 1)[0] == {True}
    assert during(0.5, 1)[1] < 300
    assert during(2, 2.4)[0] == during(7, 8)[0] == {False}
    assert 1700 < during(2.5, 3)[1] < 2800
    assert during(5.5, 6)[0] == {True}
    assert during(5.5, 6)[1] < 300
