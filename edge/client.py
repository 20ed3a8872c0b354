"""Drives the failover core with asyncio, so that every capture in a camera's spool gets an answer from a cloud."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..proto import wire_pb2 as wire
from ..security import SecurityError
from ..security.identity import Identity
from . import retry
from .cloud_stream import CloudStream
from .failover import Command, Failover
from .spool import NO_OWNER, Spool

log = logging.getLogger(__name__)


class Client:
    """A camera's streams to its clouds, whose `targets` are in order of preference.

    `on_answer` is called before a capture leaves the spool, so after a crash it may be called a second time.
    """

    def __init__(
        self, targets: Sequence[str], identity: Identity, spool: Spool, on_answer: Callable[[wire.Answer], None]
    ) -> None:
        self._spool = spool
        self._on_answer = on_answer
        targets = list(dict.fromkeys(targets))
        self.failover = Failover(len(targets), random.Random())
        self.streams = [self._make_stream(cloud, target, identity) for cloud, target in enumerate(targets)]
        self._latest: dict[int, bytes] = {}  # Keeping the latest submission saves a read when the camera keeps up.
        # For each pending withdrawal, this names the cloud that keeps the record.
        self._owners = spool.pending_withdrawals()
        for request in spool.unanswered:
            self.failover.restore_request(request)
        clouds_by_name = {stream.name: cloud for cloud, stream in enumerate(self.streams)}
        for request, owner in self._owners.items():
            self.failover.restore_withdrawal(request, clouds_by_name.get(owner))

    def _make_stream(self, cloud: int, target: str, identity: Identity) -> CloudStream:
        return CloudStream(
            target,
            identity,
            load=partial(self._load, cloud),
            on_answer=partial(self._handle_answer, cloud),
            on_health=partial(self._update_health, cloud),
            on_close=partial(self.failover.close_stream, cloud),
        )

    @property
    def connected(self) -> bool:
        """Whether every cloud is healthy."""
        return all(stream.healthy for stream in self.streams)

    @property
    def idle(self) -> bool:
        """Whether nothing is left to do, except for withdrawals from clouds that are down."""
        return self.failover.idle

    @property
    def rtt(self) -> float:
        """The round-trip time to the preferred cloud, or to the first if none is preferred."""
        return self.streams[self.failover.preferred or 0].rtt

    def submit(self, request: int, submission: bytes) -> None:
        """Send a submission that is already in the spool."""
        self._latest = {request: submission}
        self._execute(self.failover.submit(request))

    def retract(self, request: int) -> None:
        """Stop sending a request, and have every cloud withdraw any record of it."""
        self._owners[request] = NO_OWNER
        self._execute(self.failover.retract(request))
        try:
            self._spool.retract(request)
        except OSError as error:
            log.error("the spool cannot record that image %d was replaced: %s", request, error.strerror)

    async def run(self) -> None:
        """Keep a stream open to each cloud, until the task is cancelled."""
        loop = asyncio.get_running_loop()
        for cloud in range(len(self.streams)):
            # A cloud that never responds must not keep requests from the less preferred ones.
            loop.call_later(retry.SILENCE_TIMEOUT, self._update_health, cloud)
        await asyncio.gather(*(stream.run() for stream in self.streams))

    def _execute(self, commands: Iterable[Command]) -> None:
        for command in commands:
            self.streams[command.cloud].enqueue(command)

    def _update_health(self, cloud: int) -> None:
        self._execute(self.failover.set_health(cloud, self.streams[cloud].healthy))

    async def _load(self, cloud: int, request: int) -> bytes | None:
        """Return the submission that a stream is about to upload, or None if it must be skipped."""
        try:
            submission = self._latest.pop(request, None) or await asyncio.to_thread(self._spool.get, request)
        except (OSError, SecurityError) as error:
            if self.failover.is_unanswered(request):
                log.error("image %d cannot be read from the spool: %s", request, error)
                self.failover.abandon(request)
                self._spool.forget(request)
                self._spool.lost.add(request)
        else:
            if self.failover.is_unanswered(request):
                return submission
        self.failover.release(cloud, request)
        return None

    def _handle_answer(self, cloud: int, answer: wire.Answer) -> None:
        request = answer.id
        if answer.withdrawn:
            if self.failover.confirm_withdrawal(cloud, request):
                self._spool.finish_withdrawal(request, self._owners.pop(request))
            return
        self.failover.release(cloud, request)
        if not self.failover.is_unanswered(request):
            return
        if answer.shed:
            self._back_off(request, answer.shed)
        else:
            self._accept(cloud, answer)

    def _accept(self, cloud: int, answer: wire.Answer) -> None:
        request = answer.id
        try:
            self._on_answer(answer)
        except OSError as error:
            self._back_off(request, f"its answer cannot be saved: {error.strerror}")
            return
        if others := self.failover.accept_answer(cloud, request):
            self._owners[request] = self.streams[cloud].name
            self._spool.mark_answered(request, self._owners[request])
            self._execute(self.failover.withdraw(others, request))
        else:
            self._spool.mark_answered(request)

    def _back_off(self, request: int, reason: str) -> None:
        backoff = self.failover.back_off(request)
        log.warning("image %d stays in the spool, and will be sent again in %.0f s: %s", request, backoff, reason)
        asyncio.get_running_loop().call_later(backoff, self._retry, request)

    def _retry(self, request: int) -> None:
        self._execute(self.failover.retry(request))
