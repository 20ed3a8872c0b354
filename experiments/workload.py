"""The models, photographs and ready-made payloads of a run. Loaded once, before the clock starts and nodes fork."""

import base64
import random
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..cloud.assessor import assess
from ..cloud.models.risk import RiskModel
from ..edge.images import built_in_photograph, built_in_variants, photographs_in
from ..edge.patients import synthetic_patient
from ..edge.splits import submission_for
from ..proto import wire_pb2 as wire
from ..retina.findings import shrink
from ..retina.graph import ATTRIBUTES, VesselGraph
from ..retina.photo import UnusablePhotoError
from ..retina.segmenter import Segmenter
from .scenario import Scenario

POOL = 16
_BUILT_IN_VARIANTS = 8

Source = Callable[[], wire.Submission]


def _refuse(reason: str) -> wire.Submission:
    raise UnusablePhotoError(reason)


class Workload:
    def __init__(self, scenario: Scenario) -> None:
        self._seed = scenario.seed
        self._segmenter, self._model = Segmenter(), RiskModel()
        self._photographs = cache(self._find_photographs)
        sources = cache(self._make_sources)
        self._sources = {
            name: sources(spec.images, spec.split, spec.compute == "live") for name, spec in scenario.each_camera()
        }
        # Making these also warms the models, so that no image pays for their first use.
        self._example = submission_for(built_in_photograph(), "segment", self._segmenter)
        scores = self.assess(self._example).scores
        self._stock_answers = {
            "findings": wire.Assessment(scores=scores),
            "photograph": wire.Assessment(scores=scores, graph=self._example.findings.graph),
        }

    def _find_photographs(self, images: Path | None) -> list[Callable[[], bytes]]:
        if images is None:
            return [partial(bytes, variant) for variant in built_in_variants(self._seed, _BUILT_IN_VARIANTS)]
        files = photographs_in(images)
        return [file.read_bytes for file in random.Random(self._seed).sample(files, len(files))]

    def _make_sources(self, images: Path | None, split: str, live: bool) -> list[Source]:
        def prepare(read: Callable[[], bytes]) -> wire.Submission:
            return submission_for(read(), split, self._segmenter)

        def ready_made(read: Callable[[], bytes]) -> Source:
            try:
                return partial(wire.Submission.FromString, prepare(read).SerializeToString())
            except UnusablePhotoError as error:
                return partial(_refuse, str(error))

        photographs = self._photographs(images)
        return [partial(prepare, read) for read in photographs] if live else list(map(ready_made, photographs[:POOL]))

    def capture(self, camera: str, request: int) -> wire.Submission:
        """Each camera goes round its photographs, from a start of its own."""
        sources = self._sources[camera]
        start = random.Random(f"{self._seed} {camera} images").randrange(len(sources))
        submission = sources[(start + request) % len(sources)]()
        submission.patient.update(synthetic_patient(f"{self._seed} {camera} {request}"))
        return submission

    def assess(self, submission: wire.Submission) -> wire.Assessment:
        return assess(submission, self._segmenter, self._model)

    def stock_answer(self, submission: wire.Submission) -> wire.Assessment:
        """As large as a real answer, but with no risk."""
        return self._stock_answers[submission.WhichOneof("eye")]

    def explained_eye(self) -> dict[str, Any]:
        """For the report. Always the built-in eye and an invented patient: results get passed around."""
        patient = synthetic_patient(f"{self._seed} example")
        answer = self.assess(wire.Submission(findings=self._example.findings, patient=patient))
        graph, width = VesselGraph.from_columns(self._example.findings.graph), len(ATTRIBUTES)
        return {
            "picture": base64.b64encode(shrink(built_in_photograph())).decode(),
            "patient": patient,
            "risk": answer.risk,
            "retina_risk": answer.retina_risk,
            "disc": graph.disc.tolist(),
            "segments": [
                {
                    "path": graph.path[index].tolist(),
                    "artery": bool(graph.artery[index] > 0.5),
                    "measures": {name: round(float(getattr(graph, name)[index]), 3) for name in ATTRIBUTES},
                    "scores": dict(zip(ATTRIBUTES, answer.scores[index * width :][:width], strict=True)),
                }
                for index in range(len(graph))
            ],
        }
