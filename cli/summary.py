"""Prints a run's summary at the terminal. Commands import this module only when they run."""

from collections.abc import Sequence

from ..experiments.results.formatting import budget_cells, latency_cells, rate_cells
from ..experiments.results.schema import Fidelity, Summary, TimelineSummary
from .terminal import print_table

_MAX_TIMELINE_ENTRIES = 30
_SLICES_HEADER = (
    *("slice", "captured", "answered", "rejected"),
    *("p50 ms", "p95 ms", "p99 ms", "max ms", "uplink Mbit/s", "downlink Mbit/s"),
)


def _print_slices(summary: Summary) -> None:
    rows = []
    for name, slice_summary in summary["slices"].items():
        requests = slice_summary["requests"]
        counts = requests["captured"], requests["answered"], requests["rejected"]
        rows.append([name, *counts, *latency_cells(slice_summary), *rate_cells(slice_summary)])
    print_table(_SLICES_HEADER, rows, numbers_from=1)


def print_budgets(summary: Summary) -> None:
    """Print the verdict on each limit of each budget (SLO)."""
    print_table(["for", "budget", "verdict", "evidence"], map(budget_cells, summary["budgets"]))


def _print_timeline(timeline: Sequence[TimelineSummary]) -> None:
    rows = [[f"{entry['at_s']:.3f}", entry["source"], entry["text"]] for entry in timeline[:_MAX_TIMELINE_ENTRIES]]
    if len(timeline) > _MAX_TIMELINE_ENTRIES:
        rows.append(["", "", f"and {len(timeline) - _MAX_TIMELINE_ENTRIES} more, in the report"])
    print_table(["at s", "from", "timeline"], rows)


def print_if_untrustworthy(fidelity: Fidelity) -> None:
    """Print why a run's numbers cannot be trusted, if they cannot."""
    if fidelity["trustworthy"]:
        return
    message = f"Untrustworthy: {'; '.join(fidelity['reasons'])}."
    if not fidelity.get("real_time_priority", True):
        message += " It lacked real-time priority: see `opticnerve doctor`."
    print(message)


def print_summary(summary: Summary) -> None:
    """Print a run's slices, budgets, timeline, notes, fidelity and verdict."""
    _print_slices(summary)
    print_budgets(summary)
    _print_timeline(summary["timeline"])
    for note in summary["notes"]:
        print(f"Note: {note}.")
    fidelity = summary["fidelity"]
    if computed := fidelity.get("live_cpu_s"):
        print(f"Live nodes computed for {computed:.1f} s and waited {fidelity['live_cpu_wait_s']:.1f} s for a CPU.")
    print_if_untrustworthy(fidelity)
    if not summary["budgets"]:
        print("There are no budgets, so nothing was judged.")
    print(f"Verdict: {summary['verdict']}")
