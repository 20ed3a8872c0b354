"""From a run's rows to its summary."""

import datetime
import hashlib
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import loky
import numpy as np

from . import compute
from .budgets import judge, percentile_ms
from .describe import describe
from .machine import processor
from .notes import notes_on_foreign_controller
from .options import Options
from .records import REAL, STAGES, Request, Run
from .scenario import Scenario
from .stored import FORMAT


def _counts(requests: Sequence[Request]) -> dict[str, int]:
    statuses = Counter[str](request.status for request in requests)
    return {"captured": len(requests)} | {name: statuses[name] for name in ("answered", "rejected", "unanswered")}


def _slice(requests: Sequence[Request], delivered: Sequence[int], duration: float) -> dict[str, Any]:
    latencies = sorted(request.latency for request in requests if request.status != "rejected")
    moments = np.array([(row.captured, *row.stage_ends) for row in requests if row.status == "answered"])
    means = np.diff(moments).mean(axis=0).tolist() if len(moments) else []
    return {
        "requests": _counts(requests),
        "latency_ms": {name: percentile_ms(latencies, name) for name in ("p50", "p95", "p99", "max")},
        "splits": Counter(request.split for request in requests if request.split),
        "mean_stage_ms": {name: round(mean * 1000, 3) for name, mean in zip(STAGES, means, strict=False)},
        "uplink_mbps": round(sum(delivered) * 8e-6 / duration, 6),
        "uplink_mbps_over_time": [round(size * 8e-6 * len(delivered) / duration, 4) for size in delivered],
    }


def _provenance(scenario: Scenario, run: Run) -> dict[str, Any]:
    weights = {"segmenter": files("opticnerve.retina") / "weights" / "segmenter.onnx"}
    for spec in scenario.cameras.values() if run.backend != REAL else ():
        shipped = files("opticnerve.cloud.models") / "weights" / f"{spec.model}.onnx"
        weights[spec.model_name] = shipped if isinstance(spec.model, str) else spec.model
    return {
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "seed": scenario.seed,
        "tcp": scenario.tcp,
        "compute": {
            kind: {name: compute.provenance(spec.compute) for name, spec in specs.items()}
            for kind, specs in (("cameras", scenario.cameras), ("clouds", scenario.clouds))
        },
        "runtimes": run.runtimes,
        "host": {
            "cpu": processor(),
            "cores": loky.cpu_count(),
            "system": platform.system(),
            "kernel": platform.release(),
        },
        "versions": {name: version(name) for name in ("opticnerve", "onnxruntime")}
        | {"python": platform.python_version()}
        | run.versions,
        "models_sha256": {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in weights.items()},
    }


def summarise(scenario: Scenario, options: Options, run: Run) -> dict[str, Any]:
    verdict, judgements = judge(scenario, run)
    network = describe(scenario)
    unmarked_share = run.unmarked / max(sum(map(sum, run.delivered.values())), 1)
    notes = network["notes"] + run.notes
    if not options.own_controller:
        network["paths"] = []
        network["links"] = [link | {"slices": []} for link in network["links"]]
        notes = notes + notes_on_foreign_controller(scenario.network, unmarked_share)
    return {
        "format": FORMAT,
        "name": scenario.name,
        "backend": run.backend,
        "verdict": verdict,
        "duration_s": scenario.duration,
        "requests": _counts(run.requests),
        "slices": {
            name: _slice([request for request in run.requests if request.slice == name], delivered, scenario.duration)
            for name, delivered in run.delivered.items()
        },
        "records": run.records,
        "budgets": [asdict(judgement) for judgement in judgements],
        "dropped_frames": {name: causes for name, causes in run.dropped.items() if any(causes.values())},
        "queueing_ms": {
            name: {key: round(1000 * wait, 3) for key, wait in waits.items()}
            for name, waits in run.waits.items()
            if waits
        },
        "timeline": [asdict(moment) for moment in run.timeline],
        "unmarked_share": round(unmarked_share, 6),
        "notes": notes,
        "fidelity": run.fidelity,
        "provenance": _provenance(scenario, run) | options.provenance(),
        "network": network,
    }
