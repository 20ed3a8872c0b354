"""The cloud node: takes cameras' streams, queues their submissions by urgency, and answers them in batches."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from .assessor import Outcome
from .backlog import Backlog, Service

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    camera: str  # from its certificate
    request: int
    received_at: float
    submission: wire.Submission


Waiting = tuple[Job, asyncio.Future[wire.Answer]]


def _settle(pending: asyncio.Future[wire.Answer], answer: wire.Answer) -> None:
    if not pending.cancelled():  # its stream may have broken meanwhile
        pending.set_result(answer)


class Cloud:
    def __init__(
        self,
        assess: Callable[[Sequence[Job]], Sequence[Outcome]],
        workers: int = 1,
        largest_batch: int = 1,
        services: Mapping[str, Service] | None = None,
    ) -> None:
        """`services` goes by the name in a camera's certificate, so that no message can claim a priority."""
        self._assess, self._largest_batch, self._services = assess, largest_batch, services or {}
        self._workers, self._idle = ThreadPoolExecutor(workers), workers
        self._backlog: Backlog[Waiting] = Backlog()
        handler = grpc.stream_stream_rpc_method_handler(
            self._converse, wire.Chunk.FromString, wire.Answer.SerializeToString
        )
        service = grpc.method_handlers_generic_handler(stream.SERVICE, {stream.METHOD: handler})
        self.server = grpc.aio.server(handlers=[service], options=(*stream.OPTIONS, ("grpc.so_reuseport", 0)))

    async def listen(self, address: str, identity: Identity) -> int:
        """Returns the port."""
        port = self.server.add_secure_port(address, identity.as_server())
        await self.server.start()
        return port

    def _work(self, jobs: Sequence[Job]) -> list[wire.Answer]:
        started = time.monotonic()
        try:
            answers = [
                wire.Answer(assessment=outcome)
                if isinstance(outcome, wire.Assessment)
                else wire.Answer(rejected=str(outcome))
                for outcome in self._assess(jobs)
            ]
        except Exception:
            log.exception("a batch that began with image %d of %s failed", jobs[0].request, jobs[0].camera)
            answers = [wire.Answer(shed="the cloud failed on this image") for _ in jobs]
        finished = time.monotonic()
        for job, answer in zip(jobs, answers, strict=True):
            answer.id, answer.received_at = job.request, job.received_at
            answer.started_at, answer.finished_at = started, finished
        return answers

    def _finish(self, batch: Sequence[Waiting], work: asyncio.Future[list[wire.Answer]]) -> None:
        self._idle += 1
        self._dispatch()
        for (_, pending), answer in zip(batch, work.result(), strict=True):
            _settle(pending, answer)

    def _dispatch(self) -> None:
        while self._idle and (batch := self._backlog.take(self._largest_batch)):
            self._idle -= 1
            work = asyncio.get_running_loop().run_in_executor(self._workers, self._work, [job for job, _ in batch])
            work.add_done_callback(partial(self._finish, batch))

    def _queue(self, camera: str, request: int, data: bytes) -> asyncio.Future[wire.Answer]:
        pending: asyncio.Future[wire.Answer] = asyncio.get_running_loop().create_future()
        try:
            job = Job(camera, request, time.monotonic(), wire.Submission.FromString(data))
        except DecodeError as error:
            pending.set_result(wire.Answer(id=request, rejected=str(error)))
            return pending
        service = self._services.get(camera, Service())
        for shed, its_answer in self._backlog.add((job, pending), len(data), service, job.received_at):
            _settle(its_answer, wire.Answer(id=shed.request, shed="the cloud's queue is full"))
        self._dispatch()
        return pending

    async def _converse(self, chunks: AsyncIterator[wire.Chunk], context: Any) -> None:
        camera = context.auth_context()["x509_common_name"][0].decode()
        await context.send_initial_metadata(())  # tells the camera that its certificate was accepted
        log.info("%s connected", camera)
        writing = asyncio.Lock()  # gRPC allows one write at a time

        async def reply(pending: asyncio.Future[wire.Answer]) -> None:
            answer = await pending
            async with writing:
                await context.write(answer)

        data, request = bytearray(), 0
        async with asyncio.TaskGroup() as replies:
            async for chunk in chunks:
                if (data and chunk.id != request) or len(data) + len(chunk.data) > stream.MAX_SUBMISSION_BYTES:
                    break
                data += chunk.data
                request = chunk.id
                if chunk.last:
                    replies.create_task(reply(self._queue(camera, request, bytes(data))))
                    data.clear()
        if data:
            limit = stream.MAX_SUBMISSION_BYTES // 2**20
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"submission {request} is unfinished or over {limit} MiB"
            )
