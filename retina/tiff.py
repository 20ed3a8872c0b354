"""Copies a TIFF's first image with only the tags that are needed to decode it."""

import io
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import LONG, LONG8

from .codestreams import TRUNCATED, strip_jpeg

_DECODING_TAGS = (
    Tag.ImageWidth,
    Tag.ImageLength,
    Tag.BitsPerSample,
    Tag.SamplesPerPixel,
    Tag.ExtraSamples,
    Tag.SampleFormat,
    Tag.Compression,
    Tag.Predictor,
    Tag.JPEGTables,
    Tag.FillOrder,
    Tag.PlanarConfiguration,
    Tag.Orientation,
    Tag.PhotometricInterpretation,
    Tag.ColorMap,
    Tag.YCbCrSubSampling,
    Tag.ReferenceBlackWhite,
    Tag.RowsPerStrip,
    Tag.TileWidth,
    Tag.TileLength,
)
_JPEG_COMPRESSION = 7
_BLACK_IS_ZERO = 1
_SEPARATE_PLANES = 2


def _chunk_tags(tags: ImageFileDirectory_v2) -> tuple[int, int]:
    """Return the tags that hold the offsets and the sizes of the image's tiles or strips."""
    if Tag.TileOffsets in tags:
        return Tag.TileOffsets, Tag.TileByteCounts
    return Tag.StripOffsets, Tag.StripByteCounts


def _chunks(data: bytes, tags: ImageFileDirectory_v2) -> Sequence[bytes | memoryview]:
    """Return the coded strips or tiles."""
    starts, sizes = (tags[tag] for tag in _chunk_tags(tags))
    if any(start + size > len(data) for start, size in zip(starts, sizes, strict=True)):
        raise ValueError(TRUNCATED)
    if sum(sizes) > 2 * len(data):
        raise ValueError("its strips or tiles are larger than the file")
    return [memoryview(data)[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def _write_tiff(tags: ImageFileDirectory_v2, chunks: Sequence[bytes | memoryview], changes: Mapping[int, Any]) -> bytes:
    """Return a TIFF file of these strips or tiles. A tag that `changes` maps to None is left out."""
    kept = ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in _DECODING_TAGS:
        if tag not in tags:
            continue
        value = changes.get(tag, tags[tag])
        if value is not None:
            kept.tagtype[tag] = LONG if tags.tagtype[tag] == LONG8 else tags.tagtype[tag]  # BigTIFF becomes plain
            kept[tag] = value
    offsets, byte_counts = _chunk_tags(tags)
    sizes = tuple(map(len, chunks))
    starts = tuple(accumulate(sizes[:-1], initial=0))
    kept.tagtype[offsets] = LONG
    kept.tagtype[byte_counts] = LONG
    kept[offsets] = starts
    kept[byte_counts] = sizes
    if offsets == Tag.TileOffsets:  # Pillow moves only strips' offsets past the directory
        directory_ends = kept.save(io.BytesIO())
        kept[offsets] = tuple(start + directory_ends for start in starts)
    file = io.BytesIO()
    kept.save(file)
    return b"".join([file.getvalue(), *chunks])


def strip_tiff(data: bytes, tags: ImageFileDirectory_v2) -> bytes:
    """Return the first image of a TIFF file without its metadata."""
    chunks = _chunks(data, tags)
    changes: dict[int, Any] = {}
    if tags.get(Tag.Compression) == _JPEG_COMPRESSION:  # each chunk is a JPEG, which may have comments of its own
        chunks = [strip_jpeg(bytes(chunk)) for chunk in chunks]
        if Tag.JPEGTables in tags:
            changes[Tag.JPEGTables] = strip_jpeg(tags[Tag.JPEGTables])
    return _write_tiff(tags, chunks, changes)


def split_planes(data: bytes, tags: ImageFileDirectory_v2) -> list[bytes]:
    """Return a file for each plane that the image is stored in, without its orientation.

    OpenCV reads separate planes of 16 bits as if they were interleaved, but reads each one alone correctly.
    """
    chunks = _chunks(data, tags)
    changes: dict[int, Any] = {Tag.Orientation: None}
    count = tags.get(Tag.SamplesPerPixel, 1)
    if tags.get(Tag.PlanarConfiguration) != _SEPARATE_PLANES or count == 1:
        return [_write_tiff(tags, chunks, changes)]
    changes |= {
        Tag.SamplesPerPixel: 1,
        Tag.BitsPerSample: tags[Tag.BitsPerSample][:1],
        Tag.SampleFormat: tags.get(Tag.SampleFormat, ())[:1],
        Tag.PhotometricInterpretation: _BLACK_IS_ZERO,
        Tag.PlanarConfiguration: None,
        Tag.ExtraSamples: None,
    }
    per_plane = len(chunks) // count
    if not per_plane:
        raise ValueError("it has fewer strips or tiles than planes")
    return [_write_tiff(tags, chunks[plane * per_plane : (plane + 1) * per_plane], changes) for plane in range(count)]
