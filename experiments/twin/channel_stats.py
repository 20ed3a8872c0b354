"""Adds up what the twin's paths counted by channel, in the form in which the link engine reports it."""

from collections import defaultdict

from .fabric import Fabric


def dropped_frames(fabric: Fabric) -> dict[str, dict[str, int]]:
    """Return the number of dropped frames, by channel and cause."""
    frames = {pipe: dict.fromkeys(("overflowed", "lost", "severed"), 0.0) for pipe in fabric.pipes()}
    for path in fabric.all_paths.values():
        total_loss = sum(hop.pipe.medium.loss for hop in path.hops)
        for hop in path.hops:
            frames[hop.pipe]["overflowed"] += path.overflowed[hop]
            if total_loss:
                frames[hop.pipe]["lost"] += path.lost * hop.pipe.medium.loss / total_loss
        if path.broken_at:
            frames[path.broken_at]["severed"] += path.severed
    return {pipe.name: {cause: round(count) for cause, count in causes.items()} for pipe, causes in frames.items()}


def waits(fabric: Fabric, now: float) -> dict[str, dict[str, float]]:
    """Return the mean seconds in a queue, by channel and slice."""
    byte_seconds: dict[tuple[str, str], float] = defaultdict(float)
    sent_bytes: dict[tuple[str, str], float] = defaultdict(float)
    for path in fabric.all_paths.values():
        for hop in path.hops:
            byte_seconds[hop.pipe.name, path.demand.slice] += path.waited[hop]
            sent_bytes[hop.pipe.name, path.demand.slice] += path.total(now)
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for (channel, name), sent in sent_bytes.items():
        if sent > 0:
            means[channel][name] = byte_seconds[channel, name] / sent
    return dict(means)
