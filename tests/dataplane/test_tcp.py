"""The twin's TCP, held to what Linux's source and the RFCs say. benchmarks/tcp.py holds it to a running kernel."""

import math
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.dataplane.constants import MSS
from opticnerve.dataplane.counting import Deliveries, FlowCounter
from opticnerve.dataplane.event_queue import EventQueue
from opticnerve.dataplane.parameters import LinkParameters, SliceParameters
from opticnerve.dataplane.simulation.forwarding import Device, Flow, Forwarder, Hop, LinkPort, Route
from opticnerve.dataplane.simulation.host import HostDelays
from opticnerve.dataplane.tcp import bbr, congestion
from opticnerve.dataplane.tcp.rtt import timer_expiry
from opticnerve.dataplane.tcp.socket import Socket, TcpSettings
from opticnerve.dataplane.wired_link import WiredLink

RTT = 0.04
ENDLESS = 2**50


class Path:
    """A client and a server at the ends of one link, which have just exchanged their first segments."""

    def __init__(self, algorithm="cubic", pacing=math.inf, **link):
        self.link = {"rate": 1e9, "delay": RTT / 2, "jitter": 0.0, "loss": 0.0, "buffer": 1.0} | link
        self.events = EventQueue()
        self.now = 0.0
        self.arrived = []
        forwarder = Forwarder(self.events, Deliveries(math.inf, 1), HostDelays(random.random))
        self.ports = [LinkPort(forwarder, WiredLink(LinkParameters(**self.link), seed)) for seed in "ab"]
        devices = [Device("client", 0), Device("server", 1)]
        flows = []
        for near, port in enumerate(self.ports):
            plain = port.link.add_slice(SliceParameters(priority=0, gfbr=0.0, mfbr=math.inf, configured_grant=False))
            forwarder.routes["", near, 1 - near] = Route(Hop(port, plain, None, None))
            flows.append(Flow(forwarder, devices[near], devices[1 - near], "", FlowCounter([])))
        settings = TcpSettings(self.events, algorithm, random.Random(0).random)
        self.client = Socket(settings, flows[0], lambda *_: None, self.arrived.append, pacing)
        self.server = Socket(settings, flows[1], self._at_server, self.arrived.append, math.inf)
        self.client.pair_with(self.server)
        self.server.pair_with(self.client)
        flows[0].sink = self.server
        flows[1].sink = self.client
        self.control = self.client.sender.control
        self.write(8, "SYN")
        self.wait(0.15)

    def _at_server(self, token, now):
        if token == "SYN":
            self.server.write(8, None, now)
        else:
            self.arrived.append((token, now))

    def write(self, size, token=None):
        self.client.write(size, token, self.now)

    def wait(self, seconds):
        self.now += seconds
        self.events.run(self.now)

    def change(self, **link):
        self.ports[0].link.configure(LinkParameters(**self.link | link), self.now)

    def send_segments(self, count, lose=()):
        """Write full segments one by one, and return the time of the last."""
        for number in range(count):
            self.wait(0.0001)
            self.change(loss=float(number in lose))
            self.write(MSS, number)
            self.change()
        return self.now

    def mbps(self, seconds):
        before = self.server.receiver.received
        self.wait(seconds)
        return (self.server.receiver.received - before) * 1514 / MSS * 8e-6 / seconds


def test_slow_start_doubles_the_window_from_ten_segments():
    path = Path()
    path.write(ENDLESS)
    path.wait(RTT / 2)
    windows = []
    for _ in range(4):
        windows.append(path.control.board.packets_out())
        path.wait(RTT)
    assert windows == [10, 20, 40, 80]


@pytest.mark.parametrize(("rtos", "share"), [(0.8, 1), (1.5, 1 / 2), (2.5, 1 / 4), (20, 0)])
def test_an_idle_connection_halves_its_window_for_each_rto(rtos, share):
    path = Path()
    path.write(150 * MSS)
    path.wait(4.5 * RTT)
    before = path.control.cwnd
    path.wait(path.control.last_sent_at + rtos * path.control.rtt.rto - path.now)
    path.write(MSS)
    assert before > 100
    assert path.control.cwnd == max(int(before * share), 10)


def test_hystart_ends_slow_start_before_a_deep_buffer_is_full():
    path = Path(rate=10e6, buffer=2.0)
    path.write(ENDLESS)
    path.wait(1)
    bandwidth_delay = 10e6 * RTT / 8 / 1514
    assert 16 <= path.control.ssthresh < 3 * bandwidth_delay
    assert path.client.sender.retransmissions == 0


def test_three_sacks_bring_a_fast_retransmission_and_a_window_of_seven_tenths():
    path = Path()
    sent_at = path.send_segments(10, lose={0})
    path.wait(1)
    assert path.arrived[0][1] - sent_at == pytest.approx(1.5 * RTT, abs=0.002)
    assert (path.client.sender.retransmissions, path.control.ssthresh, path.control.cwnd) == (1, 7, 7)


def test_rack_waits_a_quarter_of_an_rtt_when_too_few_segments_follow_a_loss():
    path = Path()
    sent_at = path.send_segments(2, lose={0})
    path.wait(1)
    assert 1.75 * RTT < path.arrived[0][1] - sent_at < 1.75 * RTT + 0.011  # The kernel's timer adds up to 10 ms.


def test_a_tail_loss_is_probed_long_before_the_rto():
    path = Path()
    sent_at = path.send_segments(6, lose={4, 5})
    path.wait(1)
    # The last ACK takes a round trip, the probe waits two, and it takes two more to repair the other loss.
    assert 4.5 * RTT < path.arrived[-1][1] - sent_at < 5.5 * RTT < path.control.rtt.rto
    assert (path.client.sender.retransmissions, path.control.state) == (2, congestion.OPEN)


