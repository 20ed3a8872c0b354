"""Reassembles submissions from their chunks, in bounded memory."""

import zlib
from dataclasses import dataclass, field

from ..proto import stream
from ..proto import wire_pb2 as wire

MAX_BYTES = 512 * 2**20  # This limit is on all unfinished uploads together.


@dataclass(eq=False)
class Upload:
    """A submission that is still arriving. Once it has a `refusal`, the rest of its chunks are discarded."""

    request: int
    priority: int
    data: bytearray = field(default_factory=bytearray)
    checksum: int = 0
    refusal: wire.Answer | None = None


class Uploads:
    """The unfinished uploads of all cameras. When they take too much memory, the least urgent is shed."""

    def __init__(self) -> None:
        self._unfinished: set[Upload] = set()
        self._bytes = 0

    def extend(self, upload: Upload, data: bytes) -> None:
        """Append a chunk's data to an upload. This may refuse that upload or another."""
        if upload.refusal:
            return
        self._unfinished.add(upload)
        self._bytes += len(data)
        upload.data += data
        upload.checksum = zlib.crc32(data, upload.checksum)
        if len(upload.data) > stream.MAX_SUBMISSION_BYTES:
            reason = f"the submission is over {stream.MAX_SUBMISSION_BYTES // 2**20} MiB"
            self._refuse(upload, wire.Answer(rejected=reason))
        while self._bytes > MAX_BYTES:
            least_urgent = max(self._unfinished, key=lambda other: (other.priority, len(other.data)))
            self._refuse(least_urgent, wire.Answer(shed="the cloud is receiving too much at once"))

    def close(self, upload: Upload) -> None:
        """Stop counting an upload that is complete or was abandoned."""
        if upload in self._unfinished:
            self._unfinished.remove(upload)
            self._bytes -= len(upload.data)

    def _refuse(self, upload: Upload, answer: wire.Answer) -> None:
        self.close(upload)
        answer.id = upload.request
        upload.refusal = answer
        upload.data = bytearray()
