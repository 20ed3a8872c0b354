"""Serves the retinopathy models: any ONNX classifier of a picture, such as AlterNet-K, and CAPT-DR."""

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
from ..retina.preprocessing import STEPS, grader_picture, preprocessed
from ..retina.quality import require_gradable
from ..retina.segmenter import Segmenter, at_standard_size, single_thread_session
from .assessor import Outcome, validated_patient
from .models import ModelError, lime
from .models.causal import REFERENCE_VALUES, CausalLayer
from .models.features import clinical_vector
from .models.grades import GRADES, OCTA_SHAPE, REFERABLE
from .models.instability import InstabilityReference, instability_features

_MAX_SIDE = 2048


class Grader:
    """Serves an ONNX classifier of retinopathy. Construction raises ModelError if it has the wrong interface."""

    INPUTS: tuple[str, ...] = ("picture",)

    def __init__(self, onnx: bytes, segmenter: Segmenter) -> None:
        self._session = single_thread_session(onnx)
        self._segmenter = segmenter
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        self.steps = self._metadata.get("preprocess", "").replace(",", " ").split()
        inputs = {node.name: node for node in self._session.get_inputs()}
        outputs = {node.name: node.shape for node in self._session.get_outputs()}
        if set(inputs) != set(self.INPUTS):
            raise ModelError(f"its inputs must be {', '.join(self.INPUTS)}, not {', '.join(inputs)}")
        match inputs["picture"].type, inputs["picture"].shape:
            case "tensor(uint8)", [batch, int(side), width, 3] if side == width and 32 <= side <= _MAX_SIDE:
                self._side = side
                self._accepts_batches = not isinstance(batch, int)
            case _:
                raise ModelError(f"`picture` must be uint8 of shape [batch, side, side, 3], up to {_MAX_SIDE} wide")
        if outputs.get("probabilities", [])[1:] != [len(GRADES)]:
            raise ModelError(f"it needs an output `probabilities` of shape [batch, {len(GRADES)}]")
        if unknown := set(self.steps).difference(STEPS):
            raise ModelError(f"its metadata asks for {min(unknown)!r}; `preprocess` may have {', '.join(STEPS)}")
        self._run(np.full((1, self._side, self._side, 3), 100, np.uint8), wire.Submission())

    def _extra_inputs(self, submission: wire.Submission) -> dict[str, Array]:
        """Return the network's inputs other than the picture."""
        return {}

    def _run(self, pictures: Array, submission: wire.Submission) -> dict[str, Array]:
        inputs = {"picture": np.stack([preprocessed(picture, self.steps) for picture in pictures])}
        inputs |= self._extra_inputs(submission)
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
        if not ((outputs["probabilities"] >= 0).all() and np.allclose(outputs["probabilities"].sum(1), 1, atol=0.01)):
            raise ModelError("its `probabilities` do not add up to 1; is a softmax missing?")
        return outputs

    def grade_probabilities(self, grade: int, submission: wire.Submission, pictures: Array) -> Array:
        """Return the probability of one grade for each of the pictures."""
        groups = [pictures] if self._accepts_batches else pictures[:, None]
        return np.concatenate([self._run(group, submission)["probabilities"][:, grade] for group in groups])

    def picture(self, submission: wire.Submission) -> tuple[Array, float | None]:
        """Return the network's input picture, and the vessels' connectivity if it is known.

        Raise UnusablePhotoError if a photograph is not a retina or cannot be graded.
        """
        if submission.HasField("findings"):
            findings = submission.findings
            connectivity = None
            if findings.HasField("connectivity") and 0 <= findings.connectivity <= 1:
                connectivity = findings.connectivity
            return photo.resize(files.decode(findings.picture), self._side, self._side), connectivity
        eye = photo.crop(files.decode(submission.photograph))
        return grader_picture(eye, self._side), require_gradable(eye, at_standard_size(self._segmenter(eye)))

    def _add_details(
        self, grading: wire.Grading, outputs: dict[str, Array], connectivity: float | None, submission: wire.Submission
    ) -> None:
        """Add to `grading` whatever this model reports besides the grade."""

    def __call__(self, submission: wire.Submission) -> wire.Assessment:
        """Return one submission's assessment, or raise UnusablePhotoError."""
        picture, connectivity = self.picture(submission)
        outputs = self._run(picture[None], submission)
        probabilities = outputs["probabilities"][0]
        # The median grade is seldom far off. It is referable exactly when that is more likely than not.
        grade = int(np.searchsorted(probabilities.cumsum(), probabilities.sum() / 2))
        referable = min(probabilities[REFERABLE:].sum(), 1)
        grading = wire.Grading(grade=grade, probabilities=probabilities.tolist(), referable=referable)
        self._add_details(grading, outputs, connectivity, submission)
        if submission.explain:
            regions, weights = lime.explain(picture, partial(self.grade_probabilities, grade, submission))
            grading.lime.MergeFrom(wire.Lime(regions=cv2.imencode(".png", regions)[1].tobytes(), weights=weights))
        return wire.Assessment(grading=grading)

    def batch(self, submissions: Sequence[wire.Submission]) -> list[Outcome]:
        """Return an assessment for each submission, or the error for one that cannot be graded."""
        outcomes: list[Outcome] = []
        for submission in submissions:
            try:
                outcomes.append(self(submission))
            except UnusablePhotoError as error:
                outcomes.append(error)
        return outcomes


