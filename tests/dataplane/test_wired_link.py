import heapq
import math
import statistics
from collections import Counter
from itertools import count, takewhile

import pytest
from channels import FRAME, Driver
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.dataplane.wired_link import WiredLink
from opticnerve.topologies.parameters import link_parameters, slice_parameters
from opticnerve.topologies.schema import LinkSpec, Slice


def parameters_of(rate, **impairments):
    return link_parameters(LinkSpec.model_validate({"between": ["a", "b"], "rate": f"{rate:.0f}bit/s"} | impairments))


def link_of(rate, **impairments):
    return Driver(WiredLink(parameters_of(rate, **impairments), "seed"))


def slice_of(five_qi=9, **rates):
    spec = Slice.model_validate({"5qi": five_qi} | {name: f"{rate}Mbit/s" for name, rate in rates.items()})
    return slice_parameters(spec)


def throughputs(slices, offered, seconds=4):
    """Return the Mbit/s that each slice gets of a 10 Mbit/s link, when each is offered its Mbit/s."""
    link = link_of(10e6)
    queues = [link.queue(parameters, index) for index, parameters in enumerate(slices)]

    def offers(queue, rate):
        return takewhile(lambda offer: offer[0] < seconds, ((tick / rate / 100, queue, FRAME) for tick in count()))

    for offer in heapq.merge(*map(offers, queues, offered), key=lambda offer: offer[0]):
        link.offer([offer])
    frames = Counter(target for _, _, target in link.arrivals(seconds))
    return [frames[queue.target] / 100 / seconds for queue in queues]


def test_a_frame_takes_its_serialisation_and_the_delay():
    link = link_of(1e6, delay="5ms")
    queue = link.queue(slice_of())
    link.offer([(1, queue, FRAME)])
    link.offer([(1, queue, FRAME)])
    assert list(link.arrivals(1.0149)) == []
    assert [due for due, _, _ in link.arrivals(2)] == pytest.approx([1.015, 1.025])
    assert link.feed.next_event() == math.inf


def test_offers_take_their_place_by_time_and_not_by_order():
    link = link_of(1e6, delay="5ms")
    queue = link.queue(slice_of())
    link.offer([(1.002, queue, b"b" * 1250)])
    assert list(link.arrivals(1.004)) == []
    link.offer([(1, queue, b"a" * 1250)])
    assert [(round(due, 6), frame[:1]) for due, frame, _ in link.arrivals(2)] == [(1.015, b"a"), (1.025, b"b")]


def test_the_buffer_bounds_the_wait():
    link = link_of(10e6, buffer="20ms")
    queue = link.queue(slice_of())
    for _ in range(100):
        link.offer([(0, queue, FRAME)])
    assert max(due for due, _, _ in link.arrivals(1)) == pytest.approx(0.021)  # The first is on the wire, not queued.
    assert link.channel.overflowed == 79


def test_jitter_and_loss_have_their_size():
    link = link_of(1e12, delay="10ms", jitter="2ms", loss="10%")
    queue = link.queue(slice_of())
    for second in range(5000):
        link.offer([(second, queue, FRAME)])
    delays = [due % 1 for due, _, _ in link.arrivals(5000)]
    assert 5000 - len(delays) == link.channel.lost == pytest.approx(500, rel=0.15)
    assert (min(delays), statistics.mean(delays), max(delays)) == pytest.approx((0.008, 0.01, 0.012), rel=0.01)


@pytest.mark.parametrize(
    ("slices", "offered", "expected"),
    [
        ([{"five_qi": 70}, {}], [20, 20], [10, 0]),
        ([{"five_qi": 70}, {"guaranteed": 3}], [20, 20], [7, 3]),
        ([{"five_qi": 70, "limit": 4}, {}], [20, 20], [4, 6]),
        ([{"five_qi": 70, "guaranteed": 8}, {}], [1, 20], [1, 9]),
        ([{"guaranteed": 4}, {}], [20, 20], [7, 3]),
        ([{"limit": 2}, {"limit": 3}], [20, 20], [2, 3]),
        ([{}, {}, {}], [20, 40, 2], [4, 4, 2]),
    ],
)
def test_guarantees_come_first_then_priority_within_limits(slices, offered, expected):
    assert throughputs([slice_of(**spec) for spec in slices], offered) == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from([5, 70, 9]), st.integers(0, 3), st.integers(1, 9)), min_size=1, max_size=3))
