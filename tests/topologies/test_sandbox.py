"""Runs leave nothing behind, stay out of each other's way, and say when the host let them down."""

import os
import re
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import COMMAND, ROOT, opticnerve, read_results, run, write

from opticnerve.topologies.emulation import host_check as host
from opticnerve.topologies.emulation.linux import is_privileged


def descendants(pid):
    """Return each process below this one, with its command line."""
    found = {}
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            found |= {int(child): Path(f"/proc/{child}/cmdline").read_text()} | descendants(child)
    return found


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def start(folder, *arguments):
    """Start a run, and return it and its processes once its control plane, engine, cloud and cameras are up."""
    command = [COMMAND, "run", write(folder), *arguments]
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder)}, "text": True, "start_new_session": True}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    wait_for(lambda: sum("_serve" in line for line in descendants(process.pid).values()) >= 9)
    return process, descendants(process.pid)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
@pytest.mark.switches
def test_ending_a_run_leaves_no_process_or_interface(tmp_path, how):
    interfaces = socket.if_nameindex()
    process, inside = start(tmp_path, "--set", "duration=100s")
    assert sum(line.startswith("ovs-vswitchd") for line in inside.values()) == 2
    assert socket.if_nameindex() == interfaces
    if how == signal.SIGINT:
        os.killpg(process.pid, how)  # A terminal signals the whole group.
    else:
        os.kill(process.pid, how)
    _, errors = process.communicate(timeout=60)
    if how == signal.SIGKILL:
        wait_for(lambda: not any(map(alive, inside)))
    else:
        assert (process.returncode, errors) == (130, "opticnerve: interrupted\n")
        assert not any(map(alive, inside))
    assert socket.if_nameindex() == interfaces
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["scenario.yaml"]


@pytest.mark.switches
def test_runs_go_side_by_side(tmp_path):
    def is_up(process):
        """Return whether the run has both of its switches, and its cloud and cameras."""
        commands = descendants(process.pid).values()
        switches = sum(command.startswith("ovs-vswitchd") for command in commands)
        return switches == 2 and sum("_serve" in command for command in commands) >= 9

    command = [COMMAND, "run", write(tmp_path), "--set", "duration=6s"]
    processes = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(2)]
    both_up_at = []
    deadline = time.monotonic() + 120
    while any(process.poll() is None for process in processes):
        assert time.monotonic() < deadline
        if all(map(is_up, processes)):
            both_up_at.append(time.monotonic())
        time.sleep(0.1)
    assert both_up_at, "the runs were never up at the same time"
    assert both_up_at[-1] - both_up_at[0] > 3
    assert [read_results(folder)[0]["requests"]["answered"] for folder in (tmp_path / "results").iterdir()] == [48, 48]


@pytest.mark.parametrize("component", ["engine", "switch"])
@pytest.mark.switches
def test_a_run_that_fell_behind_gives_no_verdict(tmp_path, component):
    settings = ["--set", "duration=6s", "--set", "budgets=[{slice: urgent, latency: {p50: 1ms}}]"]
    process, inside = start(tmp_path, "--out", "out", *settings)

    def is_stalled(pid):
        if component == "switch":
            return inside[pid].startswith("ovs-vswitchd")
        return "_serve" in inside[pid] and "engine.log" in str(Path(f"/proc/{pid}/fd/1").readlink())

    stalled = next(filter(is_stalled, inside))
    time.sleep(3)
    os.kill(stalled, signal.SIGSTOP)
    time.sleep(0.6)
    os.kill(stalled, signal.SIGCONT)
    output, _ = process.communicate(timeout=60)
    summary, _ = read_results(tmp_path / "out")
    assert (process.returncode, summary["verdict"], summary["fidelity"]["trustworthy"]) == (3, "inconclusive", False)
    assert summary["fidelity"]["lateness_ms"]["max"] > 300
    assert "Untrustworthy" in output
    assert "Do not use these numbers" in (tmp_path / "out/report.html").read_text()


@pytest.mark.switches
def test_a_node_that_dies_ends_the_run_with_its_name(tmp_path):
    process, inside = start(tmp_path, "--set", "duration=100s")
    logs = {Path(f"/proc/{pid}/fd/1").readlink().name: pid for pid, line in inside.items() if "_serve" in line}
    os.kill(logs["region.log"], signal.SIGKILL)
    _, errors = process.communicate(timeout=90)
    assert process.returncode == 3
    assert errors.startswith("opticnerve: region stopped")


@pytest.mark.switches
def test_it_runs_without_privileges(tmp_path):
    # Root with no powers stands in for a user, who may not be able to read this checkout. Only root needs setfcap.
    prefix = ["setpriv", "--bounding-set=-all,+setfcap", "--inh-caps=-all"] if is_privileged() else []
    _, summary, _ = run(tmp_path, prefix=prefix)
    assert summary["requests"]["answered"] == 24


def test_doctor_passes_here_and_names_the_fix_elsewhere(monkeypatch):
    assert opticnerve("doctor").returncode == 0
    monkeypatch.setattr(host, "search_path", lambda: "/nowhere")
    with pytest.raises(host.HostError, match="sudo apt-get install openvswitch-switch"):
        host.require_host()


def test_doctors_advice_for_containers_grants_what_run_scenario_does(monkeypatch):
    monkeypatch.setattr(host, "_failure_in_sandbox", lambda *_: "Operation not permitted")
    fixes = {finding.subject: finding.fix for finding in host.examine_host()}
    script = (ROOT / "deploy/run-scenario").read_text()
    for subject in ("/dev/net/tun", "namespaces"):
        advised = re.findall(r"--cap-add (\S+)", fixes[subject])
        assert all(re.fullmatch(r"[A-Z_]+", capability) for capability in advised)  # Docker refuses a list.
        assert "SYS_PTRACE" in advised
        assert sorted(advised) == sorted(re.findall(r"--cap-add (\S+)", script))
        assert "--device /dev/net/tun" in fixes[subject]
