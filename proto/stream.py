"""What both ends of the stream must agree on: its name, its settings, and how a submission is cut up."""

from collections.abc import Iterator

from .wire_pb2 import DESCRIPTOR, Chunk

SERVICE = DESCRIPTOR.services_by_name["Screening"].full_name
METHOD = "Assess"
CHUNK_BYTES = 256 * 2**10
MAX_SUBMISSION_BYTES = 65 * 2**20  # the largest photograph, and its patient

OPTIONS = (
    ("grpc.max_receive_message_length", 2 * CHUNK_BYTES),
    # A wide, fixed HTTP/2 window leaves TCP alone in charge of the pace, with no probing pings on the link.
    ("grpc.http2.lookahead_bytes", 16 * 2**20),
    ("grpc.http2.bdp_probe", 0),
)


def chunks(request: int, submission: bytes) -> Iterator[Chunk]:
    for start in range(0, max(len(submission), 1), CHUNK_BYTES):
        end = start + CHUNK_BYTES
        yield Chunk(id=request, data=submission[start:end], last=end >= len(submission))
