"""The settings and limits that both ends of a connection must agree on, and the chunking of a submission."""

from collections.abc import Iterator
from itertools import pairwise

from .wire_pb2 import Chunk

CHUNK_BYTES = 256 * 2**10
MAX_MESSAGE_BYTES = 4 * 2**20
MAX_SUBMISSION_BYTES = 193 * 2**20  # This fits the largest photograph and OCTA volume, with the patient's values.
MAX_CORRECTED = 100  # A submission's `corrects` may hold this many ids.
MAX_MODEL_BYTES = 256 * 2**20

# A cloud applies this rate limit to each certificate.
MESSAGES_PER_SECOND = 1000
MESSAGE_BURST = 2000

HEARTBEAT_INTERVAL = 0.5  # seconds
HEARTBEAT_METADATA_KEY = "keepalive"  # A stream that is opened with this metadata gets heartbeats.
FIRST_CHUNK_BYTES = 1024  # A small first chunk starts the cloud's heartbeats at once, however slow the uplink is.

GRPC_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A wide, fixed HTTP/2 window leaves flow control to TCP, and puts no probing pings on the link.
    ("grpc.http2.lookahead_bytes", 16 * 2**20),
    ("grpc.http2.bdp_probe", 0),
    # These pings are for idle connections. Behind an upload they would wait too long to detect a failure.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.ping_timeout_ms", 24 * 3600_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
)


def chunks(request: int, submission: bytes) -> Iterator[Chunk]:
    """Yield the chunks of a serialised submission, in order."""
    boundaries = (0, *range(FIRST_CHUNK_BYTES, len(submission), CHUNK_BYTES), len(submission))
    for start, end in pairwise(boundaries):
        yield Chunk(id=request, data=submission[start:end], last=end == len(submission))


class TokenBucket:
    """Limits the rate and the burst of messages to a `share` of what a cloud allows."""

    def __init__(self, share: float = 1) -> None:
        self._rate = share * MESSAGES_PER_SECOND
        self._burst = share * MESSAGE_BURST
        self._spent = 0.0  # These tokens have not been refilled yet.
        self._updated_at = 0.0

    def consume(self, now: float) -> float:
        """Take a token for one message, and return the seconds by which that message is too early."""
        refilled = (now - self._updated_at) * self._rate
        self._spent = min(max(self._spent - refilled, 0), 2 * self._burst) + 1
        self._updated_at = now
        return max(self._spent - self._burst, 0) / self._rate
