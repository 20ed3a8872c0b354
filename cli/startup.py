"""Shortens the start of a command."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fast_imports() -> Iterator[None]:
    """Pause the garbage collector while a command imports its libraries, and then exempt what they made from it.

    Imports make many objects and no garbage, so collecting those would only cost time, both then and later.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
