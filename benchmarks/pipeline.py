"""Median milliseconds on one core for each step from photograph to answer. Arguments add photographs."""

import statistics
import sys
import time
from pathlib import Path

import cv2

from opticnerve.cloud.catalogue import Catalogue
from opticnerve.edge.images import built_in_photograph
from opticnerve.edge.splits import submission_for
from opticnerve.proto import MODELS
from opticnerve.proto import wire_pb2 as wire
from opticnerve.retina import files, photo
from opticnerve.retina.biomarkers import biomarkers
from opticnerve.retina.graph import vessel_graph
from opticnerve.retina.segmenter import at_standard_size, network_input
from opticnerve.retina.tracing import Tracing


def milliseconds(step, repeats=30):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f} ms"


def measure(data, segmenter, assessor, alternet, capt_dr):
    rgb, shape = files.decode_with_shape(data)
    eye = photo.crop(rgb)
    contrast, planes, field = network_input(eye), at_standard_size(segmenter(eye)), photo.crop(rgb, photo.SIZE).field
    sent = {split: submission_for(data, split, segmenter) for split in ("raw", "shrink", "segment")}
    redraw = wire.Submission(findings=sent["segment"].findings, explain=True)
    explained, picture = (
        wire.Submission(photograph=sent["shrink"].photograph, explain=True),
        alternet.picture(sent["shrink"])[0],
    )
    return {
        "Pixels": "{1} x {0}".format(*shape),
        "Decode and crop": milliseconds(lambda: photo.crop(files.decode(data))),
        "Even out the lighting": milliseconds(lambda: network_input(eye)),
        "INT8 network": milliseconds(lambda: segmenter.session.run(None, {"contrast": contrast})),
        "Graph and biomarkers": milliseconds(lambda: (vessel_graph(one := Tracing(planes)), biomarkers(one, field))),
        "Whole edge step, `segment`": milliseconds(lambda: submission_for(data, "segment", segmenter)),
        "Whole cloud step, `segment`": milliseconds(lambda: assessor(sent["segment"])),
        "The same, with the counterfactual picture": milliseconds(lambda: assessor(redraw)),
        "AlterNet-K's network": milliseconds(lambda: alternet.chances_of(0, None, picture[None])),
        "Whole cloud step, `alternet`": milliseconds(lambda: alternet(sent["shrink"])),
        "The same, with LIME": milliseconds(lambda: alternet(explained), 3),
        "Whole cloud step, `capt-dr`": milliseconds(lambda: capt_dr(sent["shrink"])),
    } | {f"Upload, `{split}`": f"{submission.ByteSize() / 1000:.0f} kB" for split, submission in sent.items()}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    bytes(30 * 2**20)  # once it has freed a block this large, glibc reuses image-sized ones, as it does in nodes
    photographs = {"built-in": built_in_photograph()} | {
        path.name: path.read_bytes() for path in map(Path, sys.argv[1:])
    }
    catalogue = Catalogue()
    models = [catalogue.load(name).model for name in MODELS]
    columns = [measure(data, catalogue.segmenter, *models) for data in photographs.values()]
    print("| |", " | ".join(photographs), "|\n" + "|---" * (len(columns) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} |", " | ".join(column[row] for column in columns), "|")
