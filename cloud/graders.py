"""The retinopathy models: any ONNX classifier of a picture, such as AlterNet-K, and CAPT-DR."""

import json
import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from ..proto import MAX_VOLUME_BYTES
from ..proto import wire_pb2 as wire
from ..retina import files, photo
from ..retina.photo import Array, UnusablePhotoError
from ..retina.preprocessing import STEPS, lesion_picture, preprocessed
from ..retina.quality import require_gradable
from ..retina.segmenter import Segmenter, at_standard_size, one_core_session
from .assessor import Outcome, checked_patient
from .models import ModelError, lime
from .models.causal import USUAL, CausalLayer
from .models.features import clinical_vector
from .models.grades import GRADES, OCTA_SHAPE, REFERABLE
from .models.instability import Reference, signs_of

_LARGEST_SIDE = 2048


class Grader:
    INPUTS: tuple[str, ...] = ("picture",)

    def __init__(self, onnx: bytes, segmenter: Segmenter) -> None:
        self._session, self._segmenter = one_core_session(onnx), segmenter
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        self.steps = self._metadata.get("preprocess", "").replace(",", " ").split()
        inputs = {one.name: one for one in self._session.get_inputs()}
        outputs = {one.name: one.shape for one in self._session.get_outputs()}
        if set(inputs) != set(self.INPUTS):
            raise ModelError(f"its inputs must be {', '.join(self.INPUTS)}, not {', '.join(inputs)}")
        match inputs["picture"].type, inputs["picture"].shape:
            case "tensor(uint8)", [batch, int(side), across, 3] if side == across and 32 <= side <= _LARGEST_SIDE:
                self._side, self._batches = side, not isinstance(batch, int)
            case _:
                raise ModelError(f"`picture` must be uint8 of shape [batch, side, side, 3], up to {_LARGEST_SIDE} wide")
        if outputs.get("probabilities", [])[1:] != [len(GRADES)]:
            raise ModelError(f"it needs an output `probabilities` of shape [batch, {len(GRADES)}]")
        if unknown := set(self.steps).difference(STEPS):
            raise ModelError(f"its metadata asks for {min(unknown)!r}; `preprocess` may have {', '.join(STEPS)}")
        self._run(np.full((1, self._side, self._side, 3), 100, np.uint8), wire.Submission())

    def _others(self, submission: wire.Submission) -> dict[str, Array]:
        return {}

    def _run(self, pictures: Array, submission: wire.Submission) -> dict[str, Array]:
        inputs = {"picture": np.stack([preprocessed(one, self.steps) for one in pictures])} | self._others(submission)
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
        if not ((outputs["probabilities"] >= 0).all() and np.allclose(outputs["probabilities"].sum(1), 1, atol=0.01)):
            raise ModelError("its `probabilities` do not add up to 1; is a softmax missing?")
        return outputs

    def chances_of(self, grade: int, submission: wire.Submission, pictures: Array) -> Array:
        groups = [pictures] if self._batches else pictures[:, None]
        return np.concatenate([self._run(group, submission)["probabilities"][:, grade] for group in groups])

    def picture(self, submission: wire.Submission) -> tuple[Array, float | None]:
        """With the vessels' connectivity. What is no retina, or cannot be graded, is refused."""
        if submission.HasField("findings"):
            found = submission.findings
            joined = found.connectivity if found.HasField("connectivity") and 0 <= found.connectivity <= 1 else None
            return photo.resize(files.decode(found.picture), self._side, self._side), joined
        eye = photo.crop(files.decode(submission.photograph))
        return lesion_picture(eye, self._side), require_gradable(eye, at_standard_size(self._segmenter(eye)))

    def _add(self, grading: wire.Grading, outputs: dict[str, Array], joined: float | None, of: wire.Submission) -> None:
        pass

    def __call__(self, submission: wire.Submission) -> wire.Assessment:
        picture, joined = self.picture(submission)
        chances = (outputs := self._run(picture[None], submission))["probabilities"][0]
        # The median grade is seldom far off. It is referable exactly when that is more likely than not.
        grade = int(np.searchsorted(chances.cumsum(), chances.sum() / 2))
        grading = wire.Grading(grade=grade, probabilities=chances.tolist(), referable=min(chances[REFERABLE:].sum(), 1))
        self._add(grading, outputs, joined, submission)
        if submission.explain:
            regions, weights = lime.explain(picture, partial(self.chances_of, grade, submission))
            grading.lime.MergeFrom(wire.Lime(regions=cv2.imencode(".png", regions)[1].tobytes(), weights=weights))
        return wire.Assessment(grading=grading)

    def batch(self, submissions: Sequence[wire.Submission]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for submission in submissions:
            try:
                outcomes.append(self(submission))
            except UnusablePhotoError as error:
                outcomes.append(error)
        return outcomes


def pooled_volume(voxels: bytes, shape: Sequence[int]) -> Array:
    """At the network's size, from 0 to 1. No volume is all zeros."""
    if not (voxels or shape):
        return np.zeros(OCTA_SHAPE, np.float32)
    if len(shape) != 3 or not 0 < math.prod(shape) == len(voxels) <= MAX_VOLUME_BYTES:
        raise UnusablePhotoError(f"the OCTA volume does not fit its shape, or is over {MAX_VOLUME_BYTES // 2**20} MiB")
    layers, (depth, _, side) = np.frombuffer(voxels, np.uint8).reshape(shape), OCTA_SHAPE
    slabs = (layers[at * len(layers) // depth : -(-(at + 1) * len(layers) // depth)] for at in range(depth))
    flat = (cv2.resize(slab.max(axis=0), (side, side), interpolation=cv2.INTER_AREA) for slab in slabs)
    return np.stack(list(flat), dtype=np.float32) / 255


class CaptDrGrader(Grader):
    INPUTS = ("picture", "clinical", "octa")

    def __init__(self, onnx: bytes, segmenter: Segmenter) -> None:
        super().__init__(onnx, segmenter)
        self._batches = False
        try:
            self.causal = CausalLayer(**json.loads(self._metadata["causal"]))
            self._reference = Reference(**json.loads(self._metadata["instability"]))
        except (KeyError, TypeError, ValueError):
            raise ModelError("its metadata lacks `causal` and `instability`, which `train capt-dr` writes") from None

    def _others(self, submission: wire.Submission) -> dict[str, Array]:
        clinical = clinical_vector(checked_patient(submission.patient))
        return {"clinical": clinical[None], "octa": pooled_volume(submission.octa, submission.octa_shape)[None]}

    def _add(self, grading: wire.Grading, outputs: dict[str, Array], joined: float | None, of: wire.Submission) -> None:
        attention, patient, risk = outputs["attention"][0], dict(of.patient), max(1 - grading.probabilities[0], 0)
        grading.attention.extend(attention.ravel().tolist())
        grading.retinopathy = risk
        if joined is not None:
            grading.instability = self._reference.rank(signs_of(attention, joined))
        grading.effects.extend(wire.Effect(**one._asdict()) for one in self.causal.effects(patient, risk))
        grading.feasible.extend(wire.Intervention(**one._asdict()) for one in self.causal.feasible(patient, risk))
        wanted = checked_patient(of.interventions)
        if not wanted.keys() <= USUAL.keys():
            raise UnusablePhotoError(f"only {', '.join(USUAL)} can be intervened on")
        if wanted and wanted.keys() <= patient.keys():
            grading.requested.MergeFrom(wire.Intervention(**self.causal.do(patient, risk, wanted)._asdict()))
