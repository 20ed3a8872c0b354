"""`opticnerve controller` against real Open vSwitch: changed limits, and a switch that falls silent."""

import subprocess

import pytest
from nodes import Site
from support import COMMAND, write

from opticnerve.topologies.emulation.sandbox import launcher, search_path

pytestmark = pytest.mark.switches

# Each switch has its own daemons, so that one can be frozen. Dummy ports need no interfaces.
PRELUDE = """
set -e
ip link set lo up
on() { OVS_RUNDIR=$PWD/$1 OVS_DBDIR=$PWD/$1 OVS_LOGDIR=$PWD/$1 "${@:2}"; }
ofctl() { on $1 ovs-ofctl -O OpenFlow13 $2 br0 "${@:3}"; }
await() { until grep -q "$1" controller.log; do kill -0 $controller; sleep 0.05; done; }
start_controller() {
  : > controller.log
  $COMMAND controller scenario.yaml --identity pki/controller "$@" >> controller.log 2>&1 & controller=$!
  await listening
  for name in $switches; do on $name ovs-vsctl set-controller br0 ssl:127.0.0.1:6653; done
  switches=  # setting a first controller empties a switch, so later ones wait for it to call
  await "has its rules"
}
stop_controller() { kill $controller; wait $controller; }
start_switch() {
  switches="$switches $1"
  mkdir $1
  on $1 ovsdb-tool create
  on $1 ovsdb-server --remote=punix:db.sock --detach --pidfile
  on $1 ovs-vswitchd --enable-dummy=override --disable-system --detach --pidfile
  on $1 ovs-vsctl set-ssl $PWD/pki/$1/{key,certificate,authority}.pem -- add-br br0 -- set bridge br0 \
    fail_mode=secure protocols=OpenFlow13 other-config:datapath-id=$2 other-config:disable-in-band=true
  for port in 1 2 3 4; do
    on $1 ovs-vsctl add-port br0 p$port -- set interface p$port type=dummy ofport_request=$port
  done
}
"""


def run_on_switches(folder, scenario, names, script):
    site = Site(folder)
    site.identity("controller", "controller")
    write(folder, scenario)
    lines = [f"PATH={search_path()}", f"COMMAND={COMMAND}", PRELUDE]
    for number, name in enumerate(names, 1):
        site.identity(name, "switch")
        lines.append(f"start_switch {name} {number:016x}")
    command = [*launcher(), "bash", "-c", "\n".join([*lines, script])]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr + (folder / "controller.log").read_text()


LIMITED = """
version: 1
duration: 1s
topology: {switches: [only]}
slices: {guests: {limit: 5Mbit/s}}
hosts: {a: {at: only, slice: guests}, b: {at: only, slice: guests}}
"""


def test_meters_follow_a_changed_limit_and_go_with_it(tmp_path):
    script = """
    start_controller
    ofctl only dump-meters > first
    stop_controller
    start_controller --set slices.guests.limit=2Mbit/s
    ofctl only dump-meters > second
    stop_controller
    start_controller --set slicing=false
    for _ in $(seq 100); do ofctl only dump-meters > third; grep -q rate= third || break; sleep 0.1; done
    ofctl only dump-flows > flows
    stop_controller
    """
    run_on_switches(tmp_path, LIMITED, ["only"], script)
    assert (tmp_path / "first").read_text().count("rate=5000 ") == 2
    assert (tmp_path / "second").read_text().count("rate=2000 ") == 2
    assert "rate=" not in (tmp_path / "third").read_text()
    assert (tmp_path / "flows").read_text().count("nw_src") == 2


# West reaches east, near and far by its ports 1, 2 and 3, and host a is at its port 4.
THREE_WAYS = """
version: 1
duration: 1s
topology:
  switches: [west, east, near, far]
  links:
    - {between: [west, east], rate: 1Gbit/s, delay: 1ms}
    - {between: [west, near], rate: 1Gbit/s, delay: 2ms}
    - {between: [near, east], rate: 1Gbit/s, delay: 2ms}
    - {between: [west, far], rate: 1Gbit/s, delay: 5ms}
    - {between: [far, east], rate: 1Gbit/s, delay: 5ms}
hosts: {a: {at: west}, b: {at: east}}
"""


def test_a_silent_switch_is_dropped_in_seconds_and_routed_round_until_it_returns(tmp_path):
    script = """
    start_controller
    kill -STOP $(cat near/ovs-vswitchd.pid)
    on west ovs-appctl netdev-dummy/set-admin-state p1 down
    SECONDS=0
    await "by west > far > east"
    echo $SECONDS > seconds
    trace() { on west ovs-appctl ofproto/trace br0 in_port=4,ip,nw_src=10.0.0.1,nw_dst=10.0.0.2; }
    until trace | grep -q "output:3"; do sleep 0.05; done
    kill -CONT $(cat near/ovs-vswitchd.pid)
    await resynchronises
    until trace | grep -q "output:2"; do sleep 0.05; done
    stop_controller
    """
    run_on_switches(tmp_path, THREE_WAYS, ["west", "east", "near", "far"], script)
    assert int((tmp_path / "seconds").read_text()) < 9  # without echoes, one unanswered request alone takes 10 s
    log = (tmp_path / "controller.log").read_text()
    assert log.count("disconnected") == 1  # the idle switches stay, as they answer echoes


BEHIND_A_HUB = """
version: 1
duration: 1s
topology:
  switches: [west, hub, fork, east]
  links:
    - {between: [west, hub], rate: 1Gbit/s, delay: 1ms}
    - {between: [hub, fork], rate: 1Gbit/s, delay: 1ms}
    - {name: main, between: [fork, east], rate: 1Gbit/s, delay: 1ms}
    - {name: spare, between: [fork, east], rate: 1Gbit/s, delay: 5ms}
hosts: {a: {at: west}, b: {at: east}}
"""


def test_traffic_is_not_steered_onto_labels_that_a_disconnected_switch_lacks(tmp_path):
    script = """
    start_controller
    labels() { ofctl $1 dump-flows table=$2 | grep -oE '(set_field:|dl_dst=)[0-9a-f:]{17}' | sort; }
    { labels west 1; labels fork 2; } > before
    kill -STOP $(cat hub/ovs-vswitchd.pid)
    await "disconnected"
    on fork ovs-appctl netdev-dummy/set-admin-state p2 down
    await "link main is down"
    sleep 3.5  # past the time when old rules are removed
    { labels west 1; labels fork 2; } > during
    labels west 1 > held
    kill -CONT $(cat hub/ovs-vswitchd.pid)
    while labels west 1 | cmp -s held -; do sleep 0.05; done
    stop_controller
    """
    run_on_switches(tmp_path, BEHIND_A_HUB, ["west", "hub", "fork", "east"], script)
    before, during, held = (set((tmp_path / name).read_text().split()) for name in ("before", "during", "held"))
    assert held and held < before < during
