"""Nothing is lost or recorded twice, whatever happens to a cloud, and overload pushes back."""

import asyncio
import os
import time
from functools import partial

from google.protobuf.message import DecodeError
from grpc import StatusCode
from hypothesis import given
from hypothesis import strategies as st
from nodes import in_loop, photograph, until

from opticnerve.cloud import backlog, uploads
from opticnerve.cloud.decoding import decode
from opticnerve.edge import retry
from opticnerve.edge.camera import Camera, Capture, Finished, Spooled
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.proto import stream
from opticnerve.proto import wire_pb2 as wire


@in_loop
async def test_an_image_past_grpcs_message_cap_arrives_whole_under_the_certificates_name(site, _):
    async with site.cloud() as cloud, site.camera(cloud.port) as camera:
        large = os.urandom(9 * 2**20)
        camera.send(2**64 - 1, large)
        await until(lambda: camera.idle)
        assert cloud.batches == [[large]]
        assert [(record.camera, record.answer.id) for record in cloud.stored()] == [("ward1", 2**64 - 1)]
    (answer,) = camera.answers
    assert answer.received_at <= answer.started_at <= answer.finished_at
    assert not camera.spool.unanswered


@in_loop
async def test_a_retry_gets_the_stored_answer_after_a_restart_and_a_reused_id_is_refused(site, _):
    camera = site.identity("ward1")
    request = wire.Request(id=7, submission=photograph())
    async with site.cloud() as cloud:
        await site.call(cloud, camera, "Submit", wire.Request(id=6, submission=photograph()))
        first = await site.call(cloud, camera, "Submit", request)
    async with site.cloud() as cloud:
        assert (await site.call(cloud, camera, "Submit", request)).assessment == first.assessment
        other = await site.call(cloud, camera, "Submit", wire.Request(id=7, submission=photograph(b"another")))
        assert "another submission" in other.rejected
        assert (cloud.batches, len(cloud.stored())) == ([], 2)


@in_loop
async def test_two_copies_at_once_make_one_record_and_one_answer(site, _):
    async with site.cloud(count=2) as cloud:
        cloud.unpaused.clear()
        call = partial(site.call, cloud, site.identity("ward1"), "Submit", wire.Request(submission=photograph()))
        both = asyncio.gather(call(), call())
        await until(lambda: not cloud.dispatcher.idle_workers)
        cloud.unpaused.set()
        first, second = await both
        assert [first.assessment, second.assessment] == [record.answer.assessment for record in cloud.stored()] * 2


@in_loop
async def test_a_spool_outlives_its_camera_and_waits_for_its_cloud(site, _):
    async with site.cloud() as cloud:
        port = cloud.port
    async with site.camera(port) as camera:
        for request in range(3):
            camera.send(request)
    async with site.camera(port) as camera, site.cloud(port=port):
        await until(lambda: camera.idle)
    assert [answer.id for answer in camera.answers] == [0, 1, 2]


@in_loop
async def test_a_cloud_that_recorded_an_image_but_never_answered_is_told_to_withdraw_it(site, _):
    async with site.cloud("near") as near:
        async with site.cloud() as region:
            await site.call(region, site.identity("ward1"), "Submit", wire.Request(id=1, submission=photograph()))
            async with site.camera(region.port, near.port) as camera:
                await until(lambda: camera.connected)
                data = photograph().SerializeToString()
                camera.spool.put(1, data, CaptureMetadata(0, "raw", len(data)))
        for _ in range(2):  # A pending withdrawal survives a restart of the camera too.
            async with site.camera(region.port, near.port) as camera:
                await until(lambda: camera.idle)
                assert list(camera.spool.pending_withdrawals()) == [1]
        async with site.cloud(port=region.port) as region, site.camera(region.port, near.port) as camera:
            await until(lambda: not camera.spool.pending_withdrawals())
            assert (len(region.stored()), len(near.stored())) == (0, 1)
            camera.send(2)
            await until(lambda: camera.idle)
            assert len(region.stored()) == 1


