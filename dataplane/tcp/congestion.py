"""The interface between a sender and its congestion control."""

import math
from abc import ABC, abstractmethod
from typing import Final

from .rtt import RttEstimator
from .scoreboard import Scoreboard

INITIAL_WINDOW: Final = 10
INFINITE_SSTHRESH: Final = 2**30

# These are the states of congestion avoidance, in order of gravity.
OPEN: Final = 0
DISORDER: Final = 1  # Something was selectively acknowledged, but nothing is taken to be lost yet.
RECOVERY: Final = 2
LOSS: Final = 3  # The retransmission timer has fired.


class AckSample:
    """What one ACK told the sender."""

    def __init__(self) -> None:
        self.advanced = False  # Whether it moved `snd_una`.
        self.delivered = 0  # The segments that it acknowledged for the first time, in order or not.
        self.losses = 0  # The segments that it showed to be lost.
        self.prior_in_flight = 0
        self.rtt = -1.0  # This is negative if it gave none.
        self.may_be_delayed = False  # Whether it acknowledged a lone small segment.


class CongestionControl(ABC):
    """Sets `cwnd` in segments, and `pacing_rate` in bytes of payload a second. The sender sets `state`."""

    def __init__(self, board: Scoreboard, rtt: RttEstimator, max_pacing_rate: float) -> None:
        self.cwnd = INITIAL_WINDOW
        self.ssthresh = INFINITE_SSTHRESH
        self.state = OPEN
        self.max_pacing_rate = max_pacing_rate
        self.pacing_rate = max_pacing_rate  # This is infinite for a socket that is not paced.
        self.next_send_at = -math.inf  # The sender keeps here the time at which pacing lets it send again.
        self.last_sent_at = -math.inf
        self.board = board
        self.rtt = rtt

    def min_burst(self) -> int:
        """Return the least number of segments that pacing sends together."""
        return 2

    def renew_min_rtt(self, now: float) -> None:
        """Take the lowest RTT so far to have been measured now."""
        return

    @abstractmethod
    def on_write(self, has_unsent: bool, now: float) -> None:
        """Note that the application is about to write."""

    @abstractmethod
    def on_transmit_start(self, now: float) -> None:
        """Note that a segment is about to be sent while none is in flight."""

    @abstractmethod
    def on_sent(self, segments: int, is_new: bool, has_unsent: bool, now: float) -> None:
        """Note that the sender has sent all that it may for now, which can be nothing."""

    @abstractmethod
    def on_rtt(self, rtt: float, now: float) -> None:
        """Take an ACK's RTT, before the sender looks for losses."""

    @abstractmethod
    def on_ack(self, ack: AckSample, now: float) -> None:
        """Set the window and the rate, after the sender has looked for losses."""

    @abstractmethod
    def begin_reduction(self) -> None:
        """Respond to the first loss of an episode."""

    @abstractmethod
    def end_reduction(self, now: float) -> None:
        """Finish an episode of fast recovery."""

    @abstractmethod
    def on_late_loss(self, losses: int) -> None:
        """Note that fast recovery has begun at RACK's timer, and so with no ACK."""

    @abstractmethod
    def on_timeout(self, now: float) -> None:
        """Note that the retransmission timer has fired. The sender has already collapsed the window."""

    @abstractmethod
    def undo(self, now: float) -> None:
        """Take back the response to a loss that turned out to be none."""
