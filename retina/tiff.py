"""Copies of a TIFF's first image with only the tags that decode it."""

import io
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import LONG, LONG8

from .codestreams import CUT_SHORT, bare_jpeg

_DECODING_TAGS = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.ExtraSamples, Tag.SampleFormat),
    *(Tag.Compression, Tag.Predictor, Tag.JPEGTables, Tag.FillOrder, Tag.PlanarConfiguration, Tag.Orientation),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.YCbCrSubSampling, Tag.ReferenceBlackWhite),
    *(Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength),
)
_JPEG_COMPRESSION, _BLACK_IS_ZERO, _SEPARATE_PLANES = 7, 1, 2


def _part_tags(tags: ImageFileDirectory_v2) -> tuple[int, int]:
    if Tag.TileOffsets in tags:
        return Tag.TileOffsets, Tag.TileByteCounts
    return Tag.StripOffsets, Tag.StripByteCounts


def _parts(data: bytes, tags: ImageFileDirectory_v2) -> Sequence[bytes | memoryview]:
    """Return the coded strips or tiles."""
    starts, sizes = (tags[tag] for tag in _part_tags(tags))
    if any(start + size > len(data) for start, size in zip(starts, sizes, strict=True)):
        raise ValueError(CUT_SHORT)
    if sum(sizes) > 2 * len(data):
        raise ValueError("its parts are larger than the file")
    return [memoryview(data)[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def _written(tags: ImageFileDirectory_v2, parts: Sequence[bytes | memoryview], changes: Mapping[int, Any]) -> bytes:
    """Return a file of these parts. A tag that `changes` maps to None is left out."""
    kept = ImageFileDirectory_v2(prefix=tags.prefix)
    for tag in filter(tags.__contains__, _DECODING_TAGS):
        if (value := changes.get(tag, tags[tag])) is not None:
            kept.tagtype[tag] = LONG if tags.tagtype[tag] == LONG8 else tags.tagtype[tag]  # BigTIFF becomes plain
            kept[tag] = value
    offsets, byte_counts = _part_tags(tags)
    sizes = tuple(map(len, parts))
    starts = tuple(accumulate(sizes[:-1], initial=0))
    kept.tagtype[offsets] = kept.tagtype[byte_counts] = LONG
    kept[offsets] = starts
    kept[byte_counts] = sizes
    if offsets == Tag.TileOffsets:  # Pillow moves only strips' offsets past the directory
        directory_ends = kept.save(io.BytesIO())
        kept[offsets] = tuple(start + directory_ends for start in starts)
    kept.save(file := io.BytesIO())
    return b"".join([file.getvalue(), *parts])


def bare_tiff(data: bytes, tags: ImageFileDirectory_v2) -> bytes:
    parts = _parts(data, tags)
    changes: dict[int, Any] = {}
    if tags.get(Tag.Compression) == _JPEG_COMPRESSION:  # each part is a JPEG, which may have comments of its own
        parts = [bare_jpeg(bytes(part)) for part in parts]
        if Tag.JPEGTables in tags:
            changes[Tag.JPEGTables] = bare_jpeg(tags[Tag.JPEGTables])
    return _written(tags, parts, changes)


def planes(data: bytes, tags: ImageFileDirectory_v2) -> list[bytes]:
    """Return a file for each plane that the image is stored in, without its orientation.

    OpenCV reads separate planes of 16 bits as if they were interleaved, but reads each one alone correctly.
    """
    parts = _parts(data, tags)
    changes: dict[int, Any] = {Tag.Orientation: None}
    count = tags.get(Tag.SamplesPerPixel, 1)
    if tags.get(Tag.PlanarConfiguration) != _SEPARATE_PLANES or count == 1:
        return [_written(tags, parts, changes)]
    changes |= {
        Tag.SamplesPerPixel: 1,
        Tag.BitsPerSample: tags[Tag.BitsPerSample][:1],
        Tag.SampleFormat: tags.get(Tag.SampleFormat, ())[:1],
        Tag.PhotometricInterpretation: _BLACK_IS_ZERO,
        Tag.PlanarConfiguration: None,
        Tag.ExtraSamples: None,
    }
    each = len(parts) // count
    if not each:
        raise ValueError("it has fewer parts than planes")
    return [_written(tags, parts[plane * each : (plane + 1) * each], changes) for plane in range(count)]
