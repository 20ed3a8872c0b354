"""Writes a run's results."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..scenario.loader import dump
from .measurements import STAGES, Request, Run
from ..scenario.model import Scenario

COLUMNS = ("id", "camera", "slice", "status", "captured_s", "latency_ms", "bytes_up", "bytes_down", "risk")


def _times(row: Request) -> tuple[str, str]:
    """Latency and the stages. Rounding the running totals, and not each stage, keeps their sum exactly the latency."""
    start = row.captured
    if row.status != "answered":
        return "", (f"{(row.stage_ends[0] - start) * 1000:.3f}" if row.stage_ends else "") + "," * (len(STAGES) - 1)
    a, b, c, d, e = [round((end - start) * 1e6) / 1000 for end in row.stage_ends]
    return f"{e:.3f}", f"{a:.3f},{b - a:.3f},{c - b:.3f},{d - c:.3f},{e - d:.3f}"


def _line(row: Request) -> str:
    """Names need no quoting."""
    (latency, stages), risk = _times(row), "" if row.risk is None else f"{row.risk:.5f}"
    return (
        f"{row.camera}-{row.number},{row.camera},{row.slice},{row.status},{row.captured:.6f},{latency},{row.bytes_up},"
        f"{row.bytes_down},{risk},{stages},{row.host_delay * 1000:.3f},{row.split}\n"
    )


def _write_requests(path: Path, requests: Sequence[Request]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(",".join([*COLUMNS, *(f"{stage}_ms" for stage in STAGES), "host_delay_ms", "split"]) + "\n")
        file.writelines(map(_line, requests))


def _write_junit(path: Path, summary: dict[str, Any]) -> None:
    fidelity = summary["fidelity"]
    cases = [
        ("the emulation kept up", "pass" if fidelity["trustworthy"] else "inconclusive", "; ".join(fidelity["reasons"]))
    ]
    cases += [
        (f"{row['cameras'] or row['slice']}: {row['budget']}", row["verdict"], row["reason"])
        for row in summary["budgets"]
    ]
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
    for name in ("logs", "captures", "figures"):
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
