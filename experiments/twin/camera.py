"""The twin's camera, which drives the real camera's failover core and split chooser with SimPy."""

import random
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from ...cloud.backlog import ServiceClass
from ...cloud.dispatcher import is_batchable
from ...edge import SCENARIO_SPOOL_BYTES, retry
from ...edge.failover import Command, Failover, Send
from ...edge.split_chooser import SplitChooser, Trial
from ...topologies.network import Endpoint
from ..payloads import MAX_PREPARED_PHOTOGRAPHS, first_photograph_index
from ..results.measurements import Request
from ..scenario.compute import profile_key
from ..scenario.workload import Cameras
from .clock import Clock
from .cloud import Attempt, Cloud, Compute, Image
from .cloud_stream import SimulatedStream
from .fabric import Fabric
from .payloads import PayloadKey, Payloads


class CompletionCounter:
    """Counts the images of a run that have no outcome yet, and triggers an event when none is left."""

    def __init__(self, clock: Clock, images: int) -> None:
        self.remaining = images
        self.all_finished = clock.event()
        if not images:
            self.all_finished.succeed()

    def count_finished(self) -> None:
        self.remaining -= 1
        if not self.remaining:
            self.all_finished.succeed()


def _id_field_bytes(request: int) -> int:
    """Return the size of an answer's id in protobuf, which is a tag and a varint, or nothing for zero."""
    if not request:
        return 0
    return 1 + (request.bit_length() + 6) // 7


