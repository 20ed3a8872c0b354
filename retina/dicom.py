"""Decodes DICOM photographs, and copies them without anything but their pixels."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pydicom
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling
from pydicom import encaps, filereader, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import get_expected_length

from . import codestreams
from .photo import Array, UnusablePhotoError
from .pixels import MAX_FILE_BYTES, check_pixel_limit, decode_jpeg, to_uint8
from .unfinished import ends_in_zeros, require_fully_written

_PIXEL_KEYWORDS = (
    "SOPClassUID",
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "PlanarConfiguration",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
)
_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_LOSSY_JPEG_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_MAX_READS = 500_000  # a few for each data element; a photograph has hundreds of those
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # tells libjpeg that the components are RGB
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]])


class _LimitedReads(io.BytesIO):
    """A file that allows only so many reads, as an empty data element takes 8 bytes here and hundreds in memory."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MAX_READS:
            raise UnusablePhotoError("the DICOM file has far more data elements than a photograph has")
        return super().read(size)


def _read_dataset(data: bytes) -> pydicom.Dataset:
    """Parse a DICOM file. A deflated one is inflated here, because pydicom would inflate it to any size."""
    file = _LimitedReads(data)
    filereader.read_preamble(file, force=False)
    meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return pydicom.dcmread(_LimitedReads(data))
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(file.read(), MAX_FILE_BYTES + 1)
    if len(inflated) > MAX_FILE_BYTES:
        raise UnusablePhotoError(f"the DICOM file inflates to more than {MAX_FILE_BYTES // 2**20} MiB")
    if not inflater.eof:
        raise ValueError(codestreams.TRUNCATED)
    dataset = filereader.read_dataset(_LimitedReads(inflated), False, True)
    dataset.file_meta = pydicom.FileMetaDataset(meta)
    return dataset


@contextmanager
def _open_dataset(data: bytes) -> Iterator[pydicom.Dataset]:
    """Yield the dataset of a single photograph, and turn any failure in the block into UnusablePhotoError."""
    try:
        dataset = _read_dataset(data)
        if "PixelData" not in dataset:
            raise UnusablePhotoError("the DICOM file holds no image, or is cut short")
        frames = int(dataset.get("NumberOfFrames") or 1)
        if frames > 1:
            raise UnusablePhotoError(f"the DICOM file holds {frames} frames, and a photograph has one")
        if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
            raise UnusablePhotoError("DICOM images in palette colour are not supported")
        check_pixel_limit(dataset.Columns, dataset.Rows)
        yield dataset
    except UnusablePhotoError:
        raise
    except Exception as error:  # pydicom has no one type for a malformed file
        reason = " ".join(str(error).split())[:200]
        raise UnusablePhotoError(f"the DICOM image cannot be decoded: {reason}") from None


def _stripped_frame(dataset: pydicom.Dataset) -> bytes:
    """Return the compressed pixels without metadata. A camera's JPEG may be wrapped whole, with its EXIF."""
    syntax = dataset.file_meta.TransferSyntaxUID
    frame = encaps.get_frame(dataset.PixelData, 0, number_of_frames=1)
    if syntax in _JPEG_SYNTAXES:
        return codestreams.strip_jpeg(frame)
    if syntax in uid.JPEG2000TransferSyntaxes:
        return codestreams.strip_jpeg_2000(frame)
    if syntax == uid.RLELossless:
        return frame
    raise UnusablePhotoError(f"the DICOM transfer syntax {syntax.name} is not supported")


