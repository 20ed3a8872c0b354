import math

import numpy as np
import pytest
from support import small, twin

from opticnerve.experiments import budgets
from opticnerve.experiments.budgets import order_test, percentile_bounds, percentile_ms
from opticnerve.experiments.records import Request, Run

P95 = {"slice": "urgent", "latency": {"p95": "500ms"}}
ALL = {"slice": "urgent", "answered": "100%"}


def images(count, latency=0.1, status="answered", **fields):
    return [Request("ward1", 0, "urgent", 0, status, [latency] * 5, **fields)] * count


def judge(given, requests, trustworthy):
    run = Run("emulate", requests, {}, {}, {}, {}, [], {"trustworthy": trustworthy})
    return budgets.judge(small({"budgets": given}), run)


@pytest.mark.parametrize(
    ("requests", "verdict"),
    [
        (images(59), "pass"),
        (images(58), "inconclusive"),
        (images(91) + images(1, 0.6), "inconclusive"),
        (images(92) + images(1, 0.6), "pass"),
        (images(91) + images(9, 0.6), "inconclusive"),
        (images(90) + images(10, 0.6), "fail"),
        (images(90) + images(10, status="unanswered"), "fail"),
        (images(59) + images(50, status="rejected"), "pass"),
        (images(50, status="rejected"), "inconclusive"),
        (images(100, 0.6, held_up=0.2), "inconclusive"),
        (images(100, 0.9, held_up=0.2), "fail"),
    ],
)
def test_a_latency_verdict_needs_confidence(requests, verdict):
    assert judge([P95], requests, trustworthy=True)[0] == verdict


def test_a_broken_budget_outweighs_an_undecided_one_unless_the_run_fell_behind():
    requests = images(20) + images(1, status="unanswered")
    verdict, judgements = judge([P95, ALL], requests, trustworthy=True)
    assert (verdict, [one.verdict for one in judgements]) == ("fail", ["inconclusive", "fail"])
    assert judge([P95, ALL], requests, trustworthy=False)[0] == "inconclusive"
    assert judge([], requests, trustworthy=False)[0] == "inconclusive"


def test_a_share_is_met_exactly_at_its_limit():
    budget = {"slice": "urgent", "answered": "99.9%"}
    assert judge([budget], images(999) + images(1, status="unanswered"), trustworthy=True)[0] == "pass"


@pytest.mark.parametrize(("statistic", "tail"), [("p50", 0.5), ("p95", 0.05), ("p99", 0.01)])
def test_at_the_limit_each_verdict_is_wrong_one_time_in_twenty_at_most(statistic, tail):
    verdicts = [order_test(int(over), 600, statistic) for over in np.random.default_rng(0).binomial(600, tail, 4000)]
    assert 40 < verdicts.count("pass") < 220
    assert 40 < verdicts.count("fail") < 220


def test_percentiles_are_nearest_ranks_and_unanswered_is_infinite():
    latencies = [number / 1000 for number in range(1, 99)] + [math.inf] * 2
    assert [percentile_ms(latencies, name) for name in ("p7", "p50", "p95", "p99", "max")] == [7, 50, 95, None, None]


def test_a_percentiles_bounds_are_where_its_verdict_changes():
    latencies = list(range(1, 201))
    low, high = percentile_bounds(latencies, "p95")
    verdicts = [order_test(200 - limit, 200, "p95") for limit in (low - 1, low, high - 1, high)]
    assert verdicts == ["fail", "inconclusive", "inconclusive", "pass"]
    assert percentile_bounds(latencies[:58], "p95")[1] == math.inf


@pytest.mark.parametrize(("within", "over"), [(24, 0), (97, 3), (92, 8)])
def test_an_undecided_budget_names_a_duration_that_would_settle_it(within, over):
    _, (undecided,) = judge([P95], images(within) + images(over, 0.6), trustworthy=True)
    times = undecided.settling_duration_s / 3
    assert f"{undecided.settling_duration_s:g}s would settle it" in undecided.reason
    for share, settled in ((1, True), (0.3, False)):
        longer = images(round(within * times * share)) + images(round(over * times * share), 0.6)
        assert (judge([P95], longer, trustworthy=True)[0] != "inconclusive") == settled


def test_a_budget_may_be_on_a_stage_a_camera_group_or_bandwidth():
    van = {"at": "access", "slice": "urgent", "arrivals": {"every": "100ms"}, "compute": {"fixed": "90ms"}}
    given = [
        {"cameras": "ward", "stage": "edge", "latency": {"max": "10ms"}},
        {"cameras": "van", "stage": "edge", "latency": {"p50": "10ms"}},
        {"cameras": "ward", "bandwidth": {"min": "1Mbit/s", "max": "2Mbit/s"}},
        {"slice": "urgent", "bandwidth": {"max": "2Mbit/s"}},
    ]
    judged = twin({"cameras.van": van, "budgets": given}).summary["budgets"]
    assert [row["verdict"] for row in judged] == ["pass", "fail", "pass", "pass", "fail"]
    assert (judged[1]["observed"], judged[1]["place"]) == (90, "cameras van")
    assert judged[4]["observed"] / judged[3]["observed"] == pytest.approx(18 / 8, rel=0.08)


@pytest.mark.parametrize(
    ("changes", "stage", "place"),
    [
        ({"topology.links.backhaul.rate": "1.7Mbit/s", "slices.urgent.guaranteed": None}, "uplink", "link backhaul"),
        (
            {"cameras.ward.cqi": 3, "slices.urgent.guaranteed": None, "cells.town.bandwidth": "10MHz"},
            "uplink",
            "cell town",
        ),
        ({"events": [{"at": "0.2s", "fail_link": "backhaul", "for": "2s"}]}, "uplink", "link backhaul"),
        ({"events": [{"at": "0.2s", "kill": "region", "for": "2s"}]}, "uplink", "cloud region"),
        (
            {"events": [{"at": "1s", "fail_link": "backhaul"}], "cameras.ward.compute.fixed": "70ms"},
            "uplink",
            "link backhaul",
        ),
        ({"events": [{"at": "0s", "blackhole_link": "backhaul"}]}, "uplink", "link backhaul"),
        ({"clouds.region.compute": {"fixed": "200ms"}}, "queue", "cloud region"),
        ({"cameras.ward.compute.fixed": "300ms"}, "edge", "cameras ward"),
    ],
)
def test_a_broken_budget_names_the_stage_and_the_place_that_took_the_time(changes, stage, place):
    (judged,) = twin(changes | {"budgets": [{"slice": "urgent", "latency": {"p95": "150ms"}}]}).summary["budgets"]
    assert (judged["verdict"], judged["stage"], judged["place"]) == ("fail", stage, place)
    assert place in judged["reason"]
