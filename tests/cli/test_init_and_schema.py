"""The starter scenario that `init` writes, and the JSON Schema that `schema` prints."""

import json

import jsonschema
import yaml
from support import ROOT, opticnerve, write

from opticnerve.experiments import load, run
from opticnerve.experiments.scenario.json_schema import scenario_schema


def test_init_places_the_starter_on_a_topology_file(tmp_path):
    line = {
        "nodes": [{"id": name} for name in ("No", "Öst", "c")],
        "edges": [{"source": "Öst", "target": end} for end in ("No", "c")],
    }
    write(tmp_path, json.dumps(line), "my #net.json")
    (tmp_path / "study").mkdir()
    assert opticnerve("init", "study/s.yaml", "--topology", "my #net.json", cwd=tmp_path).returncode == 0
    scenario = load(tmp_path / "study/s.yaml")
    assert (scenario.clouds["region"].at, scenario.cells["town"].at) == ("Ost", "No")


def test_init_writes_a_scenario_that_passes_and_overwrites_nothing(tmp_path):
    assert opticnerve("init", cwd=tmp_path).returncode == 0
    assert run(load(tmp_path / "scenario.yaml"), "simulate").verdict == "pass"
    assert json.loads((tmp_path / "scenario.schema.json").read_text()) == scenario_schema()
    write(tmp_path, "mine")
    assert opticnerve("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "scenario.yaml").read_text() == "mine"


def test_the_published_schema_takes_every_shipped_scenario_and_refuses_mistakes():
    assert json.loads((ROOT / "docs/scenario.schema.json").read_text()) == scenario_schema(), "run `make schema`"
    validator = jsonschema.Draft202012Validator(scenario_schema())
    for path in [*(ROOT / "experiments").rglob("*.yaml"), *(ROOT / "examples").glob("*.yaml")]:
        scenario = yaml.safe_load(path.read_text())
        validator.validate(scenario)
    for mistake in (
        {"duration": 30},
        {"duraton": "3s"},
        {"tcp": "reno"},
        {"clouds": {"a": {"at": "b", "compute": {"fixed": "1"}}}},
    ):
        assert not validator.is_valid(scenario | mistake)