def test_any_admitted_slices_get_their_guarantees_and_waste_nothing(specs):
    slices = [slice_of(five_qi, guaranteed=gfbr, limit=gfbr + extra) for five_qi, gfbr, extra in specs]
    rates = throughputs(slices, [14] * len(slices))
    for rate, (_, gfbr, extra) in zip(rates, specs, strict=True):
        assert gfbr * 0.99 <= rate <= (gfbr + extra) * 1.01
    assert sum(rates) == pytest.approx(min(10, sum(gfbr + extra for _, gfbr, extra in specs)), rel=0.02)


@given(st.lists(st.tuples(st.floats(0, 0.003), st.integers(60, 1514), st.integers(0, 1)), max_size=80))
def test_frames_keep_their_order_and_how_often_one_looks_changes_nothing(offers):
    def play(eager):
        link = link_of(5e6, delay="3ms", jitter="2ms", buffer="5ms")
        queues = [link.queue(slice_of(70, limit=2), 0), link.queue(slice_of(), 1)]
        now = 0
        arrived = []
        for number, (gap, size, index) in enumerate(offers):
            now += gap
            link.offer([(now, queues[index], bytes([number]) * size)])
            if eager:
                arrived += link.arrivals(now)
        arrived += link.drain()
        assert len(arrived) + link.channel.overflowed == len(offers)
        return arrived

    arrived = play(eager=True)
    assert arrived == play(eager=False)
    for queue in (0, 1):
        numbers = [frame[0] for _, frame, target in arrived if target == queue]
        assert numbers == sorted(numbers)


def test_a_failure_loses_what_is_queued_or_on_the_wire_and_all_until_the_link_is_restored():
    link = link_of(1e6, delay="5ms")
    queue = link.queue(slice_of())
    link.offer([(at, queue, FRAME) for at in (1, 1, 1, 1.5, 2.5)])
    link.feed.catch_up(1.02)
    link.channel.fail(1.02)
    link.feed.catch_up(2)
    link.channel.restore()
    assert [due for due, _, _ in link.arrivals(3)] == pytest.approx([1.015, 2.515])
    assert link.channel.severed == 3


def test_a_links_rate_and_delay_change_while_it_runs_and_nothing_is_lost_or_reordered():
    link = link_of(1e6, delay="50ms", buffer="1s")
    queue = link.queue(slice_of())
    link.offer([(0, queue, bytes([number]) * 1250) for number in range(4)])
    link.feed.catch_up(0.015)
    link.channel.configure(parameters_of(1e5, delay="1ms", buffer="1ms"), 0.015)
    arrived = link.drain()
    assert [frame[0] for _, frame, _ in arrived] == [0, 1, 2, 3]
    assert [due for due, _, _ in arrived] == pytest.approx([0.06, 0.07, 0.121, 0.221])


def test_a_slices_limit_and_priority_change_while_it_runs():
    link = link_of(10e6)
    other = link.queue(slice_of(70, limit=8), 0)
    changing = link.queue(slice_of(limit=1), 1)
    link.offer((tick / 2000, queue, FRAME) for tick in range(4000) for queue in (other, changing))
    before = Counter(target for _, _, target in link.arrivals(1))
    link.channel.configure_slice(link.link_slice, slice_of(5, limit=6), 1)
    after = Counter(target for _, _, target in link.arrivals(2))
    assert [before[0], before[1], after[0], after[1]] == pytest.approx([800, 100, 400, 600], abs=4)


def test_it_counts_what_a_slice_sends_waits_and_loses():
    link = link_of(1e6, buffer="30ms")
    queue = link.queue(slice_of())
    link.offer([(0, queue, FRAME)] * 6)
    link.drain()
    counts = link.link_slice
    assert (counts.sent_bytes, counts.overflowed) == (4 * 1250, 2)
    assert (counts.busy_seconds, counts.byte_seconds / counts.sent_bytes) == pytest.approx((0.04, 0.025))
