"""Plays a window forward through many rounds, for the rate that its path can give it now."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...dataplane.constants import FULL_FRAME
from .lane import Hop
from .path import Path
from .window import BETA, Cubic

_ROUNDS_A_STEP = 12
_PARTS, _FEWEST_ROUNDS, _LONGEST_PART = 8, 4, 1.0  # where its rate is in doubt, it looks again this often
_LEAST_RATE = 1e-3  # packets a second


@dataclass(slots=True)
class Plan:
    window: Cubic
    narrowest: Hop | None
    packets: int = 0  # that arrive
    wire: float = 0  # bytes, with the retransmissions
    seconds: float = 0  # if its rate holds
    stalled: float = 0  # of those, in which the window and not the pipe holds it back
    least_time: float = 0  # that the next narrowest pipe allows
    queueing: float = 0  # seconds, in the queue that it keeps at the narrowest
    last_round: float = 0  # packets
    lasting: bool = False  # it will not look at its path again unless it is disturbed


@dataclass(slots=True)
class _Outlook:
    """In packets."""

    narrowest: Hop | None = None
    rate: float = math.inf
    next_rate: float = math.inf
    room: float = math.inf
    behind: float = 0  # seconds of others' standing queue


def _look(path: Path, now: float) -> _Outlook | None:
    outlook = _Outlook()
    for hop in path.hops:
        if hop.lane.flood and hop.pipe.wait(hop, now):
            return None
        rate = hop.pipe.outlook(hop, now) / FULL_FRAME + _LEAST_RATE
        if rate < outlook.rate:
            outlook.narrowest, outlook.rate, outlook.next_rate = hop, rate, outlook.rate
        elif rate < outlook.next_rate:
            outlook.next_rate = rate
    if narrowest := outlook.narrowest:
        outlook.room = narrowest.room / FULL_FRAME
        if narrowest.pipe.fifo and narrowest.lane.sharers:
            outlook.room /= len(narrowest.lane.sharers) + 1
            outlook.behind = narrowest.pipe.wait(narrowest, now)
    return outlook


def make_plan(
    path: Path,
    window: Cubic,
    rtt: float,
    left: float,
    pace: float,
    horizon: float,
    doubtful: bool,
    random: Callable[[], float],
    now: float,
) -> Plan | None:
    """For all but the last round of `left` packets. None under a flood in its own queue, where luck decides."""
    if not (outlook := _look(path, now)):
        return None
    hop, rate, room = outlook.narrowest, outlook.rate if outlook.narrowest else 2 * pace, outlook.room
    part = min(max(left / (rate if rate < pace else pace) / _PARTS, _FEWEST_ROUNDS * rtt), _LONGEST_PART)
    lasting = not doubtful and (not hop or outlook.next_rate >= min(hop.most / FULL_FRAME, 3 * rate))
    if not lasting and part < horizon:
        horizon = part
    varies = hop and hop.pipe.varies(now)
    pipe, until_loss = rate * rtt, path.until_loss(random)
    full, recovering = pipe + room, False
    sent = lost = overflowed = seconds = stalled = queued = mean = 0.0
    while (size := window.size) + sent < left + lost - 1 and seconds < horizon:
        starting, paced = size < window.threshold, window.pace if window.pace < pace else pace
        if varies and stalled and seconds > part and size < pipe:
            break  # its window, and not its share, holds it back; that may not last
        round_trip = rtt + outlook.behind if starting else rtt
        fastest = rate if rate < paced else paced
        rounds, a_round = 1, size / fastest if size / fastest > round_trip else round_trip
        if starting:
            excess = size / 2 - room - 1 if size < 2 * pipe else size - full  # an acknowledgement sends two packets
            if window.threshold == math.inf:
                standing = (size / 2 - pipe) / rate if size > 2 * pipe else 0
                window.probe(size, pipe, outlook.behind + standing, rtt, path.even_acks)
        elif not recovering:
            steady = BETA * full >= pipe <= size or size / paced >= rtt  # no overflow from here can slow it
            ahead = min(until_loss / size, (left + lost - sent) / size - 1, (horizon - seconds) / a_round)
            rounds = int(ahead if steady or ahead < _ROUNDS_A_STEP else _ROUNDS_A_STEP) or 1
        packets = rounds * size
        if not recovering:
            limited = paced < pace or size / paced < a_round
            window.grow(packets if packets < until_loss else until_loss, rounds * a_round, rtt, limited, pipe)
        # A window is whole packets, so on average half of one goes unused.
        mean = size if starting else max(min((size + window.size - 1) / 2, full), int(size))
        took = packets * (round_trip / mean if round_trip / mean > 1 / fastest else 1 / fastest)
        sent, seconds, until_loss = sent + packets, seconds + took, until_loss - packets
        if took > packets / rate * 1.0001:
            stalled += took - packets / rate
        if paced > rate and mean > pipe:
            queued += packets * (mean - pipe if mean < full else room)
        if not starting:
            excess = window.size - full
        recovering = until_loss <= 0
        if excess > 0 and paced > rate:
            overflowed += excess if starting else 1
            window.size = window.size if starting else full
            window.lose()
            if rounds > _ROUNDS_A_STEP:  # it went round its sawtooth, and is now anywhere on it
                window.size += random() * max(full - window.size, 0)
        elif recovering:
            window.lose()
        while until_loss <= 0 and lost < sent:
            lost, until_loss = lost + 1, until_loss + 1 + path.until_loss(random)
    if (packets := int(min(sent - lost, left - 1))) < 1:
        return None
    path.lost += lost
    if hop:
        path.overflowed[hop] += overflowed
    wire, least = (packets + lost) * FULL_FRAME, sent / outlook.next_rate
    return Plan(
        window, hop, packets, wire, seconds, stalled, least, queued / sent / rate, mean, lasting and seconds > part
    )
