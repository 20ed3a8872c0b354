"""Notes on what the twin substituted in a run."""

from collections.abc import Iterator

from ...proto import RISK
from ..scenario.assumptions import note_on_other_photographs
from ..scenario.model import Scenario
from .timing import LiveTimes, Replay


def caveats(scenario: Scenario, live: LiveTimes) -> Iterator[str]:
    """Yield the notes for a finished run."""
    if not any(spec.compute == "live" for specs in (scenario.cameras, scenario.clouds) for spec in specs.values()):
        return
    if isinstance(live, Replay):
        yield "`live` nodes took the times that the emulator had just measured"
        return
    note = f"`live` nodes took the times of the profile {live.name}"
    if scenario.models() - {RISK}:
        note += ", and for retinopathy those of xeon-core"
    yield note
    if with_own_images := [name for name, spec in scenario.cameras.items() if spec.images and spec.compute == "live"]:
        yield note_on_other_photographs(with_own_images)
