"""The exit statuses that all commands share."""

from collections.abc import Collection

SUCCESS = 0
FAILED = 1  # A budget (an SLO) was broken, or a check failed.
BAD_INPUT = 2
NO_VERDICT = 3
INTERRUPTED = 130  # Shells report SIGINT as 128 plus its number.


def status_of(verdicts: Collection[str]) -> int:
    """Return the exit status for the worst of some verdicts."""
    if "fail" in verdicts:
        return FAILED
    if "inconclusive" in verdicts:
        return NO_VERDICT
    return SUCCESS
