"""Sweeps, capacity, studies, comparisons, the starter, and the Python interface."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import distributed
import jsonschema
import pandas
import pytest
import yaml
from pictures import EYE
from support import COMMAND, ROOT, opticnerve, small, with_settings, write

from opticnerve.common.errors import InputError
from opticnerve.experiments import change, load, run
from opticnerve.experiments.reports.tables import interval
from opticnerve.experiments.run_options import Options
from opticnerve.experiments.scenario.json_schema import scenario_schema
from opticnerve.experiments.studies.grids import CLINIC, STUDIES
from opticnerve.experiments.sweeps.capacity import find_capacity
from opticnerve.experiments.sweeps.executors import sole_emulation
from opticnerve.experiments.sweeps.grid import axes_of, points_of

GRID = ["--vary", "cameras.ward.count=1,2,3", "--vary", "clouds.region.compute={fixed: 5ms, workers: 2},epyc-core"]


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/summary.json") if "." not in path.parent.name}


def until_a_run_is_done(process, folder):
    while not finished(folder):
        assert process.poll() is None
        time.sleep(0.02)


def test_a_sweep_resumes_after_a_kill_and_gives_intervals_and_figures(tmp_path):
    out = tmp_path / "out"
    arguments = ["sweep", write(tmp_path), *GRID, "--set", "duration=200s", "--seeds", "2", "--out", out]
    with subprocess.Popen([COMMAND, *arguments], start_new_session=True, stderr=subprocess.DEVNULL) as first:
        until_a_run_is_done(first, out)
        os.killpg(first.pid, signal.SIGKILL)
    assert 0 < len(kept := finished(out)) < 12
    done = opticnerve(*arguments, "--figures", "pdf,svg")
    assert (done.returncode, "12 of 12 runs done" in done.stderr) == (0, True), done.stderr
    assert kept.items() <= finished(out).items()
    table = pandas.read_csv(out / "sweep.csv")
    assert len(table) == len(table.drop_duplicates(["cameras.ward.count", "clouds.region.compute", "seed"])) == 12
    alone = run(
        small({"duration": "200s", "seed": 2, "cameras.ward.count": 3, "clouds.region.compute": "epyc-core"}),
        "simulate",
    )
    assert table["urgent.p95_ms"].iloc[-1] == alone.summary["slices"]["urgent"]["latency_ms"]["p95"]
    last = pandas.read_csv(out / "intervals.csv").query("metric == 'p95_ms'").iloc[-1]
    assert last["low"] < last["mean"] == pytest.approx(table["urgent.p95_ms"].tail(2).mean(), abs=0.001)
    assert (out / "figures/urgent-p95_ms.pdf").read_bytes().startswith(b"%PDF")
    (out / "report.html").unlink()
    assert opticnerve("report", out).returncode == 0
    assert (out / "report.html").read_text().count("<svg") == 2


def test_a_cluster_finishes_a_sweep_though_a_worker_is_killed(tmp_path):
    out = tmp_path / "out"
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)
    ) as cluster:
        worker = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--no-nanny",
            "--no-dashboard",
        ]
        worker += ["--nthreads", "1", "--host", "127.0.0.1", "--local-directory", tmp_path]
        workers = [subprocess.Popen(worker, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2)
            arguments = ["sweep", write(tmp_path), *GRID, "--set", "duration=400s", "--out", out]
            with subprocess.Popen([COMMAND, *arguments, "--scheduler", cluster.scheduler_address]) as sweep:
                until_a_run_is_done(sweep, out)
                workers[0].kill()
                assert len(finished(out)) < 6
                assert sweep.wait(200) == 0
        finally:
            for process in workers:
                process.kill()
                process.wait()
    assert list(pandas.read_csv(out / "sweep.csv")["answered"]) == [1600, 1600, 3200, 3200, 4800, 4800]


def test_an_emulated_sweep_waits_for_another_emulation_to_end(tmp_path):
    arguments = ["sweep", write(tmp_path), "--set", "duration=0.5s", "--backend", "emulate", "--out", tmp_path / "out"]
    with sole_emulation():
        sweep = subprocess.Popen([COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
        assert "0 of 1" in sweep.stderr.readline()
        time.sleep(1)
        with open(f"/proc/{sweep.pid}/task/{sweep.pid}/children") as children:  # noqa: PTH123
            assert not children.read()
    with sweep:
        assert sweep.wait(200) in (0, 3)
    assert pandas.read_csv(tmp_path / "out/sweep.csv")["captured"][0] == 4


def test_a_run_is_done_again_when_a_file_that_it_names_has_changed(tmp_path):
    def key():
        return points_of(write(tmp_path), [f"cells.town.trace={trace}"], {}, 1, "simulate", Options())[0].key

    trace = write(tmp_path, "time_s,mbps\n0,10\n1,20", "drive.csv")
    assert (before := key()) == key()
    trace.write_text("time_s,mbps\n0,10\n1,200")
    assert key() != before


@pytest.mark.parametrize(
    ("variation", "message"),
    [
        ("seed=1,2", "use --seeds"),
        ("tcp", "expected KEY=A,B,C"),
        ("tcp=bbr,bbr", "twice"),
        ("tcp=bbr,reno", "unknown congestion"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(tmp_path, variation, message):
    with pytest.raises(InputError, match=message):
        points_of(write(tmp_path), [], axes_of([variation]), 1, "simulate", Options())


def test_a_sweep_leaves_anothers_files_alone(tmp_path):
    (out := tmp_path / "out").mkdir()
    mine = write(out, '{"runs": 3}', "sweep.json")
    done = opticnerve("sweep", write(tmp_path), "--out", out)
    assert (done.returncode, "holds something other" in done.stderr, mine.read_text()) == (2, True, '{"runs": 3}')


def test_an_interval_is_students():
    assert interval([9, 10, 11]) == pytest.approx((3, 10, 10 - 4.303 / 3**0.5, 10 + 4.303 / 3**0.5), abs=1e-3)
    assert interval([9, float("inf")])[1:] == (float("inf"), None, None)


BUDGET = {
    "budgets": [{"slice": "urgent", "latency": {"p95": "400ms"}}],
    "duration": "40s",
    "cameras.ward.arrivals": {"poisson": "1/s"},
}


@pytest.mark.parametrize(
    ("changes", "resource", "at_most"),
    [
        (
            {
                "clouds.region.compute": {"fixed": "50ms"},
                "cameras.ward.compute.fixed": "150ms",
                "cameras.ward.compute.workers": 4,
            },
            "cloud region",
            20,
        ),
        ({"topology.links.backhaul.rate": "6Mbit/s"}, "link backhaul", 29),
        ({"cells.town.bandwidth": "10MHz"}, "cell town", 41),
    ],
)
def test_capacity_is_the_last_count_that_passes_and_names_what_runs_out(changes, resource, at_most):
    found = find_capacity(scenario := small(BUDGET | changes), "cameras.ward.count", Options())
    assert at_most / 3 < found.capacity <= at_most
    assert (found.beyond.value, found.beyond.resource) == (found.capacity + 1, resource)
    verdicts = [
        run(change(scenario, {"cameras.ward.count": found.capacity + more}), "simulate").verdict for more in (0, 1)
    ]
    assert verdicts[0] == "pass" != verdicts[1]


def test_a_few_unlucky_images_do_not_end_the_search_for_capacity():
    unlucky = {
        "cameras.ward.arrivals": {"every": "1s"},
        "events": [{"at": "9s", "fail_link": "backhaul", "for": "0.7s"}],
    }
    scenario = small(BUDGET | unlucky | {"cells.town.bandwidth": "10MHz"})
    assert run(scenario, "simulate").verdict == "inconclusive"
    assert find_capacity(scenario, "cameras.ward.count", Options()).capacity > 8


def test_capacity_scales_a_quantity_and_confirms_in_the_emulator(tmp_path):
    changes = with_settings(["budgets=[{slice: urgent, stage: edge, latency: {p50: 100ms}}]", "duration=1s"])
    done = opticnerve(
        "capacity", write(tmp_path), *changes, "--scale", "cameras.ward.compute.fixed", "--json", "--confirm"
    )
    found = json.loads(done.stdout)
    assert (found["capacity"], found["unit"], found["resource"]) == (100, "ms", "cameras ward")
    assert found["emulated"]["budgets"][0]["observed"] > 100  # a real process takes a little longer
    assert done.returncode in (1, 3)
    with pytest.raises(InputError, match="has none"):
        find_capacity(small(), "cameras.ward.count", Options())


def test_every_study_is_valid_and_one_runs(tmp_path):
    for study in STUDIES.values():
        assert len(points_of(CLINIC, study.settings, study.axes, 1, "simulate", Options())) > 5
    done = opticnerve("study", "failover", "--seeds", 1, "--jobs", 1, "--set", "duration=40s", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    worst = pandas.read_csv(tmp_path / "sweep.csv").set_index("event")["urgent.max_ms"]
    assert worst["none"] <= worst["carrier loss"] < 1000 < worst["no detour"]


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
    assert (
        0.85
        < means.loc["vessel Dice against the labels", "shrink"]
        < means.loc["vessel Dice against the labels", "raw"]
        == 1
    )


def test_report_tells_a_regression_from_another_seed(tmp_path):
    cases = {
        "base": {},
        "<b>$x$": {"seed": 2},
        "slow": {"clouds.region.compute.fixed": "40ms"},
        "lossy": {"drain": "0s", "events": [{"at": "29s", "kill": "region"}]},
    }
    for name, changes in cases.items():
        run(small({"duration": "30s"} | changes), "simulate", tmp_path / name)
    compared = {
        name: opticnerve("report", name, "--baseline", "base", "--out", "out", cwd=tmp_path)
        for name in ("slow", "lossy", "<b>$x$")
    }
    assert [done.returncode for done in compared.values()] == [1, 1, 0]
    assert re.search(r"slow +urgent +p50", compared["slow"].stdout)
    assert re.search(r"lossy +urgent +answered", compared["lossy"].stdout)
    page = (tmp_path / "out/report.html").read_text()
    assert ("<b>" in page, page.count("&lt;b&gt;$x$") > 2) == (False, True)
    assert opticnerve("report", "base", "--figures", "svg", cwd=tmp_path).returncode == 0
    assert {path.name for path in (tmp_path / "base/figures").iterdir()} >= {"latency.svg", "topology.svg"}
    assert "not a run's results" in opticnerve("report", "out", cwd=tmp_path).stderr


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


def test_a_sweep_passes_on_its_runs_caveats(tmp_path):
    EYE.save(tmp_path / "eye.jpg")
    changes = with_settings([f"cameras.ward.images={tmp_path}/eye.jpg", "cameras.ward.compute=epyc-core"])
    done = opticnerve(
        "sweep", write(tmp_path), *changes, "--vary", "topology.links.0.loss=0%,3%", "--jobs", 1, cwd=tmp_path
    )
    for said in (done.stdout, next(tmp_path.glob("results/*/report.html")).read_text()):
        assert ("loses 3.0%" in said, said.count("as long as the built-in one")) == (True, 1)


def test_init_writes_a_scenario_that_passes_and_overwrites_nothing(tmp_path):
    assert opticnerve("init", cwd=tmp_path).returncode == 0
    assert run(load(tmp_path / "scenario.yaml"), "simulate").verdict == "pass"
    assert json.loads((tmp_path / "scenario.schema.json").read_text()) == scenario_schema()
    write(tmp_path, "mine")
    assert (opticnerve("init", cwd=tmp_path).returncode, (tmp_path / "scenario.yaml").read_text()) == (2, "mine")


def test_the_published_schema_takes_every_shipped_scenario_and_refuses_mistakes():
    assert json.loads((ROOT / "docs/scenario.schema.json").read_text()) == scenario_schema(), "run `make schema`"
    validator = jsonschema.Draft202012Validator(scenario_schema())
    for path in [*(ROOT / "experiments").rglob("*.yaml"), *(ROOT / "examples").glob("*.yaml")]:
        validator.validate(scenario := yaml.safe_load(path.read_text()))
    for mistake in (
        {"duration": 30},
        {"duraton": "3s"},
        {"tcp": "reno"},
        {"clouds": {"a": {"at": "b", "compute": {"fixed": "1"}}}},
    ):
        assert not validator.is_valid(scenario | mistake)
