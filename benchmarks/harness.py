"""Runs the `opticnerve` command as a user would."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib import resources
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

COMMAND = Path(sys.executable).with_name("opticnerve")


@contextmanager
def scenario_file(scenario):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scenario.yaml")).write_text(json.dumps({"version": 1, "duration": "1s"} | scenario))
        yield path


def shell(scenario, commands):
    """What the commands printed, and whether the session was trustworthy."""
    with scenario_file(scenario) as path:
        done = subprocess.run([COMMAND, "shell", path], input=commands, text=True, capture_output=True, check=True)
    return done.stdout, done.stderr.strip() or "yes"


def run(scenario, watch=lambda process: None, env=None):
    """The summary and the rows."""
    with scenario_file(scenario) as path:
        with subprocess.Popen(
            [COMMAND, "run", path, "--out", out := path.parent / "out"], stdout=subprocess.DEVNULL, env=env
        ) as process:
            watch(process)
        with (out / "requests.csv").open() as rows:
            return json.loads((out / "summary.json").read_text()), list(csv.DictReader(rows))


def trust(summary):
    return "; ".join(summary["fidelity"]["reasons"]) or "yes"


def link(a, b, rate="1Gbit/s", delay="1ms"):
    return {"between": [a, b], "rate": rate, "delay": delay}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


class Cost(NamedTuple):
    seconds: float
    cores: float  # that were busy, on average
    mib: float  # the peak, with all its processes


def descendants(pid):
    """Yield the id of a process, and those of all below it."""
    yield pid
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from descendants(child)


def proportional_memory(pid):
    """In bytes, with all its descendants."""
    total = 0
    for process in descendants(pid):
        with suppress(OSError, TypeError):
            total += 1024 * int(re.search(r"Pss: +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[1])
    return total


def _busy_seconds():
    """Of the whole machine, which counts workers that no one waits for."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def cost(*words, repeats=1, statuses=(0, 1), **options):
    """The median in time. A first word that is no path is a command of opticnerve's."""
    words, costs = [*[COMMAND] * isinstance(words[0], str), *map(str, words)], []
    for _ in range(repeats):
        began, busy, peak = time.perf_counter(), _busy_seconds(), 0
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors, **options)
            ended = os.pidfd_open(process.pid)
            while not wait([ended], 0.5):
                peak = max(peak, proportional_memory(process.pid))
            seconds = time.perf_counter() - began
            os.close(ended)
            errors.seek(0)
            assert process.wait() in statuses, errors.read().decode()
        costs.append(Cost(seconds, (_busy_seconds() - busy) / seconds, peak / 2**20))
    return sorted(costs)[repeats // 2]


@contextmanager
def peer(requirement):
    """The environment of a Python that has that package, beside this one's libraries, until the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, requirement]
        subprocess.run(install, check=True, capture_output=True)
        yield os.environ | {"PYTHONPATH": folder}


@contextmanager
def versions(commits):
    """By name, the environments in which the command runs this version, and those earlier commits, uncompiled."""
    with tempfile.TemporaryDirectory() as folder:
        environments = {"This version": dict(os.environ)}
        for commit in commits:
            archive = ["git", "-C", Path(__file__).parent.parent, "archive", f"--prefix={commit}/opticnerve/", commit]
            subprocess.run(["tar", "-x", "-C", folder], input=subprocess.check_output(archive), check=True)
            environments[commit] = os.environ | {"PYTHONPATH": f"{folder}/{commit}"}
        yield environments


def photograph(path, width, height, noise=3, seed=0):
    """The built-in eye as another camera would take it: cut at top and bottom if need be, with a sensor's noise."""
    eye = Image.open(resources.files("skimage") / "data/retina.jpg").rotate(7 * seed).resize((width, width))
    pixels = np.array(eye, np.float32)[(width - height) // 2 :][:height]
    pixels += noise * np.random.default_rng(seed).standard_normal(pixels.shape, np.float32)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path


def folder_of(folder, count, width=1200, height=1200):
    """Of photographs. Eight differ, and the rest are links to those."""
    folder.mkdir()
    different = [photograph(folder / f"{seed}.jpg", width, height, seed=seed) for seed in range(min(count, 8))]
    for number in range(len(different), count):
        (folder / f"{number}.jpg").hardlink_to(different[number % len(different)])
    return folder


def nation(cameras):
    """Twenty cameras a cell, ten cells a switch, and an image a minute from each."""
    cells, switches = cameras // 20, [f"s{number}" for number in range(cameras // 200)]
    ward = {"count": 20, "arrivals": {"poisson": "1/min"}, "compute": "epyc-core"}
    return {
        "duration": "10min",
        "topology": {"switches": ["core", *switches], "links": [link(name, "core", delay="5ms") for name in switches]},
        "cells": {f"c{number}": {"at": switches[number // 10]} for number in range(cells)},
        "clouds": {"cloud": {"at": "core", "compute": {"profile": "epyc-core", "workers": 32}}},
        "cameras": {f"w{number}_": ward | {"cell": f"c{number}"} for number in range(cells)},
        "budgets": [{"slice": "default", "latency": {"p95": "500ms"}}],
    }
