"""Checks the version of a stored format. Each format's reader migrates the older versions that pass."""

from .errors import InputError


def require_format(found: object, newest: int, subject: str, error: type[Exception] = InputError) -> None:
    """Raise `error` unless the version is from 1 to `newest`. `subject` begins the message, as in "DIR: its spool"."""
    if found not in range(1, newest + 1):
        raise error(f"{subject} is of format {found}, and this opticnerve reads formats up to {newest}")
