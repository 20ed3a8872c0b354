"""Compressed DICOM: loose tags, comments in the coded pixels, and data that expands without limit."""

import io
import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
from pictures import EYE, dicom, saved
from PIL import Image
from pydicom import uid

from opticnerve.retina import files
from opticnerve.retina.metadata import without_metadata
from opticnerve.retina.photo import UnusablePhotoError
from opticnerve.retina.pixels import MAX_FILE_BYTES

NAME = b"Roe^Jane"
SMALL = EYE.resize((200, 180))
RGB = np.asarray(SMALL)


def modified(data, frame=None, syntax=None, **tags):
    """Return a DICOM file with another frame, syntax or tags. A tag that is given as None is removed."""
    dataset = pydicom.dcmread(io.BytesIO(data))
    if frame:
        dataset.PixelData = pydicom.encaps.encapsulate([frame])
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    for keyword, value in tags.items():
        if value is None:
            delattr(dataset, keyword)
        else:
            setattr(dataset, keyword, value)
    file = io.BytesIO()
    dataset.save_as(file)
    return file.getvalue()


def jpeg_segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def without_jfif(jpeg):
    """Return a JPEG without the JFIF segment that says that it is YCbCr."""
    return jpeg[:2] + jpeg[20:]


RGB_AS_COMPONENTS = Image.frombytes("YCbCr", SMALL.size, SMALL.tobytes())
JPEGS = {
    "JFIF": saved(SMALL, format="JPEG", quality=97),
    "unmarked": without_jfif(saved(SMALL, format="JPEG", quality=97)),
    "unmarked 4:4:4": without_jfif(saved(SMALL, format="JPEG", quality=97, subsampling=0)),
    "Adobe RGB": saved(SMALL, format="JPEG", quality=97, keep_rgb=True),
    "unmarked RGB": without_jfif(saved(RGB_AS_COMPONENTS, format="JPEG", quality=97, subsampling=0)),
    "RGB marked as JFIF": saved(RGB_AS_COMPONENTS, format="JPEG", quality=97, subsampling=0),
}


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("label", ["RGB", "YBR_FULL", "YBR_FULL_422", "MONOCHROME2", None])
@pytest.mark.parametrize("planar", [0, 1, None])
def test_a_jpeg_has_its_own_colours_whatever_the_tags_say(kind, label, planar):
    data = modified(dicom(RGB, JPEGS[kind]), PhotometricInterpretation=label, PlanarConfiguration=planar)
    rgb = files.decode(data)
    assert abs(rgb.astype(int) - RGB).mean() < 2.5
    assert (files.decode(without_metadata(data)) == rgb).all()


@pytest.mark.parametrize("stored", ["RGB", "YCbCr"])
@pytest.mark.parametrize("label", ["RGB", "YBR_FULL"])
def test_uncompressed_colours_are_right_under_either_label(stored, label):
    data = dicom(np.asarray(SMALL.convert(stored)), PhotometricInterpretation=label)
    assert abs(files.decode(data).astype(int) - RGB).mean() < 1.5


def commented_jpeg_2000(boxed):
    """Return a codestream with NAME in its main header, its first tile's header, and a trailer or a JP2 box."""
    stream = saved(SMALL, format="JPEG2000", no_jp2=True, comment=NAME, tile_size=(128, 128), mct=1)
    tile = stream.index(b"\xff\x90\x00\x0a")
    comment = jpeg_segment(0x64, b"\0\1" + NAME)
    length = int.from_bytes(stream[tile + 6 : tile + 10]) + len(comment)
    stream = stream[: tile + 6] + length.to_bytes(4) + stream[tile + 10 : tile + 12] + comment + stream[tile + 12 :]
    if not boxed:
        return stream + NAME
    boxes = saved(SMALL, format="JPEG2000").partition(b"jp2c")[0][:-4]
    return boxes + struct.pack(">I4s", 8 + len(NAME), b"xml ") + NAME + b"\0\0\0\0jp2c" + stream


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize("label", ["YBR_RCT", "RGB", "YBR_FULL"])
def test_jpeg_2000_loses_its_comments_and_keeps_its_pixels(boxed, label):
    data = dicom(RGB, commented_jpeg_2000(boxed), PlanarConfiguration=1)
    data = modified(data, syntax=uid.JPEG2000Lossless, PhotometricInterpretation=label)
    assert data.count(NAME) == 3
    stripped = without_metadata(data)
    assert NAME not in stripped
    assert (files.decode(data) == RGB).all()
    assert (pydicom.dcmread(io.BytesIO(stripped)).file_meta.TransferSyntaxUID) == uid.JPEG2000Lossless
    assert (files.decode(stripped) == RGB).all()


