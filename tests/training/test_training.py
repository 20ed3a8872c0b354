"""`train` and `evaluate`, and the shipped models' scores."""

import numpy as np
import onnx.parser
import pytest
from support import opticnerve

from opticnerve.cloud.models.features import picture_pixels
from opticnerve.cloud.models.framingham import HIGH_RISK, framingham
from opticnerve.cloud.models.risk import RiskModel, Subject
from opticnerve.retina.segmenter import single_thread_session
from opticnerve.screening.wording import EYE_AUC
from opticnerve.training.cohort import cases
from opticnerve.training.onnx_rewrites import replace_slow_resampling
from opticnerve.training.scores import biomarkers, drift, explanations, gradability, intervals, risk
from opticnerve.training.scores.segmenter import dice_scores


def values(scores):
    return {score.name: score.value for score in scores}


@pytest.fixture(scope="module")
def cohort(data, segmenter):
    return list(cases(data, "test", segmenter, artefacts=1, corrupt=True, part=slice(None, None, 5)))


@pytest.fixture(scope="module")
def whole_cohort(data, segmenter):
    return list(cases(data, "test", segmenter))


@pytest.fixture
def small_data(data, tmp_path):
    def make(test_images):
        """Return a copy of the data with a few rows of each split. Without `test_images`, those files are missing."""
        root = tmp_path / f"data-{test_images}"
        (root / "fundus").mkdir(parents=True)
        (root / "clinical").symlink_to(data.resolve() / "clinical")
        for index in data.resolve().glob("fundus/*/index.csv"):
            folder = root / "fundus" / index.parent.name
            folder.mkdir()
            for part in set(index.parent.iterdir()) - {index}:
                (folder / part.name).symlink_to(part)
            header, *rows = index.read_text().splitlines()
            size = 8 if index.parent.name == "odir5k" else 2
            kept = []
            for split in ("train", "val", "test"):
                kept += [row for row in rows if f",{split}," in row][:size]
            if not test_images:
                kept = [row.replace("images/", "absent/") if ",test," in row else row for row in kept]
            (folder / "index.csv").write_text("\n".join([header, *kept]))
        return root

    return make


def test_the_segmenter_scores_on_drive(data, segmenter):
    scores = values(dice_scores(data, "drive", segmenter))
    assert scores["drive vessels Dice"] >= 0.81
    assert scores["drive arteries Dice"] >= 0.72
    assert scores["drive veins Dice"] >= 0.77


@pytest.mark.parametrize(
    "operator",
    [
        'Resize<mode = "nearest", nearest_mode = "round_prefer_floor">(wide, , twice)',
        'DepthToSpace<blocksize = 2, mode = "CRD">(wide)',
    ],
)
def test_rewriting_a_graph_for_speed_changes_no_bit(operator):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 20]>
        small (float[1, 1, down, across] picture) => (uint8[1, layers, tall, broad] moved)
        <int8[8, 1, 1, 1] filters = {{1, 2, 3, 5, 7, 11, 13, 17}}, float one = {{1}}, float[4] twice = {{1, 1, 2, 2}}>
        {{
            weights = DequantizeLinear(filters, one)
            found = Conv(picture, weights)
            narrow = QuantizeLinear(found, one)
            wide = DequantizeLinear(narrow, one)
            larger = {operator}
            moved = QuantizeLinear(larger, one)
        }}""")
    inputs = {"picture": np.arange(15, dtype=np.float32).reshape(1, 1, 3, 5)}
    before = single_thread_session(model.SerializeToString()).run(None, inputs)[0]
    replace_slow_resampling(model.graph)
    assert {"Resize", "DepthToSpace"}.isdisjoint(node.op_type for node in model.graph.node)
    assert np.array_equal(single_thread_session(model.SerializeToString()).run(None, inputs)[0], before)


def test_tortuosity_follows_the_clinical_ranks(data):
    scores = values(biomarkers.tortuosity_scores(data))
    assert scores["artery tortuosity density: Spearman"] >= 0.85
    assert scores["vein tortuosity density: Spearman"] >= 0.75


@pytest.mark.slow
def test_the_risk_follows_framingham_and_the_eye_tells_age(cohort, model):
    scores = values(risk.risk_scores(cohort, model))
    assert scores["risk: MAE"] <= 0.015
    assert scores["risk: AUC"] >= 0.99
    assert scores["retinal age: MAE"] < scores["guessing the mean age: MAE"]
    assert scores["retina risk, shuffled eyes: AUC"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.slow
def test_the_interval_covers_85_to_95_percent_for_every_pattern_of_missing_values(whole_cohort, model):
    scores = values(intervals.interval_scores(whole_cohort, model))
    assert scores["90% interval, least covered pattern: coverage"] >= 0.85
    assert scores["90% interval, most covered pattern: coverage"] <= 0.95
    assert scores["90% interval, patterns of 1,024 outside 85 to 95%"] == 0


@pytest.mark.slow
def test_pages_quote_the_auc_that_the_eye_alone_has(whole_cohort, model):
    matched = [case for case in whole_cohort if case.matches]
    high = np.array([[framingham(match.values) >= HIGH_RISK for match in case.matches] for case in matched])
    predicted = np.repeat([model(case.subject()).retina_risk for case in matched], high.shape[1])
    assert risk.auc(high.ravel(), predicted) == pytest.approx(EYE_AUC, abs=0.005)


@pytest.mark.slow
def test_explanations_beat_their_controls(cohort, model):
    some = cohort[:32]
    scores = values([*explanations.hvaat_scores(some, model), *explanations.pavscm_scores(some, model)])
    assert scores["HVAAT: planted segments in the top ten"] > 3 * scores["HVAAT: the same, before planting"]
    falls = [scores[f"HVAAT: fall in risk on deleting, {name} first"] for name in ("highest score", "random", "widest")]
    assert falls[0] > max(falls[1:])
    assert scores["PaVSCM: flagged, specks"] > 0.5 > 2 * scores["PaVSCM: flagged, narrowed arteries"]


@pytest.mark.slow
def test_artefacts_move_the_risk_less_than_eyes_differ(cohort, model):
    assert values(drift.drift_scores(cohort, model))["drift over the spread between eyes"] < 0.5


@pytest.mark.slow
def test_the_other_scores_come_out_of_a_few_photographs(small_data):
    data = small_data(True)
    scores = values([*biomarkers.scores(data, None), *gradability.scores(data, None)])
    assert scores["avr: MAE"] < 0.15
    assert scores["turned away: with vessel masks"] == 0


@pytest.mark.parametrize(
    ("name", "scored", "shown"), [("segmenter", "segmenter", "hrf veins Dice"), ("risk", "explanations", "SCCIM: fall")]
)
@pytest.mark.slow
def test_train_writes_a_model_that_evaluate_reads_and_never_opens_a_test_image(
    small_data, tmp_path, findings, model, name, scored, shown
):
    done = opticnerve("train", name, "--data", small_data(False), "--steps", 2, "--out", tmp_path / "new.onnx")
    assert done.returncode == 0, done.stderr
    done = opticnerve("evaluate", scored, "--data", small_data(True), "--weights", tmp_path / "new.onnx")
    assert shown in done.stdout, done.stderr
    if name == "risk":
        trained = RiskModel(weights=tmp_path / "new.onnx")
        estimate = trained(Subject(picture_pixels(findings.picture), findings.graph, {"age": 60, "smoker": 1}))
        assert trained.runtime.calibration != model.runtime.calibration
        assert estimate.interval[0] < estimate.risk < estimate.interval[1]
        assert estimate.baseline_risk + sum(estimate.contributions.values()) == pytest.approx(estimate.risk)
