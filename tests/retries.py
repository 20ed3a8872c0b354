"""Repeats an emulation that the host made untrustworthy, and reports each time that it does."""

import fcntl
import warnings
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class RepeatedEmulationWarning(UserWarning):
    pass


@cache
def _lock_files(name):
    """Return two files that every test process can lock: one to queue on, and one that stands for the resource."""
    names = {"emulator": ("support.py", "conftest.py"), "machine": ("retries.py", "inside.py")}[name]
    return [(HERE / file).open() for file in names]


def _acquire(name, exclusive):
    queue, resource = _lock_files(name)
    fcntl.flock(resource, fcntl.LOCK_UN)
    fcntl.flock(queue, fcntl.LOCK_EX)  # so that no test pushes past one that waits for an exclusive lock
    fcntl.flock(resource, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
    fcntl.flock(queue, fcntl.LOCK_UN)


@contextmanager
def _holding(name, exclusive):
    _acquire(name, exclusive)
    try:
        yield
    finally:
        fcntl.flock(_lock_files(name)[1], fcntl.LOCK_UN)


def sharing_the_machine():
    """Every test runs within this, so that a last attempt can wait until no other test is running."""
    return _holding("machine", exclusive=False)


@contextmanager
def _whole_machine():
    _acquire("machine", exclusive=True)
    try:
        yield
    finally:
        _acquire("machine", exclusive=False)


def emulator_lock(alone):
    """Emulations outrank other tests for the CPU, but not each other. With `alone`, no other emulation runs."""
    return _holding("emulator", exclusive=alone)


def until_trustworthy(emulate, alone=False):
    """Call `emulate`, which returns a result and why it is untrustworthy, if it is. Return the first sound result.

    The second attempt runs beside no other emulation, and the third beside no other test. After that the test fails.
    """
    for attempt in (1, 2, 3):
        with _whole_machine() if attempt == 3 else nullcontext(), emulator_lock(alone or attempt > 1):
            result, reason = emulate()
        if not reason:
            return result
        warnings.warn(f"attempt {attempt} was untrustworthy: {reason}", RepeatedEmulationWarning, stacklevel=2)
    pytest.fail(f"three emulations in a row were untrustworthy; the last: {reason}")
