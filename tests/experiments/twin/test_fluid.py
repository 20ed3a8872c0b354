"""The twin's fluid, held to the rules that carry packets and to queueing theory."""

import math
import random
import statistics

import pytest
import test_mac_scheduler
import test_wired_link
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import EYE
from support import twin

from opticnerve.dataplane.capacity_trace import Trace
from opticnerve.dataplane.constants import SLOT
from opticnerve.dataplane.scheduling_policies import SCHEDULERS
from opticnerve.experiments.twin.sharing import airtime_weights, share_out
from opticnerve.experiments.twin.slots import Slots
from opticnerve.topologies.radio import SPECIAL_SLOT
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
    slices.sort(key=lambda one: test_wired_link.slice_of(one[0]).priority)
    parameters = []
    demands = []
    for five_qi, gfbr, mfbr, offered in slices:
        parameters.append(test_wired_link.slice_of(five_qi, guaranteed=gfbr, limit=mfbr))
        demands.append((parameters[-1].priority, gfbr / 10, min(mfbr, offered) / 10))
    carried = test_wired_link.throughputs(parameters, [offered for *_, offered in slices])
    assert [10 * share for share in share_out(demands)] == pytest.approx(carried, abs=0.15)


@pytest.mark.parametrize("scheduler", ["proportional-fair", "equal-rate", "max-cqi"])
def test_ues_share_a_fluid_as_they_share_a_cell(scheduler):
    cell = Cell.model_validate({"at": "gnb"})
    cell_slice = test_mac_scheduler.slice_of()
    mac = test_mac_scheduler.mac_of(scheduler=scheduler)
    carried = test_mac_scheduler.throughputs(mac, [(cell_slice, cqi, 25) for cqi in (5, 9, 14)], 3)
    rates = tuple((str(cqi), cell.capacity("U", cqi)) for cqi in (5, 9, 14))
    weights = airtime_weights(SCHEDULERS[scheduler], rates)
    assert [rate * weights[name] / sum(weights.values()) / 1e6 for name, rate in rates] == pytest.approx(
        carried, abs=0.3
    )


@pytest.mark.parametrize("tdd", SPECIAL_SLOT)
@pytest.mark.parametrize(("direction", "frames"), [("U", 1), ("U", 10), ("D", 10)])
def test_a_flight_waits_for_slots_and_failed_blocks_as_its_frames_do(tdd, direction, frames):
    cell = Cell.model_validate({"at": "gnb", "tdd": tdd})
    mac = test_mac_scheduler.mac_of(direction, tdd=tdd)
    bearer = mac.bearer("camera", test_mac_scheduler.slice_of(sst=2), 12, None)
    times = [0.1000037 * n for n in range(1500)]
    mac.offer((at, bearer, test_mac_scheduler.FRAME) for at in times for _ in range(frames))
    real = [due - at for at, (due, _, _) in zip(times, mac.arrivals(1e6)[frames - 1 :: frames], strict=True)]
    slots = Slots(cell, direction, random.Random(0).random)
    work = frames * 10_000 / cell.capacity(direction, 12)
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
    residual = 20 * 0.7 / 2
    waits = rows.groupby("slice")["queue_ms"].mean()
    assert waits["urgent"] == pytest.approx(residual / (1 - 0.3), rel=0.05)
    assert waits["public"] == pytest.approx(residual / (1 - 0.3) / (1 - 0.7), rel=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("load", [0.5, 0.7])
def test_a_link_is_an_m_d_1_queue(tmp_path, load):
    # The theory is exact only if each image reaches the link whole, so it must fit in TCP's initial window of ten
    # segments. This model's answers are small, and so leave the other direction idle.
    EYE.resize((256, 256)).save(tmp_path / "eye.jpg", quality=80)
    cameras = wired("0.1/s") | {"at": "access", "images": tmp_path / "eye.jpg", "split": "raw", "model": "capt-dr"}
    link = {"name": "backhaul", "between": ["access", "core"], "rate": "10Mbit/s", "buffer": "10s"}
    changes = {"topology.links": [link], "clouds.region.compute": {"fixed": "0ms"}, "duration": "500s"}
    alone = twin(changes | {"cameras.ward": cameras}).rows
    size = alone["bytes_up"].median() + 46  # gRPC and TLS add this framing.
    segments = math.ceil(size / 1448)
    assert segments <= 10
    service_ms = (size + 66 * segments) * 8 / 10e3

    # With so many cameras, hardly any image waits for its own camera's last one in place of the link.
    arrivals = {"poisson": f"{load / service_ms * 1000 / 500}/s"}
    busy = twin(changes | {"cameras.ward": cameras | {"count": 500, "arrivals": arrivals}}).rows
    wait_ms = busy["uplink_ms"].mean() - alone["uplink_ms"].median()
    assert wait_ms == pytest.approx(service_ms * load / (1 - load) / 2, rel=0.05)
