"""DICOM photographs: their pixels, and a copy that holds nothing else."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pydicom
from pydicom import encaps, uid

from .files import eight_bits, require_pixels
from .photo import Array, UnusablePhotoError

_DESCRIBE_PIXELS = (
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


@contextmanager
def _opened(data: bytes) -> Iterator[pydicom.Dataset]:
    try:
        dataset = pydicom.dcmread(io.BytesIO(data))
        if "PixelData" not in dataset:
            raise UnusablePhotoError("the DICOM file holds no image")
        if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
            raise UnusablePhotoError(f"the DICOM file holds {frames} frames, and a photograph has one")
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            raise UnusablePhotoError("DICOM images in palette colour are not supported")
        require_pixels(dataset.Columns, dataset.Rows)
        yield dataset
    except UnusablePhotoError:
        raise
    except Exception as error:  # pydicom has no one type for a malformed file
        raise UnusablePhotoError(f"the DICOM image cannot be decoded: {' '.join(str(error).split())[:200]}") from None


def pixels(data: bytes) -> Array:
    with _opened(data) as dataset:
        values = eight_bits(dataset.pixel_array)  # pydicom turns YBR into RGB
        if dataset.PhotometricInterpretation == "MONOCHROME1":
            values = 255 - values
        return values if values.ndim == 3 else np.dstack([values] * 3)


def bare(data: bytes, bare_jpeg: Callable[[bytes], bytes]) -> bytes:
    with _opened(data) as dataset:
        if dataset.get("BurnedInAnnotation") == "YES":
            raise UnusablePhotoError("the DICOM file says that its pixels identify the patient; use another split")
        copy = pydicom.Dataset()
        for keyword in filter(dataset.__contains__, _DESCRIBE_PIXELS):
            copy.add(dataset[keyword])
        copy.SOPInstanceUID = uid.generate_uid()
        copy.file_meta = pydicom.FileMetaDataset()
        copy.file_meta.TransferSyntaxUID = syntax = dataset.file_meta.TransferSyntaxUID
        if syntax in uid.JPEGTransferSyntaxes:  # a camera's JPEG may be wrapped whole, with its EXIF
            copy.PixelData = encaps.encapsulate([bare_jpeg(encaps.get_frame(dataset.PixelData, 0, number_of_frames=1))])
        copy.save_as(file := io.BytesIO(), enforce_file_format=True)
        return file.getvalue()
