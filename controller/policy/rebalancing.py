"""Moves best-effort traffic off congested links, and back when there is room. Free of I/O."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping

from ...topologies.network import Link, Port
from .routing import Avoided, Demand, Path, Router

CONGESTED, LOW_WATERMARK = 0.9, 0.7  # shares of a link's rate
WINDOW = 1.0  # seconds over which a rate is taken, so that a burst of images is no congestion
HOLD = 5.0  # seconds for which a move stands
_MARGIN = 0.05


class Rates:
    """Bits a second, from byte counters."""

    def __init__(self) -> None:
        self._samples: dict[object, deque[tuple[float, int]]] = defaultdict(deque)

    def add(self, now: float, key: object, total: int) -> None:
        samples = self._samples[key]
        if samples and (total < samples[-1][1] or now > samples[-1][0] + 2 * WINDOW):  # a new rule, or a gap
            samples.clear()
        samples.append((now, total))
        while len(samples) > 2 and samples[1][0] <= now - WINDOW:
            samples.popleft()

    def get(self, key: object, least_span: float = WINDOW) -> float:
        samples = self._samples.get(key)
        if not samples or (span := samples[-1][0] - samples[0][0]) < least_span * 0.9:
            return 0
        return 8 * (samples[-1][1] - samples[0][1]) / span


class Balancer:
    def __init__(self, router: Router) -> None:
        self._router = router
        self.diverted: dict[Demand, Path] = {}
        self.loads, self.demands = Rates(), Rates()  # by the port that sends; by demand and whether it is the answers
        self._held_until: dict[Demand, float] = {}
        self._quiet_until = 0.0

    def movable(self, demand: Demand) -> bool:
        network = self._router.network
        return network.slicing and network.slices[demand.slice].best_effort

    def _rate(self, port: Port) -> float:
        return self._router.link_at[port].spec.rate

    def congested(self, share: float = CONGESTED, least_span: float = WINDOW) -> list[Port]:
        return [port for port in self._router.link_at if self.loads.get(port, least_span) > share * self._rate(port)]

    def forget(self, link: Link) -> None:
        self.diverted = {key: path for key, path in self.diverted.items() if link not in self._router.links(path)}

    def _spare(self, path: Path, instead_of: Path, share: float = 1) -> float:
        """For traffic that leaves one path for the other. On links that both use, it has its place already."""
        return min(
            (share * self._rate(port) - self.loads.get(port) for port in path if port not in instead_of), default=0
        )

    def _directions(self, demand: Demand, *paths: Path) -> Iterator[tuple[float, list[Path]]]:
        yield self.demands.get((demand, False), WINDOW / 2), list(paths)
        yield self.demands.get((demand, True), WINDOW / 2), list(map(self._router.reverse, paths))

    def _escape(self, demand: Demand, port: Port, paths: Mapping[Demand, Path], avoided: Avoided) -> Path | None:
        router, path, link = self._router, paths[demand], self._router.link_at[port]
        rate, (ours,) = next(way for way in self._directions(demand, path) if port in way[1][0])
        load = self.loads.get(port)
        if rate < _MARGIN * load:
            return None
        gets = rate * min(self._rate(port) / load, 1)
        # To leave a link to others is worth a path that is only as good. Nothing else is, or it would flap.
        shared = demand not in self.diverted and any(
            other != demand and link in router.links(route) for other, route in paths.items()
        )
        needs = gets * (1 - _MARGIN if shared else 1 + _MARGIN)
        while other := router.find(demand, avoided):
            theirs = other if ours == path else router.reverse(other)
            narrow = {router.link_at[hop] for hop in theirs if hop not in ours and self._spare((hop,), ()) < needs}
            if not narrow:
                budget = router.network.slices[demand.slice].quality.delay_budget
                return other if router.delay(other) <= budget else None
            avoided |= narrow
        return None

    def review(self, now: float, paths: Mapping[Demand, Path], down: Avoided) -> tuple[Demand, str] | None:
        """At most one move, with its reason: the next must wait for loads that reflect it."""
        if now < self._quiet_until:
            return None
        router = self._router
        free = [d for d in list(paths)[::-1] if self.movable(d) and now >= self._held_until.get(d, now)]
        found = None
        for demand in (demand for demand in free if demand in self.diverted):
            home = router.find(demand, down) or ()
            ways = self._directions(demand, home, paths[demand])
            if home == paths[demand] or all(rate < self._spare(new, old, LOW_WATERMARK) for rate, (new, old) in ways):
                del self.diverted[demand]
                found = demand, "its own path has room again"
                break
        for port in () if found else self.congested():
            link, share = router.link_at[port], self.loads.get(port) / self._rate(port)
            for demand in (demand for demand in free if link in router.links(paths[demand])):
                if not found and (path := self._escape(demand, port, paths, down | {link})):
                    self.diverted[demand] = path
                    found = demand, f"link {link.name} is offered {share:.0%} of its rate"
        if found:
            self._held_until[found[0]], self._quiet_until = now + HOLD, now + 1.5 * WINDOW
        return found
