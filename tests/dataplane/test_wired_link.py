import heapq
import math
import statistics
from collections import Counter
from itertools import count, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.dataplane.wired_link import WiredLink
from opticnerve.topologies.schema import Medium, Slice

FRAME = bytes(1250)  # 10,000 bits


def channel_of(rate, **medium):
    return WiredLink(Medium.model_validate(medium), rate, "seed")


def slice_of(five_qi=9, **rates):
    return Slice.model_validate({"5qi": five_qi} | {name: f"{rate}Mbit/s" for name, rate in rates.items()})


def carried(channel, offers, seconds=4):
    """Mbit/s that reach each lane's target, when each lane is offered its Mbit/s."""

    def times(lane, rate):
        return takewhile(lambda offer: offer[0] < seconds, ((tick / rate / 100, lane) for tick in count()))

    for now, lane in heapq.merge(*(times(*offer) for offer in offers), key=lambda offer: offer[0]):
        channel.offer([(now, lane, FRAME)])
    frames = Counter(target for _, _, target in channel.arrivals(seconds))
    return [frames[lane.target] / 100 / seconds for lane, _ in offers]


def link(queues, offered, rate=10e6):
    channel = channel_of(rate)
    return carried(channel, [(channel.queue(queue, index), offered[index]) for index, queue in enumerate(queues)])


def test_a_frame_takes_its_serialisation_and_the_delay():
    channel = channel_of(1e6, delay="5ms")
    lane = channel.queue(slice_of(), "far end")
    channel.offer([(1, lane, FRAME)])
    channel.offer([(1, lane, FRAME)])
    assert list(channel.arrivals(1.0149)) == []
    assert [due for due, _, _ in channel.arrivals(2)] == pytest.approx([1.015, 1.025])
    assert channel.next_event() == math.inf


def test_offers_take_their_place_by_time_and_not_by_order():
    channel = channel_of(1e6, delay="5ms")
    lane = channel.queue(slice_of(), None)
    channel.offer([(1.002, lane, b"b" * 1250)])
    assert list(channel.arrivals(1.004)) == []
    channel.offer([(1, lane, b"a" * 1250)])
    assert [(round(due, 6), frame[:1]) for due, frame, _ in channel.arrivals(2)] == [(1.015, b"a"), (1.025, b"b")]


def test_the_buffer_bounds_the_wait():
    channel = channel_of(10e6, buffer="20ms")
    lane = channel.queue(slice_of(), None)
    for _ in range(100):
        channel.offer([(0, lane, FRAME)])
    assert max(due for due, _, _ in channel.arrivals(1)) == pytest.approx(0.02)
    assert channel.overflowed == 80


def test_jitter_and_loss_have_their_size():
    channel = channel_of(1e12, delay="10ms", jitter="2ms", loss="10%")
    lane = channel.queue(slice_of(), None)
    for second in range(5000):
        channel.offer([(second, lane, FRAME)])
    delays = [due % 1 for due, _, _ in channel.arrivals(5000)]
    assert 5000 - len(delays) == channel.lost == pytest.approx(500, rel=0.15)
    assert (min(delays), statistics.mean(delays), max(delays)) == pytest.approx((0.008, 0.01, 0.012), rel=0.01)


@pytest.mark.parametrize(
    ("queues", "offered", "expected"),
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
def test_guarantees_come_first_then_priority_within_limits(queues, offered, expected):
    assert link([slice_of(**spec) for spec in queues], offered) == pytest.approx(expected, abs=0.05)


@given(st.lists(st.tuples(st.sampled_from([5, 70, 9]), st.integers(0, 3), st.integers(1, 9)), min_size=1, max_size=3))
def test_any_admitted_slices_get_their_guarantees_and_waste_nothing(specs):
    queues = [slice_of(five_qi, guaranteed=floor, limit=floor + extra) for five_qi, floor, extra in specs]
    rates = link(queues, [14] * len(queues))
    for rate, (_, floor, extra) in zip(rates, specs, strict=True):
        assert floor * 0.99 <= rate <= (floor + extra) * 1.01
    assert sum(rates) == pytest.approx(min(10, sum(floor + extra for _, floor, extra in specs)), rel=0.02)


@given(st.lists(st.tuples(st.floats(0, 0.003), st.integers(60, 1514), st.booleans()), max_size=80))
def test_frames_keep_their_order_and_how_often_one_looks_changes_nothing(offers):
    def play(eager):
        channel, now, arrived = channel_of(5e6, delay="3ms", jitter="2ms", buffer="5ms"), 0, []
        lanes = [channel.queue(queue, index) for index, queue in enumerate([slice_of(70, limit=2), slice_of()])]
        for number, (gap, size, second) in enumerate(offers):
            now += gap
            channel.offer([(now, lanes[second], bytes([number]) * size)])
            arrived += channel.arrivals(now) if eager else ()
        while (wake := channel.next_event()) < math.inf:
            arrived += channel.arrivals(wake + 1e-9)
        assert len(arrived) + channel.overflowed == len(offers)
        return arrived

    arrived = play(eager=True)
    assert arrived == play(eager=False)
    for lane in (0, 1):
        numbers = [frame[0] for _, frame, target in arrived if target == lane]
        assert numbers == sorted(numbers)


def test_a_cut_loses_what_is_queued_or_on_the_wire_and_all_until_it_is_mended():
    channel = channel_of(1e6, delay="5ms")
    lane = channel.queue(slice_of(), None)
    channel.offer([(at, lane, FRAME) for at in (1, 1, 1, 1.5, 2.5)])
    channel.cut(1.02)
    channel.mend(2)
    assert [due for due, _, _ in channel.arrivals(3)] == pytest.approx([1.015, 2.515])
    assert channel.severed == 3
