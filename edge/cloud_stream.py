"""A stream to one cloud, which is watched, and opened again when it breaks."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import grpc
from cryptography import x509

from ..proto import calls, stream
from ..proto import wire_pb2 as wire
from ..proto.pinning import certificate_to_pin
from ..security import SecurityError
from ..security.identity import Identity
from ..security.revocation import RevocationList
from . import retry

_PROBE_WITHIN, _GREET_WITHIN = 3, 20  # seconds
_GRACE = 0.1  # for a silent stream to recover by itself once its path is back
_PACE = 0.5  # of the messages that a cloud allows, as a network can bunch them
_AFTER_REFUSAL = 5

log = logging.getLogger(__name__)


async def _reachable(target: str, draw: random.Random) -> None:
    """Tries overlap, as TCP's own would come 1, 2 and 4 s apart."""
    host, _, port = target.rpartition(":")
    found, loop = asyncio.Event(), asyncio.get_running_loop()

    async def probe() -> None:
        with suppress(OSError):
            async with asyncio.timeout(_PROBE_WITHIN):
                (await loop.create_connection(asyncio.Protocol, host.strip("[]"), int(port)))[0].close()
            found.set()

    async def keep_probing() -> None:
        async with asyncio.TaskGroup() as probes:
            while True:
                probes.create_task(probe())
                await asyncio.sleep(retry.pause(draw))

    await _first(found.wait(), keep_probing())


async def _first(*work: Awaitable[Any]) -> None:
    tasks = list(map(asyncio.ensure_future, work))
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


class CloudStream:
    def __init__(
        self,
        target: str,
        identity: Identity,
        load: Callable[[int], Awaitable[bytes | None]],
        on_answer: Callable[["CloudStream", wire.Answer], None],
        on_change: Callable[["CloudStream"], None],
    ) -> None:
        """`load` gives a submission when its turn comes, or None if it need no longer be sent."""
        self.target, self.name = target, quote(target, safe="")
        self._identity, self._load, self._on_answer, self._on_change = identity, load, on_answer, on_change
        self._revocations = RevocationList(identity)
        self._pinned: x509.Certificate | None = None  # the cloud's, once anything has been revoked
        self.healthy = False
        self.round_trip = 0.0  # that the stream took to open, once the channel was ready
        self.trouble = ""  # the last that it met
        self.offered: set[int] = set()  # on this stream, and not yet answered
        self._withdrawing: set[int] = set()
        self._outbox: asyncio.Queue[tuple[int, bool]] = asyncio.Queue()
        self._begun: set[tuple[int, bool]] = set()
        self._heard_at, self._heard, self._busy = 0.0, asyncio.Event(), asyncio.Event()
        self._draw, self._allowance = random.Random(), stream.TokenBucket(_PACE)

    def send(self, request: int, withdraw: bool = False) -> None:
        if request not in (underway := self._withdrawing if withdraw else self.offered):
            underway.add(request)
            self._outbox.put_nowait((request, withdraw))

    def _set_health(self, healthy: bool, trouble: str = "") -> None:
        if trouble != self.trouble:
            log.log(logging.INFO if healthy else logging.WARNING, "%s: %s", self.target, trouble or "it is back")
        self.healthy, self.trouble = healthy, trouble
        self._on_change(self)

    def _may_write(self) -> bool:
        """Return whether the cloud on this stream is known not to have been revoked."""
        self._revocations.refresh()
        if self._pinned:
            return self._pinned.serial_number not in self._revocations.revoked
        return not self._revocations.revoked

    async def _write(self, call: Any) -> None:
        """Returns when the cloud's certificate must be checked again, which takes a new stream."""
        while True:
            request, withdraw = await self._outbox.get()
            if (submission := b"" if withdraw else await self._load(request)) is None:
                self.offered.discard(request)
                continue
            if not self._begun:
                self._heard_at = time.monotonic()
            self._begun.add((request, withdraw))
            self._busy.set()
            for chunk in [wire.Chunk(id=request, withdraw=True)] if withdraw else stream.chunks(request, submission):
                if early := self._allowance.spend(time.monotonic()):
                    await asyncio.sleep(early)
                if not self._may_write():
                    return
                try:
                    await call.write(chunk)
                except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    await asyncio.Event().wait()  # the listener learns why, after any answers that are left

    async def _listen(self, call: AsyncIterator[wire.Answer]) -> None:
        async for answer in call:
            self._heard_at = time.monotonic()
            self._heard.set()
            if answer.WhichOneof("outcome"):
                (self._withdrawing if answer.withdrawn else self.offered).discard(answer.id)
                self._begun.discard((answer.id, answer.withdrawn))
                self._on_answer(self, answer)
            if not self.healthy:
                self._set_health(True)

    async def _watch(self) -> None:
        """Returns when the stream is silent though its cloud is in reach. Until then it may yet finish an upload."""

        async def in_reach() -> None:
            await _reachable(self.target, self._draw)
            await asyncio.sleep(_GRACE + self.round_trip)

        while True:
            if not self._begun:
                self._busy.clear()
                await self._busy.wait()
            elif (left := self._heard_at + retry.SILENCE - time.monotonic()) > 0:
                await asyncio.sleep(left)
            else:
                self._heard.clear()
                self._set_health(False, f"silent for {retry.SILENCE:g} s")
                await _first(in_reach(), self._heard.wait())
                if not self._heard.is_set():
                    return

    async def _converse(self) -> None:
        self._pinned = await certificate_to_pin(self.target, self._identity, self._revocations)
        async with calls.open_channel(self.target, self._identity, pinned=self._pinned) as channel:
            async with asyncio.timeout(_GREET_WITHIN):
                while (state := channel.get_state(try_to_connect=True)).name in ("IDLE", "CONNECTING"):
                    await channel.wait_for_state_change(state)
                asked, metadata = time.monotonic(), ((stream.WANTS_HEARTBEAT, "1"),)
                call = calls.caller(channel, "Assess")(metadata=metadata)
                if (await call.initial_metadata()).get(stream.WANTS_HEARTBEAT):  # or it was refused
                    self.round_trip = time.monotonic() - asked
                    self._set_health(True)
            await _first(self._listen(call), self._write(call), self._watch())

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            trouble, refused = "the stream has ended", False
            try:
                await self._converse()
            except grpc.aio.AioRpcError as error:
                trouble = calls.trouble_of(error)
                refused = error.code() is grpc.StatusCode.PERMISSION_DENIED
            except TimeoutError:
                trouble = f"no greeting within {_GREET_WITHIN} s"
            except SecurityError as error:
                trouble, refused = str(error), True
            except OSError as error:
                trouble = str(error)
            was_up = self.healthy or bool(self._begun)
            self._outbox, self.offered, self._withdrawing, self._begun = asyncio.Queue(), set(), set(), set()
            self._set_health(False, trouble)
            await asyncio.sleep(
                retry.pause(self._draw) * (retry.FIRST_RETRY_FACTOR if was_up else 1) + _AFTER_REFUSAL * refused
            )
            await _reachable(self.target, self._draw)
