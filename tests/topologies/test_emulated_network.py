"""Real switches under the real controller, measured through `opticnerve shell`."""

import json
import re
from functools import partial

import inside
import pytest
from retries import until_trustworthy
from support import ROOT, opticnerve, with_settings, write

from opticnerve.experiments.scenario.loader import load
from opticnerve.topologies.emulation.sandbox import in_sandbox

pytestmark = pytest.mark.switches

RING = """\
version: 1
duration: 1s
topology:
  switches: [left, middle, right]
  links:
    - {name: first, between: [left, middle], rate: 10Mbit/s, delay: 3ms}
    - {between: [middle, right], rate: 100Mbit/s, delay: 7ms}
    - {between: [left, right], rate: 100Mbit/s, delay: 25ms}
controller: {rebalance: false}
cells:
  town: {at: right, delay: 2ms}
slices: {red: {}, blue: {limit: 3Mbit/s}}
hosts:
  a: {at: left, slice: red}
  b: {at: right, slice: red}
  phone: {cell: town, cqi: 7, slice: red}
  x: {cell: town, slice: red}
  other-a: {at: left, slice: blue}
  other-b: {at: right, slice: blue}
"""


def shell(folder, commands, *settings):
    def attempt():
        done = opticnerve("shell", write(folder, RING), *with_settings(settings), input=commands, cwd=folder)
        return done, done.stderr.partition("untrustworthy")[2]

    done = until_trustworthy(attempt)
    assert done.returncode == 0, done.stderr
    return done.stdout


def min_round_trips(output):
    return [float(time) for time in re.findall(r"mdev = ([\d.]+)", output)]


def received(output):
    return [int(count) for count in re.findall(r"(\d+) received", output)]


def test_round_trips_take_the_least_delay_path(tmp_path):
    pings = "".join(
        f"{source} ping -c 20 -i 0.05 {target}\n" for source, target in ["ab", ("phone", "b"), ("x", "phone")]
    )
    wired, one_cell, both = min_round_trips(shell(tmp_path, pings))
    assert 20.12 <= wired <= 21.17
    # A cell adds its delay each way, a scheduling request, a slot each way, and up to a TDD period of waiting.
    assert 9 <= one_cell <= 9 + 2.5 + 1
    assert 18 <= both <= 18 + 5 + 1


@pytest.mark.parametrize(
    ("client", "server", "rate"), [("a", "b", 10), ("other-a", "other-b", 3), ("phone", "b", 9.839 * 0.9)]
)
def test_a_link_a_limit_and_a_cell_each_give_their_rate(tmp_path, client, server, rate):
    flood = f"{client} iperf3 -c {server} -u -l 1472 -b {rate * 1.5}M -t 5 --json --get-server-output > result"
    shell(tmp_path, f"{server} iperf3 -s --json > /dev/null &\n{flood}\n")
    seconds = [row["sum"] for row in json.loads((tmp_path / "result").read_text())["server_output_json"]["intervals"]]
    payload = sum(row["bytes"] for row in seconds[1:5]) / sum(row["seconds"] for row in seconds[1:5])
    assert payload * 8e-6 * 1514 / 1472 == pytest.approx(rate, rel=0.025)


@pytest.mark.parametrize("tcp", ["cubic", "bbr"])
def test_tcp_uses_the_scenarios_congestion_control(tmp_path, tcp):
    output = shell(tmp_path, "b iperf3 -s > /dev/null &\na iperf3 -c b -t 1 -V\n", f"tcp={tcp}")
    assert re.findall(r"_tcp_congestion (\w+)", output) == [tcp, tcp]


def test_loss_drops_that_share_each_way(tmp_path):
    (count,) = received(shell(tmp_path, "a ping -q -c 400 -i 0.005 -W 1 b\n", "topology.links.first.loss=20%"))
    assert count == pytest.approx(400 * 0.8**2, abs=35)


def test_slices_are_isolated_and_a_device_cannot_choose_its_dscp_or_address(tmp_path):
    commands = """
        other-a ip neighbour add 10.0.0.2 lladdr 02:00:0a:00:00:02 dev other-a-eth0
        other-a ping -c 2 -i 0.2 -W 0.5 b
        x ip address add 10.0.0.3/32 dev x-eth0
        x ping -c 2 -i 0.2 -W 0.5 -I 10.0.0.3 b
        b grep Icmp: /proc/net/snmp
        other-b iperf3 -s > /dev/null &
        other-a iperf3 -c other-b --dscp 1 -u -b 9M -t 2 --json --get-server-output > result
    """
    output = shell(tmp_path, commands)
    assert received(output) == [0, 0]
    assert re.search(r"Icmp: (\d+)", output)[1] == "0"  # nothing even arrived
    assert json.loads((tmp_path / "result").read_text())["end"]["sum_received"]["bits_per_second"] < 3.2e6


def test_nothing_passes_without_the_controller(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    scenario = load("rural-clinic", ["traffic={}", "hosts.probe={at: core, slice: public}"])
    assert received(in_sandbox(partial(inside.ping_without_a_controller, scenario))) == [0]


def test_mininets_own_commands_work(tmp_path):
    commands = """
        iperf a b
        net
        dpctl dump-flows
        flows left
        link left middle down
        a ping -c 3 -i 0.1 b
        link left right down
        a ping -c 1 -W 0.3 b
        timeline
    """
    output = shell(tmp_path, commands)
    assert 8 < float(re.search(r"([\d.]+) Mbits/sec", output)[1]) < 10
    assert "a a-eth0:left-eth3" in output
    assert "set_field:1->ip_dscp" in output
    assert "type=ff" in output
    assert "type=drop rate=3000" in output
    assert received(output) == [3, 0]
    assert min_round_trips(output) == pytest.approx([50.5], abs=0.5)
    assert "the controller has no path for red from left to right" in output


def test_the_receive_window_never_limits_tcp_on_a_long_path(tmp_path):
    commands = "b iperf3 -s &\na sleep 0.3; iperf3 -c b --cport 4000 -t 3 &\na sleep 2.6; ss -tinH sport = 4000\n"
    far = ["topology.links.first.rate=100Mbit/s", "topology.links.first.delay=70ms", "topology.links.2.delay=90ms"]
    output = shell(tmp_path, commands, *far)
    assert "ssthresh" in output
    assert "rwnd_limited" not in output
