"""The cloud node's gRPC server, which takes cameras' submissions and lets clinicians read and erase the results."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from ..proto import channels, stream
from ..proto import wire_pb2 as wire
from ..proto.wire_pb2_grpc import ScreeningServicer, add_ScreeningServicer_to_server
from ..security import SYNTHETIC_PSEUDONYM
from ..security.identity import Identity, Principal
from .authorizer import Authorizer, RefusalError
from .decoding import decode
from .metrics import Metrics
from .store import Job, Store
from .uploads import Upload, Uploads
from .workers import Workers

_MAX_UNREAD_ANSWERS = 64  # The cloud stops reading from a camera that leaves more, until it catches up.
_FLUSH_TIMEOUT = 0.3  # A cloud that is stopping has this many seconds to write its last answers.
_SERVER_OPTIONS = (*stream.GRPC_OPTIONS, ("grpc.so_reuseport", 0), ("grpc.max_concurrent_streams", 16))

log = logging.getLogger(__name__)


def _restrict_to_own_records(query: wire.Query, reader: Principal) -> None:
    """Narrow a camera's query to its own records."""
    if reader.role == "camera":
        if query.camera not in ("", reader.name):
            raise RefusalError(StatusCode.PERMISSION_DENIED, "a camera may read only its own results")
        query.camera = reader.name


def _roles_that_may_erase(query: wire.Query) -> list[str]:
    """Return the roles that may erase these records. An operator must not learn how many a real patient has."""
    if query.pseudonym in (b"", SYNTHETIC_PSEUDONYM):
        return ["clinician", "operator"]
    return ["clinician"]


class _AnswerWriter:
    """Writes the answers and heartbeats of one stream from a single task, as gRPC allows one write at a time."""

    def __init__(self, context: Any, heartbeats: bool) -> None:
        self._context = context
        self._heartbeats = heartbeats
        self._queue: asyncio.Queue[wire.Answer | None] = asyncio.Queue()  # None only wakes the task.
        self._owed = 0
        self._closing = False

    def expect_answer(self) -> None:
        """Record that one more answer is owed. Heartbeats are sent for as long as any is."""
        self._owed += 1
        if self._owed == 1:
            self._queue.put_nowait(None)

    def put(self, answer: wire.Answer) -> None:
        self._queue.put_nowait(answer)

    async def apply_backpressure(self) -> None:
        """If too many answers are waiting, wait until all of them are written."""
        if self._queue.qsize() > _MAX_UNREAD_ANSWERS:
            await self._queue.join()

    def close(self) -> None:
        """Have `run` return once every answer that is owed has been written."""
        self._closing = True
        self._queue.put_nowait(None)

    async def run(self) -> None:
        while self._owed or not self._closing:
            interval = stream.HEARTBEAT_INTERVAL if self._owed and self._heartbeats else None
            try:
                async with asyncio.timeout(interval):
                    answer = await self._queue.get()
            except TimeoutError:
                await self._context.write(wire.Answer())
                continue
            if answer is not None:
                await self._context.write(answer)
                self._owed -= 1
            self._queue.task_done()


