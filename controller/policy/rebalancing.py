"""Moves best-effort traffic off congested links, and back when they have spare capacity."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...topologies.network import Link, Port
from .routing import Demand, LinkSet, Path, Router

# A link is congested above the first share of its rate, and takes traffic back below the second.
HIGH_WATERMARK = 0.9
LOW_WATERMARK = 0.7
RATE_WINDOW = 1.0  # A rate is averaged over this many seconds, so that a burst of images is not congestion.
_HOLD_DOWN = 5.0  # A demand that has moved stays for this many seconds.
_MARGIN = 0.05


class Move(NamedTuple):
    demand: Demand
    reason: str


class RateEstimator:
    """Estimates rates in bits a second from samples of byte counters."""

    def __init__(self) -> None:
        self._samples: dict[object, deque[tuple[float, int]]] = defaultdict(deque)

    def add(self, now: float, key: object, byte_count: int) -> None:
        samples = self._samples[key]
        if samples:
            last_at, last_count = samples[-1]
            if byte_count < last_count or now > last_at + 2 * RATE_WINDOW:  # The rule is new, or polling paused.
                samples.clear()
        samples.append((now, byte_count))
        while len(samples) > 2 and samples[1][0] <= now - RATE_WINDOW:
            samples.popleft()

    def rate(self, key: object, min_span: float = RATE_WINDOW) -> float:
        """Return a counter's rate, or 0 if its samples do not yet cover about `min_span` seconds."""
        samples = self._samples.get(key)
        if not samples:
            return 0
        first_at, first_count = samples[0]
        last_at, last_count = samples[-1]
        span = last_at - first_at
        if span < min_span * 0.9:
            return 0
        return 8 * (last_count - first_count) / span


class Balancer:
    """Decides which best-effort demands leave the paths that the routing policy gives them."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self.diverted: dict[Demand, Path] = {}
        self.loads = RateEstimator()  # The key is the port that sends.
        self.demands = RateEstimator()  # The key is a demand, and whether this is its reverse direction.
        self._held_until: dict[Demand, float] = {}
        self._next_move_at = 0.0

    def is_movable(self, demand: Demand) -> bool:
        network = self._router.network
        return network.slicing and network.slices[demand.slice].best_effort

    def _capacity(self, port: Port) -> float:
        return self._router.link_at[port].spec.rate

    def congested_ports(self, share: float = HIGH_WATERMARK, min_span: float = RATE_WINDOW) -> list[Port]:
        """Return the ports that are offered more than that share of their link's rate."""
        return [port for port in self._router.link_at if self.loads.rate(port, min_span) > share * self._capacity(port)]

    def cancel_diversions_over(self, link: Link) -> None:
        self.diverted = {demand: path for demand, path in self.diverted.items() if link not in self._router.links(path)}

    def _headroom(self, port: Port, share: float = 1) -> float:
        return share * self._capacity(port) - self.loads.rate(port)

    def _demand_rate(self, demand: Demand, is_reverse: bool) -> float:
        return self.demands.rate((demand, is_reverse), RATE_WINDOW / 2)

    def _directed(self, path: Path, is_reverse: bool) -> Path:
        return self._router.reverse(path) if is_reverse else path

    def _can_revert(self, demand: Demand, current: Path, primary: Path) -> bool:
        """Return whether both directions fit on the primary path. On shared links the traffic is counted already."""
        if primary == current:
            return True
        for is_reverse in (False, True):
            current_ports = self._directed(current, is_reverse)
            new_ports = [port for port in self._directed(primary, is_reverse) if port not in current_ports]
            headroom = min((self._headroom(port, LOW_WATERMARK) for port in new_ports), default=0)
            if self._demand_rate(demand, is_reverse) >= headroom:
                return False
        return True

    def _find_diversion(
        self, demand: Demand, port: Port, paths: Mapping[Demand, Path], avoided: LinkSet
    ) -> Path | None:
        """Return a path that serves the demand better than the congested port does, within its delay budget."""
        router = self._router
        link = router.link_at[port]
        is_reverse = port not in paths[demand]
        current_ports = self._directed(paths[demand], is_reverse)
        rate = self._demand_rate(demand, is_reverse)
        load = self.loads.rate(port)
        if rate < _MARGIN * load:
            return None
        throughput = rate * min(self._capacity(port) / load, 1)
        # A path that is only as good is worth taking to leave the link to others. Otherwise the route would flap.
        relieves_others = demand not in self.diverted and any(
            other != demand and link in router.links(path) for other, path in paths.items()
        )
        needed = throughput * (1 - _MARGIN if relieves_others else 1 + _MARGIN)
        while candidate := router.find_path(demand, avoided):
            too_full = {
                router.link_at[hop]
                for hop in self._directed(candidate, is_reverse)
                if hop not in current_ports and self._headroom(hop) < needed
            }
            if not too_full:
                delay_budget = router.network.slices[demand.slice].quality.delay_budget
                return candidate if router.delay(candidate) <= delay_budget else None
            avoided |= too_full
        return None

    def _revert_one(self, candidates: Sequence[Demand], paths: Mapping[Demand, Path], down: LinkSet) -> Move | None:
        for demand in candidates:
            if demand not in self.diverted:
                continue
            primary = self._router.find_path(demand, down) or ()
            if self._can_revert(demand, paths[demand], primary):
                del self.diverted[demand]
                return Move(demand, "its primary path has spare capacity again")
        return None

    def _divert_one(self, candidates: Sequence[Demand], paths: Mapping[Demand, Path], down: LinkSet) -> Move | None:
        for port in self.congested_ports():
            link = self._router.link_at[port]
            for demand in candidates:
                if link not in self._router.links(paths[demand]):
                    continue
                if diversion := self._find_diversion(demand, port, paths, down | {link}):
                    self.diverted[demand] = diversion
                    share = self.loads.rate(port) / self._capacity(port)
                    return Move(demand, f"link {link.name} is offered {share:.0%} of its rate")
        return None

    def review(self, now: float, paths: Mapping[Demand, Path], down: LinkSet) -> Move | None:
        """Make and return at most one move, the lowest priority first. The next must wait for loads that reflect it."""
        if now < self._next_move_at:
            return None
        candidates = [
            demand
            for demand in reversed(list(paths))
            if self.is_movable(demand) and now >= self._held_until.get(demand, now)
        ]
        move = self._revert_one(candidates, paths, down) or self._divert_one(candidates, paths, down)
        if move:
            self._held_until[move.demand] = now + _HOLD_DOWN
            self._next_move_at = now + 1.5 * RATE_WINDOW
        return move
