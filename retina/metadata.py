"""Copies an image file without its metadata, which may name the patient.

Only what is needed to decode it is kept, and the coded pixels are not touched, so the copy is as large as the file.
"""

import io
import re
import struct
import zlib
from itertools import accumulate

from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile
from PIL.TiffTags import LONG, LONG8

from .files import open_photo, reading

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # those with a length, and the end
_END, _SCAN, _JFIF, _ADOBE = 0xD9, 0xDA, 0xE0, 0xEE
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_TIFF_TAGS = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.ExtraSamples, Tag.SampleFormat),
    *(Tag.Compression, Tag.Predictor, Tag.JPEGTables, Tag.FillOrder, Tag.PlanarConfiguration, Tag.Orientation),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.YCbCrSubSampling, Tag.ReferenceBlackWhite),
    *(Tag.RowsPerStrip, Tag.StripByteCounts, Tag.TileWidth, Tag.TileLength, Tag.TileByteCounts),
)


def _orientation(image: Image.Image) -> bytes:
    """EXIF that says only which way is up; nothing if it is upright."""
    if (turn := image.getexif().get(Tag.Orientation)) not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[Tag.Orientation] = turn
    return exif.tobytes()


def _jpeg(data: bytes, exif: bytes = b"") -> bytes:
    parts, at, in_scan = [data[:2], struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif if exif else b""], 2, False
    while found := _JPEG_MARKER.search(data, at):
        start, marker = found.start(), found[0][1]
        parts.append(data[at:start] if in_scan else b"")
        if marker == _END:  # previews and makers' notes may follow
            return b"".join([*parts, found[0]])
        at, in_scan = start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2), marker == _SCAN
        segment = data[start:at]
        if marker < _JFIF:
            parts.append(segment)
        elif segment[4:9] in (b"JFIF\0", b"Adobe") and marker in (_JFIF, _ADOBE):  # these say what the colours are
            fixed = segment[4:16] + bytes(2 * (marker == _JFIF))  # with no thumbnail
            parts.append(found[0] + struct.pack(">H", len(fixed) + 2) + fixed)
    raise ValueError("it is cut short")


def _png(data: bytes, exif: bytes) -> bytes:
    parts, at, kind = [data[:8]], 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind in _PNG_CHUNKS:
            parts.append(data[at : at + length + 12])
        at += length + 12
    if body := exif.removeprefix(b"Exif\0\0"):
        parts.insert(2, struct.pack(f">I4s{len(body)}sI", len(body), b"eXIf", body, zlib.crc32(b"eXIf" + body)))
    return b"".join(parts)


def _tiff(data: bytes, tags: ImageFileDirectory_v2) -> bytes:
    kept = ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in filter(tags.__contains__, _TIFF_TAGS):
        kept.tagtype[tag] = LONG if tags.tagtype[tag] == LONG8 else tags.tagtype[tag]  # a BigTIFF becomes a plain one
        kept[tag] = tags[tag]
    tiled = Tag.TileOffsets in tags
    where, sizes = (
        (Tag.TileOffsets, tags[Tag.TileByteCounts]) if tiled else (Tag.StripOffsets, tags[Tag.StripByteCounts])
    )
    if sum(sizes) > 2 * len(data):
        raise ValueError("its parts are larger than the file")
    starts = tuple(accumulate(sizes[:-1], initial=0))
    kept.tagtype[where], kept[where] = LONG, starts
    if tiled:  # Pillow moves only strips' offsets past the directory
        directory_ends = kept.save(io.BytesIO())
        kept[where] = tuple(start + directory_ends for start in starts)
    kept.save(file := io.BytesIO())
    file.writelines(data[start : start + size] for start, size in zip(tags[where], sizes, strict=True))
    return file.getvalue()


def without_metadata(data: bytes) -> bytes:
    image = open_photo(io.BytesIO(data))
    if image is None:
        from . import dicom  # slow to import

        return dicom.bare(data, _jpeg)
    with reading():
        if isinstance(image, TiffImageFile):
            return _tiff(data, image.tag_v2)
        if image.format == "BMP":  # it has no place for text, but after its end
            return data[: int.from_bytes(data[2:6], "little") or None]
        if image.format == "PPM":
            pixels_at = image.tile[0].offset if data[1:2] in b"456" else len(data)  # type: ignore[attr-defined]
            return re.sub(rb"#[^\r\n]*", b"", data[:pixels_at]) + data[pixels_at:]
        if image.format == "PNG":  # asking a PNG for EXIF that it lacks would decode it
            return _png(data, _orientation(image) if b"eXIf" in data else b"")
        return _jpeg(data, _orientation(image))
