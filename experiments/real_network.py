"""A standalone camera's events, as the usual results of a run."""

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
from .results.measurements import REAL, Request, Run, bins_for
from .results.summary import summarise
from .run_options import Options
from .scenario.loader import with_budgets

_GROUP, _CAMERA = "camera", "camera1"
_CLOCK_STEPPED = "a photograph seems to have landed in the future, so a clock was set back and its latency is not known"
_NOTES = [
    "the camera and its cloud share no clock, so the uplink stage is the network both ways, and downlink is 0",
    "bandwidth counts the bytes of answered submissions, without headers or retransmissions",
]


class Measurement:
    def __init__(self, camera: Principal, split: str, model: str, budgets: Path | None) -> None:
        """Budgets are checked now, and not after the run."""
        self._slice, self._budgets = camera.slice, budgets
        own = {"at": "network", "slice": camera.slice, "split": split} | ({"model": model} if model in MODELS else {})
        self._outline: dict[str, Any] = {
            "version": 1,
            "name": f"{camera.name} on a real network",
            "duration": "1s",
            "topology": {"switches": ["network"]},
            "slices": {camera.slice: {}},
            "clouds": {"cloud": {"at": "network"}},
            "cameras": {_GROUP: own | {"arrivals": {"every": "1h"}}},
        }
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

    def note(self, event: Spooled | Finished) -> None:
        row = self._row(event.request, event.note.due)
        if event.at < row.captured:
            self._clock_was_stepped = True
            row.captured = event.at
        for request in event.note.replaces:
            if request in self._rows and self._rows[request].status != "answered":
                del self._rows[request]
        if isinstance(event, Spooled):
            row.mark_spooled(event.at, event.note.split, event.note.size)
            return
        row.split = event.note.split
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
    ) -> dict[str, Any]:
        """Return the summary, which is no pass if there are `doubts`. `risk` stays empty, as patients are real."""
        for one in unsent:
            self._row(one.request, min(one.due, ended))
        if self._clock_was_stepped:
            doubts = [*doubts, _CLOCK_STEPPED]
        rows = sorted(self._rows.values(), key=lambda row: row.captured)
        zero = min([began, *(row.captured for row in rows[:1])])
        duration = max(math.ceil((ended - zero) * 1000), 1) / 1000
        delivered = [0] * bins_for(duration)
        for row in rows:
            row.captured, row.stage_ends = row.captured - zero, [end - zero for end in row.stage_ends]
            if row.status == "answered":
                delivered[min(int(row.stage_ends[1] / duration * len(delivered)), len(delivered) - 1)] += row.bytes_up
        run = Run(
            backend=REAL,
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
        if doubts and summarise(scenario, Options(), run)["verdict"] != "fail":  # No doubt could mend a broken budget.
            # A real network needs no real-time priority, so the summary must not advise it.
            run = replace(run, fidelity={"trustworthy": False, "reasons": list(doubts)})
        return store(folder, scenario, Options(), run, with_report=bool(find_spec("matplotlib")))  # slim images lack it
