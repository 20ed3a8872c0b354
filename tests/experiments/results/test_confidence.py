"""The statistics of verdicts, on queues whose true percentiles are known from a very long run."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.experiments.results.confidence import Sample, SharedQueue, order_test, percentile_ms
from opticnerve.experiments.results.overload import backlog_growth
from opticnerve.experiments.results.queueing import QueueModel

SERVICE_TIME = 0.1


def single_server(rng, load, duration, known=True):
    """Return a sample of an M/D/1 queue, by Lindley's recursion."""
    captured = np.sort(rng.uniform(0, duration, rng.poisson(load * duration / SERVICE_TIME)))
    walk = np.concatenate([[0], np.cumsum(SERVICE_TIME - np.diff(captured))])
    latency = walk - np.minimum.accumulate(walk) + SERVICE_TIME
    queues = [SharedQueue(QueueModel(load, SERVICE_TIME, 1), 1, 1)] if known else []
    return Sample(captured, captured + latency, latency, queues)


def verdicts(load, duration, factors, known=True):
    """Return the share of 300 runs that gets each verdict, with the limit at each multiple of the true p95."""
    rng = np.random.default_rng(0)
    truth = np.quantile(single_server(rng, load, 100_000).times, 0.95)
    shares = Counter()
    for _ in range(300):
        sample = single_server(rng, load, duration, known)
        for factor in factors:
            shares[factor, sample.verdict(truth * factor, "p95")] += 1 / 300
    return shares


@pytest.mark.parametrize("duration", [10, 30, 300])
@pytest.mark.parametrize("load", [0.3, 0.5, 0.8, 0.9])
def test_a_verdict_is_seldom_wrong_at_any_load_or_duration(load, duration):
    shares = verdicts(load, duration, [1, 0.8])
    assert max(shares[1, "pass"], shares[1, "fail"]) <= 0.1
    assert shares[0.8, "pass"] <= 0.02


def test_the_latencies_alone_show_their_correlation_where_the_load_is_unknown():
    shares = verdicts(0.8, 300, [1, 0.8], known=False)
    assert max(shares[1, "pass"], shares[1, "fail"]) <= 0.1
    assert shares[0.8, "pass"] <= 0.02


def test_clear_cases_are_decided():
    shares = verdicts(0.5, 300, [1.5, 0.6])
    assert min(shares[1.5, "pass"], shares[0.6, "fail"]) >= 0.9
    assert verdicts(0.3, 30, [4])[4, "pass"] >= 0.9


@pytest.mark.parametrize("load", [0.5, 0.8])
def test_bounds_hold_the_true_percentile(load):
    rng = np.random.default_rng(1)
    long_run = single_server(rng, load, 100_000).times
    for statistic, share in (("p50", 0.5), ("p95", 0.95)):
        truth = np.quantile(long_run, share)
        bounds = [single_server(rng, load, 300).bounds(statistic) for _ in range(100)]
        assert sum(low - 1e-9 <= truth <= high + 1e-9 for low, high in bounds) >= 87


def test_a_scheduled_outage_is_no_burst_of_bad_luck():
    captured = np.arange(0, 30, 0.1)
    latency = np.where((captured >= 10) & (captured < 13), 13.5 - captured, 0.1)
    assert Sample(captured, captured + latency, latency).verdict(0.4, "p95") == "inconclusive"
    assert Sample(captured, captured + latency, latency, scheduled=[10, 13]).verdict(0.4, "p95") == "fail"


@pytest.mark.parametrize(("statistic", "tail"), [("p50", 0.5), ("p95", 0.05), ("p99", 0.01)])
def test_at_the_limit_each_verdict_is_wrong_one_time_in_twenty_at_most(statistic, tail):
    found = [order_test(int(over), 600, statistic) for over in np.random.default_rng(0).binomial(600, tail, 4000)]
    assert 40 < found.count("pass") < 220
    assert 40 < found.count("fail") < 220


def test_percentiles_are_nearest_ranks_and_unanswered_is_infinite():
    latencies = [number / 1000 for number in range(1, 99)] + [math.inf] * 2
    assert [percentile_ms(latencies, name) for name in ("p7", "p50", "p95", "p99", "max")] == [7, 50, 95, None, None]


def test_a_percentiles_bounds_are_where_its_verdict_changes():
    latency = np.arange(200.0) * 77 % 200 + 1  # These are 1 to 200, with no two large ones in a row.
    low, high = Sample(np.zeros(200), latency, latency).bounds("p95")
    found = [order_test(200 - limit, 200, "p95") for limit in (low - 1, low, high - 1, high)]
    assert found == ["fail", "inconclusive", "inconclusive", "pass"]
    assert Sample(np.zeros(58), latency[:58], latency[:58]).bounds("p95")[1] == math.inf


def test_erlangs_formula_gives_the_chance_of_waiting():
    assert QueueModel(0.8, 1, 2, servers=10).chance_of_waiting(0) == pytest.approx(0.4092, abs=1e-4)
    assert QueueModel(0.5, 1, 2).chance_of_waiting(2) == pytest.approx(0.5 / math.e)


def test_growth_is_told_from_a_stable_queue_and_from_a_step():
    def growing(load):
        samples = [single_server(rng, load, 100) for _ in range(200)]
        return np.mean([backlog_growth(one.captured, one.answered, 100) is not None for one in samples])

    rng = np.random.default_rng(2)
    assert growing(0.5) <= 0.01
    assert growing(1.2) >= 0.97
    captured = np.arange(0, 100, 0.1)
    for start in range(10, 96, 5):
        assert not backlog_growth(captured, captured + np.where(captured < start, 0.1, 0.7), 100)
        assert backlog_growth(captured, captured + 0.1 + 0.2 * (captured - start).clip(0), 100)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 6) | st.just(math.inf)), max_size=20),
    st.lists(st.integers(0, 30), max_size=5),
)
def test_a_change_disturbs_the_images_under_way_and_those_captured_before_these_are_answered(images, changes):
    captured, latency = np.array(sorted(images), float).reshape(-1, 2).T
    answered = captured + latency
    expected = np.ones(len(images), bool)
    for at in changes:
        caught = (captured <= at) & (at < answered)
        settled = answered[caught & np.isfinite(answered)].max(initial=at)
        expected &= ~caught & ~((at <= captured) & (captured < settled))
    assert list(Sample(captured, answered, latency, scheduled=sorted(changes))._undisturbed) == list(expected)