class Cloud(ScreeningServicer):
    """The Screening service of wire.proto, and the server that carries it. Add other services before `listen`."""

    def __init__(self, identity: Identity, store: Store, workers: Workers) -> None:
        self._identity = identity
        self._store = store
        self._workers = workers
        self._uploads = Uploads()
        self._stopping = False
        self.metrics = Metrics()
        self.metrics.waiting.set_function(lambda: len(workers.dispatcher.backlog))
        self.authorizer = Authorizer(identity, store, self.metrics)
        self.server = grpc.aio.server(options=_SERVER_OPTIONS)
        add_ScreeningServicer_to_server(self, self.server)

    async def listen(self, address: str) -> int:
        """Start the server, and return its port."""
        port = self.server.add_secure_port(address, channels.server_credentials(self._identity))
        await self.server.start()
        self._recheck_task = asyncio.create_task(self.authorizer.recheck_open_calls())
        return port

    async def stop(self, grace: float) -> None:
        """Answer what has already arrived, for up to `grace` seconds, and stop. Cameras keep the rest."""
        self._stopping = True
        deadline = time.monotonic() + grace
        while self._workers.dispatcher.busy and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        await self.server.stop(min(grace, _FLUSH_TIMEOUT))
        self._recheck_task.cancel()

    # The generated types expect a streaming method to be a generator. gRPC also accepts a coroutine that calls
    # `context.write`, which Assess and Read must be, so that the authorizer can interrupt them.

    async def Assess(self, chunks: AsyncIterator[wire.Chunk], context: Any) -> None:  # type: ignore[override]
        """Answer the submissions and withdrawals of a camera's stream."""
        async with self.authorizer.authorize(context, "camera", streaming=True) as camera:
            # This tells the camera that it has been admitted.
            await context.send_initial_metadata(((stream.HEARTBEAT_METADATA_KEY, "1"),))
            log.info("%s connected", camera.name)
            heartbeats = stream.HEARTBEAT_METADATA_KEY in dict(context.invocation_metadata())
            writer = _AnswerWriter(context, heartbeats)
            writer_task = asyncio.create_task(writer.run())
            try:
                with self.metrics.streams.track_inprogress():
                    await self._receive(camera, chunks, writer)
                    writer.close()
                    await writer_task
            finally:
                writer_task.cancel()
                await asyncio.gather(writer_task, return_exceptions=True)

    async def Submit(self, request: wire.Request, context: Any) -> wire.Answer:
        """Answer a single submission."""
        async with self.authorizer.authorize(context, "camera") as camera:
            answers: asyncio.Queue[wire.Answer] = asyncio.Queue()
            upload = Upload(request.id, camera.priority)
            self._uploads.extend(upload, request.submission.SerializeToString(deterministic=True))
            self._finish_upload(camera, upload, answers.put_nowait)
            return await answers.get()

    async def Read(self, query: wire.Query, context: Any) -> None:  # type: ignore[override]
        """Write the records that match a query."""
        async with self.authorizer.authorize(context, "camera", "clinician") as reader:
            _restrict_to_own_records(query, reader)
            pages = self._store.read(reader.name, query)
            while page := await asyncio.to_thread(next, pages, None):
                for record in page:
                    await context.write(record)

    async def Count(self, query: wire.Query, context: Any) -> wire.Counts:
        """Count the records that match a query, by camera."""
        async with self.authorizer.authorize(context, "camera", *_roles_that_may_erase(query)) as reader:
            _restrict_to_own_records(query, reader)
            return wire.Counts(by_camera=await asyncio.to_thread(self._store.count, reader.name, query))

    async def Erase(self, query: wire.Query, context: Any) -> wire.Erased:
        """Erase the records that match a query."""
        async with self.authorizer.authorize(context, *_roles_that_may_erase(query)) as actor:
            has_age = query.HasField("older_than") and query.older_than >= 0
            if not (query.pseudonym or has_age):
                raise RefusalError(
                    StatusCode.INVALID_ARGUMENT, "an erasure needs a patient or a minimum age of records"
                )
            return wire.Erased(records=await asyncio.to_thread(self._store.erase, actor.name, query))

    async def _receive(self, camera: Principal, chunks: AsyncIterator[wire.Chunk], writer: _AnswerWriter) -> None:
        upload = None
        try:
            async for chunk in chunks:
                self.authorizer.count_message(camera)
                if upload is None:
                    writer.expect_answer()
                elif chunk.id != upload.request or chunk.withdraw:
                    break
                if chunk.withdraw:
                    await asyncio.to_thread(self._store.withdraw, camera.name, chunk.id)
                    writer.put(wire.Answer(id=chunk.id, withdrawn=True))
                else:
                    upload = upload or Upload(chunk.id, camera.priority)
                    self._uploads.extend(upload, chunk.data)
                    if chunk.last:
                        self._finish_upload(camera, upload, writer.put)
                        upload = None
                await writer.apply_backpressure()
            if upload:
                raise RefusalError(StatusCode.INVALID_ARGUMENT, f"submission {upload.request} has no last chunk")
        finally:
            if upload:
                self._uploads.close(upload)

    def _finish_upload(self, camera: Principal, upload: Upload, send: Callable[[wire.Answer], None]) -> None:
        """Refuse a complete upload, or hand it to the workers. Its job is abandoned if the current call ends first."""
        call_task = asyncio.current_task()
        assert call_task

        def reply(answer: wire.Answer) -> None:
            self.metrics.count_answer(camera.slice, answer)
            send(answer)

        self._uploads.close(upload)
        self.metrics.received.labels(camera.slice).inc(len(upload.data))
        if upload.refusal:
            reply(upload.refusal)
            return
        if self._stopping:  # The camera sends it elsewhere when the call ends.
            return
        try:
            submission = decode(upload.data)
        except DecodeError as error:
            reply(wire.Answer(id=upload.request, rejected=str(error)))
            return
        job = Job(camera, upload.request, time.monotonic(), submission, upload.checksum)
        self._workers.add(job, len(upload.data), reply, call_task.done)
