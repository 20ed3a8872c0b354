"""The risk's Shapley values and its interval."""

import json
import re
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
import risk_models
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.cloud.catalogue import Catalogue
from opticnerve.cloud.models.features import CLINICAL, picture_pixels
from opticnerve.cloud.models.framingham import framingham
from opticnerve.cloud.models.interval import cloglog
from opticnerve.cloud.models.risk import Subject, network_inputs
from opticnerve.cloud.models.shapley import shapley_values
from opticnerve.edge.images import built_in_photograph
from opticnerve.edge.splits import submission_for
from opticnerve.edge.synthetic_patients import synthetic_patient
from opticnerve.proto import wire_pb2 as wire
from opticnerve.screening.contributions import chart
from opticnerve.screening.explanation import explain, render_eye
from opticnerve.training.calibration import fit_intervals

AT_RISK = {"age": 72, "male": 1, "sbp": 190, "bp_treated": 1, "total_chol": 280, "hdl": 32, "smoker": 1, "diabetes": 1}
FIELDS = st.sets(st.sampled_from(list(CLINICAL)))


@pytest.fixture(scope="module")
def submit(segmenter):
    found = submission_for(built_in_photograph(), "segment", segmenter).findings
    return lambda patient: wire.Submission(findings=found, patient=patient)


def by_every_order(players, value):
    """Apply Shapley's definition: the mean, over all orders, of what each player adds to those before it."""
    orders = list(permutations(players))
    shares = dict.fromkeys(players, 0)
    for order in orders:
        for place, player in enumerate(order):
            shares[player] += (value(order[: place + 1]) - value(order[:place])) / len(orders)
    return shares


@given(st.integers(1, 5), st.integers(0, 1000))
def test_shapley_values_follow_their_definition(players, seed):
    values = np.random.default_rng(seed).random(2**players)
    expected = by_every_order(range(players), lambda members: values[sum(1 << one for one in members)])
    assert shapley_values(values) == pytest.approx(list(expected.values()))


def test_contributions_are_the_shapley_values_of_the_models_own_answers(model, findings):
    patient = {"smoker": 1, "age": 45, "hdl": 80}
    subject = Subject(picture_pixels(findings.picture), findings.graph, patient)

    @cache
    def value(members):
        some = replace(subject, patient={name: patient[name] for name in members if name != "eye"})
        if "eye" in members:
            return model(some).risk
        return model.runtime(network_inputs([some]))[-1][0, 0, -1]

    expected = by_every_order([*patient, "eye"], lambda members: value(frozenset(members)))
    estimate = model(subject)
    assert estimate.contributions == pytest.approx(expected, abs=1e-6)
    assert estimate.contributions["smoker"] > 0 > max(estimate.contributions["age"], estimate.contributions["hdl"])


@given(FIELDS, st.integers(0, 1000))
def test_any_answer_adds_up_and_lies_in_its_interval(assessor, submit, fields, seed):
    patient = {name: value for name, value in synthetic_patient(str(seed)).items() if name in fields}
    answer = assessor(submit(patient | {"diabetes_years": 3}))  # the risk model does not read that
    assert set(answer.contributions) == {*fields, "eye"}
    assert answer.baseline_risk + sum(answer.contributions.values()) == pytest.approx(answer.risk, abs=1e-6)
    assert 0 < answer.risk_low < answer.risk < answer.risk_high < 1
    assert bool(answer.category) == bool(fields)


def test_an_answer_is_the_same_again_and_in_a_batch(assessor, submit):
    submissions = [submit({"age": 50}), submit(AT_RISK), submit({})]
    for submission, batched in zip(submissions, assessor.batch(submissions), strict=True):
        alone = assessor(submission)
        assert assessor(submission) == alone
        assert dict(batched.contributions) == pytest.approx(dict(alone.contributions), abs=1e-6)


def test_more_values_narrow_the_interval_and_an_age_that_was_not_calibrated_has_none(assessor, submit):
    patient = synthetic_patient("one")
    answers = [assessor(submit({name: patient[name] for name in list(CLINICAL)[:count]})) for count in (0, 3, 10)]
    alone, some, whole = (np.ptp(cloglog(np.array([one.risk_low, one.risk_high]))) for one in answers)
    assert alone > some > 5 * whole
    for age, expected in ((29.9, False), (30, True), (74.9, True), (75, False)):
        assert assessor(submit({"age": age})).HasField("risk_low") == expected