def test_jpeg_ls_loses_its_comments_and_keeps_all_that_decodes_it():
    needed = [
        jpeg_segment(0xE8, b"mrfx\1"),
        jpeg_segment(0xF7, struct.pack(">BHHB", 8, 180, 200, 1) + b"\1\x11\0"),
        jpeg_segment(0xF8, b"\1" + bytes(10)),
        jpeg_segment(0xDA, b"\1\1\0\0\0\0")
        + b"\x12\xff\x7f\x34\xff\x20\x56",  # JPEG-LS stuffs a bit after FF, not a byte
    ]
    named = jpeg_segment(0xFE, NAME) + jpeg_segment(0xE1, b"Exif\0\0" + NAME) + jpeg_segment(0xE8, b"SPIFF\0" + NAME)
    frame = b"\xff\xd8" + named + named.join(needed) + named + b"\xff\xd9" + NAME
    stripped = without_metadata(modified(dicom(RGB, frame), syntax=uid.JPEGLSLossless))
    kept = pydicom.encaps.get_frame(pydicom.dcmread(io.BytesIO(stripped)).PixelData, 0, number_of_frames=1)
    assert kept.rstrip(b"\0") == b"\xff\xd8" + b"".join(needed) + b"\xff\xd9"


def rle(pixels):
    dataset = pydicom.dcmread(io.BytesIO(dicom(pixels)))
    dataset.compress(uid.RLELossless)
    file = io.BytesIO()
    dataset.save_as(file)
    return file.getvalue()


DEFLATED = modified(dicom(RGB, PatientName=NAME), syntax=uid.DeflatedExplicitVRLittleEndian)


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize(
    "data", [DEFLATED, rle(RGB), rle(RGB.astype(np.uint16) * 16)], ids=["deflate", "RLE", "RLE 12"]
)
def test_deflated_and_rle_files_give_their_pixels(data):
    assert (files.decode(data) == RGB).all()
    assert (files.decode(without_metadata(data)) == RGB).all()
    with pytest.raises(UnusablePhotoError, match="cut short"):
        files.decode(data[: len(data) // 2])


def deflated(block, times):
    """Return a deflated file whose data set repeats this block."""
    header = DEFLATED[: 144 + int.from_bytes(DEFLATED[140:144], "little")]
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    piece = deflater.compress(block) + deflater.flush(zlib.Z_FULL_FLUSH)
    return header + piece * times + deflater.flush()


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("step", [files.decode, without_metadata])
def test_a_deflated_file_is_refused_before_it_is_inflated_whole(step):
    def refuse():
        with pytest.raises(UnusablePhotoError, match="inflates to more than 64 MiB"):
            step(deflated(bytes(2**20), 1000))

    assert peak_bytes(refuse) < 3 * MAX_FILE_BYTES


def test_millions_of_empty_elements_are_refused():
    with pytest.raises(UnusablePhotoError, match="data elements"):
        files.decode(deflated(b"\x09\x00\x10\x00LO\0\0" * 2**17, 30))


def test_rle_runs_past_the_end_of_the_image_are_not_expanded():
    frame = struct.pack("<16I", 1, 64, *[0] * 14) + b"\x81\x07" * 2**20  # runs of 128 bytes each
    data = modified(rle(np.zeros((128, 128), np.uint8)), frame)
    assert (files.decode(data) == 7).all()
    assert peak_bytes(lambda: files.decode(data)) < 10 * len(data)


def test_coded_pixels_larger_than_their_tags_are_refused_before_decoding():
    jpeg = JPEGS["JFIF"].replace(struct.pack(">HH", 180, 200), struct.pack(">HH", 9000, 9000), 1)
    with pytest.raises(UnusablePhotoError, match="megapixels"):
        files.decode(dicom(RGB, jpeg))
    stream = saved(SMALL, format="JPEG2000", no_jp2=True)
    stream = stream[:8] + struct.pack(">II", 12000, 12000) + stream[16:]
    with pytest.raises(UnusablePhotoError, match="not of the size"):
        files.decode(modified(dicom(RGB, stream), syntax=uid.JPEG2000Lossless))
