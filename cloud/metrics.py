"""A cloud's Prometheus metrics. No label comes from a peer's message, so a peer cannot add series."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..proto import wire_pb2 as wire


class Metrics:
    """The metrics of one cloud, in a registry of their own."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self._answers = Counter("opticnerve_answers", "Answers", ["slice", "outcome", "model"], registry=registry)
        self._stages = Histogram("opticnerve_stage_seconds", "Time in a stage", ["slice", "stage"], registry=registry)
        self.received = Counter("opticnerve_received_bytes", "Submitted bytes", ["slice"], registry=registry)
        self.refusals = Counter("opticnerve_refusals", "Calls refused or ended", ["code"], registry=registry)
        self.streams = Gauge("opticnerve_streams", "Cameras' open streams", registry=registry)
        self.waiting = Gauge("opticnerve_waiting_images", "Images in the queue", registry=registry)

    def count_answer(self, slice_name: str, answer: wire.Answer) -> None:
        """Count an answer by its outcome, and observe its stages if a worker handled it."""
        self._answers.labels(slice_name, answer.WhichOneof("outcome"), answer.model).inc()
        if answer.started_at:
            self._stages.labels(slice_name, "queue").observe(answer.started_at - answer.received_at)
            self._stages.labels(slice_name, "cloud").observe(answer.finished_at - answer.started_at)
