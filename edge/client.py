"""Gets all that is in a spool answered, by the first of the camera's clouds that is well."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence

from ..proto import wire_pb2 as wire
from ..security import SecurityError
from ..security.identity import Identity
from . import retry
from .cloud_stream import CloudStream
from .spool import NO_KEEPER, Spool

log = logging.getLogger(__name__)


class Client:
    def __init__(
        self, targets: Sequence[str], identity: Identity, spool: Spool, on_answer: Callable[[wire.Answer], None]
    ) -> None:
        """`on_answer` comes before a capture leaves the spool, so after a crash it may come a second time."""
        self._spool, self._on_answer, self._draw = spool, on_answer, random.Random()
        self.streams = [
            CloudStream(target, identity, self._load, self._hear, self._review) for target in dict.fromkeys(targets)
        ]
        self._untried = set(self.streams)
        # For each capture, the clouds that may have it. Of those from before a restart, any may.
        self._unanswered = {request: set(self.streams) for request in spool.notes}
        self._strays = {
            request: (keeper, {link for link in self.streams if link.name != keeper})
            for request, keeper in spool.keepers().items()
        }
        self._sheddings = Counter[int]()
        self._resting: set[int] = set()
        self._latest: dict[int, bytes] = {}

    @property
    def connected(self) -> bool:
        return all(link.healthy for link in self.streams)

    @property
    def idle(self) -> bool:
        """Nothing is left that could be done now."""
        return not self._unanswered and not any(
            link.healthy for _, streams in self._strays.values() for link in streams
        )

    @property
    def preferred(self) -> CloudStream | None:
        link = next((link for link in self.streams if link.healthy or link in self._untried), None)
        return link if link and link.healthy else None

    def submit(self, request: int, submission: bytes) -> None:
        """It is in the spool already. The latest stays in memory too, which spares a read when the camera keeps up."""
        self._unanswered[request], self._latest = set(), {request: submission}
        self._offer(request)

    def retract(self, request: int) -> None:
        """Send it no more, and have every cloud withdraw any record of it."""
        self._unanswered.pop(request, None)
        self._strays[request] = NO_KEEPER, set(self.streams)
        for link in self.streams:
            link.send(request, withdraw=True)
        try:
            self._spool.retract(request)
        except OSError as error:
            log.error("the spool cannot note that image %d was replaced: %s", request, error.strerror)

    def _offer(self, request: int) -> None:
        self._resting.discard(request)
        holders, link = self._unanswered.get(request), self.preferred
        if link and holders is not None and not any(other.healthy and request in other.offered for other in holders):
            holders.add(link)
            link.send(request)

    async def _load(self, request: int) -> bytes | None:
        try:
            submission = self._latest.pop(request, None) or await asyncio.to_thread(self._spool.get, request)
        except (OSError, SecurityError) as error:
            if self._unanswered.pop(request, None) is not None:
                log.error("image %d cannot be read from the spool: %s", request, error)
                self._spool.forget(request)
                self._spool.lost.add(request)
            return None
        return submission if request in self._unanswered else None

    def _review(self, changed: CloudStream) -> None:
        self._untried.discard(changed)
        for request in [request for request in self._unanswered if request not in self._resting]:
            self._offer(request)
        for request, (_, streams) in self._strays.items():
            if changed.healthy and changed in streams:
                changed.send(request, withdraw=True)

    def _rest(self, request: int, reason: str) -> None:
        self._sheddings[request] += 1
        self._resting.add(request)
        wait = retry.wait_after_shedding(self._sheddings[request], self._draw)
        log.warning("image %d is kept, and goes again in %.0f s: %s", request, wait, reason)
        asyncio.get_running_loop().call_later(wait, self._offer, request)

    def _settle(self, link: CloudStream, answer: wire.Answer) -> None:
        try:
            self._on_answer(answer)
        except OSError as error:
            self._rest(answer.id, f"its answer cannot be saved: {error.strerror}")
            return
        others = self._unanswered.pop(answer.id) - {link}
        self._sheddings.pop(answer.id, None)
        self._spool.settle(answer.id, link.name if others else None)
        if others:
            self._strays[answer.id] = link.name, others
            for other in others:
                other.send(answer.id, withdraw=True)

    def _hear(self, link: CloudStream, answer: wire.Answer) -> None:
        if answer.withdrawn and answer.id in self._strays:
            keeper, streams = self._strays[answer.id]
            streams.discard(link)
            if not streams:
                self._spool.withdrawn(answer.id, keeper)
                del self._strays[answer.id]
        elif answer.id in self._unanswered:
            self._rest(answer.id, answer.shed) if answer.shed else self._settle(link, answer)

    async def run(self) -> None:
        """Until cancelled."""
        for link in self.streams:  # one that says nothing at all must not keep the others waiting
            asyncio.get_running_loop().call_later(retry.SILENCE, self._review, link)
        await asyncio.gather(*(link.run() for link in self.streams))