def test_an_extreme_risks_interval_holds_the_exact_equation(assessor, submit):
    answer = assessor(submit(AT_RISK))
    assert answer.risk_low < answer.risk < framingham(AT_RISK) <= answer.risk_high + 1e-6


def test_calibration_covers_new_people_at_low_and_high_risks_alike():
    rng = np.random.default_rng(0)
    scaled = rng.uniform(-4, -1, 20_000)
    predicted = 1 - np.exp(-np.exp(scaled))
    truth = 1 - np.exp(-np.exp(scaled + rng.normal(0, 0.05 * np.exp(-0.5 * scaled))))
    calibration = fit_intervals(truth[:10_000], predicted[:10_000, None])
    low, high = calibration.bounds(predicted, np.zeros(len(truth), int), None)
    covered = ((low <= truth) & (truth <= high))[10_000:]
    for half in (scaled[10_000:] < -2.5, scaled[10_000:] >= -2.5):
        assert covered[half].mean() == pytest.approx(0.9, abs=0.02)


def test_a_model_without_coalitions_serves_with_no_interval_or_contributions(assessor, submit):
    (answer,) = Catalogue().build("risk", risk_models.without_coalitions()).batch([submit(AT_RISK)])
    assert (answer.risk, answer.category) == (pytest.approx(assessor(submit(AT_RISK)).risk), "high")
    assert not (answer.HasField("risk_low") or answer.HasField("baseline_risk") or answer.contributions)


def test_an_edited_model_does_not_inherit_the_calibration(submit, caplog):
    (answer,) = Catalogue().build("risk", risk_models.with_another_bias()).batch([submit(AT_RISK)])
    assert not answer.HasField("risk_low")
    assert "changed after it was calibrated" in caplog.text


@given(st.dictionaries(st.sampled_from([*AT_RISK, "eye"]), st.floats(-0.04, 0.04), min_size=1), st.floats(0.4, 0.6))
def test_the_printed_bars_add_up_to_the_printed_risk_and_fit_the_chart(contributions, baseline):
    risk = baseline + sum(contributions.values())
    bars = chart(baseline, risk, contributions, AT_RISK).bars
    assert float(f"{100 * baseline:.1f}") + sum(bar.points for bar in bars) == pytest.approx(float(f"{100 * risk:.1f}"))
    for bar, exact in zip(bars, sorted(contributions.values(), key=abs, reverse=True), strict=True):
        assert abs(bar.points) == pytest.approx(100 * abs(exact), abs=0.101)
        assert -1e-9 <= bar.left <= bar.left + bar.width <= 100 + 1e-9


def test_the_page_charts_the_risk_that_it_shows(assessor, submit):
    submission = submit(AT_RISK)
    answer = assessor(submission)
    page = render_eye(json.loads(json.dumps(explain(built_in_photograph(), submission, answer))))
    bars = re.findall(r'<tr><td>([^<]*)<td class="bar">.*?"number">([-+.\d]+)', page, re.DOTALL)
    assert [words for words, _ in bars[:3]] == ["systolic pressure 190 mmHg", "age 72 years", "smoker"]
    charted = 100 * answer.baseline_risk + sum(float(points) for _, points in bars)
    assert charted == pytest.approx(100 * answer.risk, abs=0.1)


def test_an_eye_that_an_earlier_version_stored_is_drawn_without_a_category_from_the_eye_alone(assessor, submit):
    submission = submit(AT_RISK)
    stored = explain(built_in_photograph(), submission, assessor(submission)) | {"category": "intermediate"}
    for added_later in ("interval", "baseline_risk", "contributions"):
        del stored[added_later]
    assert ">intermediate<" in render_eye(stored)
    page = render_eye(stored | {"patient": {}})
    assert "<polyline" in page
    assert not any(words in page for words in (">intermediate<", "90% interval", "Shapley"))
