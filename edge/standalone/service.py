"""A camera on its own."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence

import loky

from ...common.signals import until_told_to_stop
from ...proto import wire_pb2 as wire
from ...security.identity import Identity
from ..camera import Camera, Finished, Spooled
from ..spool import NO_KEEPER, Spool
from .answers import Answers
from .sources import Replaying, Watching

_CONNECT_WITHIN = 5  # seconds, before a schedule's clock starts regardless

log = logging.getLogger(__name__)
_OFFSET = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def clock() -> float:
    """Comparable with an earlier life's times, but never stepped. It goes on while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) + _OFFSET


class Edge:
    def __init__(
        self,
        source: Watching | Replaying,
        clouds: Sequence[str],
        identity: Identity,
        spool: Spool,
        split: str,
        answers: Answers,
        on_event: Callable[[Spooled | Finished], object],
    ) -> None:
        self._source = source
        self._spool = spool
        self._answers = answers
        self._on_event = on_event
        self._outcomes: dict[int, str] = {}
        self._camera = Camera(clouds, identity, spool, self._hear, split, clock)
        self._heard_at = self.began = self.ended = clock()
        self.interrupted = False

    def _hear(self, event: Spooled | Finished) -> None:
        if isinstance(event, Spooled):
            self._source.prepared(event.request, refused=False)
        else:
            answer = wire.Answer.FromString(event.answer)
            self._source.prepared(event.request, refused=bool(answer.shed))
            if event.note.name and not answer.shed:
                self._answers.save(event.note.name, answer)
                log.info("image %d is answered after %.0f ms", event.request, 1000 * max(event.at - event.note.due, 0))
            self._outcomes[event.request] = str(answer.WhichOneof("outcome"))
            self._heard_at = event.at
        for request in event.note.replaces:  # A file that was rejected while it was half written does not count.
            self._outcomes.pop(request, None)
        self._on_event(event)

    @property
    def counts(self) -> Counter[str]:
        """How many images had each outcome."""
        return Counter(self._outcomes.values())

    def left(self) -> Counter[str]:
        """Return how many images are not done with, for each reason."""
        unsent = self._source.unsent()
        reasons = Counter(one.reason for one in unsent)
        trouble = self.trouble or "see the log"
        reasons[f"no cloud has answered: {trouble}"] = len(self._spool.notes)
        lost = self._spool.lost - {one.request for one in unsent}
        reasons["it could not be read back from the spool"] = sum(request not in self._spool for request in lost)
        replaced = sum(keeper == NO_KEEPER for keeper in self._spool.keepers().values())
        reasons[f"it was corrected, but a cloud may still have its old record: {trouble}"] = replaced
        return +reasons

    @property
    def trouble(self) -> str:
        return "; ".join(f"{link.target}: {link.trouble}" for link in self._camera.client.streams if link.trouble)

    async def _await(self, condition: Callable[[], bool], patience: float) -> None:
        """For as long as answers keep coming."""
        end = clock() + patience
        while not condition() and clock() < end:
            await asyncio.sleep(0.02)
            if not self._source.stopping.is_set():
                end = max(end, self._heard_at + patience)

    async def run(self, drain: float) -> None:
        """Until the captures end or a signal comes, and then until all is answered or `drain` has passed."""
        client, source = self._camera.client, self._source
        streaming, stopping = asyncio.create_task(self._camera.stream()), until_told_to_stop()
        stopping.add_done_callback(lambda _: source.stopping.set())
        try:
            if isinstance(source, Replaying):
                await self._await(lambda: client.connected, _CONNECT_WITHIN)
                source.zero = self.began = clock()
            capturing = asyncio.create_task(self._camera.capture(source.next_capture, loky.cpu_count()))
            for task in (await asyncio.wait([capturing, streaming], return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
            self.ended = clock()
            await self._await(lambda: client.idle, drain)
        finally:
            self.interrupted = stopping.done()
            source.stopping.set()
            streaming.cancel()
            await asyncio.wait([streaming])
