"""Parses a peer's submission, without letting a crafted message grow many times over in memory."""

from google.protobuf.message import DecodeError

from ..proto import stream
from ..proto import wire_pb2 as wire
from ..security import PSEUDONYM_BYTES

# The photograph and the volume are plain bytes, which cannot grow. This limit is on all of the other fields together.
MAX_STRUCTURED_BYTES = 256 * 2**10
_BULK_FIELDS = (wire.Submission.PHOTOGRAPH_FIELD_NUMBER, wire.Submission.OCTA_FIELD_NUMBER)
_MAX_FIELDS_SCANNED = 100

# These are protobuf's wire types.
_VARINT = 0
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10


def _read_varint(data: bytes | bytearray, offset: int) -> tuple[int, int]:
    """Return the value of the varint at an offset, and the offset after it."""
    value = 0
    for index, byte in enumerate(data[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise DecodeError("the data is not a serialised submission")


def _structured_bytes(data: bytes | bytearray) -> int:
    """Return the size of a serialised submission without its bulk fields, by scanning the top-level tags."""
    structured = len(data)
    offset = 0
    for _ in range(_MAX_FIELDS_SCANNED):
        if offset >= len(data):
            break
        tag, offset = _read_varint(data, offset)
        field_number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, offset = _read_varint(data, offset)
        elif wire_type == _LENGTH_DELIMITED:
            length, offset = _read_varint(data, offset)
            if field_number in _BULK_FIELDS:
                structured -= min(length, len(data) - offset)
            offset += length
        elif wire_type in _FIXED_SIZES:
            offset += _FIXED_SIZES[wire_type]
        else:
            break
    return structured


def decode(data: bytes | bytearray) -> wire.Submission:
    """Return the submission that the bytes hold. Raise DecodeError if it is malformed or over a limit."""
    if len(data) > MAX_STRUCTURED_BYTES and _structured_bytes(data) > MAX_STRUCTURED_BYTES:
        limit = MAX_STRUCTURED_BYTES // 2**10
        raise DecodeError(f"the submission has over {limit} KiB besides its photograph and volume")
    submission = wire.Submission.FromString(memoryview(data))  # type: ignore[arg-type]
    if len(submission.pseudonym) not in (0, PSEUDONYM_BYTES):
        raise DecodeError(f"a pseudonym must have {PSEUDONYM_BYTES} bytes")
    if len(submission.corrects) > stream.MAX_CORRECTED:
        raise DecodeError(f"the submission corrects more than {stream.MAX_CORRECTED} others")
    return submission
