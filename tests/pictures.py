"""Drawn vessels and image files for the tests."""

import io

import cv2
import numpy as np
import pydicom
from PIL import Image

from opticnerve.edge.images import built_in_photograph
from opticnerve.retina import photo

EYE = Image.open(io.BytesIO(built_in_photograph())).resize((700, 700), Image.Resampling.LANCZOS)


def drawn(*vessels):
    """Return a perfect segmenter's output for vessels that are each given as (points, radius, layer)."""
    probabilities = np.zeros((4, 4096, 4096), np.uint8)
    for points, radius, layer in vessels:
        for plane in (0, layer):
            cv2.polylines(probabilities[plane], [np.int32(np.array(points) * 8)], False, 255, round(radius * 16))
    return np.stack([photo.resize(plane, 512, 512) for plane in probabilities]).astype(np.float32) / 255


def saved(image, **options):
    """Return the bytes of a Pillow image as a file."""
    file = io.BytesIO()
    image.save(file, **options)
    return file.getvalue()


def dicom(pixels, jpeg=None, **tags):
    """Return a DICOM file of these pixels, which holds `jpeg` in their place if that is given."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.77.1.5.1"
    dataset.set_pixel_data(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", 8 * pixels.itemsize)
    if jpeg:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        dataset.PixelData = pydicom.encaps.encapsulate([jpeg])
    dataset.update(tags)
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def own_model(grade=0, name="picture", softmax=True):
    """Return an ONNX grader whose probability of `grade` rises with the brightness of the top left quarter."""
    import onnx.parser

    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        mine (uint8[1, 64, 64, 3] {name}) => (float[1, 5] probabilities)
        <int64[2] from = {{0, 0}}, int64[2] to = {{32, 32}}, int64[2] axes = {{1, 2}},
         float[1, 5] gains = {{{", ".join("0.05" if one == grade else "0.0" for one in range(5))}}}>
        {{
            pixels = Cast<to = 1>({name})
            quarter = Slice(pixels, from, to, axes)
            light = ReduceMean<keepdims = 0>(quarter)
            logits = Mul(light, gains)
            probabilities = {"Softmax" if softmax else "Identity"}(logits)
        }}""").SerializeToString()
