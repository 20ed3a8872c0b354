import statistics
from collections import Counter
from itertools import accumulate

import pytest
from channels import FRAME, Driver
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.dataplane.mac_scheduler import MacScheduler
from opticnerve.topologies.parameters import cell_parameters, slice_parameters
from opticnerve.topologies.radio import SPECIAL_SLOT, capacity
from opticnerve.topologies.schema import Cell, Slice

ALONE = capacity("U", 20e6, "DDDSU", 1, 12) * 0.9e-6


def mac_of(direction="U", **cell):
    return Driver(MacScheduler(cell_parameters(Cell.model_validate({"at": "gnb"} | cell), direction), "seed"))


def slice_of(five_qi=9, sst=1, **rates):
    spec = Slice.model_validate({"5qi": five_qi, "sst": sst} | {key: f"{rate}Mbit/s" for key, rate in rates.items()})
    return slice_parameters(spec)


def throughputs(mac, ues, seconds=5):
    """Return the Mbit/s that each UE gets. A UE is given as its slice, its CQI, and the Mbit/s that it offers."""
    cell_slices = {id(parameters): mac.channel.add_slice(parameters) for parameters, _, _ in ues}
    for index, (parameters, cqi, rate) in enumerate(ues):
        bearer = mac.bearer(cell_slices[id(parameters)], cqi, index)
        mac.offer((tick / rate / 100, bearer, FRAME) for tick in range(int(rate * 100 * seconds)))
    frames = Counter(target for _, _, target in mac.arrivals(seconds))
    return [frames[index] / 100 / seconds for index in range(len(ues))]


def delays(mac, parameters, count=2000):
    """Return the delays in milliseconds of lone small frames that come at every phase of the TDD pattern."""
    bearer = mac.bearer(mac.channel.add_slice(parameters), 12)
    times = [0.1000037 * number for number in range(count)]
    mac.offer((at, bearer, bytes(60)) for at in times)
    return [(due - at) * 1000 for at, (due, _, _) in zip(times, mac.arrivals(1e6), strict=True)]


def test_capacity_follows_ts_38_306():
    rates = [capacity("U", megahertz * 1e6, "DDDSU", 1, 15) / 1e6 for megahertz in (20, 40, 100)]
    assert rates == pytest.approx([26.7, 55.5, 142.9], abs=0.05)
    assert capacity("D", 100e6, "DDDSU", 4, 15) / 1e6 == pytest.approx(2337 * 0.743, rel=0.001)
    assert capacity("U", 20e6, "DDDSUDDSUU", 1, 15) / 1e6 == pytest.approx(116.8 * 0.329, rel=0.002)


@pytest.mark.slow
@given(
    st.sampled_from("UD"),
    st.sampled_from([5, 10, 20]),
    st.sampled_from(list(SPECIAL_SLOT)),
    st.integers(1, 6),
    st.sampled_from([0, 10, 20]),
)
def test_a_saturating_ue_gets_that_rate_less_retransmissions(direction, megahertz, tdd, cqi, bler):
    mac = mac_of(direction, bandwidth=f"{megahertz}MHz", tdd=tdd, retransmit=f"{bler}%")
    peak = capacity(direction, megahertz * 1e6, tdd, 1, cqi) / 1e6
    assert throughputs(mac, [(slice_of(), cqi, peak * 1.1)]) == pytest.approx([peak * (1 - bler / 100)], rel=0.03)


def test_a_frame_waits_for_its_request_and_its_slot():
    requesting = delays(mac_of(retransmit="0%"), slice_of())
    assert (min(requesting), max(requesting)) == pytest.approx((5 + 4 + 0.5, 5 + 4 + 2.5), abs=0.01)
    granted = delays(mac_of(retransmit="0%"), slice_of(sst=2))
    assert (min(granted), max(granted)) == pytest.approx((5.5, 7.5), abs=0.01)
    down = delays(mac_of("D", retransmit="0%"), slice_of())
    assert (min(down), max(down)) == pytest.approx((5.5, 6.5), abs=0.01)


def test_a_tenth_of_blocks_come_a_harq_round_later():
    plain = delays(mac_of(retransmit="0%"), slice_of())
    harq = delays(mac_of(), slice_of())
    extra = [late - early for early, late in zip(plain, harq, strict=True) if late > early + 1e-6]
    assert len(extra) == pytest.approx(200, abs=40)
    assert 4 <= min(extra) <= statistics.median(extra) <= 5.001


