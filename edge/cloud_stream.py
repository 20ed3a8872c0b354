"""A camera's gRPC stream to one cloud, which is checked for silence and reopened when it breaks."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import quote

import grpc
from cryptography import x509

from ..proto import channels, stream
from ..proto import wire_pb2 as wire
from ..proto.pinning import certificate_to_pin
from ..proto.wire_pb2_grpc import ScreeningStub
from ..security import SecurityError
from ..security.identity import Identity
from ..security.revocation import RevocationList
from . import retry
from .failover import Command, Withdraw

_REFUSAL_BACKOFF = 5  # seconds
_RATE_LIMIT_SHARE = 0.5  # A camera stays well under the cloud's rate limit, because the network can bunch messages.
_CONNECTING = (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING)

_Call: TypeAlias = "grpc.aio.StreamStreamCall[wire.Chunk, wire.Answer]"

log = logging.getLogger(__name__)


async def _wait_for_first(*awaitables: Awaitable[Any]) -> None:
    """Run the awaitables until one of them returns or raises, and cancel the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


async def _wait_until_reachable(target: str, rng: random.Random) -> None:
    """Return once the target accepts a TCP connection. Probes overlap, as TCP's retries come 1, 2 and 4 s apart."""
    host, _, port = target.rpartition(":")
    loop = asyncio.get_running_loop()
    reachable = asyncio.Event()

    async def probe() -> None:
        with suppress(OSError):
            async with asyncio.timeout(retry.PROBE_TIMEOUT):
                transport, _ = await loop.create_connection(asyncio.Protocol, host.strip("[]"), int(port))
                transport.close()
            reachable.set()

    async def keep_probing() -> None:
        async with asyncio.TaskGroup() as probes:
            while True:
                probes.create_task(probe())
                await asyncio.sleep(retry.reconnect_delay(rng))

    await _wait_for_first(reachable.wait(), keep_probing())


