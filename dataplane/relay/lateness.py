"""Measures how far the link engine is behind the times at which its frames were due."""

from typing import Final

from .frames import Frame

LATENESS_TOLERANCE: Final = 0.005  # A frame counts as late if it is more than this many seconds behind its due time.
BUCKETS_PER_SECOND: Final = 20_000  # This is the resolution of the histogram.
_BUCKETS: Final = 2000  # Anything later than they span goes into the last.


class Lateness:
    def __init__(self) -> None:
        self.histogram = [0] * _BUCKETS
        self.worst = 0.0
        self.stalled_seconds = 0.0

    def record(self, frames: list[Frame], now: float) -> None:
        """Add a batch of frames, whose `at` is when they were due. Neighbours often share a bucket."""
        bucket = 0
        count = 0
        for frame in frames:
            late = now - frame.at
            if late > self.worst:
                self.worst = late
            index = min(int(late * BUCKETS_PER_SECOND), _BUCKETS - 1) if late > 0 else 0
            if index != bucket:
                self.histogram[bucket] += count
                bucket = index
                count = 0
            count += 1
        self.histogram[bucket] += count

    def record_wake(self, late: float) -> None:
        """Note that the engine woke that much later than it meant to."""
        if late > LATENESS_TOLERANCE:
            self.stalled_seconds += late - LATENESS_TOLERANCE
            self.worst = max(self.worst, late)
