"""Grids of runs: their planning, resuming, clusters and reports."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pandas
import pytest
from pictures import EYE
from support import COMMAND, opticnerve, small, with_settings, write

from opticnerve.common.errors import InputError
from opticnerve.experiments import run
from opticnerve.experiments.run_options import RunOptions
from opticnerve.experiments.sweeps.executors import emulation_lock
from opticnerve.experiments.sweeps.grid import axes_of, points_of

GRID = ["--vary", "cameras.ward.count=1,2,3", "--vary", "clouds.region.compute={fixed: 5ms, workers: 2},epyc-core"]


def finished(folder):
    """Return the modification time of each finished run's summary."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/summary.json") if "." not in path.parent.name}


def until_a_run_is_done(process, folder):
    while not finished(folder):
        assert process.poll() is None
        time.sleep(0.02)


@pytest.mark.slow
def test_a_sweep_resumes_after_a_kill_and_gives_intervals_and_figures(tmp_path):
    out = tmp_path / "out"
    arguments = ["sweep", write(tmp_path), *GRID, "--set", "duration=200s", "--seeds", "2", "--out", out]
    with subprocess.Popen([COMMAND, *arguments], start_new_session=True, stderr=subprocess.DEVNULL) as first:
        until_a_run_is_done(first, out)
        os.killpg(first.pid, signal.SIGKILL)
    kept = finished(out)
    assert 0 < len(kept) < 12
    done = opticnerve(*arguments, "--figures", "pdf,svg")
    assert done.returncode == 0, done.stderr
    assert "12 of 12 runs done" in done.stderr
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


@pytest.mark.slow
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


@pytest.mark.switches
def test_an_emulated_sweep_waits_for_another_emulation_to_end(tmp_path):
    arguments = ["sweep", write(tmp_path), "--set", "duration=0.5s", "--backend", "emulate", "--out", tmp_path / "out"]
    with emulation_lock():
        sweep = subprocess.Popen([COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
        assert "0 of 1" in sweep.stderr.readline()
        time.sleep(1)
        assert not Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text()
    with sweep:
        assert sweep.wait(200) in (0, 3)
    assert pandas.read_csv(tmp_path / "out/sweep.csv")["captured"][0] == 4


def test_a_run_is_done_again_when_a_file_that_it_names_has_changed(tmp_path):
    def key():
        return points_of(write(tmp_path), [f"cells.town.trace={trace}"], {}, 1, "simulate", RunOptions())[0].key

    trace = write(tmp_path, "time_s,mbps\n0,10\n1,20", "drive.csv")
    before = key()
    assert key() == before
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
        points_of(write(tmp_path), [], axes_of([variation]), 1, "simulate", RunOptions())


def test_a_sweep_leaves_anothers_files_alone(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    mine = write(out, '{"runs": 3}', "sweep.json")
    done = opticnerve("sweep", write(tmp_path), "--out", out)
    assert done.returncode == 2
    assert "holds something other" in done.stderr
    assert mine.read_text() == '{"runs": 3}'


@pytest.mark.slow
def test_a_sweep_passes_on_its_runs_caveats(tmp_path):
    EYE.save(tmp_path / "eye.jpg")
    changes = with_settings([f"cameras.ward.images={tmp_path}/eye.jpg", "cameras.ward.compute=epyc-core"])
    varied = "clouds.region.compute=epyc-core,live"
    done = opticnerve("sweep", write(tmp_path), *changes, "--vary", varied, "--jobs", 1, cwd=tmp_path)
    for output in (done.stdout, next(tmp_path.glob("results/*/report.html")).read_text()):
        assert "nodes took the times of the profile" in output
        assert output.count("as long as the built-in one") == 1
