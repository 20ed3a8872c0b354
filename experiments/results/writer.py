"""Writes a run's folder of results."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from ...common.tables import csv_writer
from ..scenario.loader import dump
from ..scenario.model import Scenario
from ..scenario.stages import STAGES
from .folders import RUN
from .measurements import Request, Run
from .schema import Summary, Verdict

_COLUMNS = (
    *("id", "camera", "slice", "status", "captured_s", "latency_ms", "bytes_up", "bytes_down", "risk"),
    *(f"{stage}_ms" for stage in STAGES),
    *("host_delay_ms", "split"),
)


def _time_cells(request: Request) -> tuple[str, tuple[str, ...]]:
    """Return an image's latency and the time of each stage, in milliseconds. A time that is not known is empty."""
    captured = request.captured
    if request.status != "answered":
        edge = f"{(request.stage_ends[0] - captured) * 1000:.3f}" if request.stage_ends else ""
        return "", (edge, "", "", "", "")
    # Rounding the running totals, and not each stage, keeps the sum of the stages exactly equal to the latency.
    spooled, received, started, finished, answered = [
        round((end - captured) * 1e6) / 1000 for end in request.stage_ends
    ]
    stages = (
        f"{spooled:.3f}",
        f"{received - spooled:.3f}",
        f"{started - received:.3f}",
        f"{finished - started:.3f}",
        f"{answered - finished:.3f}",
    )
    return f"{answered:.3f}", stages


def _cells(request: Request) -> tuple[object, ...]:
    latency, stages = _time_cells(request)
    return (
        f"{request.camera}-{request.number}",
        request.camera,
        request.slice,
        request.status,
        f"{request.captured:.6f}",
        latency,
        request.bytes_up,
        request.bytes_down,
        "" if request.risk is None else f"{request.risk:.5f}",
        *stages,
        f"{request.host_delay * 1000:.3f}",
        request.split,
    )


def _write_requests(path: Path, requests: Sequence[Request]) -> None:
    with csv_writer(path, _COLUMNS) as write_row:
        for request in requests:
            write_row(_cells(request))


def _test_cases(summary: Summary) -> list[tuple[str, Verdict, str]]:
    """Return a name, a verdict and a reason for the run's fidelity, and for each limit of its budgets."""
    fidelity = summary["fidelity"]
    kept_up: Verdict = "pass" if fidelity["trustworthy"] else "inconclusive"
    cases = [("the emulation kept up", kept_up, "; ".join(fidelity["reasons"]))]
    for budget in summary["budgets"]:
        name = f"{budget['cameras'] or budget['slice']}: {budget['budget']}"
        cases.append((name, budget["verdict"], budget["reason"]))
    return cases


def _write_junit(path: Path, summary: Summary) -> None:
    cases = _test_cases(summary)
    verdicts = [verdict for _, verdict, _ in cases]
    attributes = {
        "name": summary["name"],
        "time": str(summary["duration_s"]),
        "tests": str(len(cases)),
        "failures": str(verdicts.count("fail")),
        "errors": str(verdicts.count("inconclusive")),
    }
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for name, verdict, reason in cases:
        case = ElementTree.SubElement(suite, "testcase", name=name, classname=summary["name"])
        if verdict != "pass":
            ElementTree.SubElement(case, "failure" if verdict == "fail" else "error", message=reason, type=verdict)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_results(folder: Path, scenario: Scenario, run: Run, summary: Summary) -> None:
    """Write a run's files in place of any earlier run's. The report is drawn afterwards, from these files alone."""
    for name in ("report.html", "example.json"):
        (folder / name).unlink(missing_ok=True)
    for name in ("logs", "captures", "figures"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / RUN.main_file).write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n")
    (folder / "scenario.yaml").write_text(dump(scenario), encoding="utf-8")
    _write_requests(folder / "requests.csv", run.requests)
    _write_junit(folder / "junit.xml", summary)
    if run.example:
        (folder / "example.json").write_text(json.dumps(run.example))
    (folder / "logs").mkdir(exist_ok=True)
    for name, content in run.logs.items():
        (folder / "logs" / name).write_bytes(content)
