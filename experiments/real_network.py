"""Turns what a standalone camera saw on a real network into the usual results of a run."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..edge.camera import Finished, Spooled
from ..edge.standalone.sources import Unsent
from ..proto import MODELS
from ..proto import wire_pb2 as wire
from ..security.identity import Principal
from .backends import store
from .results.measurements import REAL_BACKEND, Request, Run, count_time_bins
from .results.schema import Summary
from .results.summary import summarise
from .run_options import RunOptions
from .scenario.loader import with_budgets

_GROUP = "camera"
_CAMERA = "camera1"
_CLOCK_STEPPED = "a photograph seems to have landed in the future, so a clock was set back and its latency is not known"
_NOTES = [
    "the camera and its cloud share no clock, so the uplink stage is the network both ways, and downlink is 0",
    "bandwidth counts the bytes of answered submissions, without headers or retransmissions",
]


def _outline_scenario(camera: Principal, split: str, model: str) -> dict[str, Any]:
    """Return a scenario of one camera and one cloud, to which the budgets and the results can refer."""
    spec: dict[str, Any] = {"at": "network", "slice": camera.slice, "split": split}
    if model in MODELS:
        spec["model"] = model
    spec["arrivals"] = {"every": "1h"}
    return {
        "version": 1,
        "name": f"{camera.name} on a real network",
        "duration": "1s",
        "topology": {"switches": ["network"]},
        "slices": {camera.slice: {}},
        "clouds": {"cloud": {"at": "network"}},
        "cameras": {_GROUP: spec},
    }


def _delivered_bytes(requests: Iterable[Request], duration: float) -> list[int]:
    """Return the bytes of the answered submissions, in the time bins in which they reached the cloud."""
    bins = [0] * count_time_bins(duration)
    for request in requests:
        if request.status == "answered":
            index = int(request.stage_ends[1] / duration * len(bins))
            bins[min(index, len(bins) - 1)] += request.bytes_up
    return bins


class Measurement:
    """Collects a standalone camera's events, and writes them as the results of a run."""

    def __init__(self, camera: Principal, split: str, model: str, budgets: Path | None) -> None:
        self._slice = camera.slice
        self._budgets = budgets
        self._outline = _outline_scenario(camera, split, model)
        # The budgets are read now, so that a mistake in them is found before the run and not after it.
        stated = with_budgets(self._outline, budgets, camera.slice).budgets
        self.judges_rejections = any(budget.rejected is not None for budget in stated)
        # An image with no answer counts as infinitely late, except in the camera's own stage.
        self.judges_losses = any(
            budget.answered is not None or (budget.latency and budget.stage != "edge") for budget in stated
        )
        if any(budget.stage == "downlink" for budget in stated):
            raise InputError(
                f"{budgets}: on a real network the stage `uplink` is both ways, and `downlink` is not known"
            )
        self._rows: dict[int, Request] = {}
        self._models: set[str] = set()
        self._clock_was_stepped = False

    def _row(self, request: int, due: float) -> Request:
        return self._rows.setdefault(request, Request(_CAMERA, request, self._slice, due))

    def record(self, event: Spooled | Finished) -> None:
        """Record that an image was spooled, or that it got its answer."""
        row = self._row(event.request, event.metadata.due)
        if event.at < row.captured:
            self._clock_was_stepped = True
            row.captured = event.at
        for request in event.metadata.replaces:
            if request in self._rows and self._rows[request].status != "answered":
                del self._rows[request]
        if isinstance(event, Spooled):
            row.mark_spooled(event.at, event.metadata.split, event.metadata.size)
            return
        row.split = event.metadata.split
        answer = wire.Answer.FromString(event.answer)
        if answer.HasField("assessment"):
            # The cloud's clock is its own, so only its durations can be used.
            started = event.at - (answer.finished_at - answer.started_at)
            received = started - (answer.started_at - answer.received_at)
            row.mark_answered(received, started, event.at, event.at, len(event.answer))
            self._models.add(answer.model)
        elif answer.rejected:
            row.mark_rejected(len(event.answer))

    def write(
        self, folder: Path, began: float, ended: float, unsent: Iterable[Unsent], doubts: Sequence[str]
    ) -> Summary:
        """Write the results and return their summary, whose verdict is not a pass if there are `doubts`.

        The column `risk` stays empty, as the patients are real.
        """
        for image in unsent:
            self._row(image.request, min(image.due, ended))
        if self._clock_was_stepped:
            doubts = [*doubts, _CLOCK_STEPPED]
        rows = sorted(self._rows.values(), key=lambda row: row.captured)
        zero = min(began, rows[0].captured) if rows else began
        duration = max(math.ceil((ended - zero) * 1000), 1) / 1000
        for row in rows:
            row.captured -= zero
            row.stage_ends = [end - zero for end in row.stage_ends]
        delivered = _delivered_bytes(rows, duration)
        run = Run(
            backend=REAL_BACKEND,
            requests=rows,
            delivered={self._slice: delivered},
            delivered_by={_CAMERA: sum(delivered)},
            dropped={},
            waits={},
            timeline=[],
            fidelity={"trustworthy": True, "reasons": []},
            notes=_NOTES,
            runtimes={"cloud": ", ".join(sorted(self._models)) or "no answer"},
            versions={"grpcio": version("grpcio")},
        )
        scenario = with_budgets(self._outline | {"duration": f"{duration:.3f}s"}, self._budgets, self._slice)
        # A doubt makes a pass inconclusive, but it does not excuse a broken budget.
        if doubts and summarise(scenario, RunOptions(), run)["verdict"] != "fail":
            # `real_time_priority` is left out, as a real network needs none and the summary must not advise it.
            run = replace(run, fidelity={"trustworthy": False, "reasons": list(doubts)})
        can_draw = bool(find_spec("matplotlib"))  # Slim node images lack it.
        return store(folder, scenario, RunOptions(), run, with_report=can_draw)
