"""The main job: `rural-clinic` with live models, beside the same without slices on less of a host, and replayed."""

import json
import os
import tempfile
from pathlib import Path

from harness import cost, header, row, trust


def measure(name, folder, *settings, **options):
    changes = [f"--set={setting}" for setting in settings]
    own = cost("run", "rural-clinic", "--out", folder / "out", *changes, statuses=(0, 1, 3), **options)
    summary = json.loads((folder / "out/summary.json").read_text())
    urgent, stages = summary["slices"]["urgent"]["latency_ms"], summary["slices"]["urgent"]["mean_stage_ms"]
    means, waited = ", ".join(f"{mean:.0f}" for mean in stages.values()), summary["fidelity"]["p95_host_delay_ms"]
    row(
        name,
        f"{urgent['p50']:.0f}",
        f"{urgent['p95']:.0f}",
        means,
        f"{waited['urgent']:.1f}",
        f"{own.seconds:.0f}",
        trust(summary),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cost("profile", "--model", "risk", "--repeats", 16, "--out", here := Path(scratch, "here.json"))
        stages = "Mean edge, uplink, queue, cloud and downlink, ms"
        header("Urgent slice", "p50 ms", "p95 ms", stages, "Of the p95, the host's, ms", "Command, s", "Trustworthy")
        measure("As shipped", here.parent)
        measure("`slicing=false`", here.parent, "slicing=false")
        measure("Ten live cameras", here.parent, "cameras.ward.count=10")
        measure("On one core", here.parent, preexec_fn=lambda: os.sched_setaffinity(0, {0}))
        nodes = "cameras.ward", "cameras.van", "clouds.region"
        measure("Replaying this machine's profile", here.parent, *(f"{node}.compute={here}" for node in nodes))
