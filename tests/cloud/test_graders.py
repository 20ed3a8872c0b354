"""AlterNet-K, CAPT-DR, and a user's own model."""

import csv

import cv2
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE, own_model
from PIL import Image
from support import ROOT, opticnerve, run, small, twin, write

from opticnerve.cloud import signing
from opticnerve.cloud.catalogue import Catalogue
from opticnerve.cloud.graders import pooled_volume
from opticnerve.cloud.models import ModelError, lime
from opticnerve.cloud.models.causal import REFERENCE_VALUES
from opticnerve.cloud.models.classifiers import AlterNet
from opticnerve.cloud.models.pillars import CaptDr, PillarHead
from opticnerve.cloud.models.resnet import DEPTHS, ResNet, SelfAttention
from opticnerve.edge import volumes
from opticnerve.edge.images import built_in_photograph
from opticnerve.edge.splits import submission_for
from opticnerve.experiments import run as run_in_python
from opticnerve.retina import preprocessing
from opticnerve.retina.photo import UnusablePhotoError
from opticnerve.screening import assess
from opticnerve.training import grader, grader_data
from opticnerve.training.grader_recipe import write_grader
from opticnerve.training.scores.causes import PLANTED, recovery_errors
from opticnerve.training.scores.retinopathy import calibration_error

DIABETIC = {"age": 60, "male": 1, "hba1c": 9.5, "diabetes_years": 12, "sbp": 150, "total_chol": 240}


@pytest.fixture(scope="module")
def catalogue():
    loaded = Catalogue()
    loaded.load("alternet")
    loaded.load("capt-dr")
    return loaded


@pytest.fixture
def eye(tmp_path):
    path = tmp_path / "eye.jpg"
    path.write_bytes(built_in_photograph())
    return path


def test_the_shipped_weights_fit_their_budget_and_their_digests():
    paths = [*ROOT.glob("cloud/models/weights/*.onnx"), *ROOT.glob("retina/weights/*.onnx")]
    assert len(paths) == 5
    assert sum(len(signing.read_shipped(path)) for path in paths) < 30e6, "run `make digests`"


@pytest.mark.parametrize("model", ["alternet", "capt-dr"])
def test_a_healthy_eye_is_not_referred_and_a_poor_photograph_is_not_graded(tmp_path, eye, model):
    cv2.imwrite(str(tmp_path / "blurred.png"), cv2.GaussianBlur(cv2.imread(str(eye)), (0, 0), 25))
    done = opticnerve("assess", tmp_path, "--model", model, "--out", tmp_path / "out")
    blurred, healthy = csv.DictReader((tmp_path / "out/assessments.csv").read_text().splitlines())
    assert (done.returncode, blurred["status"][:10], blurred["dr_grade"]) == (0, "ungradable", "")
    assert (healthy["dr_grade"], healthy["model"].partition("@")[0]) == ("0", model)
    assert sum(float(value) for name, value in healthy.items() if name.startswith("p_")) == pytest.approx(1, abs=1e-3)
    assert "LIME" not in (tmp_path / "out/eye.html").read_text()


@pytest.mark.parametrize("model", ["alternet", "capt-dr"])
def test_diseased_eyes_get_higher_grades(data, model):
    sources = grader_data.split_of(data, "idrid", "val")

    def mean_grade(labels):
        paths = [source.folder / source.row["image"] for source in sources if source.row["dr_grade"] in labels][:6]
        return np.mean([row["dr_grade"] for row in assess(paths, model=model) if row["status"] == "ok"])

    assert mean_grade("34") > mean_grade("0") + 1.5


def test_no_patient_is_in_two_splits(data):
    for name in grader_data.SETS:
        patients = [
            {one.row["patient"] for one in grader_data.split_of(data, name, split)}
            for split in ("train", "val", "test")
        ]
        assert all(patients)
        assert sum(map(len, patients)) == len(set().union(*patients))


@pytest.mark.parametrize(("depth", "late"), [(18, "ca ca"), (50, "cacaca cca"), (101, "c" + "ca" * 11 + " cca")])
def test_attention_alternates_with_convolution_from_the_end_of_each_late_stage(depth, late):
    network = ResNet(depth, alternate=True).eval()
    stages = [getattr(network, f"layer{stage}") for stage in range(1, 5)]
    kinds = ["".join("a" if isinstance(block, SelfAttention) else "c" for block in stage) for stage in stages]
    assert kinds == [*("c" * count for count in DEPTHS[depth][:2]), *late.split()]
    assert network(torch.zeros(2, 224, 224, 3)).shape == (2, network.channels, 7, 7)