class CloudStream:
    """Carries out the failover core's commands for one cloud, and reports what that cloud does.

    `load` returns a submission when its turn comes, or None if it need no longer be sent. `on_health` is called
    whenever `healthy` has been set. `on_close` is called when the stream has closed and its commands are lost.
    """

    def __init__(
        self,
        target: str,
        identity: Identity,
        load: Callable[[int], Awaitable[bytes | None]],
        on_answer: Callable[[wire.Answer], None],
        on_health: Callable[[], None],
        on_close: Callable[[], None],
    ) -> None:
        self.target = target
        self.name = quote(target, safe="")  # The spool uses this in file names.
        self.healthy = False
        self.rtt = 0.0  # This is the time that the stream took to open, once the channel was ready.
        self.last_error = ""  # This says why the stream is unhealthy.
        self._identity = identity
        self._load = load
        self._on_answer = on_answer
        self._on_health = on_health
        self._on_close = on_close
        self._revocations = RevocationList(identity)
        self._pinned: x509.Certificate | None = None  # The cloud's certificate is pinned once anything is revoked.
        self._rng = random.Random()
        self._token_bucket = stream.TokenBucket(_RATE_LIMIT_SHARE)
        self._outbox: asyncio.Queue[Command] = asyncio.Queue()
        self._awaiting_reply: set[tuple[int, bool]] = set()  # Each is a request, and whether it is being withdrawn.
        self._write_started = asyncio.Event()
        self._message_received = asyncio.Event()
        self._silent_since = 0.0

    def enqueue(self, command: Command) -> None:
        """Queue an upload or a withdrawal."""
        self._outbox.put_nowait(command)

    async def run(self) -> None:
        """Keep the stream open, until the task is cancelled."""
        while True:
            reason = "the stream has ended"
            refused = False
            try:
                await self._run_call()
            except grpc.aio.AioRpcError as error:
                reason = channels.describe_error(error)
                refused = error.code() is grpc.StatusCode.PERMISSION_DENIED
            except TimeoutError:
                reason = f"the stream did not open within {retry.OPEN_TIMEOUT:g} s"
            except SecurityError as error:
                reason = str(error)
                refused = True
            except OSError as error:
                reason = str(error)
            delay = retry.reconnect_delay(self._rng)
            if self.healthy or self._awaiting_reply:
                delay *= retry.FIRST_RETRY_FACTOR
            if refused:
                delay += _REFUSAL_BACKOFF
            self._outbox = asyncio.Queue()
            self._awaiting_reply = set()
            self._on_close()
            self._set_health(False, reason)
            await asyncio.sleep(delay)
            await _wait_until_reachable(self.target, self._rng)

    async def _run_call(self) -> None:
        """Open a channel and an Assess call, and use them until either fails."""
        self._pinned = await certificate_to_pin(self.target, self._identity, self._revocations)
        async with channels.open_channel(self.target, self._identity, self._pinned) as channel:
            async with asyncio.timeout(retry.OPEN_TIMEOUT):
                while (state := channel.get_state(try_to_connect=True)) in _CONNECTING:
                    await channel.wait_for_state_change(state)
                started = time.monotonic()
                call = ScreeningStub(channel).Assess(metadata=((stream.HEARTBEAT_METADATA_KEY, "1"),))
                metadata = await call.initial_metadata()
                if metadata.get(stream.HEARTBEAT_METADATA_KEY):  # A cloud that refuses the call does not send this.
                    self.rtt = time.monotonic() - started
                    self._set_health(True)
            await _wait_for_first(self._read(call), self._write(call), self._detect_silence())

    def _set_health(self, healthy: bool, reason: str = "") -> None:
        if reason != self.last_error:
            level = logging.INFO if healthy else logging.WARNING
            log.log(level, "%s: %s", self.target, reason or "the cloud is responding again")
        self.healthy = healthy
        self.last_error = reason
        self._on_health()

    def _may_write(self) -> bool:
        """Return whether the cloud on this stream is known not to have been revoked."""
        self._revocations.refresh()
        if self._pinned:
            return self._pinned.serial_number not in self._revocations.revoked
        return not self._revocations.revoked

    async def _chunks_for(self, command: Command) -> Iterable[wire.Chunk] | None:
        if isinstance(command, Withdraw):
            return [wire.Chunk(id=command.request, withdraw=True)]
        submission = await self._load(command.request)
        if submission is None:
            return None
        return stream.chunks(command.request, submission)

    async def _write(self, call: _Call) -> None:
        """Write the queued commands. Return when the cloud's certificate must be checked again, on a new stream."""
        while True:
            command = await self._outbox.get()
            chunks = await self._chunks_for(command)
            if chunks is None:
                continue
            if not self._awaiting_reply:
                self._silent_since = time.monotonic()
            self._awaiting_reply.add((command.request, isinstance(command, Withdraw)))
            self._write_started.set()
            for chunk in chunks:
                if delay := self._token_bucket.consume(time.monotonic()):
                    await asyncio.sleep(delay)
                if not self._may_write():
                    return
                try:
                    await call.write(chunk)
                except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    # Wait to be cancelled. The reader gets the cause, after any answers that are still unread.
                    await asyncio.Event().wait()

    async def _read(self, call: _Call) -> None:
        async for answer in call:
            self._silent_since = time.monotonic()
            self._message_received.set()
            if answer.WhichOneof("outcome"):  # A heartbeat has no outcome.
                self._awaiting_reply.discard((answer.id, answer.withdrawn))
                self._on_answer(answer)
            if not self.healthy:
                self._set_health(True)

    async def _detect_silence(self) -> None:
        """Mark a silent stream unhealthy, and return if it stays silent although its cloud is reachable.

        While the cloud is unreachable the stream is left open, because it may yet finish an upload.
        """
        while True:
            if not self._awaiting_reply:
                self._write_started.clear()
                await self._write_started.wait()
                continue
            remaining = self._silent_since + retry.SILENCE_TIMEOUT - time.monotonic()
            if remaining > 0:
                await asyncio.sleep(remaining)
                continue
            self._message_received.clear()
            self._set_health(False, f"silent for {retry.SILENCE_TIMEOUT:g} s")
            await _wait_for_first(self._allow_recovery(), self._message_received.wait())
            if not self._message_received.is_set():
                return

    async def _allow_recovery(self) -> None:
        await _wait_until_reachable(self.target, self._rng)
        await asyncio.sleep(retry.RECOVERY_TIMEOUT + self.rtt)