class Camera:
    """A camera whose workers take the times that `compute` gives. Its `clouds` are in order of preference."""

    def __init__(
        self,
        fabric: Fabric,
        endpoint: Endpoint,
        clouds: Sequence[tuple[Endpoint, Cloud]],
        spec: Cameras,
        compute: Compute,
        payloads: Payloads,
        service: ServiceClass,
        seed: int,
        rng: random.Random,
    ) -> None:
        self._clock = fabric.clock
        self._name = endpoint.name
        self._spec = spec
        self._model = spec.model_name
        self._compute = compute
        self._payloads = payloads
        self._seed = seed
        self._first_photograph = first_photograph_index(seed, endpoint.name, payloads.count)
        self._rng = rng
        self._failover = Failover(len(clouds), rng)
        self._streams = [
            SimulatedStream(
                fabric,
                (endpoint, cloud_endpoint),
                cloud,
                number,
                service,
                rng,
                on_answer=self._handle_answer,
                on_health=self._update_health,
                on_close=self._close_stream,
            )
            for number, (cloud_endpoint, cloud) in enumerate(clouds)
        ]
        self._up = True
        self._kills = 0  # A worker that sees this change knows that it was killed.
        self._spool: dict[int, Image] = {}
        self._spool_bytes = 0
        self._chooser = self._make_chooser() if len(spec.splits) > 1 else None

    def payload_keys(self, captures: int) -> Iterator[PayloadKey]:
        """Yield the payloads that the camera is sure to send. With `split: auto`, none is known in advance."""
        if self._chooser:
            return
        for number in range(min(captures, self._payloads.count)):
            yield self._payloads.key(self._photograph(number), self._spec.split)

    def connect(self) -> None:
        """Open a stream to each cloud."""
        for stream in self._streams:
            stream.open()
        self._clock.after(retry.SILENCE_TIMEOUT, self._stop_waiting_for_clouds, self._kills)

    def _stop_waiting_for_clouds(self, event: Any) -> None:
        """Let no cloud that has not responded by now keep images from the less preferred ones."""
        if event.value == self._kills:
            for cloud, stream in enumerate(self._streams):
                self._update_health(cloud, stream.healthy)

    def start(self, rows: Sequence[Request], completions: CompletionCounter) -> None:
        """Start the workers, which capture an image for each row and fill it in."""
        self._rows = rows
        self._completions = completions
        for stream in self._streams:
            stream.forget_warm_up()
        shared_rows = iter(rows)
        for _ in range(min(self._compute.workers, len(rows))):
            self._clock.process(self._work(shared_rows, self._kills))

    def kill(self) -> None:
        """Stop the camera. Its spool survives, but the images that it was preparing must be prepared again."""
        self._kills += 1
        self._up = False
        for stream in self._streams:
            stream.close()

    def restart(self) -> None:
        """Reconnect a killed camera, and resume with the images that it has not prepared yet."""
        if self._up:
            return
        self._up = True
        self._failover = Failover(len(self._streams), self._rng)
        for request in self._spool:
            self._failover.restore_request(request)
        self.connect()
        self.start([row for row in self._rows if not row.split], self._completions)

    def _photograph(self, number: int) -> int:
        """Return the index of the photograph that a capture uses."""
        return (self._first_photograph + number) % self._payloads.count

    def _make_chooser(self) -> SplitChooser:
        trials = {}
        for split in self._spec.splits:
            sizes = (
                self._payloads.payload(self._photograph(number), split).up for number in range(MAX_PREPARED_PHOTOGRAPHS)
            )
            first_usable_size = next(filter(None, sizes), 0)
            seconds = self._compute.seconds("edge", [split], self._seed, self._name, -1)
            trials[split] = Trial(seconds, first_usable_size)
        return SplitChooser(trials, self._spec.arrivals.rate, self._compute.workers)

    def _work(self, rows: Iterator[Request], kills: int) -> Generator[Any, None, None]:
        clock = self._clock
        split = self._spec.split
        for row in rows:
            now = clock.now
            wait = row.captured - now if row.captured > now else 0
            if self._chooser:  # The choice must be made when the capture is due, which takes an event of its own.
                yield clock.timeout(wait)
                wait = 0
                self._chooser.rtt = self._streams[self._failover.preferred or 0].rtt
                split = self._chooser.choose()
            seconds = self._compute.seconds("edge", (split,), self._seed, row.camera, row.number)
            yield clock.timeout(wait + seconds)
            if kills != self._kills:
                return
            row.split = split
            row.edge_service = seconds
            self._submit(row)

    def _submit(self, row: Request) -> None:
        """Spool and send a prepared image, unless it is unusable or the spool is full."""
        split = row.split
        number = row.number
        eye_bytes, answer_bytes, gradable = self._payloads.payload(self._photograph(number), split)
        if not eye_bytes:
            row.mark_rejected()
            self._completions.count_finished()
            return
        if self._spool_bytes + eye_bytes > SCENARIO_SPOOL_BYTES:  # The row stays unanswered.
            self._completions.count_finished()
            return
        patients = self._payloads.patients
        size = eye_bytes + patients[(self._first_photograph + number) % len(patients)]
        row.mark_spooled(self._clock.now, split, size)
        work = profile_key(self._model, split)
        alone = not is_batchable(self._model, split == "segment")
        self._spool[number] = Image(row, work, alone, answer_bytes + _id_field_bytes(number), gradable)
        self._spool_bytes += size
        if self._chooser:
            self._chooser.observe_preparation(split, row.edge_service, size)
        self._execute(self._failover.submit(number))

    def _execute(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if isinstance(command, Send):
                self._streams[command.cloud].send(self._spool[command.request])
            else:  # The twin's clouds store no records, so a withdrawal is confirmed at once and costs nothing.
                self._failover.confirm_withdrawal(command.cloud, command.request)

    def _update_health(self, cloud: int, healthy: bool) -> None:
        self._execute(self._failover.set_health(cloud, healthy))

    def _close_stream(self, cloud: int) -> None:
        self._failover.close_stream(cloud)

    def _retry(self, event: Any) -> None:
        self._execute(self._failover.retry(event.value))

    def _handle_answer(self, cloud: int, attempt: Attempt) -> None:
        image = attempt.image
        row = image.row
        self._failover.release(cloud, row.number)
        if not self._failover.is_unanswered(row.number):  # Another cloud answered while this one was silent.
            return
        if attempt.shed:
            self._clock.after(self._failover.back_off(row.number), self._retry, row.number)
            return
        if others := self._failover.accept_answer(cloud, row.number):
            self._execute(self._failover.withdraw(others, row.number))
        del self._spool[row.number]
        self._spool_bytes -= row.bytes_up
        self._completions.count_finished()
        if not image.gradable:
            row.mark_rejected(image.answer_bytes)
            return
        now = self._clock.now
        row.mark_answered(attempt.received_at, attempt.started_at, attempt.finished_at, now, image.answer_bytes)
        if self._chooser:
            self._chooser.observe_answer(
                row.split,
                bytes_up=row.bytes_up,
                bytes_down=image.answer_bytes,
                response_seconds=now - row.stage_ends[0],
                queue_seconds=attempt.started_at - attempt.received_at,
                cloud_seconds=attempt.finished_at - attempt.started_at,
            )
