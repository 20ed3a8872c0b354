from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import ROOT, opticnerve

from opticnerve.cloud.assessor import assess
from opticnerve.cloud.models.framingham import framingham
from opticnerve.edge.images import built_in_photograph
from opticnerve.edge.patients import synthetic_patient
from opticnerve.edge.splits import submission_for
from opticnerve.proto import wire_pb2 as wire
from opticnerve.retina.photo import UnusablePhotoError
from opticnerve.retina.segmenter import WEIGHTS
from opticnerve.training.cohort import cohort
from opticnerve.training.evaluate import risk_scores, segmenter_scores

HEALTHY = {"bp_treated": 0, "smoker": 0, "diabetes": 0}


def test_framingham_gives_the_papers_cases():
    woman = HEALTHY | {"age": 61, "male": 0, "total_chol": 180, "hdl": 47, "sbp": 124, "smoker": 1}
    man = HEALTHY | {"age": 53, "male": 1, "total_chol": 161, "hdl": 55, "sbp": 125, "bp_treated": 1, "diabetes": 1}
    assert (framingham(woman), framingham(man)) == pytest.approx((0.1048, 0.1562), abs=0.0001)
    assert framingham(man | {"age": 80}) is framingham(HEALTHY) is None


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
    for path in (WEIGHTS, ROOT / "cloud/models/weights/risk.onnx"):
        assert b"site-packages" not in path.read_bytes()


def test_risk_follows_the_patient_and_retina_risk_does_not(model, findings):
    patients = [synthetic_patient(str(seed)) for seed in range(40)]
    answers = [model(findings, patient) for patient in patients]
    assert (
        np.mean([abs(one.risk - framingham(patient)) for one, patient in zip(answers, patients, strict=True)]) < 0.025
    )
    assert {round(one.retina_risk, 5) for one in answers} == {round(model(findings, {}).risk, 5)}


def test_scores_belong_to_segments_whatever_their_order(model, findings):
    graph, random = findings.graph, np.random.default_rng(0)
    order, renumbered = random.permutation(len(graph)), random.permutation(graph.ends.max() + 1)
    columns = {name: getattr(graph, name)[order] for name in graph.columns() if name != "disc"}
    shuffled = replace(graph, **columns | {"ends": renumbered[columns["ends"]]})
    before, after = model(findings, {}), model(replace(findings, graph=shuffled), {})
    assert before.scores.shape == (len(graph), 4)
    assert before.scores.sum() == pytest.approx(1, abs=1e-4)
    assert before.scores.sum(axis=1).max() > 2 / len(graph)
    assert after.risk == pytest.approx(before.risk, abs=1e-5)
    assert after.scores == pytest.approx(before.scores[order], abs=1e-5)


def test_every_split_gives_the_same_answer(segmenter, model):
    answers = {}
    for split in ("raw", "shrink", "segment"):
        submission = submission_for(built_in_photograph(), split, segmenter)
        submission.patient.update(synthetic_patient("one"))
        answers[split] = assess(submission, segmenter, model)
    assert (answers["raw"].risk, answers["raw"].scores) == (answers["segment"].risk, answers["segment"].scores)
    assert answers["shrink"].risk == pytest.approx(answers["raw"].risk, abs=0.01)
    assert len(answers["shrink"].scores) == 4 * len(answers["shrink"].graph.radius)


@pytest.mark.parametrize("patient", [{"age": 0}, {"sbp": float("nan")}, {"smoker": 2}, {"height": 180}])
def test_an_impossible_patient_is_refused(segmenter, model, patient):
    with pytest.raises(UnusablePhotoError, match="patient"):
        assess(wire.Submission(photograph=built_in_photograph(), patient=patient), segmenter, model)


def test_the_segmenter_scores_on_drive(data, segmenter):
    scores = {score.name: score.value for score in segmenter_scores(data, "drive", segmenter)}
    assert scores["drive vessels Dice"] >= 0.78
    assert min(scores.values()) > 0.6
    assert len(scores) == 4


def test_the_risk_model_scores_and_gains_nothing_from_a_strangers_eye(data, segmenter, model):
    scores = {score.name: score.value for score in risk_scores(cohort(data, "test", segmenter), model)}
    assert scores["risk: MAE"] < 0.02
    assert scores["retina risk: MAE"] < scores["retina risk, shuffled eyes: MAE"]
    assert scores["retina risk, shuffled eyes: AUC"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", ["segmenter", "risk"])
def test_train_writes_a_model_that_evaluate_reads_and_never_opens_a_test_image(data, tmp_path, name):
    def few(test_images):
        """A copy of the data with a few rows of each split."""
        root = tmp_path / f"data-{test_images}"
        (root / "fundus").mkdir(parents=True)
        (root / "clinical").symlink_to(data.resolve() / "clinical")
        for index in data.resolve().glob("fundus/*/index.csv"):
            (folder := root / "fundus" / index.parent.name).mkdir()
            for part in set(index.parent.iterdir()) - {index}:
                (folder / part.name).symlink_to(part)
            header, *rows = index.read_text().splitlines()
            size = 24 if index.parent.name == "odir5k" else 2
            kept = [row for split in ("train", "val", "test") for row in [r for r in rows if f",{split}," in r][:size]]
            kept = [row if test_images or ",test," not in row else row.replace("images/", "absent/") for row in kept]
            (folder / "index.csv").write_text("\n".join([header, *kept]))
        return root

    done = opticnerve("train", name, "--data", few(False), "--steps", 2, "--out", tmp_path / "new.onnx")
    assert done.returncode == 0, done.stderr
    done = opticnerve("evaluate", name, "--data", few(True), "--weights", tmp_path / "new.onnx")
    assert {"segmenter": "hrf veins Dice", "risk": "retina risk: MAE"}[name] in done.stdout, done.stderr
