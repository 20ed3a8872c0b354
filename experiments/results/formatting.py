"""Formats a summary's numbers as the cells of a table. It needs no plotting library, so a standalone camera uses it."""

from .schema import STATISTICS, BudgetSummary, SliceSummary


def latency_cells(summary: SliceSummary) -> list[str]:
    """Return a slice's p50, p95, p99 and maximum latency in milliseconds."""
    missing = "inf" if summary["requests"]["unanswered"] else "-"
    values = (summary["latency_ms"][statistic] for statistic in STATISTICS)
    return [missing if value is None else f"{value:.1f}" for value in values]


def rate_cells(summary: SliceSummary) -> list[str]:
    """Return a slice's uplink and downlink rates in Mbit/s."""
    return ["-" if rate is None else f"{rate:.2f}" for rate in (summary["uplink_mbps"], summary["downlink_mbps"])]


def budget_cells(budget: BudgetSummary) -> list[str | None]:
    """Return the cameras or the slice that a budget covers, then its limit, its verdict and the evidence."""
    return [budget["cameras"] or budget["slice"], budget["budget"], budget["verdict"], budget["reason"]]
