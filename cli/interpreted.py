"""Tells the user when the data plane is not compiled."""

import os

COMPILER_FIX = "sudo apt-get install gcc python3-dev, and then install opticnerve again"


def why_interpreted() -> str | None:
    """Return why the data plane runs interpreted, or None if it is compiled."""
    from ..common.compiled import INTERPRETED_VARIABLE
    from ..dataplane import IS_COMPILED

    if IS_COMPILED:
        return None
    if os.environ.get(INTERPRETED_VARIABLE):
        return f"it runs interpreted, as {INTERPRETED_VARIABLE} is set"
    return "it runs interpreted, as it could not be compiled when it was installed, or has been edited since"
