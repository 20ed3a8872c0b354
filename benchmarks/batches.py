"""`segment` and `assess` on folders, from the command line and from Python, beside the same on one core."""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import COMMAND, cost, folder_of, header, row

FEW, MANY = 200, 2000


def show(name, count, own):
    memory = f"{own.mib:.0f}" if count > 1 else ""  # one is over too soon to be sampled
    row(name, f"{count:,}", f"{own.seconds:.1f}", f"{count / own.seconds:.1f}", f"{own.cores:.2f}", memory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folders = {count: folder_of(Path(name, str(count)), count) for count in (1, FEW, MANY)}
        header("Through", "Photographs", "Seconds", "A second", "Cores busy", "Peak MiB")
        for command in ("segment", "assess"):
            for count, folder in folders.items():
                show(f"`{command}`" * (count == 1), count, cost(command, folder, "--out", out := Path(name, "out")))
                shutil.rmtree(out)
            pinned = Path(shutil.which("taskset")), "--cpu-list", 0, COMMAND
            show("The same on one core", FEW, cost(*pinned, command, folders[FEW], cwd=name))
            call = f"from opticnerve.screening import *; {command}({str(folders[FEW])!r})"
            show("From Python, writing nothing", FEW, cost(Path(sys.executable), "-c", call))
        show("`assess --model alternet`", FEW, cost("assess", folders[FEW], "--model", "alternet", cwd=name))
