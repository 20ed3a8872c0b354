"""A camera, with the emulator's arrivals, choice of split, spool and choice of cloud."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from ...cloud.backlog import Service
from ...edge import retry
from ...edge.split_chooser import Chooser, Trial
from ...topologies.network import Endpoint
from ..payloads import POOL, first_turn
from ..results.measurements import Request
from ..scenario.compute import work_of
from ..scenario.workload import Cameras
from .cloud import Cloud, Compute, Job
from .connection import World
from .flight import HEADERS, SEGMENT
from .link import MESSAGE_SECONDS, SimulatedStream
from .payloads import Order, Payloads


class _Image:
    """An image that is in the spool until it is answered."""

    __slots__ = ("down", "graded", "job", "resting", "row", "sheddings")

    def __init__(self, row: Request, down: int, graded: bool) -> None:
        self.row, self.down, self.graded, self.sheddings, self.resting = row, down, graded, 0, False
        self.job: Job | None = None


class Camera:
    def __init__(
        self,
        world: World,
        endpoint: Endpoint,
        clouds: Sequence[tuple[Endpoint, Cloud]],
        spec: Cameras,
        compute: Compute,
        payloads: Payloads,
        service: Service,
        seed: int,
    ) -> None:
        self._world, self._clock, self._name = world, world.clock, endpoint.name
        self._spec, self._compute, self._payloads, self._seed = spec, compute, payloads, seed
        self._turn, self._model = first_turn(seed, endpoint.name, payloads.count), spec.model_name
        self.streams = [
            SimulatedStream(world, (endpoint, end), cloud, service, self._answered, self._offer_all)
            for end, cloud in clouds
        ]
        self._life, self._up = 0, True  # the first counts its deaths
        self._unanswered: dict[_Image, None] = {}
        self._held = 0
        self._chooser = self._try_splits() if len(spec.splits) > 1 else None

    def _try_splits(self) -> Chooser:
        trials = {}
        for split in self._spec.splits:
            sizes = (self._payloads.payload((self._turn + n) % self._payloads.count, split).up for n in range(POOL))
            seconds = self._compute.seconds("edge", [split], self._seed, self._name, -1)
            trials[split] = Trial(seconds, next(filter(None, sizes), 0))
        chooser = Chooser(trials, self._spec.arrivals.rate, self._compute.workers)
        chooser.round_trip = self.streams[0].connection.up.rtt + 2 * MESSAGE_SECONDS
        return chooser

    def orders(self, captures: int) -> Iterator[Order]:
        """The payloads that it is sure to send."""
        for number in range(0 if self._chooser else min(captures, self._payloads.count)):
            yield self._payloads.order((self._turn + number) % self._payloads.count, self._spec.split)

    def start(self, rows: Sequence[Request], ledger: "Ledger") -> None:
        self._rows, self._ledger, captures = rows, ledger, iter(rows)
        for _ in range(min(self._compute.workers, len(rows))):
            self._clock.process(self._work(captures, self._life))

    def kill(self) -> None:
        self._life, self._up = self._life + 1, False
        for link in self.streams:
            link.stop()

    def restart(self) -> None:
        if not self._up:
            self._up = True
            for link in self.streams:
                link.start()
            self.start([row for row in self._rows if not row.split], self._ledger)

    def _work(self, captures: Iterator[Request], life: int) -> Generator[Any, None, None]:
        clock, payloads, chooser, split = self._clock, self._payloads, self._chooser, self._spec.split
        for row in captures:
            wait = row.captured - now if row.captured > (now := clock.now) else 0
            if chooser:
                yield clock.timeout(wait)
                wait, split = 0, chooser.choose()
            seconds = self._compute.seconds("edge", (split,), self._seed, row.camera, row.number)
            yield clock.timeout(wait + seconds)
            if life != self._life:
                return
            row.split, row.edge_service, turn = split, seconds, self._turn + row.number
            up, down, graded = payloads.payload(turn % payloads.count, split)
            if not up or self._held + up > retry.SPOOL_BYTES:
                row.status = "unanswered" if up else "rejected"
                self._ledger.close()
                continue
            row.stage_ends, row.bytes_up = [clock.now], up + payloads.patients[turn % len(payloads.patients)]
            number_bytes = row.number and 1 + (row.number.bit_length() + 6) // 7
            self._unanswered[image := _Image(row, down + number_bytes, graded)] = None
            self._held += row.bytes_up
            if chooser:
                chooser.prepared(split, seconds, row.bytes_up)
            self._offer(image)

    def _offer(self, image: _Image) -> None:
        if not image.resting and not (image.job and image.job.stream == image.job.link.stream):
            for link in self.streams:
                if link.healthy:
                    image.job = Job(image, image.row, work_of(self._model, image.row.split), link)
                    link.send(image.job)
                    return

    def _offer_all(self) -> None:
        for image in self._unanswered:
            self._offer(image)

    def _rested(self, event: Any) -> None:
        event.value.resting = False
        self._offer(event.value)

    def _answered(self, job: Job) -> None:
        image, row, now = job.image, job.row, self._clock.now
        if len(job.times) < 3:  # it was shed
            image.job, image.resting, image.sheddings = None, True, image.sheddings + 1
            self._clock.after(retry.wait_after_shedding(image.sheddings, self._world.draw), self._rested, image)
            return
        del self._unanswered[image]
        image.job = None
        self._held -= row.bytes_up
        self._ledger.close()
        row.bytes_down, row.status = image.down, "answered" if image.graded else "rejected"
        job.link.connection.up.unbooked += HEADERS * (image.down // SEGMENT + 1)  # its acknowledgements
        if image.graded:
            row.stage_ends += *job.times, now
            if self._chooser:
                _, _, queued, computed, _ = row.stages
                self._chooser.answered(row.split, row.bytes_up, image.down, now - row.stage_ends[0], queued, computed)


class Ledger:
    """Knows when every image has met its end."""

    def __init__(self, world: World, images: int) -> None:
        self.open, self.settled = images, world.clock.event()
        if not images:
            self.settled.succeed()

    def close(self) -> None:
        self.open -= 1
        if not self.open:
            self.settled.succeed()
