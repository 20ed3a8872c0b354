"""The twin's background traffic, and the floods and scans of compromised cameras."""

import math
from collections.abc import Sequence

from ...dataplane.constants import FULL_FRAME, MSS
from ...dataplane.simulation.forwarding import Flow
from ...dataplane.simulation.udp_source import UdpSource
from ...dataplane.traffic import ConstantRate
from ...topologies.changes import SCAN_PROBE_RATE, FloodStart, ScanStart
from ...topologies.network import Endpoint
from ..scenario.workload import Traffic
from .call import SYN_BYTES, SYN_FRAME
from .fabric import Application, Fabric

_ENDLESS_BYTES = 2**60


def _send_udp(fabric: Fabric, flows: list[Flow], rate: float, start: float, stop: float, frame_size: int) -> None:
    schedule = ConstantRate(rate, len(flows), stop - start, frame_size)
    fabric.clock.packets.wake_by(UdpSource(flows, schedule, start, fabric.forwarder.host_delays), start)


def _send_tcp(fabric: Fabric, device: Endpoint, server: Endpoint, rate: float, start: float, stop: float) -> None:
    """Keep one connection busy. `rate` is its limit in bit/s, as frames."""

    def accept(_: object, now: float) -> None:
        at_server.write(SYN_BYTES, "SYN-ACK", now)

    def send(_: object, now: float) -> None:
        at_device.write(_ENDLESS_BYTES, None, now)

    at_device, at_server = fabric.connect(
        device,
        server,
        Application(send, lambda _: None),
        Application(accept, lambda _: None),
        max_pacing_rate=rate / 8 * MSS / FULL_FRAME,
    )
    clock = fabric.clock
    clock.after(start - clock.now, lambda _: at_device.write(SYN_BYTES, "SYN", clock.now))
    clock.after(stop - clock.now, lambda _: at_device.abort(clock.now))


def plan_traffic(fabric: Fabric, spec: Traffic, devices: Sequence[Endpoint], duration: float) -> None:
    """Have a group send its traffic when the time comes."""
    server = fabric.network.endpoints[spec.to]
    stop = min(spec.stop or duration, duration)
    if spec.start >= stop:
        return
    if spec.kind == "udp":
        flows = [fabric.flow(device, server) for device in devices]
        _send_udp(fabric, flows, spec.rate or 0, spec.start, stop, FULL_FRAME)
    else:
        for device in devices:
            _send_tcp(fabric, device, server, (spec.rate or math.inf) / len(devices), spec.start, stop)


def plan_attack(fabric: Fabric, attack: FloodStart | ScanStart, until: float, cloud: Endpoint) -> None:
    """Have a camera flood its cloud, or send SYNs in turn to that cloud and to devices that it may not reach."""
    camera = fabric.network.endpoints[attack.name]
    to_cloud = fabric.flow(camera, cloud)
    to_cloud.is_stray = True
    if isinstance(attack, FloodStart):
        _send_udp(fabric, [to_cloud], attack.rate, attack.at, until, FULL_FRAME)
        return
    to_others = fabric.flow(camera, cloud)
    to_others.is_stray = True
    to_others.is_permitted = False
    _send_udp(fabric, [to_cloud, to_others], SCAN_PROBE_RATE * SYN_FRAME * 8, attack.at, until, SYN_FRAME)
