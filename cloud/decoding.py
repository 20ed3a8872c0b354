"""From a peer's bytes to a submission, without letting a message grow many times over as it is parsed."""

from google.protobuf.message import DecodeError

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..security import PSEUDONYM_BYTES

MAX_DESCRIPTION_BYTES = 256 * 2**10  # of all but the photograph and the volume
_MAX_FIELDS = 100
_BULK = (wire.Submission.PHOTOGRAPH_FIELD_NUMBER, wire.Submission.OCTA_FIELD_NUMBER)
_VARINT, _SIZED, _FIXED = 0, 2, {1: 8, 5: 4}  # protobuf's wire types


def _varint(data: bytes | bytearray, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError("it is not a submission")


def _description_bytes(data: bytes | bytearray) -> int:
    at, rest = 0, len(data)
    for _ in range(_MAX_FIELDS):
        if at >= len(data):
            break
        tag, at = _varint(data, at)
        value, at = _varint(data, at) if tag & 7 in (_VARINT, _SIZED) else (0, at + _FIXED.get(tag & 7, len(data)))
        if tag & 7 == _SIZED:
            at, rest = at + value, rest - min(value, len(data) - at) * (tag >> 3 in _BULK)
    return rest


def decode(data: bytes | bytearray) -> wire.Submission:
    if len(data) > MAX_DESCRIPTION_BYTES and _description_bytes(data) > MAX_DESCRIPTION_BYTES:
        raise DecodeError(f"beside its photograph and volume it has over {MAX_DESCRIPTION_BYTES // 2**10} KiB")
    submission = wire.Submission.FromString(memoryview(data))  # type: ignore[arg-type]
    if len(submission.pseudonym) not in (0, PSEUDONYM_BYTES):
        raise DecodeError(f"a pseudonym has {PSEUDONYM_BYTES} bytes")
    if len(submission.corrects) > stream.MAX_CORRECTED:
        raise DecodeError(f"it corrects more than {stream.MAX_CORRECTED} submissions")
    return submission