def test_lime_finds_the_region_that_a_model_looks_at_and_is_seeded():
    picture = np.array(EYE.resize((224, 224)))
    picture[60:66, 150:156] = 255

    def predict(batch):
        return (batch[:, 60:66, 150:156] == 255).mean(axis=(1, 2, 3))

    regions, weights = lime.explain(picture, predict)
    assert weights.argmax() + 1 == regions[63, 153]
    assert weights.max() > 0.5
    assert (lime.explain(picture, predict)[1] == weights).all()


def test_shipped_capt_dr_lets_no_volume_change_a_grade_and_tells_what_would_help(catalogue, tmp_path, eye):
    submission = submission_for(built_in_photograph(), "shrink", catalogue.segmenter, "capt-dr")
    submission.patient.update(DIABETIC)
    plain = catalogue([submission])[0].assessment.grading
    volume = volumes.simulated_volume(0, 20, 0.6)
    submission.MergeFrom(volumes.as_submission(volume))
    assert catalogue([submission])[0].assessment.grading == plain
    submission.octa_shape[0] += 1
    assert "does not fit" in catalogue([submission])[0].rejected
    assert (sum(plain.attention), dict(plain.feasible[0].values)) == (pytest.approx(1, abs=1e-3), {"hba1c": 7.5})
    np.save(tmp_path / "eye.npy", volume)
    table = write(tmp_path, "image,hba1c,diabetes_years\neye.jpg,9.5,12", "patients.csv")
    (row,) = assess(eye, tmp_path / "out", table, model="capt-dr", octa=tmp_path, do={"hba1c": 6, "diabetes_years": 1})
    assert row["do_change"] < row["best_change"] < 0 <= row["instability"] <= 1
    assert row["octa_voxels"] == volume.size
    assert (plain.HasField("instability"), plain.instability_band, "instability_band" in row) == (True, "", False)
    page = (tmp_path / "out/eye.html").read_text()
    assert "Through instability" in page
    assert f"<b>{row['instability']:.2f}</b>. In testing, this index did not track disease" in page


def test_the_octa_branch_learns_capillary_dropout_from_simulated_volumes():
    torch.manual_seed(0)
    diseased = torch.arange(48) % 2
    simulated = (volumes.simulated_volume(seed, 8, 0.05 + 0.3 * int(label), 112) for seed, label in enumerate(diseased))
    pooled = torch.tensor(np.stack([pooled_volume(volume.tobytes(), volume.shape) for volume in simulated]))
    head = PillarHead(4).eval()
    last = torch.nn.Linear(128, 2)
    optimiser = torch.optim.Adam([*head.octa.parameters(), *last.parameters()], 0.004)

    def logits(chosen):
        return last(head(torch.zeros(len(chosen), 4, 14, 14), torch.zeros(len(chosen), 20), pooled[chosen])[0])

    for step in range(50):
        optimiser.zero_grad()
        batch = torch.arange(8) + step % 4 * 8
        torch.nn.functional.cross_entropy(logits(batch), diseased[batch]).backward()
        optimiser.step()
    assert (logits(torch.arange(32, 48)).argmax(1) == diseased[32:]).float().mean() > 0.85


def test_volumes_are_read_from_numpy_and_tiff_and_never_unpickled(tmp_path):
    volume = volumes.simulated_volume(0, 5, side=32)
    first, *others = map(Image.fromarray, volume)
    first.save(tmp_path / "a.TIF", save_all=True, append_images=others)
    assert (volumes.volume_for(tmp_path / "a.jpg", tmp_path) == volume).all()
    for bad in (np.array([[[{}]]]), volume[0], volume / 2):
        np.save(tmp_path / "b.npy", bad)
        with pytest.raises(UnusablePhotoError, match="OCTA"):
            volumes.read_volume(tmp_path / "b.npy")


def test_the_causal_layer_recovers_planted_effects_within_a_tenth():
    assert recovery_errors(100_000, seed=0).max() < 0.1


