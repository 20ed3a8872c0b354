"""The built-in studies."""

import pandas
import pytest
from pictures import EYE
from support import opticnerve

from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.studies.grids import CLINIC, STUDIES
from opticnerve.experiments.sweeps.grid import points_of


@pytest.mark.slow
def test_every_study_is_valid_and_one_runs(tmp_path):
    for study in STUDIES.values():
        assert len(points_of(CLINIC, study.settings, study.axes, 1, "simulate", RunOptions())) > 5
    done = opticnerve("study", "failover", "--seeds", 1, "--jobs", 1, "--set", "duration=40s", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    worst = pandas.read_csv(tmp_path / "sweep.csv").set_index("event")["urgent.max_ms"]
    assert worst["none"] <= worst["carrier loss"] < 1000 < worst["no detour"]


@pytest.mark.slow
def test_the_accuracy_study_sets_bytes_against_dice(tmp_path):
    EYE.resize((900, 900)).save(tmp_path / "eye.jpg", quality=95)
    assert opticnerve("segment", tmp_path / "eye.jpg", "--out", tmp_path / "labels").returncode == 0
    (tmp_path / "labels/eye.vessels.png").rename(tmp_path / "labels/eye.png")
    done = opticnerve(
        "study",
        "accuracy",
        "--images",
        tmp_path / "eye.jpg",
        "--labels",
        tmp_path / "labels",
        "--out",
        tmp_path / "out",
    )
    assert done.returncode == 0, done.stderr
    means = pandas.read_csv(tmp_path / "out/accuracy.csv").pivot(index="measure", columns="split", values="mean")
    assert list(means.loc["upload (kB)"].sort_values().index) == ["segment", "shrink", "raw"]
    dice = means.loc["vessel Dice against the labels"]
    assert 0.85 < dice["shrink"] < dice["raw"] == 1
