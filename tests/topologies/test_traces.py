import datetime
import json
import re
from bisect import bisect_right

import openpyxl
import pytest
from channels import Driver
from support import opticnerve, run, write

from opticnerve.dataplane.capacity_trace import Trace
from opticnerve.dataplane.mac_scheduler import MacScheduler
from opticnerve.topologies.formats.trace_files import read_trace
from opticnerve.topologies.parameters import cell_parameters, slice_parameters
from opticnerve.topologies.schema import Cell, Slice

FRAMING = 1514 / 1448
CLIENT = "Connecting to host h, port 5201\n[ ID] Interval           Transfer     Bitrate         Retr  Cwnd\n"
SERVER = "Accepted connection from h, port 1\n[ ID] Interval           Transfer     Bitrate\n"


def iperf_rows(megabytes, stream="5"):
    return "".join(
        f"[{stream:>3}]   {n / 2:.2f}-{n / 2 + 0.5:.2f}   sec  {size:.2f} MBytes  1 Mbits/sec\n"
        for n, size in enumerate(megabytes)
    )


def iperf_json(reverse=0, protocol="TCP"):
    start = {"connecting_to": {}, "test_start": {"protocol": protocol, "reverse": reverse}}
    return json.dumps({"start": start, "intervals": [{"sum": {"seconds": 1, "bytes": size}} for size in (1e6, 2e6)]})


def seconds_of(folder, text, name="trace", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return [bits / 1e6 for bits in Trace.of_steps(read_trace(folder / name).steps).each_second()]


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rate_mbps\n0,1.5\n1,0\n2,8\n",
        "Drive 7\n\nTime (s);Uplink (Mbit/s);Note\r\n10;1,5;x\r\n11;0;\r\n12;8;\r\n;;\r\n",
        "Time;Mbps\n3/4/2026 11:59:59 AM;1,5\n3/4/2026 12:00:00 PM;0\n3/4/2026 12:00:01 PM;8\n",
        "Débit mesuré à Orléans\ntime,mbps\n9:59:59,1.5\n10:00:00,0\n10:00:01,8\n",
        "ms\tkbps\n0\t1500\n1000\t0\n2000\t8000\n",
        'time, rate\n"0s", 1.5Mbit/s\n1s, 0bit/s\n2000ms, 8 Mbps\n',
        "time,dl_mbps,ul_mbps\n2026-01-01 23:59:59,90,1.5\n2026-01-02 00:00:00,9,0\n2026-01-02 00:00:01,9,8",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert seconds_of(tmp_path, text, encoding=encoding) == pytest.approx([1.5, 0, 8])


def test_a_workbook_reads_as_the_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Time", "Uplink (Mbit/s)"])
    for second, rate in enumerate((1.5, 0, 8)):
        book.active.append([datetime.time(9, 0, second), rate])
    book.save(tmp_path / "drive.xlsx")
    assert read_trace(tmp_path / "drive.xlsx").steps == ((1, 1.5e6), (1, 0), (1, 8e6))


def test_a_mahimahi_line_is_one_full_frame_and_the_file_repeats(tmp_path):
    assert seconds_of(tmp_path, "4\n4\n10\n") == pytest.approx([300 * 1514 * 8e-6])
    assert seconds_of(tmp_path, "0\r\n500\r\n2000\r\n\r\n") == pytest.approx([1514 * 8e-6, 2 * 1514 * 8e-6])


def test_an_iperf_senders_bursts_are_no_outage_but_a_receivers_gaps_are(tmp_path):
    rows = iperf_rows([1, 1, 0, 0, 0, 2])
    megabyte = 2**20 * 8e-6 * FRAMING
    total = "[  5]   0.00-3.00   sec  4.00 MBytes  1 Mbits/sec   0   sender\n"
    assert seconds_of(tmp_path, CLIENT + rows + total) == pytest.approx([2 * megabyte, megabyte, megabyte])
    assert seconds_of(tmp_path, SERVER + rows) == pytest.approx([2 * megabyte, 0, 2 * megabyte])
    assert seconds_of(tmp_path, CLIENT + rows + iperf_rows([3, 3], "SUM")) == pytest.approx([6 * megabyte])
    assert seconds_of(tmp_path, iperf_json()) == pytest.approx([8 * FRAMING, 16 * FRAMING])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no uplink capacity"),
        ("0 45.0\n1 44.0\n", "no uplink capacity over time: it has no header row"),
        ("time,downlink_mbps\n0,9\n", "no uplink capacity over time: it is the log of a download"),
        ("Timestamp,CQI,DL_bitrate,UL_bitrate\n0,9,1,1\n", "it is the log of a download"),
        ("46 bytes from h: icmp_seq=1 ttl=51 time=51.7 ms\n", "it is a ping log"),
        (CLIENT.replace("\n", "\nReverse mode, remote host h is sending\n", 1) + iperf_rows([1]), "--reverse"),
        (iperf_json(reverse=1), "--reverse"),
        (iperf_json(protocol="UDP"), "says what it offered"),
        ("{}", "not the log of a finished iperf3 test"),
        ("12\n9\n", "must not decrease"),
        ("time,mbps\n0,0\n", "all of it is zero"),
        ("time,rate\n0,10\n", "row 2, column rate: 10 has no unit"),
        ("time,MB/s\n0,10\n", "may be in bytes"),
        ('time,kbps\n0,"1,234"\n', "row 2, column kbps: expected a number"),
        ("time,mbps\n0,1,5\n", "row 2 has more cells than there are columns"),
        ("time;kbps\n0;1.234\n1;2,5\n", "decimal"),
        ("time,mbps\n0,1\n1,\n", "row 3"),
        ("time,mbps\n0,1\n0,2\n", "row 3, column time: 0 is not later"),
        ("time,mbps\n0,1\n# a comment\n#N/A,2\n", "row 4"),
        ("time,mbps\n0,-1\n", "row 2"),
        ("time,mbps\n46085.50001,1\n46085.50002,2\n", "a spreadsheet's count of days"),
        ("timestamp,mbps\n1772625601000,1\n1772625602000,2\n", "call it time_ms"),
        ("time,mbps\n3/4/26 23:59:59,1\n4/4/26 00:00:01,2\n", "not on the first row's day"),
        ("time,cqi\n0,16\n", "row 2, column cqi: a CQI is a whole number from 0 to 15"),
    ],
)
def test_what_is_no_uplink_capacity_is_refused_with_the_reason(tmp_path, text, reason):
    with pytest.raises(ValueError, match=re.escape(reason)):
        read_trace(write(tmp_path, text, "trace"))


