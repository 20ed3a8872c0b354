"""A real camera client and cloud server, over real TLS on loopback."""

import asyncio
import hashlib
import os
import threading
import time
from contextlib import asynccontextmanager
from ipaddress import IPv4Address

import grpc
import pytest

from opticnerve.cloud import backlog, server
from opticnerve.edge import client, retry
from opticnerve.edge.camera import Camera, Sent
from opticnerve.proto import stream
from opticnerve.proto import wire_pb2 as wire
from opticnerve.proto.identity import Authority, Identity

AUTHORITY = Authority()
CAMERA, CLOUD = AUTHORITY.camera("ward1"), AUTHORITY.cloud("region", IPv4Address("127.0.0.1"))


@asynccontextmanager
async def cloud_at(port=0, identity=CLOUD):
    jobs = []
    cloud = server.Cloud(lambda batch: jobs.extend(batch) or [wire.Assessment(risk=0.25)])
    try:
        yield await cloud.listen(f"127.0.0.1:{port}", identity), jobs
    finally:
        await cloud.server.stop(None)


def connect(port, identity=CAMERA):
    answers = asyncio.Queue()
    camera = client.Client(f"127.0.0.1:{port}", identity, answers.put_nowait)
    camera.task = asyncio.create_task(camera.run())
    return camera, lambda: asyncio.wait_for(answers.get(), 30)


def photograph(data):
    return wire.Submission(photograph=data).SerializeToString()


def test_an_image_past_grpcs_message_cap_arrives_whole_under_the_certificates_name():
    async def main():
        async with cloud_at() as (port, jobs):
            camera, answer = connect(port)
            camera.submit(7, photograph(large := os.urandom(9 * 2**20)))
            reply = await answer()
        assert (reply.id, reply.assessment.risk, jobs[0].camera) == (7, 0.25, "ward1")
        assert hashlib.sha256(jobs[0].submission.photograph).digest() == hashlib.sha256(large).digest()
        assert reply.received_at <= reply.started_at <= reply.finished_at

    asyncio.run(main())


STRANGER = Authority().camera("ward1")


@pytest.mark.parametrize(
    ("credentials", "served", "accepted"),
    [
        (CAMERA.as_client(), CLOUD, True),
        (None, CLOUD, False),
        (grpc.ssl_channel_credentials(CAMERA.authority), CLOUD, False),
        (Identity(CAMERA.authority, STRANGER.certificate, STRANGER.key).as_client(), CLOUD, False),
        (CLOUD.as_client(), CLOUD, False),
        (CAMERA.as_client(), CAMERA, False),
    ],
    ids=["own camera", "plaintext", "no certificate", "another authority", "cloud as camera", "camera as cloud"],
)
def test_only_the_authoritys_own_camera_and_cloud_get_through(credentials, served, accepted):
    async def main():
        async with cloud_at(identity=served) as (port, jobs):
            target, options = f"ipv4:127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]
            opened = (
                grpc.aio.secure_channel(target, credentials, options)
                if credentials
                else grpc.aio.insecure_channel(target, options)
            )
            async with opened as channel:
                call = channel.stream_stream(f"/{stream.SERVICE}/{stream.METHOD}", wire.Chunk.SerializeToString)
                code = await call(stream.chunks(1, photograph(b"eye")), timeout=30).code() if not accepted else None
                replies = [reply async for reply in call(stream.chunks(1, photograph(b"eye")))] if accepted else []
        assert len(jobs) == len(replies) == accepted
        assert accepted or code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL)

    asyncio.run(main())


def test_what_was_unanswered_is_sent_again_when_the_cloud_returns():
    async def main():
        async with cloud_at() as (port, _):
            camera, answer = connect(port)
            await camera.connected.wait()
        for request in range(3):
            camera.submit(request, photograph(b"eye"))
        async with cloud_at(port):
            assert [(await answer()).id for _ in range(3)] == [0, 1, 2]

    asyncio.run(main())


def test_garbage_and_overload_get_a_reason_and_the_stream_goes_on(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_BYTES", 1000)
    monkeypatch.setattr(retry, "MAX_UNANSWERED_BYTES", 3000)

    async def main():
        async with cloud_at() as (port, _):
            camera, answer = connect(port)
            outcomes = []
            for request, submission in enumerate([b"\xff\xff", photograph(bytes(2000)), photograph(bytes(900))]):
                assert camera.submit(request, submission)
                outcomes.append((await answer()).WhichOneof("outcome"))
            assert outcomes == ["rejected", "shed", "assessment"]
            assert not camera.submit(3, bytes(3001))

    asyncio.run(main())


def test_a_busy_cloud_serves_the_urgent_certificate_first_and_in_batches(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_IMAGES", 7)
    batches, go_on = [], threading.Event()

    def assess(jobs):
        go_on.wait(30)
        batches.append([f"{job.camera} {job.request}" for job in jobs])
        return [wire.Assessment(risk=job.request) for job in jobs]

    async def main():
        services = {"ward1": backlog.Service(priority=10), "van1": backlog.Service(priority=90)}
        cloud = server.Cloud(assess, largest_batch=4, services=services)
        port = await cloud.listen("127.0.0.1:0", CLOUD)
        (van, van_answer), (ward, ward_answer) = connect(port, AUTHORITY.camera("van1")), connect(port)
        for request in range(9):
            van.submit(request, photograph(b"eye"))
        assert (await van_answer()).id == 8  # one is being served and seven wait, so the last is shed
        for request in range(2):
            ward.submit(request, photograph(b"eye"))
        assert [(reply.id, bool(reply.shed)) for reply in (await van_answer(), await van_answer())] == [
            (7, True),
            (6, True),
        ]
        go_on.set()
        replies = [await ward_answer() for _ in range(2)] + [await van_answer() for _ in range(6)]
        assert all(reply.assessment.risk == reply.id for reply in replies)
        await cloud.server.stop(None)

    asyncio.run(main())
    assert batches == [["van1 0"], ["ward1 0", "ward1 1"], ["van1 1", "van1 2", "van1 3", "van1 4"], ["van1 5"]]


def test_a_camera_keeps_capturing_while_nothing_is_answered():
    async def main():
        events = []
        camera = Camera("127.0.0.1:1", CAMERA, events.append, "raw")  # its client is never started
        schedule = [time.monotonic() + number / 100 for number in range(20)]
        await camera.capture(schedule, lambda *_: wire.Submission(photograph=b"eye"), workers=1)
        assert [(type(event), event.request) for event in events] == [(Sent, number) for number in range(20)]
        assert all(event.at >= due for event, due in zip(events, schedule, strict=True))

    asyncio.run(main())
