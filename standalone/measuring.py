"""A standalone camera's events, as the usual results of a run."""

import math
from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..edge.camera import Finished, Spooled
from ..experiments.loading import with_budgets
from ..experiments.options import Options
from ..experiments.records import REAL, Request, Run, bins_for
from ..experiments.running import store
from ..proto import MODELS
from ..proto import wire_pb2 as wire
from ..trust.identity import Holder

_GROUP, _CAMERA = "camera", "camera1"
_NOTES = [
    "the camera and its cloud share no clock, so the uplink stage is the network both ways, and downlink is 0",
    "bandwidth counts the bytes of answered submissions, without headers or retransmissions",
]


class Measurement:
    def __init__(self, camera: Holder, split: str, model: str, budgets: Path | None) -> None:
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
        if any(budget.stage == "downlink" for budget in with_budgets(self._outline, budgets, camera.slice).budgets):
            raise InputError(
                f"{budgets}: on a real network the stage `uplink` is both ways, and `downlink` is not known"
            )
        self._rows: dict[int, Request] = {}
        self._models: set[str] = set()

    def _row(self, request: int, due: float) -> Request:
        return self._rows.setdefault(request, Request(_CAMERA, request, self._slice, due))

    def note(self, event: Spooled | Finished) -> None:
        row = self._row(event.request, event.note.due)
        row.split, row.bytes_up = event.note.split, event.note.size
        if isinstance(event, Spooled):
            row.stage_ends = [event.at]
        elif (answer := wire.Answer.FromString(event.answer)).HasField("assessment"):
            queued, computed = answer.started_at - answer.received_at, answer.finished_at - answer.started_at
            row.stage_ends += event.at - computed - queued, event.at - computed, event.at, event.at
            row.status, row.bytes_down = "answered", len(event.answer)
            self._models.add(answer.model)
        elif answer.rejected:
            row.status, row.bytes_down = "rejected", len(event.answer) * bool(row.bytes_up)

    def write(self, folder: Path, began: float, ended: float, untaken: Iterable[tuple[int, float]]) -> dict[str, Any]:
        """`risk` stays empty, as these are real patients. Returns the summary."""
        for request, due in untaken:
            if due <= ended:
                self._row(request, due)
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
        return store(folder, scenario, Options(), run, with_report=bool(find_spec("matplotlib")))  # slim images lack it