def replay(path, seconds):
    """Return the times at which a saturating UE's frames arrive, less the cell's delay."""
    mac = MacScheduler(cell_parameters(Cell.model_validate({"at": "gnb", "trace": path}), "U"), "seed")
    mac.trace_start = 1
    driver = Driver(mac)
    inlet = driver.bearer(mac.add_slice(slice_parameters(Slice())), 12)
    queue = inlet.bearer.queue
    times = []
    for tick in range(190, 200 * (seconds + 1) + 2):
        driver.offer([(tick / 200, inlet, bytes(1514))] * int((queue.capacity - queue.backlog) // 1514))
        times += [due - 1.005 for due, _, _ in driver.arrivals((tick + 1.1) / 200)]
    return times


def test_a_cqi_table_sets_the_modulation(tmp_path):
    times = replay(write(tmp_path, "time,cqi\n0,12\n5,0\n10,4\n", "cqi.csv"), 15)
    rates = [(bisect_right(times, end) - bisect_right(times, end - 5)) * 1514 * 8e-6 / 5 for end in (5, 10, 15)]
    assert rates == pytest.approx([18.01, 0, 4.79], rel=0.02, abs=0.02)


@pytest.mark.slow
def test_of_the_published_files_only_uplink_traces_load_and_they_replay_truly(data):
    loaded = []
    for path in sorted(path for path in (data / "network/traces").rglob("*") if path.is_file()):
        if path.suffix == ".up" or path.name.startswith("uplink_"):
            loaded.append(read_trace(path))
        else:
            with pytest.raises(ValueError, match="holds no uplink capacity"):
                read_trace(path)
    assert len(loaded) == 17
    for file in loaded:
        if file.path.suffix == ".up":
            opportunities = [int(line) / 1000 for line in file.path.read_text().split()]
            times = replay(file.path, 30)
            for end in range(6, 31):
                got, due = (
                    bisect_right(series, end) - bisect_right(series, end - 5) for series in (times, opportunities)
                )
                assert got == pytest.approx(due, rel=0.03, abs=3), (file.path.name, end)
        elif total := re.search(r"([\d.]+) Mbits/sec +\d+ +sender", file.path.read_text()):
            assert Trace.of_steps(file.steps).mean / FRAMING == pytest.approx(float(total[1]) * 1e6, rel=0.01)


@pytest.mark.switches
def test_real_packets_follow_a_trace_from_the_start_of_the_run(tmp_path):
    write(tmp_path, "time_s,rate_mbps\n0,12\n1,3\n2,0\n3,20\n", "drive.csv")
    flood = "traffic.crowd={cell: town, slice: urgent, to: region, rate: 30Mbit/s}"
    done, summary, _ = run(tmp_path, "cells.town.trace=drive.csv", "cameras={}", flood, "duration=5s", cwd=tmp_path)
    assert summary["slices"]["urgent"]["uplink_mbps_over_time"][1::2] == pytest.approx([12, 3, 0, 20, 12], rel=0.03)
    assert "guarantees of 4Mbit/s hold only as far as the trace allows, which it does not in 2 of its 4" in done.stdout
    assert "hold only as far" in opticnerve("check", tmp_path / "out/scenario.yaml").stdout