def pooled_volume(voxels: bytes, shape: Sequence[int]) -> Array:
    """Return an OCTA volume pooled to OCTA_SHAPE and scaled from 0 to 1. A missing volume gives zeros."""
    if not (voxels or shape):
        return np.zeros(OCTA_SHAPE, np.float32)
    if len(shape) != 3 or not 0 < math.prod(shape) == len(voxels) <= MAX_VOLUME_BYTES:
        raise UnusablePhotoError(f"the OCTA volume does not fit its shape, or is over {MAX_VOLUME_BYTES // 2**20} MiB")
    layers = np.frombuffer(voxels, np.uint8).reshape(shape)
    depth, _, side = OCTA_SHAPE
    projections = []
    for slab in range(depth):
        start = slab * len(layers) // depth
        stop = math.ceil((slab + 1) * len(layers) / depth)
        projections.append(cv2.resize(layers[start:stop].max(axis=0), (side, side), interpolation=cv2.INTER_AREA))
    return np.stack(projections, dtype=np.float32) / 255


class CaptDrGrader(Grader):
    """Serves CAPT-DR, which also reads clinical values and an OCTA volume, and reports causal effects."""

    INPUTS = ("picture", "clinical", "octa")

    def __init__(self, onnx: bytes, segmenter: Segmenter) -> None:
        super().__init__(onnx, segmenter)
        self._accepts_batches = False
        try:
            self.causal = CausalLayer(**json.loads(self._metadata["causal"]))
            self._reference = InstabilityReference(**json.loads(self._metadata["instability"]))
        except (KeyError, TypeError, ValueError):
            raise ModelError("its metadata lacks `causal` and `instability`, which `train capt-dr` writes") from None

    def _extra_inputs(self, submission: wire.Submission) -> dict[str, Array]:
        clinical = clinical_vector(validated_patient(submission.patient))
        return {"clinical": clinical[None], "octa": pooled_volume(submission.octa, submission.octa_shape)[None]}

    def _add_details(
        self, grading: wire.Grading, outputs: dict[str, Array], connectivity: float | None, submission: wire.Submission
    ) -> None:
        attention = outputs["attention"][0]
        patient = dict(submission.patient)
        risk = max(1 - grading.probabilities[0], 0)
        grading.attention.extend(attention.ravel().tolist())
        grading.retinopathy = risk
        if connectivity is not None:
            grading.instability = self._reference.rank(instability_features(attention, connectivity))
        for effect in self.causal.effects(patient, risk):
            grading.effects.add(**effect._asdict())
        for intervention in self.causal.feasible(patient, risk):
            grading.feasible.add(**intervention._asdict())
        wanted = validated_patient(submission.interventions)
        if not wanted.keys() <= REFERENCE_VALUES.keys():
            raise UnusablePhotoError(f"only {', '.join(REFERENCE_VALUES)} can be intervened on")
        if wanted and wanted.keys() <= patient.keys():
            grading.requested.MergeFrom(wire.Intervention(**self.causal.do(patient, risk, wanted)._asdict()))
