"""Users' own controllers, policies and schedulers, and packet captures."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, opticnerve, read_capture, run, write

EXAMPLES = ROOT / "examples"
APP = EXAMPLES / "learning_switch.py"


@pytest.mark.switches
def test_a_ryu_app_runs_the_network_and_the_results_say_that_it_marked_nothing(tmp_path):
    done, summary, rows = run(tmp_path, "duration=2s", flags=["--controller-app", APP])
    assert {row["status"] for row in rows} == {"answered"}
    assert summary["unmarked_share"] == 1
    assert summary["slices"]["urgent"]["uplink_mbps"] > 1
    assert summary["provenance"]["controller"]["file"] == APP.name
    for text in (done.stdout, (tmp_path / "out/report.html").read_text()):
        assert "100% of the delivered traffic unmarked" in text


@pytest.mark.switches
def test_a_command_is_told_where_to_listen_and_its_packets_wait_for_it(tmp_path):
    script = f"from opticnerve.controller.ryu.runner import *; serve_app(Path({str(APP)!r}), '{{host}}', {{port}})"
    command = f'test "$OPENFLOW_PORT" = {{port}} && {shlex.join([sys.executable, "-c", script])}'
    settings = ["--set", "controller.delay=50ms", "--set", "slices={other: {}}", "--set", "hosts.server.slice=other"]
    pings = "server ping -c 5 -i 0.7 probe\n"  # of two slices, so they must ask by ARP, through the cell
    done = opticnerve("shell", EXAMPLES / "line.yaml", "--controller-command", command, *settings, input=pings)
    times = [float(time) for time in re.findall(r"time=([\d.]+)", done.stdout)]
    assert times[0] > 600, done.stderr  # six misses or more, each to the controller and back
    assert 30 < min(times) < 40


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        pytest.param(
            "--controller-app",
            "import ryu.app.wsgi",
            "code.py:1: ModuleNotFoundError: No module named 'ryu.app.wsgi'",
            marks=pytest.mark.switches,
        ),
        pytest.param(
            "--controller-app", "x = 1", "code.py: it defines no RyuApp or OSKenApp", marks=pytest.mark.switches
        ),
        pytest.param(
            "--controller-command", "echo no licence", "your controller stopped: no licence", marks=pytest.mark.switches
        ),
        ("--plugin", "\n1 / 0", "code.py:2: ZeroDivisionError"),
        (
            "--plugin",
            "from opticnerve.experiments.plugins import *\nrouting_policy('least-delay')(print)",
            "the name 'least-delay' is already taken",
        ),
    ],
)
def test_broken_code_is_bad_input(tmp_path, flag, text, message):
    value = text if flag == "--controller-command" else write(tmp_path, text, "code.py")
    done = opticnerve("shell", EXAMPLES / "line.yaml", flag, value, input="")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


@pytest.mark.switches
def test_a_policy_is_chosen_by_name_and_its_paths_are_checked(tmp_path):
    choice = ["--plugin", EXAMPLES / "widest_path.py", "--set", "controller.routing=widest"]
    paths = json.loads(opticnerve("check", "metro-ring", *choice, "--json").stdout)["paths"]
    assert paths[0]["switches"] == ["harbour", "park", "stadium", "university", "exchange"]
    output = opticnerve("shell", "metro-ring", *choice, input="probe ping -c 5 -i 0.05 server\n").stdout
    assert 4.8 <= float(re.search(r"mdev = ([\d.]+)", output)[1]) < 5.8
    plugin = "from opticnerve.experiments.plugins import *\nrouting_policy('jump')(lambda graph, a, b, _: [a, b])"
    done = opticnerve(
        "check", "metro-ring", "--plugin", write(tmp_path, plugin, "p.py"), "--set", "controller.routing=jump"
    )
    assert done.returncode == 2
    assert "routing policy 'jump' failed for urgent from harbour to exchange" in done.stderr


@pytest.mark.switches
def test_a_scheduler_is_chosen_by_name_and_decides_who_is_served(tmp_path):
    plugin = (
        "from opticnerve.experiments.plugins import *\ncell_scheduler('crowd')(lambda device: -ord(device.name[0]))"
    )
    flags = ["--plugin", write(tmp_path, plugin, "p.py"), "--plugin", EXAMPLES / "longest_wait.py"]
    settings = ["traffic.crowd={cell: town, slice: urgent, to: region, rate: 30Mbit/s}", "duration=1.5s", "drain=0s"]
    answered = [
        run(tmp_path, *settings, f"cells.town.scheduler={name}", flags=flags)[1]["requests"]["answered"]
        for name in ("crowd", "longest-wait")
    ]
    assert answered[0] <= 1 < 8 <= answered[1]


@pytest.mark.switches
def test_captures_open_in_other_tools_and_carry_the_models_times(tmp_path):
    pings = "probe ping -c 3 -i 0.1 server\n"
    done = opticnerve("shell", EXAMPLES / "line.yaml", "--pcap", input=pings, cwd=tmp_path)
    folder = tmp_path / re.search(r"Captures: (.*)", done.stdout)[1]
    assert {"cell-town.pcap", "link-access-middle.pcap", "wired-server.pcap"} < {path.name for path in folder.iterdir()}
    with (folder / "link-middle-core.pcap").open("rb") as capture:
        listing = subprocess.run(["tcpdump", "-nr", "-"], stdin=capture, capture_output=True, text=True).stdout
    assert re.findall(r"echo (\w+)", listing) == ["request", "reply"] * 3
    first, second = (read_capture(folder / f"link-{name}.pcap")[0][0] for name in ("access-middle", "middle-core"))
    assert second - first == pytest.approx(0.004 + 98 * 8 / 50e6, abs=2e-6)
