"""The twin's fluid, held to the rules that carry packets and to queueing theory."""

import random
import statistics

import pytest
import test_mac_scheduler
import test_wired_link
from hypothesis import given, settings
from hypothesis import strategies as st
from support import twin

from opticnerve.dataplane.capacity_trace import Trace
from opticnerve.dataplane.scheduling_policies import SCHEDULERS
from opticnerve.experiments.twin.sharing import airtime_weights, share_out
from opticnerve.experiments.twin.slots import Slots
from opticnerve.topologies.radio import SLOT, SPECIAL_SLOT
from opticnerve.topologies.schema import Cell


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from([70, 6, 9]), st.integers(0, 3), st.integers(4, 12), st.integers(1, 12)),
        min_size=2,
        max_size=3,
    )
)
def test_slices_share_a_fluid_as_they_share_a_link(slices):
    slices.sort(key=lambda one: test_wired_link.slice_of(one[0]).quality.priority)
    specs = [test_wired_link.slice_of(five_qi, guaranteed=floor, limit=limit) for five_qi, floor, limit, _ in slices]
    wants = [(spec.quality.priority, one[1] / 10, min(one[2:]) / 10) for spec, one in zip(specs, slices, strict=True)]
    carried = test_wired_link.link(specs, [offered for *_, offered in slices])
    assert [10 * share for share in share_out(wants)] == pytest.approx(carried, abs=0.15)


@pytest.mark.parametrize("scheduler", ["proportional-fair", "equal-rate", "max-cqi"])
def test_devices_share_a_fluid_as_they_share_a_cell(scheduler):
    flow, cell = test_mac_scheduler.flow_of(), Cell.model_validate({"at": "mast"})
    carried = test_mac_scheduler.carried(
        test_mac_scheduler.air_of(scheduler=scheduler), [(flow, cqi, 25) for cqi in (5, 9, 14)], 3
    )
    rates = tuple((str(cqi), cell.capacity("U", cqi)) for cqi in (5, 9, 14))
    weights = airtime_weights(SCHEDULERS[scheduler], rates)
    assert [rate * weights[name] / sum(weights.values()) / 1e6 for name, rate in rates] == pytest.approx(
        carried, abs=0.3
    )


@pytest.mark.parametrize("tdd", SPECIAL_SLOT)
@pytest.mark.parametrize(("way", "frames"), [("U", 1), ("U", 10), ("D", 10)])
def test_a_flight_waits_for_slots_and_failed_blocks_as_its_frames_do(tdd, way, frames):
    air, cell = test_mac_scheduler.air_of(way, tdd=tdd), Cell.model_validate({"at": "mast", "tdd": tdd})
    bearer, times = (
        air.bearer("camera", test_mac_scheduler.flow_of(sst=2), 12, None),
        [0.1000037 * n for n in range(1500)],
    )
    air.offer((at, bearer, test_mac_scheduler.FRAME) for at in times for _ in range(frames))
    real = [due - at for at, (due, _, _) in zip(times, air.arrivals(1e6)[frames - 1 :: frames], strict=True)]
    slots, work = Slots(cell, way, random.Random(0).random), frames * 10_000 / cell.capacity(way, 12)
    fluid = [work + slots.lag(at, work) + SLOT + cell.delay for at in times]
    assert statistics.fmean(fluid) == pytest.approx(statistics.fmean(real), abs=0.0008)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), min_size=1).filter(
        lambda steps: any(r for _, r in steps)
    ),
    st.integers(1, 999),
)
def test_a_traces_time_for_some_bits_is_when_they_have_crossed(steps, bits):
    trace = Trace.of_steps(steps)
    assert trace.bits_by(trace.time_of(bits)) == pytest.approx(bits)


def wired(rate, slice_name="urgent", count=1):
    return {
        "count": count,
        "at": "core",
        "slice": slice_name,
        "arrivals": {"poisson": rate},
        "compute": {"fixed": "0ms"},
    }


@pytest.mark.parametrize("load", [0.5, 0.8])
def test_a_cloud_is_an_m_d_1_queue(load):
    changes = {
        "duration": "600s",
        "cameras.ward": wired(f"{load}/s", count=50),
        "clouds.region.compute": {"fixed": "20ms"},
    }
    assert twin(changes).rows["queue_ms"].mean() == pytest.approx(20 * load / (1 - load) / 2, rel=0.08)


def test_a_cloud_is_cobhams_priority_queue():
    cameras = {"ward": wired("0.6/s", count=25), "van": wired("0.8/s", "public", 25)}
    rows = twin({"duration": "700s", "cameras": cameras, "clouds.region.compute": {"fixed": "20ms"}}).rows
    residual, waits = 20 * 0.7 / 2, rows.groupby("slice")["queue_ms"].mean()
    assert waits["urgent"] == pytest.approx(residual / (1 - 0.3), rel=0.05)
    assert waits["public"] == pytest.approx(residual / (1 - 0.3) / (1 - 0.7), rel=0.08)


def test_a_link_is_an_m_d_1_queue():
    link = {"name": "backhaul", "between": ["access", "core"], "rate": "10Mbit/s", "buffer": "10s"}
    busy = {"duration": "500s", "topology.links": [link], "cameras.ward": wired("0.5/s", count=50) | {"at": "access"}}
    rows, alone = twin(busy).rows, twin(busy | {"cameras.ward.count": 1}).rows
    service = rows["bytes_up"].mean() * 1514 / 1448 * 8 / 10e3  # milliseconds
    load = 25 * service / 1000
    # An image is two flights, and another's may come between them, so the wait is between that of FIFO and of sharing.
    assert 0.95 < (rows["uplink_ms"].mean() - alone["uplink_ms"].median()) / (service * load / (1 - load) / 2) < 1.6
