"""Puts submissions together from their chunks, in bounded memory."""

import zlib
from dataclasses import dataclass, field

from ..proto import stream
from ..proto import wire_pb2 as wire

MAX_BYTES = 512 * 2**20  # of all that are unfinished


@dataclass(eq=False)
class Upload:
    request: int
    priority: int
    data: bytearray = field(default_factory=bytearray)
    checksum: int = 0
    refusal: wire.Answer | None = None  # once it has one, the rest of it is thrown away


class Uploads:
    def __init__(self) -> None:
        self._open: set[Upload] = set()
        self._bytes = 0

    def close(self, upload: Upload) -> None:
        if upload in self._open:
            self._open.remove(upload)
            self._bytes -= len(upload.data)

    def _refuse(self, upload: Upload, answer: wire.Answer) -> None:
        self.close(upload)
        upload.data, upload.refusal, answer.id = bytearray(), answer, upload.request

    def extend(self, upload: Upload, data: bytes) -> None:
        if upload.refusal:
            return
        self._open.add(upload)
        self._bytes += len(data)
        upload.data += data
        upload.checksum = zlib.crc32(data, upload.checksum)
        if len(upload.data) > stream.MAX_SUBMISSION_BYTES:
            self._refuse(upload, wire.Answer(rejected=f"it is over {stream.MAX_SUBMISSION_BYTES // 2**20} MiB"))
        while self._bytes > MAX_BYTES:
            least_urgent = max(self._open, key=lambda one: (one.priority, len(one.data)))
            self._refuse(least_urgent, wire.Answer(shed="the cloud is receiving too much at once"))
