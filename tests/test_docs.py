"""The manual's commands run, and its links lead somewhere."""

import os
import re
import subprocess
from pathlib import Path

import pandas
import pytest
from support import COMMAND, COMMAND_TIMEOUT, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_runs_from_top_to_bottom(tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(COMMAND).parent}:{os.defpath}"}
    script = ["bash", "-ec", "".join(blocks("tutorial.md", "sh"))]
    done = subprocess.run(script, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=COMMAND_TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "study/routing/figures/urgent-p95_ms.pdf").read_bytes().startswith(b"%PDF")
    medians = pandas.read_csv(tmp_path / "study/routing/sweep.csv").groupby("controller.routing")["urgent.p50_ms"]
    assert medians.min()["tree"] > medians.max()["least-delay"]
    for said in ("What runs out: cell road", "run gave status 1", "report gave status 1"):
        assert said in done.stdout


@pytest.mark.slow
def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("experiments.md", "python")[0], names := {})
    assert len(names["results"].rows.query("slice == 'urgent'")["camera"].unique()) == 8
    assert names["scenario"].cameras["ward"].count == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_has_its_file_and_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], name
