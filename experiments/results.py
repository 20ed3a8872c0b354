"""A run's folder of results."""

import csv
import errno
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..topologies.user_files import new_folder
from .loading import dump
from .records import STAGES, Request, Run
from .scenario import Scenario

COLUMNS = ("id", "camera", "slice", "status", "captured_s", "latency_ms", "bytes_up", "bytes_down", "risk")
_FILES = {
    "summary.json",
    "requests.csv",
    "report.html",
    "junit.xml",
    "scenario.yaml",
    "example.json",
    "logs",
    "captures",
}


def _holds_only_results(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    try:
        return not names or (names <= _FILES and "fidelity" in json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


@contextmanager
def claim(out: Path | None, name: str) -> Iterator[Path]:
    """Finds out before a run, and not after it, that its results have nowhere to go."""
    existed = out is not None and out.exists()
    (folder := out or new_folder(name)).mkdir(parents=True, exist_ok=True)
    if not _holds_only_results(folder):
        raise FileExistsError(errno.EEXIST, "holds something other than a run's results; choose another --out", folder)
    tempfile.TemporaryFile(dir=folder).close()
    try:
        yield folder
    finally:
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def capturing(wanted: bool, folder: Path) -> Iterator[Path | None]:
    """A place for packet captures, from which they move to the results' folder if all goes well."""
    with tempfile.TemporaryDirectory(prefix="opticnerve-") as scratch:
        (captures := Path(scratch, "captures")).mkdir()
        yield captures if wanted else None
        if wanted:
            shutil.move(captures, folder)


def _write_requests(path: Path, requests: Sequence[Request]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*COLUMNS, *(f"{stage}_ms" for stage in STAGES), "host_delay_ms"])
        for row in requests:
            # Rounding the running totals, and not each stage, keeps their sum exactly the latency.
            ends = [round((end - row.captured) * 1000, 3) for end in row.stage_ends]
            stages = [f"{end - start:.3f}" for start, end in pairwise([0, *ends])]
            writer.writerow(
                [
                    f"{row.camera}-{row.number}",
                    row.camera,
                    row.slice,
                    row.status,
                    f"{row.captured:.6f}",
                    f"{ends[-1]:.3f}" if row.status == "answered" else "",
                    row.bytes_up,
                    row.bytes_down,
                    "" if row.risk is None else f"{row.risk:.5f}",
                    *stages,
                    *[""] * (len(STAGES) - len(stages)),
                    f"{row.held_up * 1000:.3f}",
                ]
            )


def _write_junit(path: Path, summary: dict[str, Any]) -> None:
    fidelity = summary["fidelity"]
    cases = [
        ("the emulation kept up", "pass" if fidelity["trustworthy"] else "inconclusive", "; ".join(fidelity["reasons"]))
    ]
    cases += [(f"{row['slice']}: {row['budget']}", row["verdict"], row["reason"]) for row in summary["budgets"]]
    verdicts = [verdict for _, verdict, _ in cases]
    totals = {"tests": len(cases), "failures": verdicts.count("fail"), "errors": verdicts.count("inconclusive")}
    attributes = {"name": summary["name"], "time": str(summary["duration_s"])} | {k: str(v) for k, v in totals.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for name, verdict, reason in cases:
        case = ElementTree.SubElement(suite, "testcase", name=name, classname=summary["name"])
        if verdict != "pass":
            ElementTree.SubElement(case, "failure" if verdict == "fail" else "error", message=reason, type=verdict)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_results(folder: Path, scenario: Scenario, run: Run, summary: dict[str, Any]) -> None:
    """Replaces an earlier run's. The report is drawn afterwards, from these files alone."""
    for name in ("report.html", "example.json"):
        (folder / name).unlink(missing_ok=True)
    for name in ("logs", "captures"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "summary.json").write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n")
    (folder / "scenario.yaml").write_text(dump(scenario), encoding="utf-8")
    _write_requests(folder / "requests.csv", run.requests)
    _write_junit(folder / "junit.xml", summary)
    if run.example:
        (folder / "example.json").write_text(json.dumps(run.example))
    (folder / "logs").mkdir(exist_ok=True)
    for name, text in run.logs.items():
        (folder / "logs" / name).write_bytes(text)
