"""Copies of JPEG, JPEG-LS, JPEG 2000 and PNG data with only the parts that decode them.

Each function raises ValueError or struct.error if the data is malformed or cut short.
"""

import re
import struct
import zlib
from collections.abc import Iterator

CUT_SHORT = "it is cut short"

# The markers that have a length, and the end. Coded data holds none of these, in JPEG or in JPEG-LS.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_EOI, _SOS, _APP0, _APP8, _APP14, _SOF55, _LSE = 0xD9, 0xDA, 0xE0, 0xE8, 0xEE, 0xF7, 0xF8
_FRAME_HEADERS = {*range(0xC0, 0xD0), _SOF55} - {0xC4, 0xC8, 0xCC}
# These application segments say what the colours are. Only so many of their first bytes are needed.
_COLOUR_SEGMENTS = {_APP0: (b"JFIF\0", 12), _APP8: (b"mrfx", 5), _APP14: (b"Adobe", 12)}

_J2K_START = b"\xff\x4f\xff\x51"  # SOC, then SIZ
_SOT, _SOD, _EOC = b"\xff\x90", b"\xff\x93", b"\xff\xd9"
# CAP, SIZ, COD, COC, CPF, QCD, QCC, RGN, POC, PPM, PPT and CRG, then the component transforms of part 2.
_J2K_CODING_MARKERS = bytes.fromhex("50 51 52 53 59 5c 5d 5e 5f 60 61 63 74 75 77 78")

_PNG_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each marker with its segment. A scan's segment includes its coded data."""
    found = _JPEG_MARKER.search(data, 2)
    while found:
        start, marker = found.start(), found[0][1]
        if marker == _EOI:  # previews and makers' notes may follow
            yield marker, found[0]
            return
        end = start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2)
        found = _JPEG_MARKER.search(data, end)
        if found and marker == _SOS:
            end = found.start()
        yield marker, data[start:end]
    raise ValueError(CUT_SHORT)


def bare_jpeg(data: bytes, exif: bytes = b"") -> bytes:
    """Return JPEG or JPEG-LS data without its comments and application data, and with `exif` if that is given."""
    parts = [data[:2]]
    if exif:
        parts.append(struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif)
    for marker, segment in _jpeg_segments(data):
        if marker < _APP0 or marker in (_SOF55, _LSE):
            parts.append(segment)
        elif marker in _COLOUR_SEGMENTS:
            name, length = _COLOUR_SEGMENTS[marker]
            body = segment[4 : 4 + length]
            if marker == _APP0:
                body += bytes(2)  # the size of its thumbnail
            if body.startswith(name):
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
    at = 0
    while not data.startswith(_J2K_START, at):
        length, kind = struct.unpack_from(">I4s", data, at)
        header = 8
        if length == 1:
            (length,) = struct.unpack_from(">Q", data, at + 8)
            header = 16
        at += header if kind == b"jp2c" else max(length, header)
    return at


def _j2k_header(data: bytes, at: int, until: bytes) -> tuple[bytes, int]:
    """Return the coding segments from `at` up to the marker `until`, and that marker's position."""
    kept = []
    while not data.startswith(until, at):
        _, marker, length = struct.unpack_from(">BBH", data, at)
        if marker in _J2K_CODING_MARKERS:
            kept.append(data[at : at + 2 + length])
        at += 2 + length
    return b"".join(kept), at


def bare_jpeg_2000(data: bytes) -> bytes:
    """Return the codestream without its comments, which the main header and every tile's header may hold."""
    start = _j2k_start(data)
    header, at = _j2k_header(data, start + 2, _SOT)
    parts = [data[start : start + 2], header]
    while data.startswith(_SOT, at):
        (length,) = struct.unpack_from(">I", data, at + 6)
        header, coded_at = _j2k_header(data, at + 12, _SOD)
        end = at + length if length else data.index(_EOC, coded_at)  # the last tile need not give its length
        if end < coded_at:
            raise ValueError("a tile is shorter than its header")
        body = header + data[coded_at:end]
        parts += [data[at : at + 6], struct.pack(">I", 12 + len(body)), data[at + 10 : at + 12], body]
        at = end
    if not data.startswith(_EOC, at):
        raise ValueError(CUT_SHORT)
    return b"".join([*parts, _EOC])


def jpeg_2000_frame(data: bytes) -> tuple[int, int, int, int]:
    """Return the width, height, number of components and bits that JPEG 2000 data declares."""
    right, bottom, left, top, components, depth = struct.unpack_from(">4I16xHB", data, _j2k_start(data) + 8)
    return right - left, bottom - top, components, (depth & 0x7F) + 1


def png_chunks(data: bytes) -> Iterator[tuple[bytes, slice]]:
    """Yield the type and place of each chunk, up to the one that ends the image."""
    at, kind = 8, b""
    while kind != b"IEND":
        length = int.from_bytes(data[at : at + 4])
        kind = data[at + 4 : at + 8]
        end = at + length + 12
        if end > len(data) or not kind.isalpha():
            raise ValueError(CUT_SHORT)
        yield kind, slice(at, end)
        at = end


def bare_png(data: bytes, exif: bytes = b"") -> bytes:
    """Return a PNG without its text, profiles and further frames, and with `exif` if that is given."""
    parts = [data[:8], *(data[place] for kind, place in png_chunks(data) if kind in _PNG_CHUNKS)]
    if body := exif.removeprefix(b"Exif\0\0"):
        parts.insert(2, struct.pack(f">I4s{len(body)}sI", len(body), b"eXIf", body, zlib.crc32(b"eXIf" + body)))
    return b"".join(parts)
