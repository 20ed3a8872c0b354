"""What both ends of a connection must agree on: its settings and limits, and how a submission is cut up."""

from collections.abc import Iterator
from itertools import pairwise

from .wire_pb2 import Chunk

CHUNK_BYTES = 256 * 2**10
MAX_MESSAGE_BYTES = 4 * 2**20
MAX_SUBMISSION_BYTES = 193 * 2**20  # the largest photograph and OCTA volume, and their patient
MAX_CORRECTED = 100  # ids in a submission's `corrects`
MAX_MODEL_BYTES = 256 * 2**20
MESSAGES_A_SECOND, MESSAGE_BURST = 1000, 2000  # from one certificate
HEARTBEAT, WANTS_HEARTBEAT = 0.5, "keepalive"
_FIRST_BYTES = 1024  # so that the cloud begins its heartbeat at once, however slow the uplink is

OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A wide, fixed HTTP/2 window leaves TCP alone in charge of the pace, with no probing pings on the link.
    ("grpc.http2.lookahead_bytes", 16 * 2**20),
    ("grpc.http2.bdp_probe", 0),
    # These pings are for idle connections. Behind an upload they would wait too long to tell anything.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.ping_timeout_ms", 24 * 3600_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
)


def chunks(request: int, submission: bytes) -> Iterator[Chunk]:
    for start, end in pairwise((0, *range(_FIRST_BYTES, len(submission), CHUNK_BYTES), len(submission))):
        yield Chunk(id=request, data=submission[start:end], last=end == len(submission))


class TokenBucket:
    """A bucket of messages, which refills at a steady rate."""

    def __init__(self, share: float = 1) -> None:
        self._rate, self._burst = share * MESSAGES_A_SECOND, share * MESSAGE_BURST
        self._owed, self._at = 0.0, 0.0

    def spend(self, now: float) -> float:
        """The seconds by which this message is too early."""
        self._owed, self._at = min(max(self._owed - (now - self._at) * self._rate, 0), 2 * self._burst) + 1, now
        return max(self._owed - self._burst, 0) / self._rate