@given(st.floats(0, 1), st.floats(4, 15), st.floats(90, 220))
def test_effects_add_up_and_agree_with_the_intervention(risk, hba1c, sbp):
    patient = {"hba1c": hba1c, "sbp": sbp}
    for effect in PLANTED.effects(patient, risk):
        assert effect.direct + effect.indirect == pytest.approx(effect.total)
        intervention = PLANTED.do(patient, risk, {effect.cause: REFERENCE_VALUES[effect.cause]})
        assert intervention.change == pytest.approx(-effect.total, abs=0.01)
    assert all(0 <= one.risk < risk for one in PLANTED.feasible(patient, risk))


def test_calibration_error_is_the_weighted_gap():
    assert calibration_error(np.array([0, 0, 0, 1]), np.array([0.25, 0.25, 0.25, 0.95])) == pytest.approx(0.2)


@pytest.mark.parametrize("step", preprocessing.STEPS)
def test_each_preprocessing_step_is_applied_as_a_models_metadata_asks(catalogue, step):
    model = onnx.load_from_string(own_model(grade=3))
    picture = np.array(EYE.resize((64, 64)))[None] // 8
    plain = catalogue.build("mine", model.SerializeToString()).grade_probabilities(3, None, picture)
    onnx.helper.set_model_props(model, {"preprocess": step})
    changed = catalogue.build("mine", model.SerializeToString())
    by_hand = catalogue.build("mine", own_model(3)).grade_probabilities(
        3, None, preprocessing.STEPS[step](picture[0])[None]
    )
    assert by_hand == changed.grade_probabilities(3, None, picture) != plain


@pytest.mark.switches
def test_a_users_own_model_is_assessed_explained_and_served(catalogue, tmp_path, eye):
    mine = tmp_path / "mine.onnx"
    mine.write_bytes(own_model(grade=3))
    (row,) = assess(eye, tmp_path / "pages", model=mine, lime=True)
    assert (row["dr_grade"], row["model"][:5]) == (3, "mine@")
    assert "LIME" in (tmp_path / "pages/eye.html").read_text()
    settings = [
        f"cameras.ward.model={mine}",
        "clouds.region.compute=live",
        "cameras.ward.arrivals.every=1s",
        "duration=1s",
    ]
    _, summary, _ = run(tmp_path, *settings)
    assert (summary["requests"]["answered"], "mine" in summary["provenance"]["models_sha256"]) == (2, True)
    with pytest.raises(ValueError, match="profile --model"):
        run_in_python(small({"cameras.ward.model": mine, "clouds.region.compute": "live"}), "simulate")
    for wrong, message in ((own_model(name="x"), "inputs must be picture"), (own_model(softmax=False), "softmax")):
        with pytest.raises(ModelError, match=message):
            catalogue.build("mine", wrong)


def test_a_volume_takes_its_own_time_and_none_of_the_urgent_slices():
    lab = {"cell": "town", "slice": "public", "model": "capt-dr", "octa": "10MB", "arrivals": {"every": "6s"}}
    alone = twin({"duration": "12s"}).summary["slices"]
    shared = twin({"duration": "12s", "cameras.lab": lab}).summary["slices"]
    assert shared["public"]["latency_ms"]["p50"] > 10e6 * 8 / 18e6 * 1000
    assert shared["urgent"]["latency_ms"]["p95"] < 1.1 * alone["urgent"]["latency_ms"]["p95"]


@pytest.mark.parametrize("name", ["alternet", "capt-dr"])
@pytest.mark.slow
def test_training_ends_in_a_file_that_is_served_as_torch_would_answer(data, catalogue, tmp_path, name):
    torch.manual_seed(0)
    network = AlterNet(ResNet(18, alternate=True))
    eyes = grader_data.GradedDataset(data, "val", ["clahe"], grader.DEVICE, limit=2)
    grader.fine_tune(network, eyes, 2, lambda *_: None)
    if name == "capt-dr":
        network = CaptDr(network.trunk)
        grader.fit_head(network, eyes, 2, lambda *_: None)
    grader.calibrate(network, eyes)
    expected = grader.predict_logits(network, eyes)[0].softmax(-1).tolist()
    write_grader(network, data, eyes, tmp_path / "made.onnx")
    served = catalogue.build(name, (tmp_path / "made.onnx").read_bytes())
    answer = served(submission_for(eyes.sources[0].read(), "shrink", catalogue.segmenter))
    assert (served.steps, list(answer.grading.probabilities)) == (["clahe"], pytest.approx(expected, abs=0.03))