@in_loop
async def test_a_replaced_record_is_withdrawn_from_a_cloud_that_was_down_at_the_time(site, _):
    async with site.cloud("near") as near:
        async with site.cloud() as region, site.camera(region.port, near.port) as camera:
            camera.send(1)
            await until(lambda: camera.idle)
            assert len(region.stored()) == 1
        async with site.camera(region.port, near.port) as camera:
            camera.send(2)
            camera.retract(1)
            camera.retract(2)
            camera.send(3)
            await until(lambda: camera.idle)
        async with site.cloud(port=region.port) as region, site.camera(region.port, near.port) as camera:
            await until(lambda: not camera.spool.pending_withdrawals())
            assert [record.answer.id for record in region.stored() + near.stored()] == [3]


@in_loop
async def test_neither_a_retry_nor_a_correction_brings_back_an_erased_record(site, _):
    async with site.cloud() as cloud:
        submit = partial(site.call, cloud, site.identity("ward1"), "Submit")
        await submit(wire.Request(id=1, submission=photograph()))
        assert cloud.store.erase("doctor", wire.Query(older_than=0)) == 1
        cloud.store.withdraw("ward1", 1)
        assert cloud.store.erase("doctor", wire.Query(older_than=0)) == 0
        assert "erased" in (await submit(wire.Request(id=1, submission=photograph()))).rejected
        assert "erased" in (await submit(wire.Request(id=2, submission=photograph(corrects=[1])))).rejected
        assert cloud.stored() == []


@in_loop
async def test_a_slow_cloud_is_not_taken_for_a_dead_one(site, monkeypatch):
    monkeypatch.setattr(stream, "HEARTBEAT_INTERVAL", 0.05)
    monkeypatch.setattr(retry, "SILENCE_TIMEOUT", 1)
    async with site.cloud() as slow, site.cloud("near") as near, site.camera(slow.port, near.port) as camera:
        await until(lambda: camera.connected)
        slow.unpaused.clear()
        camera.send(1)
        await asyncio.sleep(1.5)
        slow.unpaused.set()
        await until(lambda: camera.idle)
        assert (slow.batches, near.batches) == ([[b"eye"]], [])


