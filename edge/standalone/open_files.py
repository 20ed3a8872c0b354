"""Tells whether any program on this machine has a file open for writing."""

import fcntl
import os
import signal
from functools import cache
from pathlib import Path

_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3")


@cache
def _is_on_network(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        if mount.split()[2] == number:
            return file_system.split()[0] in _NETWORK_FILE_SYSTEMS
    return False


def has_writer(path: Path) -> bool:
    """Return whether a file is open for writing. Linux grants a read lease only on a file that is not.

    This returns False where it cannot tell: for another user's file, and on a network file system, which refuses
    leases for reasons of its own.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A writer that comes during the lease causes a signal. SIGIO would end the process, and SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return not _is_on_network(os.fstat(descriptor).st_dev)
    except OSError:
        return False
    finally:
        os.close(descriptor)  # This ends the lease.
    return False
