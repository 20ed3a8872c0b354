"""The shipped segmenter and risk model, and the Framingham equations."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import ROOT

from opticnerve.cloud.models.features import picture_pixels, salient_mask
from opticnerve.cloud.models.framingham import framingham
from opticnerve.cloud.models.risk import Subject
from opticnerve.edge.images import built_in_photograph, built_in_variants
from opticnerve.edge.splits import submission_for
from opticnerve.edge.synthetic_patients import synthetic_patient
from opticnerve.proto import wire_pb2 as wire
from opticnerve.retina.photo import UnusablePhotoError
from opticnerve.retina.segmenter import WEIGHTS

HEALTHY = {"bp_treated": 0, "smoker": 0, "diabetes": 0}


@pytest.fixture
def subject(findings):
    return Subject(picture_pixels(findings.picture), findings.graph, {})


def test_framingham_gives_the_papers_cases():
    woman = HEALTHY | {"age": 61, "male": 0, "total_chol": 180, "hdl": 47, "sbp": 124, "smoker": 1}
    man = HEALTHY | {"age": 53, "male": 1, "total_chol": 161, "hdl": 55, "sbp": 125, "bp_treated": 1, "diabetes": 1}
    assert (framingham(woman), framingham(man)) == pytest.approx((0.1048, 0.1562), abs=0.0001)
    assert framingham(man | {"age": 80}) is framingham(HEALTHY) is None
    plain = HEALTHY | {"age": 55, "male": 1, "sbp": 140, "bmi": 30}
    assert framingham(plain) == pytest.approx(0.1675, abs=0.0001)
    assert framingham(plain | {"total_chol": 213, "hdl": 50}) == pytest.approx(0.1353, abs=0.0001)


def test_the_segmenter_ships_as_small_static_int8():
    graph = onnx.load(WEIGHTS).graph
    made_by = {output: node for node in graph.node for output in node.output}
    stored = {weight.name: weight.data_type for weight in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    assert len(convolutions) > 10
    for node in convolutions:
        assert made_by[node.input[0]].input[1] in stored  # the activations' scale is a constant
        assert stored[made_by[node.input[1]].input[0]] == onnx.TensorProto.INT8
    assert WEIGHTS.stat().st_size < 1.5e6


def test_weights_name_no_machine():
    for path in (WEIGHTS, *ROOT.glob("cloud/models/weights/*.onnx")):
        assert b"site-packages" not in path.read_bytes()


def test_risk_follows_the_patient_and_retina_risk_does_not(model, subject):
    patients = [synthetic_patient(str(seed)) for seed in range(40)]
    answers = [model(replace(subject, patient=patient)) for patient in patients]
    errors = [abs(answer.risk - framingham(patient)) for answer, patient in zip(answers, patients, strict=True)]
    assert np.mean(errors) < 0.025
    assert {round(answer.retina_risk, 5) for answer in answers} == {round(model(subject).risk, 5)}


def test_scores_belong_to_segments_whatever_their_order(model, subject):
    graph = subject.graph
    rng = np.random.default_rng(0)
    order = rng.permutation(len(graph))
    renumbered = rng.permutation(graph.ends.max() + 1)
    columns = {name: getattr(graph, name)[order] for name in graph.columns() if name != "disc"}
    shuffled = replace(graph, **columns | {"ends": renumbered[columns["ends"]]})
    before = model(subject)
    after = model(replace(subject, graph=shuffled))
    assert before.scores.shape == (len(graph), 4)
    assert before.scores.sum() == pytest.approx(1, abs=1e-4)
    assert before.scores.sum(axis=1).max() > 2 / len(graph)
    assert after.risk == pytest.approx(before.risk, abs=1e-5)
    assert after.scores == pytest.approx(before.scores[order], abs=1e-4)


def test_every_split_gives_the_same_answer(segmenter, assessor):
    answers = {}
    for split in ("raw", "shrink", "segment"):
        submission = submission_for(built_in_photograph(), split, segmenter)
        submission.patient.update(synthetic_patient("one"))
        answers[split] = assessor(submission)
    assert (answers["raw"].risk, answers["raw"].scores) == (answers["segment"].risk, answers["segment"].scores)
    assert answers["shrink"].risk == pytest.approx(answers["raw"].risk, abs=0.01)
    assert len(answers["shrink"].scores) == 4 * len(answers["shrink"].graph.radius)


@pytest.mark.parametrize("patient", [{"age": 0}, {"sbp": float("nan")}, {"smoker": 2}, {"height": 180}])
def test_an_impossible_patient_is_refused(assessor, patient):
    with pytest.raises(UnusablePhotoError, match="patient"):
        assessor(wire.Submission(photograph=built_in_photograph(), patient=patient))


def test_a_counterfactual_in_words_is_what_the_model_says_of_that_eye(model, subject):
    graph = subject.graph
    wider = model(replace(subject, graph=replace(graph, radius=graph.radius * (1 + 0.1 * graph.artery))))
    estimate = model(subject)
    # The two differ only in the anatomical confidence, which the counterfactual holds fixed.
    assert estimate.counterfactuals["10% wider arteries"] == pytest.approx(wider.retina_risk, abs=5e-4)
    assert wider.retina_risk < estimate.retina_risk - 0.001


def test_the_picture_is_redrawn_on_request_and_only_where_the_scores_are(assessor, model, subject):
    submission = submission_for(built_in_photograph(), "segment", assessor.segmenter)
    assert not assessor(submission).HasField("redrawing")
    submission.explain = True
    answer = assessor(submission)
    changed = (picture_pixels(answer.redrawing.picture) != subject.pixels).any(axis=2)
    salient = salient_mask(subject.graph, model(subject).scores) > 0
    assert changed[salient].any()
    assert not changed[~salient].any()
    assert answer.redrawing.retina_risk < answer.retina_risk


def test_one_bad_submission_leaves_the_rest_of_its_batch_as_they_would_be_alone(assessor):
    first, second = (submission_for(data, "segment", assessor.segmenter) for data in built_in_variants(0, 2))
    second.patient.update(synthetic_patient("two"))
    one, bad, two = assessor.batch([first, wire.Submission(photograph=b"text"), second])
    assert isinstance(bad, UnusablePhotoError)
    for answer, alone in ((one, assessor(first)), (two, assessor(second))):
        assert [answer.risk, *answer.scores] == pytest.approx([alone.risk, *alone.scores], abs=1e-5)