def test_proportional_rate_reduction_sends_seven_segments_for_ten_delivered():
    path = Path(rate=50e6, buffer=RTT)
    path.write(ENDLESS)
    path.wait(5)
    while path.control.state != congestion.RECOVERY:
        path.wait(0.0005)
    board = path.control.board
    sent, delivered = board.snd_nxt, board.delivered
    path.wait(RTT)
    assert (board.snd_nxt - sent) / (board.delivered - delivered) == pytest.approx(0.7, abs=0.03)


def test_timeouts_back_off_and_leave_a_window_of_one():
    path = Path()
    path.change(loss=1.0)
    path.write(10 * MSS, "all")
    times = []
    while path.now < 10:
        before = path.client.sender.retransmissions
        path.wait(0.001)
        if path.client.sender.retransmissions > before:
            times.append(path.now)
    _, *timeouts = times  # The first is a tail loss probe.
    gaps = [later - earlier for earlier, later in pairwise(timeouts)]
    assert gaps == pytest.approx([0.48, 0.96, 1.92, 3.84], rel=0.13)
    assert (path.control.cwnd, path.control.state) == (1, congestion.LOSS)
    path.change()
    path.wait(10)
    assert [token for token, _ in path.arrived] == ["all"]


def test_a_timeout_that_was_only_a_delay_is_undone():
    path = Path()
    path.change(delay=0.6)
    path.write(10 * MSS)
    path.change()
    path.wait(0.55)
    assert path.control.state == congestion.LOSS
    path.wait(0.5)
    assert path.control.cwnd >= 10
    assert path.control.ssthresh == congestion.INFINITE_SSTHRESH


def test_every_second_segment_is_acknowledged_and_a_lone_one_after_40_ms():
    path = Path()
    acks_before = path.ports[1].tx_bytes
    path.write(9 * MSS)
    path.wait(RTT + 0.015)
    assert ((path.ports[1].tx_bytes - acks_before) / 66, path.control.board.packets_out()) == (4, 1)
    path.wait(0.02)
    assert path.control.board.packets_out() == 1
    path.wait(0.015)
    assert path.control.board.packets_out() == 0


def test_cubic_regains_its_window_at_the_time_that_rfc_9438_gives():
    path = Path(rate=100e6, delay=0.05, buffer=0.1)
    path.write(ENDLESS)
    path.wait(10)
    while path.control.state != congestion.RECOVERY:
        w_max = path.control.cwnd
        path.wait(0.01)
    while path.control.state != congestion.OPEN:
        path.wait(0.01)
    k = (w_max * 0.3 / 0.4) ** (1 / 3)
    path.wait(k / 2)
    assert path.control.cwnd == pytest.approx(w_max - 0.4 * (k / 2) ** 3, rel=0.01)


@pytest.mark.parametrize("algorithm", ["cubic", "bbr"])
def test_the_pacing_rate_is_a_limit(algorithm):
    path = Path(algorithm, pacing=1e6 / 8 * MSS / 1514)
    path.write(ENDLESS)
    path.wait(1)
    assert path.mbps(8) == pytest.approx(1, rel=0.01)


def test_bbr_fills_a_link_with_a_short_queue_and_probes_the_rtt_every_ten_seconds():
    path = Path("bbr", rate=20e6)
    path.write(ENDLESS)
    path.wait(2)
    assert path.mbps(7) == pytest.approx(20, rel=0.02)
    assert path.control.rtt.srtt < 1.3 * RTT
    probing = 0
    for _ in range(200):
        path.wait(0.01)
        probing += 0.01 * (path.control.mode == bbr.PROBE_RTT and path.control.cwnd == 4)
    assert 0.2 <= probing < 0.3


def test_random_loss_slows_cubic_as_mathis_says_and_bbr_hardly():
    rates = {}
    for algorithm in ("cubic", "bbr"):
        path = Path(algorithm, rate=50e6, buffer=0.05)
        path.change(loss=0.01)
        path.write(ENDLESS)
        rates[algorithm] = path.mbps(60)
    assert rates["cubic"] == pytest.approx(1.22 / 0.01**0.5 * 1514 * 8e-6 / RTT, rel=0.15)
    assert rates["bbr"] > 42


def test_kernel_timers_are_rounded_up_to_the_wheel():
    assert [timer_expiry(0.001, timeout) for timeout in (0.04, 0.24, 0.3, 3)] == pytest.approx(
        [0.044, 0.244, 0.32, 3.072]
    )


def test_a_closed_socket_resets_its_peer():
    path = Path()
    path.server.close()
    path.write(MSS, "lost")
    path.wait(1)
    assert path.arrived == [pytest.approx(0.15 + RTT, abs=0.001)]
    assert not path.client.is_open


@given(
    st.sampled_from(["cubic", "bbr"]),
    st.sampled_from([0.0, 0.02, 0.2]),
    st.sampled_from([0.0001, 0.02, 1.0]),
    st.lists(st.tuples(st.integers(1, 300_000), st.floats(0, 0.5), st.floats(0.001, 0.4)), min_size=1, max_size=6),
)
def test_every_message_arrives_once_and_in_order_and_the_scoreboard_empties(algorithm, loss, buffer, messages):
    path = Path(algorithm, rate=5e6, loss=loss, buffer=buffer)
    for number, (size, pause, delay) in enumerate(messages):
        path.change(delay=delay)
        path.write(size, number)
        path.wait(pause)
    path.wait(100_000)
    board = path.control.board
    assert [token for token, _ in path.arrived] == list(range(len(messages)))
    assert (board.packets_out(), board.sacked_out, board.lost_out, board.retrans_out) == (0, 0, 0, 0)
