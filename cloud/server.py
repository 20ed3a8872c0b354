"""The cloud node: takes cameras' streams, queues their submissions in order of arrival, and answers each."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from ..retina.photo import UnusablePhotoError

MAX_QUEUED_BYTES = 512 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    camera: str  # from its certificate
    request: int
    received_at: float
    submission: wire.Submission


class Cloud:
    def __init__(self, assess: Callable[[Job], wire.Assessment], workers: int) -> None:
        self._assess = assess
        self._workers = ThreadPoolExecutor(workers)
        self._queued_bytes = 0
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

    def _work(self, camera: str, request: int, received_at: float, data: bytes) -> wire.Answer:
        answer = wire.Answer(id=request, received_at=received_at, started_at=time.monotonic())
        try:
            answer.assessment.CopyFrom(
                self._assess(Job(camera, request, received_at, wire.Submission.FromString(data)))
            )
        except (UnusablePhotoError, DecodeError) as error:
            answer.rejected = str(error)
        except Exception:
            log.exception("image %d of %s could not be assessed", request, camera)
            answer.shed = "the cloud failed on this image"
        answer.finished_at = time.monotonic()
        return answer

    def _queue(self, camera: str, request: int, data: bytes) -> asyncio.Future[wire.Answer]:
        loop = asyncio.get_running_loop()
        if self._queued_bytes + len(data) > MAX_QUEUED_BYTES:
            refusal = loop.create_future()
            refusal.set_result(wire.Answer(id=request, shed="the cloud's queue is full"))
            return refusal

        def release(_: object) -> None:
            self._queued_bytes -= len(data)

        self._queued_bytes += len(data)
        answer = loop.run_in_executor(self._workers, self._work, camera, request, time.monotonic(), data)
        answer.add_done_callback(release)
        return answer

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
