"""Decides when each device of a group sends UDP. The emulator's senders and the twin's both follow this."""

from typing import Final

from .constants import FULL_FRAME

MAX_BURST: Final = 10  # One device may send this many frames in a row, of those that fall due together.
_TICK: Final = 0.002  # A sender wakes at most this often.
_MAX_CATCH_UP: Final = 0.05  # After a stall, the frames that are older than this are skipped.


class ConstantRate:
    """Frames at an even total rate in bit/s, which devices send in turn. Times count from the start of the traffic."""

    def __init__(self, rate: float, devices: int, duration: float, frame_size: int = FULL_FRAME) -> None:
        self.frame_size = frame_size
        self._frame_rate = rate / 8 / frame_size
        self.total = int(duration * rate / 8 / frame_size)  # The frames that it is to send in all.
        self.device = 0  # The device that sends the burst which `next_burst` has just returned.
        self._done = 0  # The frames that have been sent or skipped.
        self._assigned = [0] * devices
        self._assigned_in_all = 0

    @property
    def finished(self) -> bool:
        return self._done >= self.total

    def next_burst(self, elapsed: float) -> int:
        """Return the number of frames that `device` must send now, which is 0 once no more are due."""
        self._done = max(self._done, int((elapsed - _MAX_CATCH_UP) * self._frame_rate))
        due = min(int(elapsed * self._frame_rate + 1e-6) + 1, self.total) - self._done
        if due <= 0:
            return 0
        # Bursts differ in size, so a device that has sent more than the mean misses its turn.
        devices = len(self._assigned)
        while self._assigned[self.device] * devices > self._assigned_in_all:
            self.device = (self.device + 1) % devices
        frames = min(due, MAX_BURST)
        self._assigned[self.device] += frames
        self._assigned_in_all += frames
        self._done += frames
        return frames

    def next_wake(self, elapsed: float) -> float:
        """Return when to ask for bursts again."""
        return max(self._done / self._frame_rate, elapsed + _TICK)
