"""The cloud node's gRPC server: cameras' submissions, and clinicians' use of the results."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from ..proto import calls, stream
from ..proto import wire_pb2 as wire
from ..security import SYNTHETIC_PSEUDONYM
from ..security.identity import Identity, Principal
from .authorizer import Authorizer, RefusalError
from .decoding import decode
from .metrics import Metrics
from .store import Job, Store
from .uploads import Upload, Uploads
from .workers import Workers

_UNREAD_ANSWERS = 64  # a camera that leaves more is not listened to until it catches up
_LAST_WRITES = 0.3  # seconds
_OPTIONS = (*stream.OPTIONS, ("grpc.so_reuseport", 0), ("grpc.max_concurrent_streams", 16))

log = logging.getLogger(__name__)


def _confine(query: wire.Query, reader: Principal) -> None:
    """Narrow a camera's query to its own records."""
    if reader.role == "camera":
        if query.camera not in ("", reader.name):
            raise RefusalError(StatusCode.PERMISSION_DENIED, "a camera may read only its own results")
        query.camera = reader.name


def _erasers(query: wire.Query) -> list[str]:
    """Return the roles that may erase these records. An operator must not learn how many a real patient has."""
    if query.pseudonym in (b"", SYNTHETIC_PSEUDONYM):
        return ["clinician", "operator"]
    return ["clinician"]


class _Replies:
    """The answers of one stream. gRPC allows one write at a time."""

    def __init__(self, context: Any, heartbeat: bool) -> None:
        self._context, self._heartbeat = context, heartbeat
        self.queue: asyncio.Queue[wire.Answer | None] = asyncio.Queue()  # None only wakes the writer
        self.owed, self.closing = 0, False

    def owe(self) -> None:
        self.owed += 1
        if self.owed == 1:
            self.queue.put_nowait(None)

    async def write(self) -> None:
        while self.owed or not self.closing:
            try:
                async with asyncio.timeout(stream.HEARTBEAT if self.owed and self._heartbeat else None):
                    answer = await self.queue.get()
            except TimeoutError:
                await self._context.write(wire.Answer())
                continue
            if answer is not None:
                await self._context.write(answer)
                self.owed -= 1
            self.queue.task_done()


class Cloud:
    def __init__(self, identity: Identity, store: Store, workers: Workers) -> None:
        self._identity, self._store, self._workers, self._uploads = identity, store, workers, Uploads()
        self.metrics = Metrics()
        self.metrics.waiting.set_function(lambda: len(workers.backlog))
        self.authorizer = Authorizer(identity, store, self.metrics)
        served: dict[str, Any] = {"Assess": self._converse, "Submit": self._submit, "Read": self._read}
        served |= {"Erase": self._erase, "Count": self._count}
        self.server = grpc.aio.server(handlers=calls.handlers(served), options=_OPTIONS)
        self._stopping = False

    async def listen(self, address: str) -> int:
        """Returns the port."""
        port = self.server.add_secure_port(address, calls.server_credentials(self._identity))
        await self.server.start()
        self._watching = asyncio.create_task(self.authorizer.keep_watch())
        return port

    async def stop(self, grace: float) -> None:
        """What has arrived is answered first, for as long as `grace`. Cameras keep the rest."""
        self._stopping, end = True, time.monotonic() + grace
        while self._workers.busy and time.monotonic() < end:
            await asyncio.sleep(0.01)
        await self.server.stop(min(grace, _LAST_WRITES))
        self._watching.cancel()

    def _take(self, camera: Principal, upload: Upload, deliver: Callable[[wire.Answer], None]) -> None:
        call = asyncio.current_task()
        assert call

        def reply(answer: wire.Answer) -> None:
            self.metrics.answered(camera.slice, answer)
            deliver(answer)

        self._uploads.close(upload)
        self.metrics.received.labels(camera.slice).inc(len(upload.data))
        if upload.refusal:
            return reply(upload.refusal)
        if self._stopping:  # its camera sends it elsewhere when the call ends
            return None
        try:
            submission = decode(upload.data)
        except DecodeError as error:
            return reply(wire.Answer(id=upload.request, rejected=str(error)))
        job = Job(camera, upload.request, time.monotonic(), submission, upload.checksum)
        return self._workers.add(job, len(upload.data), reply, call.done)

    async def _receive(self, camera: Principal, chunks: AsyncIterator[wire.Chunk], replies: _Replies) -> None:
        upload = None
        try:
            async for chunk in chunks:
                self.authorizer.count_message(camera)
                if upload and (chunk.id != upload.request or chunk.withdraw):
                    break
                if not upload:
                    replies.owe()
                if chunk.withdraw:
                    await asyncio.to_thread(self._store.withdraw, camera.name, chunk.id)
                    replies.queue.put_nowait(wire.Answer(id=chunk.id, withdrawn=True))
                else:
                    self._uploads.extend(upload := upload or Upload(chunk.id, camera.priority), chunk.data)
                    if chunk.last:
                        self._take(camera, upload, replies.queue.put_nowait)
                        upload = None
                if replies.queue.qsize() > _UNREAD_ANSWERS:
                    await replies.queue.join()
            if upload:
                raise RefusalError(StatusCode.INVALID_ARGUMENT, f"submission {upload.request} has no last chunk")
        finally:
            if upload:
                self._uploads.close(upload)

    async def _converse(self, chunks: AsyncIterator[wire.Chunk], context: Any) -> None:
        async with self.authorizer.visit(context, "camera", lasting=True) as camera:
            await context.send_initial_metadata(((stream.WANTS_HEARTBEAT, "1"),))  # it has been let in
            log.info("%s connected", camera.name)
            replies = _Replies(context, stream.WANTS_HEARTBEAT in dict(context.invocation_metadata()))
            writing = asyncio.create_task(replies.write())
            try:
                with self.metrics.streams.track_inprogress():
                    await self._receive(camera, chunks, replies)
                    replies.closing = True
                    replies.queue.put_nowait(None)
                    await writing
            finally:
                writing.cancel()
                await asyncio.gather(writing, return_exceptions=True)

    async def _submit(self, request: wire.Request, context: Any) -> wire.Answer:
        async with self.authorizer.visit(context, "camera") as camera:
            answers: asyncio.Queue[wire.Answer] = asyncio.Queue()
            upload = Upload(request.id, camera.priority)
            self._uploads.extend(upload, request.submission.SerializeToString(deterministic=True))
            self._take(camera, upload, answers.put_nowait)
            return await answers.get()

    async def _read(self, query: wire.Query, context: Any) -> None:
        async with self.authorizer.visit(context, "camera", "clinician") as reader:
            _confine(query, reader)
            pages = self._store.read(reader.name, query)
            while page := await asyncio.to_thread(next, pages, None):
                for record in page:
                    await context.write(record)

    async def _count(self, query: wire.Query, context: Any) -> wire.Counts:
        async with self.authorizer.visit(context, "camera", *_erasers(query)) as reader:
            _confine(query, reader)
            return wire.Counts(by_camera=await asyncio.to_thread(self._store.count, reader.name, query))

    async def _erase(self, query: wire.Query, context: Any) -> wire.Erased:
        async with self.authorizer.visit(context, *_erasers(query)) as eraser:
            if not (query.pseudonym or (query.HasField("older_than") and query.older_than >= 0)):
                raise RefusalError(StatusCode.INVALID_ARGUMENT, "say which patient, or how old")
            return wire.Erased(records=await asyncio.to_thread(self._store.erase, eraser.name, query))
