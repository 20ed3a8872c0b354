"""The judging of budgets (SLOs), and the bottleneck that a broken one names."""

from collections import Counter

import pytest
from support import small, twin

from opticnerve.experiments.results import budgets
from opticnerve.experiments.results.evidence import Evidence
from opticnerve.experiments.results.measurements import Request, Run

P95 = {"slice": "urgent", "latency": {"p95": "500ms"}}
ALL_ANSWERED = {"slice": "urgent", "answered": "100%"}


def images(count, latency=0.1, status="answered", **fields):
    return [Request("ward1", 0, "urgent", 0, status, [latency] * 5, **fields)] * count


def judge(given, requests, trustworthy):
    """Judge the budgets on those images. Each kind of image is spread evenly, so that late ones form no burst."""
    counts = Counter(map(id, requests))
    places = {kind: iter(range(count)) for kind, count in counts.items()}
    spread = sorted(requests, key=lambda row: (next(places[id(row)]) + 0.5) / counts[id(row)])
    run = Run("emulate", spread, {}, {}, {}, {}, [], {"trustworthy": trustworthy})
    return budgets.judge(Evidence(small({"budgets": given}), run))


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
        (images(60) + images(20, status="rejected"), "pass"),
        (images(60) + images(21, status="rejected"), "inconclusive"),
        (images(50, status="rejected"), "inconclusive"),
        (images(100, 0.6, host_delay=0.2), "inconclusive"),
        (images(100, 0.9, host_delay=0.2), "fail"),
    ],
)
def test_a_latency_verdict_needs_confidence(requests, verdict):
    assert judge([P95], requests, trustworthy=True)[0] == verdict


def test_a_broken_budget_outweighs_an_undecided_one_unless_the_run_fell_behind():
    requests = images(20) + images(1, status="unanswered")
    verdict, judgements = judge([P95, ALL_ANSWERED], requests, trustworthy=True)
    assert (verdict, [judgement.verdict for judgement in judgements]) == ("fail", ["inconclusive", "fail"])
    assert judge([P95, ALL_ANSWERED], requests, trustworthy=False)[0] == "inconclusive"
    assert judge([], requests, trustworthy=False)[0] == "inconclusive"


def test_a_share_is_met_exactly_at_its_limit():
    budget = {"slice": "urgent", "answered": "99.9%"}
    assert judge([budget], images(999) + images(1, status="unanswered"), trustworthy=True)[0] == "pass"


def test_rejected_images_hide_behind_no_budget_unless_one_allows_them():
    requests = images(110) + images(1650, status="rejected")
    verdict, (judged,) = judge([ALL_ANSWERED], requests, trustworthy=True)
    assert verdict == "inconclusive"
    assert "1650 of 1760 images were rejected" in judged.reason
    assert judge([ALL_ANSWERED | {"rejected": "10%"}], requests, trustworthy=True)[0] == "fail"
    assert judge([ALL_ANSWERED, {"cameras": "ward", "rejected": "95%"}], requests, trustworthy=True)[0] == "pass"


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


@pytest.mark.parametrize(
    ("slow", "stage", "place"),
    [({"compute": {"fixed": "200ms"}}, "edge", "5 groups of cameras"), ({"cqi": 2}, "uplink", "5 cells")],
)
def test_a_fault_that_every_site_shares_is_not_put_down_to_the_worst(slow, stage, place):
    site = {"slice": "public", "arrivals": {"every": "500ms"}, "compute": {"fixed": "1ms"}} | slow
    sites = {f"site{number}_": site | {"cell": f"c{number}"} for number in range(5)}
    sites["site0_"] |= {"count": 2}
    changes = {"cells": {f"c{number}": {"at": "access"} for number in range(5)}, "cameras": sites}
    (judged,) = twin(changes | {"budgets": [{"slice": "public", "latency": {"p95": "150ms"}}]}).summary["budgets"]
    assert (judged["verdict"], judged["stage"], judged["place"]) == ("fail", stage, place)
    assert "for only 12 of 36" in judged["reason"]
