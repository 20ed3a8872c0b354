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

from ..scenario import compute
from .budgets import judge
from .confidence import BOUNDED, bounds_ms, percentile_ms
from ..scenario.describe import describe
from .evidence import Evidence
from ..host_info import processor
from ..scenario.assumptions import notes_on_foreign_controller
from ..run_options import Options
from .measurements import REAL, STAGES, Request, Run
from ..scenario.model import Scenario
from .reader import FORMAT


def _counts(requests: Sequence[Request]) -> dict[str, int]:
    statuses = Counter[str](request.status for request in requests)
    return {"captured": len(requests)} | {name: statuses[name] for name in ("answered", "rejected", "unanswered")}


def _mbps(sizes: Sequence[int], duration: float) -> float:
    return round(sum(sizes) * 8e-6 / duration, 6)


def _mbps_over_time(sizes: Sequence[int], duration: float) -> list[float]:
    return [round(size * 8e-6 * len(sizes) / duration, 4) for size in sizes]


def _busiest(evidence: Evidence, groups: Sequence[str]) -> dict[str, Any] | None:
    resource = evidence.busiest(groups)
    return {"place": resource.place, "load": round(resource.model.load, 4)} if resource else None


def _slice(name: str, evidence: Evidence) -> dict[str, Any]:
    run, duration = evidence.run, evidence.scenario.duration
    requests = [request for request in run.requests if request.slice == name]
    groups = evidence.scenario.groups_in(name)
    sample = evidence.sample(groups)
    moments = np.array([(row.captured, *row.stage_ends) for row in requests if row.status == "answered"])
    means = np.diff(moments).mean(axis=0).tolist() if len(moments) else []
    return {
        "requests": _counts(requests),
        "latency_ms": {statistic: percentile_ms(sample.times, statistic) for statistic in (*BOUNDED, "max")},
        "latency_bounds_ms": bounds_ms(sample),
        "busiest": _busiest(evidence, groups),
        "splits": Counter(request.split for request in requests if request.split),
        "mean_stage_ms": {stage: round(mean * 1000, 3) for stage, mean in zip(STAGES, means, strict=False)},
        "uplink_mbps": _mbps(run.delivered[name], duration),
        "uplink_mbps_over_time": _mbps_over_time(run.delivered[name], duration),
        "downlink_mbps": _mbps(run.downlink[name], duration) if name in run.downlink else None,
        "downlink_mbps_over_time": _mbps_over_time(run.downlink.get(name, ()), duration),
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
    evidence = Evidence(scenario, run)
    verdict, judgements = judge(evidence)
    network = describe(scenario)
    unmarked_share = run.unmarked / max(sum(map(sum, [*run.delivered.values(), *run.downlink.values()])), 1)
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
        "slices": {name: _slice(name, evidence) for name in run.delivered},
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
