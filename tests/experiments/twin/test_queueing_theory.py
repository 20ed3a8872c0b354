"""The twin, held to queueing theory."""

import math

import pytest
from pictures import EYE
from support import twin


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
    # segments. This model's answers are small, and so leave the other direction idle. The link has some delay, or TCP
    # would take a wait in the queue for a loss, and send a probe.
    EYE.resize((256, 256)).save(tmp_path / "eye.jpg", quality=80)
    cameras = wired("0.1/s") | {"at": "access", "images": tmp_path / "eye.jpg", "split": "raw", "model": "capt-dr"}
    link = {"name": "backhaul", "between": ["access", "core"], "rate": "10Mbit/s", "delay": "15ms", "buffer": "10s"}
    changes = {"topology.links": [link], "clouds.region.compute": {"fixed": "0ms"}, "duration": "500s"}
    alone = twin(changes | {"cameras.ward": cameras}).rows
    size = alone["bytes_up"].median() + 2 * 46  # gRPC and TLS add this framing to each of its two chunks.
    segments = 1 + math.ceil((size - 1024 - 46) / 1448)
    assert segments <= 10
    service_ms = (size + 66 * (segments + 1)) * 8 / 10e3  # The ACK of its answer crosses the link too.

    # With so many cameras, hardly any image waits for its own camera's last one in place of the link.
    arrivals = {"poisson": f"{load / service_ms * 1000 / 4000}/s"}
    busy = twin(changes | {"cameras.ward": cameras | {"count": 4000, "arrivals": arrivals}}).rows
    wait_ms = busy["uplink_ms"].mean() - alone["uplink_ms"].median()
    assert wait_ms == pytest.approx(service_ms * load / (1 - load) / 2, rel=0.05)
