"""The parser: its help, what building it imports, and the reference that is generated from it."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT, opticnerve

from opticnerve.cli.commands.study import STUDY_NAMES
from opticnerve.cli.parser import COMMANDS, build_parser
from opticnerve.cli.reference import arguments, render_reference, subcommands
from opticnerve.cli.scenarios import BUILT_IN_SCENARIOS
from opticnerve.cli.training import PREPROCESSING_STEPS
from opticnerve.experiments.scenario.loader import BUILT_IN
from opticnerve.experiments.studies.grids import STUDIES
from opticnerve.retina.preprocessing import STEPS


def all_parsers(parser):
    yield parser
    for subparser in subcommands(parser).values():
        yield from all_parsers(subparser)


def python(*words, **environment):
    done = subprocess.run([sys.executable, *words], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_names_that_help_lists_without_importing_them_are_the_real_ones():
    assert set(PREPROCESSING_STEPS) == {*STEPS, "none"}
    assert set(STUDY_NAMES) == {*STUDIES, "accuracy"}
    assert set(BUILT_IN_SCENARIOS) == {path.stem for path in BUILT_IN.glob("*.yaml")}


def test_each_command_has_one_module():
    assert {path.stem for path in (ROOT / "cli/commands").glob("*.py")} == {*COMMANDS, "__init__"}


def test_each_argument_has_a_help_text_that_gives_its_default():
    for parser in all_parsers(build_parser()):
        assert parser.format_help()
        for action in arguments(parser):
            assert len((action.help or "").split()) >= 3, f"{parser.prog}: {action.dest}"
            if action.default:
                assert re.search(r"\(default: %\(default\)\w+\)$", action.help), f"{parser.prog}: {action.dest}"


def test_building_the_parser_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); from opticnerve.cli.main import build_parser; build_parser();"
        "print(*(sys.modules.keys() - before))"
    )
    packages = {name.partition(".")[0] for name in python("-c", script).split()}
    assert packages - sys.stdlib_module_names == {"opticnerve"}
    assert not packages & {"asyncio", "logging", "dataclasses"}  # These are the standard library's slow imports.


@pytest.mark.parametrize("module", ["cli.camera", "cli.cloud_client", "cli.summary", "experiments.real_network"])
def test_the_node_commands_need_nothing_that_slim_images_lack(module):
    loaded = python("-c", f"import sys, opticnerve.{module}; print(*sys.modules)").split()
    assert not {"pandas", "matplotlib", "jinja2", "simpy", "mininet", "os_ken"} & set(loaded)


def test_the_published_reference_is_current():
    published = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert published == render_reference(), "run `python -m opticnerve.cli.reference > docs/commands.md`"


@pytest.mark.parametrize(("columns", "data"), [("30", ""), ("300", "/some/data")])
def test_the_reference_does_not_depend_on_the_environment(columns, data):
    assert python("-m", "opticnerve.cli.reference", COLUMNS=columns, OPTICNERVE_DATA=data) == render_reference()


def test_the_data_folder_must_be_given_or_in_the_environment(monkeypatch):
    monkeypatch.delenv("OPTICNERVE_DATA", raising=False)
    done = opticnerve("evaluate", "risk")
    assert done.returncode == 2
    assert "--data is required" in done.stderr
