"""What the twin stood in for in a run, and where that run met something on which it is known to be rough."""

from collections.abc import Iterator

from ...dataplane.scheduling_policies import BUILT_IN
from ...proto import RISK
from ...topologies.radio import FULL_FRAME
from ..scenario.assumptions import note_on_other_photographs
from ..scenario.model import Scenario
from .fabric import Fabric
from .timing import Replay, StandIn

_ROUGH = 0.005  # of a path's frames: more of them lost, and luck decides too much


def caveats(scenario: Scenario, fabric: Fabric, live: StandIn) -> Iterator[str]:
    if any(spec.compute == "live" for specs in (scenario.cameras, scenario.clouds) for spec in specs.values()):
        times = "that the emulator had just measured" if isinstance(live, Replay) else f"of the profile {live.name}"
        others = not isinstance(live, Replay) and scenario.models() - {RISK}
        yield f"`live` nodes took the times {times}" + ", and for retinopathy those of xeon-core" * bool(others)
    own = [name for name, spec in scenario.cameras.items() if spec.images and spec.compute == "live"]
    if own and not isinstance(live, Replay):
        yield note_on_other_photographs(own)
    frames = {path: path.sent / FULL_FRAME for path in fabric.all_paths.values() if path.sent > 0}
    swamped = {hop.pipe.name for path in frames for hop in path.hops if path.swamped[hop] > _ROUGH * frames[path]}
    if swamped:
        yield f"other traffic kept TCP's queue full at {', '.join(sorted(swamped))}, where the twin is rough"
    if (loss := max((path.loss for path in frames), default=0)) > 1.01 * _ROUGH:
        yield f"a path loses {loss:.1%} of its frames, at which the twin's tail latency is rough"
    if plugged := sorted({cell.scheduler for cell in scenario.cells.values()} - BUILT_IN):
        yield f"the twin knows the scheduler {', '.join(plugged)} only by the shares that it gives busy devices"
