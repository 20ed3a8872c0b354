"""The two kinds of failure that a user can do something about."""

from collections.abc import Collection


class InputError(ValueError):
    """Something that the user gave cannot be used. The message says what and why."""


class HostError(RuntimeError):
    """This machine could not do what was asked of it."""


def unknown(what: str, given: object, valid: Collection[str]) -> str:
    import difflib  # every command imports this module, and few come here

    lowered = {name.lower(): name for name in valid}
    if nearest := difflib.get_close_matches(str(given).lower(), lowered, n=1, cutoff=0.5):
        return f"unknown {what} {given!r}; did you mean {lowered[nearest[0]]!r}?"
    choices = ", ".join(list(valid)[:24])
    return f"unknown {what} {given!r}; " + (f"choose from {choices}" if valid else "none is defined")
