from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.dataplane.counting import Deliveries, FlowCounter
from opticnerve.dataplane.event_queue import Alarm, EventQueue
from opticnerve.dataplane.traffic import MAX_BURST, ConstantRate

TIMES = st.floats(0, 10)


@given(st.lists(st.tuples(TIMES, TIMES, st.booleans()), max_size=60))
def test_alarms_ring_in_order_at_their_last_deadline_unless_they_are_cleared(plans):
    events = EventQueue()
    rung = []
    for first, second, is_cleared in plans:
        alarm = Alarm(events, rung.append)
        alarm.set(first)
        alarm.set(second)
        if is_cleared:
            alarm.clear()
    events.run(5)
    assert all(time <= 5 for time in rung)
    events.run(10)
    assert rung == sorted(second for _, second, is_cleared in plans if not is_cleared)


@given(st.sampled_from([1e4, 1e6, 72.7e6, 1e9]), st.integers(1, 30))
def test_udp_keeps_its_rate_and_its_devices_send_alike(rate, devices):
    schedule = ConstantRate(rate, devices, 0.5)
    sent = Counter(dict.fromkeys(range(devices), 0))
    elapsed = 0
    while not schedule.finished:
        while frames := schedule.next_burst(elapsed):
            sent[schedule.device] += frames
        assert sent.total() <= elapsed * rate / 8 / 1514 + 1.001
        elapsed = schedule.next_wake(elapsed)
    assert sent.total() == int(0.5 * rate / 8 / 1514)
    assert max(sent.values()) - min(sent.values()) <= 2 * MAX_BURST


def test_udp_skips_what_a_long_stall_left_unsent():
    schedule = ConstantRate(1514 * 8 * 1000, 1, 10)
    assert sum(iter(lambda: schedule.next_burst(5), 0)) == pytest.approx(50, abs=1)


def test_only_what_is_delivered_during_the_run_is_counted():
    bins = [0] * 4
    counter = FlowCounter([bins])
    deliveries = Deliveries(2, 4)
    for size, now in ((1, -3), (10, 0), (100, 0.49), (1000, 1.5), (10_000, 2), (100_000, 9)):
        deliveries.count(counter, size, now)
    deliveries.flush()
    assert (bins, counter.delivered) == ([110, 0, 0, 1000], 1110)
