"""Notes on what the twin substituted in a run, and on conditions in which it is known to be inaccurate."""

from collections.abc import Iterator

from ...dataplane.constants import FULL_FRAME
from ...dataplane.scheduling_policies import BUILT_IN
from ...proto import RISK
from ..scenario.assumptions import note_on_other_photographs
from ..scenario.model import Scenario
from .fabric import Fabric
from .timing import LiveTimes, Replay

_MAX_ACCURATE_LOSS = 0.005  # If a path loses a larger share of its frames, chance decides too much.


def _compute_caveats(scenario: Scenario, live: LiveTimes) -> Iterator[str]:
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


def caveats(scenario: Scenario, fabric: Fabric, live: LiveTimes) -> Iterator[str]:
    """Yield the notes for a finished run."""
    yield from _compute_caveats(scenario, live)
    frames = {path: path.sent / FULL_FRAME for path in fabric.all_paths.values() if path.sent > 0}
    saturated = {
        hop.pipe.name for path in frames for hop in path.hops if path.swamped[hop] > _MAX_ACCURATE_LOSS * frames[path]
    }
    if saturated:
        yield f"other traffic kept TCP's queue full at {', '.join(sorted(saturated))}, where the twin is inaccurate"
    loss = max((path.loss for path in frames), default=0)
    if loss > 1.01 * _MAX_ACCURATE_LOSS:
        yield f"a path loses {loss:.1%} of its frames, at which the twin's tail latency is inaccurate"
    if from_plugins := sorted({cell.scheduler for cell in scenario.cells.values()} - BUILT_IN):
        yield f"the twin knows the scheduler {', '.join(from_plugins)} only by the shares that it gives busy devices"
