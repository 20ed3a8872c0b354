import math

import numpy as np
import pytest

from opticnerve.experiments.budgets import judge, order_test, percentile_ms
from opticnerve.experiments.records import Request
from opticnerve.experiments.scenario import Budget

P95 = Budget.model_validate({"slice": "a", "latency": {"p95": "500ms"}})
ALL = Budget.model_validate({"slice": "a", "answered": "100%"})


def images(count, latency=0.1, status="answered", **fields):
    return [Request("camera", 0, "a", 0, status, [latency], **fields)] * count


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
    budget = Budget.model_validate({"slice": "a", "answered": "99.9%"})
    assert judge([budget], images(999) + images(1, status="unanswered"), trustworthy=True)[0] == "pass"


@pytest.mark.parametrize(("statistic", "tail"), [("p50", 0.5), ("p95", 0.05), ("p99", 0.01)])
def test_at_the_limit_each_verdict_is_wrong_one_time_in_twenty_at_most(statistic, tail):
    verdicts = [order_test(int(over), 600, statistic) for over in np.random.default_rng(0).binomial(600, tail, 4000)]
    assert 40 < verdicts.count("pass") < 220
    assert 40 < verdicts.count("fail") < 220


def test_percentiles_are_nearest_ranks_and_unanswered_is_infinite():
    latencies = [number / 1000 for number in range(1, 99)] + [math.inf] * 2
    assert [percentile_ms(latencies, name) for name in ("p7", "p50", "p95", "p99", "max")] == [7, 50, 95, None, None]
