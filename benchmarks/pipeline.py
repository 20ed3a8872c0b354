"""Median times on one core for each step from photograph to answer, beside its peer. Arguments add photographs."""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import torch
from harness import header, peer, photograph, row
from PIL import Image

from opticnerve.cloud.catalogue import Catalogue
from opticnerve.cloud.models.classifiers import AlterNet
from opticnerve.cloud.models.features import picture_pixels
from opticnerve.cloud.models.gpu import load_network
from opticnerve.cloud.models.resnet import ResNet
from opticnerve.cloud.models.risk import Subject, network_inputs
from opticnerve.edge.splits import submission_for, values_read_by
from opticnerve.edge.spool import CaptureMetadata, Spool
from opticnerve.edge.synthetic_patients import synthetic_patient
from opticnerve.proto import MODELS, RISK, SPLITS
from opticnerve.proto import wire_pb2 as wire
from opticnerve.retina import files, photo
from opticnerve.retina.biomarkers import biomarkers
from opticnerve.retina.findings import extract_findings
from opticnerve.retina.graph import vessel_graph
from opticnerve.retina.segmenter import THRESHOLD, at_standard_size, network_input, single_thread_session
from opticnerve.retina.tracing import Tracing
from opticnerve.security.vault import Vault
from opticnerve.training.export import export_float_segmenter
from opticnerve.training.unet import UNet

# The same measures, of the same masks of arteries and veins. Its fractal dimension, which is far slower, is left out.
PVBM = """
import sys, time, numpy
from skimage.morphology import skeletonize
from PVBM.CentralRetinalAnalysis import CREVBMs
from PVBM.GeometryAnalysis import GeometricalVBMs
sys.setrecursionlimit(100_000)
given, began = numpy.load(sys.argv[1]), time.perf_counter()
for artery, mask in zip((True, False), given["masks"].astype(float)):
    measured = mask, skeletonize(mask).astype(float), *map(int, given["disc"])
    GeometricalVBMs().compute_geomVBMs(*measured), CREVBMs().compute_central_retinal_equivalents(*measured, artery)
print(time.perf_counter() - began)
"""


def in_turns(steps, repeats=15):
    """So that a slow spell falls on all alike. The first round only warms up."""
    times = {name: [] for name in steps}
    for _ in range(repeats + 1):
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - began)
    return {name: f"{statistics.median(own[1:]) * 1000:,.1f}" for name, own in times.items()}


class Bench:
    def __init__(self, scratch, with_pvbm):
        self.catalogue, self.scratch, self.with_pvbm = Catalogue(), scratch, with_pvbm
        self.risk, self.alternet, self.capt_dr = (self.catalogue.load(name).model for name in MODELS)
        self.spool, self.numbers = Spool(scratch / "spool", Vault(bytes(32), "spool"), 2**40), count()
        # A float network takes as long whatever its weights are.
        self.unet, self.resnet, self.network = UNet().eval(), AlterNet(ResNet(18, True)).eval(), load_network()
        export_float_segmenter(self.unet, scratch / "float.onnx")
        self.float_unet = single_thread_session(scratch / "float.onnx")

    def edge_step(self, data):
        submission = submission_for(data, "segment", self.catalogue.segmenter).SerializeToString()
        self.spool.put(next(self.numbers), submission, CaptureMetadata(0, "segment", len(submission)))

    def pvbm(self, planes):
        np.savez(masks := self.scratch / "masks.npz", masks=planes[1:3] > THRESHOLD, disc=Tracing(planes).disc)
        words = [sys.executable, "-W", "ignore", "-c", PVBM, masks]
        return f"{1000 * float(subprocess.check_output(words, env=self.with_pvbm).split()[-1]):,.0f}"

    def edge(self, data):
        segmenter, (rgb, shape) = self.catalogue.segmenter, files.decode_with_shape(data)
        eye, field, reduced = photo.crop(rgb), photo.crop(rgb, photo.SIZE).field, (768, 768 * shape[0] // shape[1])
        contrast, planes = network_input(eye), at_standard_size(segmenter(eye))
        steps = {
            "**Whole edge step, with the spool**": lambda: self.edge_step(data),
            "Pillow: `open(...).resize` to 768 wide": lambda: Image.open(io.BytesIO(data)).resize(reduced),
            "**Decode and crop**": lambda: photo.crop(files.decode(data)),
            "**INT8 segmenter**": lambda: segmenter.session.run(None, {"contrast": contrast}),
            "FP32, in ONNX Runtime": lambda: self.float_unet.run(None, {"contrast": contrast}),
            "FP32, in eager PyTorch": lambda: self.unet(torch.from_numpy(contrast)).sigmoid(),
            "**Graph and biomarkers**": lambda: (vessel_graph(one := Tracing(planes)), biomarkers(one, field)),
        }
        return {"Pixels": "{1} x {0}".format(*shape)} | in_turns(steps) | {"PVBM": self.pvbm(planes)}

    def cloud(self, data):
        sent = {split: submission_for(data, split, self.catalogue.segmenter) for split in SPLITS}
        found, picture = (
            extract_findings(data, self.catalogue.segmenter),
            self.alternet.picture(sent["shrink"])[0][None],
        )
        inputs = network_inputs([Subject(picture_pixels(found.picture), found.graph, {})])
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        redraw, lime = (wire.Submission(explain=True) for _ in range(2))
        redraw.MergeFrom(sent["segment"]), lime.MergeFrom(sent["shrink"])
        with_values = wire.Submission(
            findings=sent["segment"].findings, patient=values_read_by(RISK, synthetic_patient(""))
        )
        steps = {
            "**Cloud step, `risk`**": lambda: self.risk(sent["segment"]),
            "**The step with all ten values, and their Shapley values**": lambda: self.risk(with_values),
            "Its network, in eager PyTorch": lambda: self.network(**tensors),
            "**The step with the counterfactual picture**": lambda: self.risk(redraw),
            "**Cloud step, `alternet`**": lambda: self.alternet(sent["shrink"]),
            "**Its INT8 network**": lambda: self.alternet.grade_probabilities(0, None, picture),
            "That in eager PyTorch": lambda: self.resnet(torch.from_numpy(picture)),
            "**Cloud step, `capt-dr`**": lambda: self.capt_dr(sent["shrink"]),
        }
        explained = in_turns({"**`alternet` with LIME**": lambda: self.alternet(lime)}, 1)
        sizes = " / ".join(f"{one.ByteSize() / 1000:,.0f}" for one in sent.values())
        return in_turns(steps, 9) | explained | {"Upload in kB, `raw` / `shrink` / `segment`": sizes}


if __name__ == "__main__":
    cv2.setNumThreads(1), torch.set_num_threads(1)
    bytes(30 * 2**20)  # once it has freed a block this large, glibc reuses image-sized ones, as it does in nodes
    with tempfile.TemporaryDirectory() as name, peer("pvbm==3.0.1.8") as environment, torch.no_grad():
        paths = [photograph(Path(name, "small.jpg"), 1108, 1108), photograph(Path(name, "large.jpg"), 3504, 2336)]
        if data := os.environ.get("OPTICNERVE_DATA"):
            paths += Path(data).glob("fundus/as-published/hrf*.jpg")
        paths, bench = [*paths, *map(Path, sys.argv[1:])], Bench(Path(name), environment)
        columns = [bench.edge(path.read_bytes()) | bench.cloud(path.read_bytes()) for path in paths]
    header("ms", *(path.name for path in paths))
    for title in columns[0]:
        row(title, *(column[title] for column in columns))
