"""Builds a run's summary from its measurements."""

import datetime
import hashlib
import platform
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files

import loky
import numpy as np

from ..host_info import processor
from ..run_options import RunOptions
from ..scenario import compute
from ..scenario.assumptions import notes_on_third_party_controller
from ..scenario.describe import describe
from ..scenario.model import Scenario
from ..scenario.stages import STAGES
from .budgets import judge
from .confidence import bounds_ms, percentile_ms
from .evidence import Evidence
from .measurements import REAL_BACKEND, Request, Run
from .schema import FORMAT, Provenance, RequestCounts, ResourceLoad, SliceSummary, Summary


def _count(requests: Sequence[Request]) -> RequestCounts:
    statuses = Counter(request.status for request in requests)
    return {
        "captured": len(requests),
        "answered": statuses["answered"],
        "rejected": statuses["rejected"],
        "unanswered": statuses["unanswered"],
    }


def mean_mbps(bins: Sequence[int], duration: float) -> float:
    """Return the mean rate of a run that delivered these bytes in its time bins."""
    return round(sum(bins) * 8e-6 / duration, 6)


def _mbps_over_time(bins: Sequence[int], duration: float) -> list[float]:
    return [round(size * 8e-6 * len(bins) / duration, 4) for size in bins]


def _busiest(evidence: Evidence, groups: Sequence[str]) -> ResourceLoad | None:
    resource = evidence.busiest(groups)
    if resource is None:
        return None
    return {"place": resource.place, "load": round(resource.model.load, 4)}


def _mean_stage_ms(requests: Sequence[Request]) -> dict[str, float]:
    timestamps = [(request.captured, *request.stage_ends) for request in requests if request.status == "answered"]
    if not timestamps:
        return {}
    means = np.diff(np.array(timestamps)).mean(axis=0).tolist()
    return {stage: round(mean * 1000, 3) for stage, mean in zip(STAGES, means, strict=False)}


def _summarise_slice(name: str, evidence: Evidence) -> SliceSummary:
    run = evidence.run
    duration = evidence.scenario.duration
    requests = [request for request in run.requests if request.slice == name]
    groups = evidence.scenario.groups_in(name)
    sample = evidence.sample(groups)
    return {
        "requests": _count(requests),
        "latency_ms": {
            "p50": percentile_ms(sample.times, "p50"),
            "p95": percentile_ms(sample.times, "p95"),
            "p99": percentile_ms(sample.times, "p99"),
            "max": percentile_ms(sample.times, "max"),
        },
        "latency_bounds_ms": bounds_ms(sample),
        "busiest": _busiest(evidence, groups),
        "splits": dict(Counter(request.split for request in requests if request.split)),
        "mean_stage_ms": _mean_stage_ms(requests),
        "uplink_mbps": mean_mbps(run.delivered[name], duration),
        "uplink_mbps_over_time": _mbps_over_time(run.delivered[name], duration),
        "downlink_mbps": mean_mbps(run.downlink[name], duration) if name in run.downlink else None,
        "downlink_mbps_over_time": _mbps_over_time(run.downlink.get(name, ()), duration),
    }


def _model_digests(scenario: Scenario, run: Run) -> dict[str, str]:
    weights = {"segmenter": files("opticnerve.retina") / "weights" / "segmenter.onnx"}
    if run.backend != REAL_BACKEND:  # A standalone camera cannot see its cloud's weights.
        for spec in scenario.cameras.values():
            if isinstance(spec.model, str):
                weights[spec.model_name] = files("opticnerve.cloud.models") / "weights" / f"{spec.model}.onnx"
            else:
                weights[spec.model_name] = spec.model
    return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in weights.items()}


def _provenance(scenario: Scenario, options: RunOptions, run: Run) -> Provenance:
    return {
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "seed": scenario.seed,
        "tcp": scenario.tcp,
        "compute": {
            "cameras": {name: compute.provenance(spec.compute) for name, spec in scenario.cameras.items()},
            "clouds": {name: compute.provenance(spec.compute) for name, spec in scenario.clouds.items()},
        },
        "runtimes": run.runtimes,
        "host": {
            "cpu": processor(),
            "cores": loky.cpu_count(),
            "system": platform.system(),
            "kernel": platform.release(),
        },
        "versions": {
            "opticnerve": version("opticnerve"),
            "onnxruntime": version("onnxruntime"),
            "python": platform.python_version(),
            **run.versions,
        },
        "models_sha256": _model_digests(scenario, run),
        "controller": options.controller_provenance(),
        "plugins": options.plugin_digests(),
    }


def summarise(scenario: Scenario, options: RunOptions, run: Run) -> Summary:
    """Judge a run's budgets, and return its summary."""
    evidence = Evidence(scenario, run)
    verdict, judgements = judge(evidence)
    network = describe(scenario)
    delivered_bytes = sum(sum(bins) for bins in (*run.delivered.values(), *run.downlink.values()))
    unmarked_share = run.unmarked / max(delivered_bytes, 1)
    notes = network["notes"] + run.notes
    if not options.uses_built_in_controller:  # The paths that a third-party controller chose are not known.
        network["paths"] = []
        for link in network["links"]:
            link["slices"] = []
        notes += notes_on_third_party_controller(scenario.network, unmarked_share)
    return {
        "format": FORMAT,
        "name": scenario.name,
        "backend": run.backend,
        "verdict": verdict,
        "duration_s": scenario.duration,
        "requests": _count(run.requests),
        "slices": {name: _summarise_slice(name, evidence) for name in run.delivered},
        "records": run.records,
        "budgets": [judgement.summary() for judgement in judgements],
        "dropped_frames": {channel: causes for channel, causes in run.dropped.items() if any(causes.values())},
        "queueing_ms": {
            channel: {name: round(1000 * wait, 3) for name, wait in waits.items()}
            for channel, waits in run.waits.items()
            if waits
        },
        "timeline": [entry.summary() for entry in run.timeline],
        "unmarked_share": round(unmarked_share, 6),
        "notes": notes,
        "fidelity": run.fidelity,
        "provenance": _provenance(scenario, options, run),
        "network": network,
    }
