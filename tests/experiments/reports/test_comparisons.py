"""Confidence intervals, and the report that compares runs with a baseline."""

import re

import pytest
from support import opticnerve, small

from opticnerve.experiments import run
from opticnerve.experiments.reports.tables import interval


def test_an_interval_is_students():
    assert interval([9, 10, 11]) == pytest.approx((3, 10, 10 - 4.303 / 3**0.5, 10 + 4.303 / 3**0.5), abs=1e-3)
    assert interval([9, float("inf")])[1:] == (float("inf"), None, None)


@pytest.mark.slow
def test_report_tells_a_regression_from_another_seed(tmp_path):
    cases = {
        "base": {},
        "<b>$x$": {"seed": 2},
        "slow": {"clouds.region.compute.fixed": "40ms"},
        "lossy": {"drain": "0s", "events": [{"at": "57s", "kill": "region"}]},
    }
    for name, changes in cases.items():
        # There is one camera, as a seed decides whether two periodic ones always collide, which is no mere chance.
        run(small({"duration": "60s", "cameras.ward.count": 1} | changes), "simulate", tmp_path / name)
    compared = {
        name: opticnerve("report", name, "--baseline", "base", "--out", "out", cwd=tmp_path)
        for name in ("slow", "lossy", "<b>$x$")
    }
    assert [done.returncode for done in compared.values()] == [1, 1, 0]
    assert re.search(r"slow +urgent +p50", compared["slow"].stdout)
    assert re.search(r"lossy +urgent +answered", compared["lossy"].stdout)
    page = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;$x$") > 2
    assert '<th class="number">p95 ms' in page
    assert opticnerve("report", "base", "--figures", "svg", cwd=tmp_path).returncode == 0
    assert {path.name for path in (tmp_path / "base/figures").iterdir()} >= {"latency.svg", "topology.svg"}
    assert "not a run's results" in opticnerve("report", "out", cwd=tmp_path).stderr
