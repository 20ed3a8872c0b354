"""Strips JPEG, JPEG-LS, JPEG 2000 and PNG data down to the parts that are needed to decode it.

Each function raises ValueError or struct.error if the data is malformed or cut short.
"""

import re
import struct
import zlib
from collections.abc import Iterator

TRUNCATED = "it is cut short"

# This matches the markers that have a length, and EOI. Coded data holds none of these, in JPEG or in JPEG-LS.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_EOI = 0xD9
_SOS = 0xDA
_APP0 = 0xE0
_APP8 = 0xE8
_APP14 = 0xEE
_SOF55 = 0xF7
_LSE = 0xF8
_FRAME_HEADERS = {*range(0xC0, 0xD0), _SOF55} - {0xC4, 0xC8, 0xCC}
# These application segments give the colour space. Each maps to its identifier and the number of bytes to keep.
_COLOUR_SEGMENTS = {_APP0: (b"JFIF\0", 12), _APP8: (b"mrfx", 5), _APP14: (b"Adobe", 12)}

_J2K_START = b"\xff\x4f\xff\x51"  # SOC, then SIZ
_SOT = b"\xff\x90"
_SOD = b"\xff\x93"
_EOC = b"\xff\xd9"
# CAP, SIZ, COD, COC, CPF, QCD, QCC, RGN, POC, PPM, PPT and CRG, then the component transforms of part 2.
_J2K_CODING_MARKERS = bytes.fromhex("50 51 52 53 59 5c 5d 5e 5f 60 61 63 74 75 77 78")

_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each marker with its segment. A scan's segment includes its coded data."""
    match = _JPEG_MARKER.search(data, 2)
    while match:
        start = match.start()
        marker = match[0][1]
        if marker == _EOI:  # previews and makers' notes may follow
            yield marker, match[0]
            return
        end = start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2)
        match = _JPEG_MARKER.search(data, end)
        if match and marker == _SOS:
            end = match.start()
        yield marker, data[start:end]
    raise ValueError(TRUNCATED)


def strip_jpeg(data: bytes, exif: bytes = b"") -> bytes:
    """Return JPEG or JPEG-LS data without its comments and application data, and with `exif` if that is given."""
    parts = [data[:2]]
    if exif:
        parts.append(struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif)
    for marker, segment in _jpeg_segments(data):
        if marker < _APP0 or marker in (_SOF55, _LSE):
            parts.append(segment)
        elif marker in _COLOUR_SEGMENTS:
            identifier, length = _COLOUR_SEGMENTS[marker]
            body = segment[4 : 4 + length]
            if marker == _APP0:
                body += bytes(2)  # the size of its thumbnail
            if body.startswith(identifier):
                parts.append(segment[:2] + struct.pack(">H", len(body) + 2) + body)
    return b"".join(parts)


def jpeg_frame(data: bytes) -> tuple[int, int, int, int]:
    """Return the width, height, number of components and bits that JPEG or JPEG-LS data declares."""
    for marker, segment in _jpeg_segments(data):
        if marker in _FRAME_HEADERS:
            bits, height, width, components = struct.unpack_from(">BHHB", segment, 4)
            return width, height, components, bits
    raise ValueError("it has no frame header")


def _j2k_start(data: bytes) -> int:
    """Return where the codestream begins. Some writers wrap it in a JP2 file, whose other boxes hold metadata."""
    offset = 0
    while not data.startswith(_J2K_START, offset):
        length, kind = struct.unpack_from(">I4s", data, offset)
        header = 8
        if length == 1:
            (length,) = struct.unpack_from(">Q", data, offset + 8)
            header = 16
        if kind == b"jp2c":  # the codestream is the content of this box
            offset += header
        else:
            offset += max(length, header)
    return offset


def _j2k_header(data: bytes, offset: int, until: bytes) -> tuple[bytes, int]:
    """Return the coding segments from `offset` up to the marker `until`, and that marker's position."""
    kept = []
    while not data.startswith(until, offset):
        _, marker, length = struct.unpack_from(">BBH", data, offset)
        if marker in _J2K_CODING_MARKERS:
            kept.append(data[offset : offset + 2 + length])
        offset += 2 + length
    return b"".join(kept), offset


def strip_jpeg_2000(data: bytes) -> bytes:
    """Return the codestream without its comments, which the main header and every tile's header may hold."""
    start = _j2k_start(data)
    header, offset = _j2k_header(data, start + 2, _SOT)
    parts = [data[start : start + 2], header]
    while data.startswith(_SOT, offset):
        (length,) = struct.unpack_from(">I", data, offset + 6)
        header, coded_offset = _j2k_header(data, offset + 12, _SOD)
        end = offset + length if length else data.index(_EOC, coded_offset)  # the last tile need not give its length
        if end < coded_offset:
            raise ValueError("a tile is shorter than its header")
        body = header + data[coded_offset:end]
        parts += [data[offset : offset + 6], struct.pack(">I", 12 + len(body)), data[offset + 10 : offset + 12], body]
        offset = end
    if not data.startswith(_EOC, offset):
        raise ValueError(TRUNCATED)
    return b"".join([*parts, _EOC])


def jpeg_2000_frame(data: bytes) -> tuple[int, int, int, int]:
    """Return the width, height, number of components and bits that JPEG 2000 data declares."""
    right, bottom, left, top, components, depth = struct.unpack_from(">4I16xHB", data, _j2k_start(data) + 8)
    return right - left, bottom - top, components, (depth & 0x7F) + 1


def png_chunks(data: bytes) -> Iterator[tuple[bytes, slice]]:
    """Yield the type and byte range of each chunk, up to and including IEND."""
    offset = 8
    kind = b""
    while kind != b"IEND":
        length = int.from_bytes(data[offset : offset + 4])
        kind = data[offset + 4 : offset + 8]
        end = offset + length + 12
        if end > len(data) or not kind.isalpha():
            raise ValueError(TRUNCATED)
        yield kind, slice(offset, end)
        offset = end


def strip_png(data: bytes, exif: bytes = b"") -> bytes:
    """Return a PNG without its text, profiles and further frames, and with `exif` if that is given."""
    parts = [data[:8], *(data[span] for kind, span in png_chunks(data) if kind in _PNG_CHUNKS)]
    if body := exif.removeprefix(b"Exif\0\0"):
        parts.insert(2, struct.pack(f">I4s{len(body)}sI", len(body), b"eXIf", body, zlib.crc32(b"eXIf" + body)))
    return b"".join(parts)
