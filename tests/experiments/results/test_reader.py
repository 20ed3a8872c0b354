"""Writing a run's results and reading them again, whole or damaged."""

import json
import shutil

import pytest
from support import opticnerve, small

from opticnerve.common.errors import InputError
from opticnerve.experiments import read, run
from opticnerve.experiments.results.schema import FORMAT, Provenance, SliceSummary, Summary


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    changes = {
        "budgets": [{"slice": "urgent", "answered": "99%"}],
        "events": [{"at": "1s", "kill": "ward1", "for": "0.1s"}],
    }
    return run(small(changes), "simulate", tmp_path_factory.mktemp("run")).folder


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


def edit_summary(folder, edit):
    summary = json.loads((folder / "summary.json").read_text())
    edit(summary)
    (folder / "summary.json").write_text(json.dumps(summary))


def test_the_summary_is_the_plain_data_of_its_file(stored):
    summary = read(stored).summary
    assert json.dumps(summary, indent=1) + "\n" == (stored / "summary.json").read_text()
    assert list(summary) == list(Summary.__annotations__)
    assert list(summary["slices"]["urgent"]) == list(SliceSummary.__annotations__)
    assert list(summary["provenance"]) == list(Provenance.__annotations__)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda summary: summary.pop("fidelity"), "the key fidelity is missing"),
        (
            lambda summary: summary["slices"]["urgent"]["latency_ms"].pop("p95"),
            "slices.urgent.latency_ms.p95 is missing",
        ),
        (lambda summary: summary["budgets"][0].update(verdict="good"), "budgets.0.verdict has a bad value"),
        (lambda summary: summary["requests"].update(captured="24"), "requests.captured has a bad value"),
        (lambda summary: summary.update(format=1, slices=[]), "the key slices has a bad value"),
        (lambda summary: summary.update(format=1, slices={"urgent": 3}), "slices.urgent has a bad value"),
    ],
)
def test_a_damaged_summary_is_named_with_its_key(folder, damage, message):
    edit_summary(folder, damage)
    with pytest.raises(InputError, match=f"summary.json is damaged: .*{message}"):
        read(folder)


def test_a_damaged_summary_is_bad_input_and_no_internal_error(folder):
    edit_summary(folder, lambda summary: summary.pop("slices"))
    done = opticnerve("report", folder)
    assert done.returncode == 2
    assert "the key slices is missing" in done.stderr


def test_a_later_format_is_refused(folder):
    edit_summary(folder, lambda summary: summary.update(format=FORMAT + 1))
    with pytest.raises(InputError, match=f"format {FORMAT + 1}"):
        read(folder)


def test_a_key_that_the_user_added_is_kept(folder):
    edit_summary(folder, lambda summary: summary.update(comment="mine"))
    assert read(folder).summary["comment"] == "mine"