@in_loop
async def test_overload_pushes_back_the_lowest_priority_which_is_kept_and_answered_later(site, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_IMAGES", 7)
    monkeypatch.setattr("opticnerve.cloud.workers.is_served_alone", lambda _: False)  # Batch these photographs.
    async with (
        site.cloud(largest_batch=4) as cloud,
        site.camera(cloud.port, name="van1", priority=90) as van,
        site.camera(cloud.port, priority=10) as ward,
    ):
        cloud.unpaused.clear()
        for request in range(8):
            van.send(request, b"van %d" % request)
        await until(lambda: len(cloud.dispatcher.backlog) == 7)
        for request in range(2):
            ward.send(request, b"ward %d" % request)
        await until(lambda: len(van.failover.backing_off) == 2)
        cloud.unpaused.set()
        await until(lambda: van.idle and ward.idle)
    assert cloud.batches[:3] == [[b"van 0"], [b"ward 0", b"ward 1"], [b"van 1", b"van 2", b"van 3", b"van 4"]]
    assert sorted(answer.id for answer in van.answers if answer.HasField("assessment")) == list(range(8))


@in_loop
async def test_raw_images_are_never_batched_as_an_urgent_one_would_wait_for_them_all(site, _):
    async with (
        site.cloud(largest_batch=lambda: 64) as cloud,
        site.camera(cloud.port, name="van1", priority=90) as van,
    ):
        cloud.unpaused.clear()
        for request in range(4):
            van.send(request)
        await until(lambda: len(cloud.dispatcher.backlog) == 3)
        cloud.unpaused.set()
        await until(lambda: van.idle)
    assert list(map(len, cloud.batches)) == [1, 1, 1, 1]


@in_loop
async def test_a_cloud_that_cannot_store_gives_no_answer_until_it_can(site, _):
    async with site.cloud() as cloud, site.camera(cloud.port) as camera:
        cloud.store._database.execute("PRAGMA query_only = 1")
        camera.send(1)
        await until(lambda: camera.failover.backing_off)
        assert (camera.answers, list(camera.spool.unanswered)) == ([], [1])
        cloud.store._database.execute("PRAGMA query_only = 0")
        await until(lambda: camera.idle)
        assert len(cloud.stored()) == 1


@in_loop
async def test_what_is_past_a_limit_is_refused_and_the_stream_and_its_neighbours_go_on(site, monkeypatch):
    monkeypatch.setattr(stream, "MAX_SUBMISSION_BYTES", 2**20)
    many_fields = wire.Submission(findings={"graph": {"ends": [0] * 300_000}}).SerializeToString()
    too_large = photograph(bytes(2**21)).SerializeToString()
    bad_pseudonym = photograph(pseudonym=b"Jane Doe").SerializeToString()
    sent = [b"\xff\xff", too_large, many_fields, bad_pseudonym, photograph().SerializeToString()]
    async with site.cloud() as cloud, site.camera(cloud.port) as neighbour:
        call = partial(site.call, cloud, site.identity("van1"), "Assess")
        answers = await call(chunk for number, data in enumerate(sent) for chunk in stream.chunks(number, data))
        for answer, reason in zip(answers, ["parsing", "over 1 MiB", "over 256 KiB", "16 bytes", ""], strict=True):
            assert reason in answer.rejected
        assert answers[-1].HasField("assessment")
        assert await call(iter([wire.Chunk(id=1, data=b"half")])) == StatusCode.INVALID_ARGUMENT
        monkeypatch.setattr(stream, "MESSAGES_PER_SECOND", 2)
        monkeypatch.setattr(stream, "MESSAGE_BURST", 20)
        flood = site.call(cloud, site.identity("van2"), "Assess", (wire.Chunk(id=1) for _ in range(1000)))
        # The status is INTERNAL if the call ends in the middle of a write.
        assert await flood in (StatusCode.RESOURCE_EXHAUSTED, StatusCode.INTERNAL)
        assert cloud.metrics.registry.get_sample_value("opticnerve_refusals_total", {"code": "RESOURCE_EXHAUSTED"})
        neighbour.send(1)
        await until(lambda: neighbour.idle)


def test_unfinished_uploads_are_bounded_and_the_least_urgent_goes(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BYTES", 100)
    arriving = uploads.Uploads()
    routine = uploads.Upload(1, priority=90)
    urgent = uploads.Upload(2, priority=10)
    for upload in (routine, urgent, routine):
        arriving.extend(upload, bytes(60))
    assert routine.refusal.shed
    assert len(routine.data) == 0
    assert urgent.refusal is None
    assert len(urgent.data) == 60


@given(st.binary(max_size=3000), st.sampled_from([0, stream.CHUNK_BYTES - 1000]))
def test_chunks_add_up_to_their_submission(head, padding):
    data = head + bytes(padding)
    chunks = list(stream.chunks(1, data))
    assert b"".join(chunk.data for chunk in chunks) == data
    assert [chunk.last for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


@given(st.data())
def test_a_damaged_submission_is_refused_or_gets_a_possible_risk(assessor, findings, data):
    found = wire.Findings(graph=findings.graph.columns(), picture=findings.picture)
    large = {"octa": bytes(300_000)} if data.draw(st.booleans()) else {}
    raw = bytearray(wire.Submission(findings=found, patient={"age": 50, "sbp": 120}, **large).SerializeToString())
    for at, patch in data.draw(st.lists(st.tuples(st.integers(0, 60) | st.integers(0, 26_000), st.binary(max_size=4)))):
        raw[at : at + len(patch)] = patch
    try:
        (outcome,) = assessor.batch([decode(raw)])
    except DecodeError as error:
        outcome = error
    if isinstance(outcome, Exception):
        assert str(outcome)
    else:
        assert 0 <= outcome.risk <= 1


@in_loop
async def test_a_camera_keeps_capturing_while_nothing_is_answered_until_its_spool_is_full(site, _):
    identity = site.identity("ward1")
    events = []
    spool = Spool(identity.folder / "spool", identity.vault("spool"), 1000)
    camera = Camera(["127.0.0.1:1"], identity, spool, events.append, "raw")  # Its client is never started.
    captures = (Capture(number, time.monotonic(), lambda _: photograph(bytes(300))) for number in range(5))
    await camera.capture(partial(next, captures, None), workers=1)
    assert [type(event) for event in events] == [Spooled] * 3 + [Finished] * 2
    assert "spool is full" in wire.Answer.FromString(events[-1].answer).shed
    assert (list(spool.unanswered), spool.answered) == ([0, 1, 2], set())
