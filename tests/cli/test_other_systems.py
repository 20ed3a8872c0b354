"""The commands on a system without `fcntl`, such as Windows."""

import subprocess
import sys

import pytest
from support import write

# The standard library's own users of fcntl are loaded first, as on Windows they do without it.
WITHOUT_FCNTL = (
    "import sys, asyncio, subprocess, loky; sys.modules['fcntl'] = None;"
    "from opticnerve.cli.main import main; sys.exit(main(sys.argv[1:]))"
)


def without_fcntl(folder, *words):
    return subprocess.run([sys.executable, "-c", WITHOUT_FCNTL, *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("words", [["doctor"], ["run", "rural-clinic"], ["pki", "init"]])
def test_what_needs_posix_points_to_the_twin(tmp_path, words):
    done = without_fcntl(tmp_path, *words)
    assert done.returncode == 3, done.stderr
    assert "--backend simulate" in done.stderr


@pytest.mark.slow
def test_the_twin_runs(tmp_path):
    done = without_fcntl(tmp_path, "run", write(tmp_path), "--backend", "simulate")
    assert done.returncode == 0, done.stderr
