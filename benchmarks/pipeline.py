"""Median milliseconds on one core for each step from photograph to answer. Arguments add photographs."""

import io
import statistics
import sys
import time
from pathlib import Path

import cv2
from PIL import Image

from opticnerve.cloud.assessor import assess
from opticnerve.cloud.models.risk import RiskModel
from opticnerve.edge.images import built_in_photograph
from opticnerve.edge.splits import submission_for
from opticnerve.retina import photo
from opticnerve.retina.graph import vessel_graph
from opticnerve.retina.segmenter import Segmenter, network_input


def milliseconds(step):
    times = []
    for _ in range(30):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f} ms"


def measure(data, segmenter, model):
    eye = photo.crop(photo.decode(data))
    contrast, planes = network_input(eye), segmenter(eye)
    sent = {split: submission_for(data, split, segmenter) for split in ("raw", "shrink", "segment")}
    return {
        "Pixels": "{} x {}".format(*Image.open(io.BytesIO(data)).size),
        "Decode and crop": milliseconds(lambda: photo.crop(photo.decode(data))),
        "Even out the lighting": milliseconds(lambda: network_input(eye)),
        "INT8 network": milliseconds(lambda: segmenter.session.run(None, {"contrast": contrast})),
        "Vessel graph": milliseconds(lambda: vessel_graph(planes)),
        "Whole edge step, `segment`": milliseconds(lambda: submission_for(data, "segment", segmenter)),
        "Whole cloud step, `segment`": milliseconds(lambda: assess(sent["segment"], segmenter, model)),
    } | {f"Upload, `{split}`": f"{submission.ByteSize() / 1000:.0f} kB" for split, submission in sent.items()}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    bytes(30 * 2**20)  # once it has freed a block this large, glibc reuses image-sized ones, as it does in nodes
    photographs = {"built-in": built_in_photograph()} | {
        path.name: path.read_bytes() for path in map(Path, sys.argv[1:])
    }
    columns = [measure(data, Segmenter(), RiskModel()) for data in photographs.values()]
    print("| |", " | ".join(photographs), "|\n" + "|---" * (len(columns) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} |", " | ".join(column[row] for column in columns), "|")
