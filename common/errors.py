"""Defines the two kinds of failure that a user can do something about."""

from collections.abc import Collection

_MAX_CHOICES_SHOWN = 24


class InputError(ValueError):
    """Something that the user gave cannot be used. The message says what and why."""


class HostError(RuntimeError):
    """This machine could not do what was asked of it."""


def unknown(what: str, given: object, valid: Collection[str]) -> str:
    """Return the message for a name that is not among the valid ones, with the nearest name or the choices."""
    import difflib  # Every command imports this module, and few call this function.

    problem = f"unknown {what} {given!r}"
    if not valid:
        return f"{problem}; none is defined"
    by_lower_case = {name.lower(): name for name in valid}
    if nearest := difflib.get_close_matches(str(given).lower(), by_lower_case, n=1, cutoff=0.5):
        return f"{problem}; did you mean {by_lower_case[nearest[0]]!r}?"
    choices = ", ".join(list(valid)[:_MAX_CHOICES_SHOWN])
    return f"{problem}; choose from {choices}"
