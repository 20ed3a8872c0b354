"""The search for the largest value of a key that meets every budget."""

import json

import pytest
from support import opticnerve, small, with_settings, write

from opticnerve.common.errors import InputError
from opticnerve.experiments import change, run
from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.sweeps.capacity import find_capacity

BUDGET = {
    "budgets": [{"slice": "urgent", "latency": {"p95": "400ms"}}],
    "duration": "40s",
    "cameras.ward.arrivals": {"poisson": "1/s"},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "resource", "at_most"),
    [
        (
            {
                "clouds.region.compute": {"fixed": "50ms"},
                "cameras.ward.compute.fixed": "150ms",
                "cameras.ward.compute.workers": 4,
            },
            "cloud region",
            20,
        ),
        ({"topology.links.backhaul.rate": "6Mbit/s"}, "link backhaul", 29),
        ({"cells.town.bandwidth": "10MHz"}, "cell town", 41),
    ],
)
def test_capacity_is_the_last_count_that_passes_and_names_what_runs_out(changes, resource, at_most):
    scenario = small(BUDGET | changes)
    found = find_capacity(scenario, "cameras.ward.count", RunOptions())
    assert at_most / 3 < found.capacity <= at_most
    assert (found.beyond.value, found.beyond.resource) == (found.capacity + 1, resource)
    assert run(change(scenario, {"cameras.ward.count": found.capacity}), "simulate").verdict == "pass"
    assert run(change(scenario, {"cameras.ward.count": found.capacity + 1}), "simulate").verdict != "pass"


@pytest.mark.slow
def test_a_few_unlucky_images_do_not_end_the_search_for_capacity():
    unlucky = {
        "cameras.ward.arrivals": {"every": "1s"},
        "events": [{"at": "9s", "fail_link": "backhaul", "for": "0.7s"}],
    }
    scenario = small(BUDGET | unlucky | {"cells.town.bandwidth": "10MHz"})
    assert run(scenario, "simulate").verdict == "inconclusive"
    assert find_capacity(scenario, "cameras.ward.count", RunOptions()).capacity > 8


@pytest.mark.switches
def test_capacity_scales_a_quantity_and_confirms_in_the_emulator(tmp_path):
    changes = with_settings(["budgets=[{slice: urgent, stage: edge, latency: {p50: 100ms}}]", "duration=1s"])
    done = opticnerve(
        "capacity", write(tmp_path), *changes, "--scale", "cameras.ward.compute.fixed", "--json", "--confirm"
    )
    found = json.loads(done.stdout)
    assert (found["capacity"], found["unit"], found["resource"]) == (100, "ms", "cameras ward")
    assert found["emulated"]["budgets"][0]["observed"] > 100  # A real process takes a little longer.
    assert done.returncode in (1, 3)
    with pytest.raises(InputError, match="has none"):
        find_capacity(small(), "cameras.ward.count", RunOptions())
