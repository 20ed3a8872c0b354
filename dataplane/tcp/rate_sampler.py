"""Measures the delivery rate for BBR, as in draft-cheng-iccrg-delivery-rate-estimation."""

import math

from .segment import Segment


class RateSampler:
    """Takes a sample from each ACK. A rate is in segments a second."""

    def __init__(self) -> None:
        self.delivered_at = 0.0  # When the latest segment was delivered.
        self.app_limited_until = 0  # Samples are limited by the application until this many segments are delivered.
        self._first_sent_at = 0.0  # When the latest delivered segment was sent.
        # These describe the latest sample.
        self.rate = -1.0  # This is negative if the ACK gave no valid sample.
        self.prior_delivered = 0
        self.app_limited = False
        self._prior_delivered_at = 0.0
        self._send_interval = 0.0
        self._newest_sent_at = -math.inf

    def on_sent(self, segment: Segment, is_first: bool) -> None:
        """Stamp a segment. It `is_first` if nothing else is unacknowledged."""
        if is_first:
            self._first_sent_at = segment.sent_at
            self.delivered_at = segment.sent_at
        segment.delivered_at = self.delivered_at
        segment.first_sent_at = self._first_sent_at
        segment.app_limited = self.app_limited_until > 0

    def on_delivered(self, segment: Segment) -> None:
        """Of the segments that an ACK delivers, take the one that was sent last as the start of the sample."""
        if segment.sent_at >= self._newest_sent_at:
            self._newest_sent_at = segment.sent_at
            self._first_sent_at = segment.sent_at
            self.prior_delivered = segment.delivered
            self.app_limited = segment.app_limited
            self._prior_delivered_at = segment.delivered_at
            self._send_interval = segment.sent_at - segment.first_sent_at

    def finish_sample(self, delivered: int, min_rtt: float, now: float) -> None:
        if delivered > self.app_limited_until:
            self.app_limited_until = 0
        self.rate = -1.0
        if self._newest_sent_at == -math.inf:
            return
        self._newest_sent_at = -math.inf
        self.delivered_at = now
        interval = max(self._send_interval, now - self._prior_delivered_at)
        if interval >= min_rtt:  # A shorter one comes from a spurious retransmission.
            self.rate = (delivered - self.prior_delivered) / interval