def _is_ycbcr(components: Array, labelled_ycbcr: bool) -> bool:
    """Return whether 8-bit components are YCbCr. Converters often change them and leave the label, or the reverse.

    Few triples of numbers are colours in YCbCr. Black, white and red in RGB are not among them.
    """
    step = max(1, max(components.shape[:2]) // 128)
    sample = components[::step, ::step].reshape(-1, 3) - np.array([0, 128, 128])
    rgb = sample @ _YCBCR_TO_RGB
    impossible = ((rgb < -16) | (rgb > 255 + 16)).any(axis=1)
    if impossible.mean() > 0.05:
        return False
    _, blueness, redness = sample.mean(axis=0)
    return labelled_ycbcr or bool(redness > blueness + 2)


def _jpeg_pixels(frame: bytes, label: str, at_least: int) -> tuple[Array, tuple[int, ...]]:
    """Decode an 8-bit lossy JPEG frame. The DICOM `label` matters only if its markers do not give the colour space."""
    image = JpegImageFile(io.BytesIO(frame))
    check_pixel_limit(*image.size)
    if image.mode == "RGB" and "adobe_transform" not in image.info and get_sampling(image) == 0:
        labelled_ycbcr = "jfif" in image.info or label != "RGB"
        unmarked = frame.replace(b"JFIF\0", bytes(5), 1) if "jfif" in image.info else frame
        as_rgb = unmarked[:2] + _ADOBE_RGB + unmarked[2:]
        preview = JpegImageFile(io.BytesIO(as_rgb))
        preview.draft("RGB", (1, 1))
        if not _is_ycbcr(np.asarray(preview), labelled_ycbcr):
            return decode_jpeg(JpegImageFile(io.BytesIO(as_rgb)), as_rgb, at_least)
    return decode_jpeg(image, frame, at_least)


def _unpack_rle(dataset: pydicom.Dataset, frame: bytes) -> None:
    """Replace RLE pixel data with native data. pydicom's own decoder would not stop at the image's size."""
    count, *offsets = struct.unpack_from("<16I", frame)
    size = dataset.Rows * dataset.Columns
    if count != dataset.SamplesPerPixel * dataset.BitsAllocated // 8:
        raise ValueError("its RLE segments do not match its samples")
    segments = [
        np.asarray(Image.frombytes("L", (size, 1), frame[start:end], "packbits", "L"))
        for start, end in pairwise([*offsets[:count], len(frame)])
    ]
    by_sample = np.reshape(segments, (dataset.SamplesPerPixel, -1, size))  # the highest byte of each comes first
    dataset.PixelData = by_sample[:, ::-1].transpose(2, 0, 1).tobytes()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _decode_samples(dataset: pydicom.Dataset, frame: bytes | None) -> tuple[Array, str]:
    """Return the decoded samples, with no conversion of their colours, and their photometric interpretation."""
    if dataset.SamplesPerPixel not in (1, 3) or dataset.BitsAllocated > 16:
        raise UnusablePhotoError("a DICOM image must have one or three samples a pixel, of up to 16 bits")
    syntax = dataset.file_meta.TransferSyntaxUID
    if frame is not None and syntax == uid.RLELossless:
        _unpack_rle(dataset, frame)
    elif frame is not None:
        declared = codestreams.jpeg_frame(frame) if syntax in _JPEG_SYNTAXES else codestreams.jpeg_2000_frame(frame)
        if declared[:3] != (dataset.Columns, dataset.Rows, dataset.SamplesPerPixel):  # the limits were checked on these
            raise ValueError("its compressed pixels are not of the size that its tags give")
        dataset.PixelData = encaps.encapsulate([frame])
        dataset.pop("ExtendedOffsetTable", None)
    if frame is not None or dataset.get("PlanarConfiguration") is None:  # compressed data has its own layout
        dataset.PlanarConfiguration = 0
    samples, described = get_decoder(dataset.file_meta.TransferSyntaxUID).as_array(dataset, index=0, raw=True)
    return samples, str(described["photometric_interpretation"])


def decode_dicom(data: bytes, at_least: int) -> tuple[Array, tuple[int, ...]]:
    """Return RGB pixels, and the height and width before any reduction to `at_least`."""
    with _open_dataset(data) as dataset:
        syntax = dataset.file_meta.TransferSyntaxUID
        label = str(dataset.get("PhotometricInterpretation"))
        frame = _stripped_frame(dataset) if syntax.is_encapsulated else None
        if frame is not None and syntax in _LOSSY_JPEG_SYNTAXES and codestreams.jpeg_frame(frame)[3] == 8:
            rgb, shape = _jpeg_pixels(frame, label, at_least)
            grey = codestreams.jpeg_frame(frame)[2] == 1
        else:
            samples, label = _decode_samples(dataset, frame)
            grey = samples.ndim == 2
            rgb = to_uint8(samples)
            if grey:
                rgb = np.dstack([rgb] * 3)
            shape = rgb.shape[:2]
            if ends_in_zeros(data):
                require_fully_written(rgb)
            if not grey and _is_ycbcr(rgb, label.startswith("YBR")):
                rgb = convert_color_space(rgb, "YBR_FULL", "RGB")
        if grey and label == "MONOCHROME1":
            rgb = 255 - rgb
        return rgb, shape


def strip_dicom(data: bytes) -> bytes:
    """Return a copy of a DICOM file that holds only the pixels and the tags that describe them."""
    with _open_dataset(data) as dataset:
        if dataset.get("BurnedInAnnotation") == "YES":
            raise UnusablePhotoError("the DICOM file says that its pixels identify the patient; use another split")
        copy = pydicom.Dataset()
        for keyword in _PIXEL_KEYWORDS:
            if keyword in dataset:
                copy.add(dataset[keyword])
        copy.SOPInstanceUID = uid.generate_uid()
        copy.file_meta = pydicom.FileMetaDataset()
        syntax = dataset.file_meta.TransferSyntaxUID
        copy.file_meta.TransferSyntaxUID = syntax
        if syntax.is_encapsulated:
            copy.PixelData = encaps.encapsulate([_stripped_frame(dataset)])
        else:
            length = get_expected_length(dataset)
            if len(dataset.PixelData) < length:
                raise ValueError(codestreams.TRUNCATED)
            copy.PixelData = dataset.PixelData[: length + length % 2]
        file = io.BytesIO()
        copy.save_as(file, enforce_file_format=True)
        return file.getvalue()
