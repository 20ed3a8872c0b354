"""What the twin's paths counted, by channel, as the emulator's engine reports it."""

from collections import defaultdict

from .fabric import Fabric


def dropped_frames(fabric: Fabric) -> dict[str, dict[str, int]]:
    frames = {pipe: dict.fromkeys(("overflowed", "lost", "severed"), 0.0) for pipe in fabric.pipes()}
    for path in fabric.all_paths.values():
        lossy = sum(hop.pipe.medium.loss for hop in path.hops)
        for hop in path.hops:
            frames[hop.pipe]["overflowed"] += path.overflowed[hop]
            frames[hop.pipe]["lost"] += path.lost * hop.pipe.medium.loss / lossy if lossy else 0
        if path.broken_at:
            frames[path.broken_at]["severed"] += path.severed
    return {pipe.name: {cause: round(count) for cause, count in causes.items()} for pipe, causes in frames.items()}


def waits(fabric: Fabric, now: float) -> dict[str, dict[str, float]]:
    """Mean seconds, by channel and slice."""
    held: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0])
    for path in fabric.all_paths.values():
        for hop in path.hops:
            sums = held[hop.pipe.name, path.demand.slice]
            sums[0] += path.waited[hop]
            sums[1] += path.total(now)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (channel, name), (waited, carried) in held.items():
        if carried > 0:
            found[channel][name] = waited / carried
    return dict(found)
