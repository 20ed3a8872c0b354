"""What a fluid leaves out of a cell: waiting for the TDD pattern's slots, and for blocks that fail."""

import math
from collections.abc import Callable
from itertools import accumulate
from statistics import fmean

from ...dataplane.constants import SLOT
from ...dataplane.mac_scheduler import HARQ_ROUND_TRIP
from ...topologies import radio
from ...topologies.schema import Cell


class Slots:
    def __init__(self, cell: Cell, direction: radio.Direction, random: Callable[[], float]) -> None:
        symbols = radio.symbols(direction, cell.tdd)
        self._random, self._errors = random, cell.bler(direction)
        self._period, self._symbols = len(symbols), sum(symbols)
        self._symbols_before = list(accumulate(symbols, initial=0))
        self._slot_of = [slot for slot, count in enumerate(symbols) for _ in range(count)]
        self._per_second = self._symbols / (self._period * SLOT)
        # A full block needs a full slot to be sent again in. The blocks that can still hold up the last are those
        # whose second try comes after it, counted back from a period's widest slot.
        widest, later = symbols.index(max(symbols)), round(HARQ_ROUND_TRIP / SLOT)
        again = next(
            k for k in range(later, later + self._period) if symbols[(widest + k) % self._period] == max(symbols)
        )
        self._retry = again * SLOT
        self._ages = [back * SLOT for back in range(later) if symbols[(widest - back) % self._period]]
        self._none_fail = (1 - self._errors) ** len(self._ages)
        waits = (self._wait(SLOT * (step + 0.5) / 4, 0) for step in range(4 * self._period))
        self.mean_lag = fmean(waits) + self._retry * self._errors / (1 - self._errors)

    def _wait(self, now: float, work: float) -> float:
        periods, phase = divmod(math.ceil(now / SLOT), self._period)
        more, symbol = divmod(self._symbols_before[phase] + int(work * self._per_second), self._symbols)
        return ((periods + more) * self._period + self._slot_of[symbol]) * SLOT - now

    def lag(self, now: float, work: float) -> float:
        """How much later than a fluid's the last byte's slot begins, for so much work begun now."""
        errors = self._errors
        # Work includes the mean of the retransmissions. Really they take whole slots, and the last come after the end.
        needed = work - errors * work
        if needed > HARQ_ROUND_TRIP:
            again, length = (needed - HARQ_ROUND_TRIP) * errors / (1 - errors), self._period * SLOT
            needed += int(again / length + self._random()) * length
        lag = self._wait(now, needed) - work
        if (draw := self._random()) > self._none_fail:
            back = int(math.log(draw) / math.log1p(-errors))  # from the last block to the latest that fails
            if not back or self._ages[back - 1] <= needed:
                lag += self._retry - self._ages[min(back, len(self._ages) - 1)]
                while self._random() < errors:
                    lag += self._retry
        return lag