@pytest.mark.parametrize(
    ("scheduler", "shares"), [("proportional-fair", (0.5, 0.5)), ("equal-rate", (0.21, 0.79)), ("max-cqi", (1, 0))]
)
def test_a_scheduler_shares_out_the_prbs_within_a_slice(scheduler, shares):
    cell_slice = slice_of()
    good, poor = throughputs(mac_of(scheduler=scheduler), [(cell_slice, 12, 25), (cell_slice, 4, 25)])
    assert (good / ALONE, poor / ALONE * 5.5547 / 1.4766) == pytest.approx(shares, abs=0.02)


@pytest.mark.parametrize(
    ("slices", "offered", "expected"),
    [
        ([{"five_qi": 70}, {}], [30, 30], [ALONE, 0]),
        ([{"five_qi": 70}, {"guaranteed": 5}], [30, 30], [ALONE - 5, 5]),
        ([{"five_qi": 70, "guaranteed": 12}, {}], [2, 30], [2, ALONE - 2]),
        ([{"five_qi": 70, "limit": 4}, {}], [30, 30], [4, ALONE - 4]),
        ([{"guaranteed": 9}, {"guaranteed": 8.5}, {"five_qi": 5}], [30, 30, 30], [9, 8.5, ALONE - 17.5]),
        ([{}, {}], [30, 30], [ALONE / 2, ALONE / 2]),
    ],
)
def test_guarantees_come_first_then_priority_within_limits(slices, offered, expected):
    ues = [(slice_of(**spec), 12, rate) for spec, rate in zip(slices, offered, strict=True)]
    assert throughputs(mac_of(), ues, 10) == pytest.approx(expected, rel=0.02, abs=0.15)


@given(
    st.lists(st.tuples(st.floats(0, 0.004), st.integers(60, 1514), st.integers(0, 2)), max_size=80), st.floats(0, 0.2)
)
def test_nothing_is_lost_or_reordered_even_when_a_bearer_is_released(offers, moment):
    def play(eager):
        mac = mac_of(jitter="2ms", retransmit="30%")
        slices = [mac.channel.add_slice(parameters) for parameters in (slice_of(70, limit=2), slice_of())]
        arrived = []
        bearers = [mac.bearer(slices[index % 2], 3 + index, index) for index in range(3)]
        times = list(accumulate(gap for gap, _, _ in offers))
        mac.offer((times[n], bearers[index], bytes([n]) * size) for n, (_, size, index) in enumerate(offers))
        for at in times:
            if eager and at < moment:
                arrived += mac.arrivals(at)
        taken = bearers[0].release(moment)
        arrived += mac.drain()
        assert len(arrived) + len(taken) + mac.channel.overflowed == len(offers)
        return arrived + [(frame.at, frame.data, 0) for frame in taken]

    arrived = play(eager=True)
    assert arrived == play(eager=False)
    for ue in range(3):
        numbers = [frame[0] for _, frame, target in arrived if target == ue]
        assert numbers == sorted(numbers)


def test_a_ues_channel_and_a_slices_limit_change_while_the_cell_runs():
    mac = mac_of(retransmit="0%")
    cell_slice = mac.channel.add_slice(slice_of())
    inlet = mac.bearer(cell_slice, 12)
    mac.offer((tick / 2500, inlet, FRAME) for tick in range(7500))
    rates = [len(mac.arrivals(1)) / 100]
    mac.channel.set_cqi(inlet.bearer, 4, 1)
    rates.append(len(mac.arrivals(2)) / 100)
    mac.channel.configure_slice(cell_slice, slice_of(limit=2), 2)
    rates.append(len(mac.arrivals(3)) / 100)
    assert rates == pytest.approx([ALONE / 0.9, ALONE / 0.9 * 1.4766 / 5.5547, 2], rel=0.03)


def test_it_counts_a_slices_share_of_the_resource_blocks():
    mac = mac_of()
    cell_slice = mac.channel.add_slice(slice_of())
    inlet = mac.bearer(cell_slice, 12)
    mac.offer((tick / 900, inlet, FRAME) for tick in range(9000))
    mac.drain()
    assert cell_slice.sent_bytes == pytest.approx(9000 * 1250)
    assert cell_slice.busy_seconds / 10 == pytest.approx(9 / ALONE, rel=0.03)
