"""How often a p95 budget gets each verdict in the twin, with its limit at multiples of the true p95.

The truth is that of one very long run. Arguments choose among the bottlenecks.
"""

import math
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from harness import header, link, photograph, row, scenario_file

from opticnerve.common.cores import processes
from opticnerve.experiments import change, load
from opticnerve.experiments.backends import execute
from opticnerve.experiments.results.budgets import judge
from opticnerve.experiments.results.evidence import Evidence
from opticnerve.experiments.run_options import RunOptions

SEEDS, CAMERAS, TRUTH_IMAGES = 200, 8, 300_000
FACTORS = 1, 0.8, 1.5
QUICK = {"fixed": "1ms"}
# What each changes, and the loads and durations at which it is tried. Each serves about ten images a second.
BOTTLENECKS = {
    "Cloud": ({"clouds.region.compute": {"fixed": "100ms"}}, (0.3, 0.5, 0.8, 0.9), (10, 30, 300)),
    "Cloud of four": ({"clouds.region.compute": {"fixed": "400ms", "workers": 4}}, (0.5, 0.9), (30, 300)),
    "Link": ({"topology.links.0.rate": "2.2Mbit/s", "topology.links.0.buffer": "2s"}, (0.5, 0.9), (30, 300)),
}


def run(scenario, **changes):
    scenario = change(scenario, changes)
    return scenario, execute(scenario, "simulate", RunOptions())


def verdicts(scenario, duration, limits, seed):
    budgets = [{"cameras": "ward", "latency": {"p95": f"{limit:.3f}ms"}} for limit in limits]
    _, judgements = judge(Evidence(*run(scenario, duration=f"{duration}s", seed=seed, budgets=budgets)))
    return [judgement.verdict for judgement in judgements]


def measure(name, scenario, share, durations, pool):
    capacity = 1 / Evidence(*run(scenario)).busiest(["ward"]).model.service_time
    capacity *= scenario.clouds["region"].compute.workers
    scenario = change(scenario, {"cameras.ward.arrivals.poisson": f"{share * capacity / CAMERAS:.6f}/s"})
    _, long_run = run(scenario, duration=f"{TRUTH_IMAGES / (share * capacity):.0f}s", seed=SEEDS)
    truth = 1000 * sorted(one.latency for one in long_run.requests)[math.floor(0.95 * len(long_run.requests))]
    for duration in durations:
        work = partial(verdicts, scenario, duration, [truth * factor for factor in FACTORS])
        found = Counter(pair for own in pool.map(work, range(SEEDS)) for pair in zip(FACTORS, own, strict=True))
        shown = (1, "pass"), (1, "fail"), (0.8, "pass"), (1.5, "pass")
        row(name, f"{share:.0%}", duration, f"{truth:.0f}", *(f"{found[pair] / SEEDS:.1%}" for pair in shown))
        name = ""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, processes(2) as workers:
        ward = {"count": CAMERAS, "at": "a", "arrivals": {"poisson": "0.5/s"}, "compute": QUICK}
        described = {
            "duration": "100s",
            "topology": {"switches": ["a", "b"], "links": [link("a", "b", "100Mbit/s", "5ms")]},
            "clouds": {"region": {"at": "b", "compute": QUICK}},
            "cameras": {"ward": ward | {"images": str(photograph(Path(scratch, "eye.jpg"), 1108, 1108))}},
        }
        with scenario_file(described) as path:
            base = load(path)
        wrong = "At the truth: pass", "Fail", "20% below: pass", "1.5 times: pass"
        header("Bottleneck", "Load", "Duration, s", "True p95, ms", *wrong)
        for title, (changes, shares, durations) in BOTTLENECKS.items():
            for share in shares if title in sys.argv[1:] or not sys.argv[1:] else ():
                measure(title, change(base, changes), share, durations, workers)
