"""The camera and cloud processes of an emulated run.

Each tells its parent when it is ready, is told when the clock starts, and from then on reports what happens.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from ..cloud.server import Cloud, Job
from ..edge.camera import Camera
from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from .scenario import Compute, Fixed
from .steps import Stopwatch
from .workload import Workload

_CONNECT_WITHIN = 15  # seconds; after that the run starts anyway, and the images that wait show it
_SWITCH_INTERVAL = 0.0005  # with Python's 5 ms, a computing thread would hold up the stream


def _reporter(parent: Connection) -> Callable[[object], None]:
    lock = threading.Lock()

    def report(event: object) -> None:
        with lock:
            parent.send(event)

    return report


def _workers(compute: Compute) -> int:
    return compute.workers if isinstance(compute, Fixed) else 1


def run_cloud(address: str, identity: Identity, compute: Compute, workload: Workload, parent: Connection) -> None:
    stopwatch = Stopwatch(compute, _reporter(parent))
    answer = workload.assess if compute == "live" else workload.stock_answer

    def assess(job: Job) -> wire.Assessment:
        with stopwatch.step(job.camera, job.request, job.received_at):
            return answer(job.submission)

    async def main() -> None:
        cloud = Cloud(assess, _workers(compute))
        await cloud.listen(address, identity)
        parent.send("ready")
        await cloud.server.wait_for_termination()

    sys.setswitchinterval(_SWITCH_INTERVAL)
    asyncio.run(main())


def run_camera(
    name: str,
    target: str,
    identity: Identity,
    compute: Compute,
    schedule: list[float],
    workload: Workload,
    parent: Connection,
) -> None:
    report = _reporter(parent)
    stopwatch = Stopwatch(compute, report)

    def prepare(request: int, due: float) -> wire.Submission:
        with stopwatch.step(name, request, due):
            return workload.capture(name, request)

    async def main() -> None:
        camera = Camera(target, identity, report)
        streaming = asyncio.create_task(camera.client.run())
        with suppress(TimeoutError):
            await asyncio.wait_for(camera.client.connected.wait(), _CONNECT_WITHIN)
        parent.send("ready")
        start = await asyncio.to_thread(parent.recv)
        await asyncio.gather(streaming, camera.capture([start + due for due in schedule], prepare, _workers(compute)))

    sys.setswitchinterval(_SWITCH_INTERVAL)
    asyncio.run(main())
