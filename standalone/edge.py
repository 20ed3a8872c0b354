"""A camera on its own."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import loky

from ..edge.camera import Camera, Finished, Spooled
from ..edge.spool import Spool
from ..proto import wire_pb2 as wire
from ..proto.plain import plain_answer
from ..trust.durable import write_private
from ..trust.identity import Identity
from .signals import until_told_to_stop
from .sources import Replaying, Watching

_CONNECT_WITHIN = 5  # seconds, before a schedule's clock starts regardless
_LONGEST_NAME = 240  # bytes

log = logging.getLogger(__name__)
_OFFSET = time.time() - time.monotonic()


def clock() -> float:
    """Comparable with files' times and with an earlier life's, but never stepped."""
    return time.monotonic() + _OFFSET


def _save(folder: Path, name: str, answer: wire.Answer) -> None:
    shown = plain_answer(answer)
    facts = {key: value for key, value in shown.items() if not key.endswith("_at")}
    if len(raw := os.fsencode(name)) > _LONGEST_NAME:
        name = hashlib.sha256(raw).hexdigest()
    write_private(folder / f"{name}.json", json.dumps({"image": raw.decode(errors="replace")} | facts).encode(), b"\n")


class Edge:
    def __init__(
        self,
        source: Watching | Replaying,
        clouds: Sequence[str],
        identity: Identity,
        spool: Spool,
        split: str,
        answers: Path,
        on_event: Callable[[Spooled | Finished], object],
    ) -> None:
        self._source, self._answers, self._on_event = source, answers, on_event
        self.counts = Counter[str]()
        self._camera = Camera(clouds, identity, spool, self._hear, split, clock)
        self.began = self.ended = clock()
        self.interrupted = False

    def _hear(self, event: Spooled | Finished) -> None:
        outcome = None
        if isinstance(event, Finished):
            outcome = (answer := wire.Answer.FromString(event.answer)).WhichOneof("outcome")
            if event.note.name and not answer.shed:
                self._answers.mkdir(0o700, parents=True, exist_ok=True)
                _save(self._answers, event.note.name, answer)
                log.info("image %d is answered after %.0f ms", event.request, 1000 * (event.at - event.note.due))
            self.counts[str(outcome)] += 1
        self._source.done(event.request, outcome == "shed")
        self._on_event(event)

    @property
    def trouble(self) -> str:
        return "; ".join(f"{link.target}: {link.trouble}" for link in self._camera.client.links if link.trouble)

    async def _await(self, condition: Callable[[], bool], patience: float) -> None:
        """For as long as answers keep coming."""
        count, end = self.counts.total(), clock() + patience
        while not condition() and clock() < end:
            await asyncio.sleep(0.02)
            if count < self.counts.total() and not self._source.stopping.is_set():
                count, end = self.counts.total(), clock() + patience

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
