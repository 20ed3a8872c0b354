"""The few Linux calls that the emulator needs and Python does not wrap."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_TUNSETIFF = 0x400454CA
_TUNSETPERSIST = 0x400454CB
_TUNSETSNDBUF = 0x400454D4
_IFF_TAP = 0x0002
_IFF_NO_PI = 0x1000
_RTM_SETLINK = 19
_NLM_F_REQUEST = 1
_IFLA_OPERSTATE = 16
_IFLA_LINKMODE = 17
_IF_OPER_DORMANT = 5
_IF_OPER_UP = 6
_SO_RCVBUFFORCE = 33
_SOL_PACKET = 263
_PACKET_IGNORE_OUTGOING = 23
_SYS_PIDFD_GETFD = 438
_SYS_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_CAP_NET_ADMIN = 12
_CAP_SYS_ADMIN = 21

# These real-time priorities are for what carries frames, and for the controller, which must not hold that up.
FRAME_PRIORITY = 10
CONTROL_PRIORITY = 5
_SHORT_TIME_SLICE_NS = 300_000
_NICENESS = -10


def _set_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@contextmanager
def network_namespace(pid: int) -> Iterator[None]:
    """Enter a process's network namespace. Sockets, devices and threads that are made there stay there."""
    with Path("/proc/thread-self/ns/net").open("rb") as original, Path(f"/proc/{pid}/ns/net").open("rb") as target:
        _set_namespace(target.fileno())
        try:
            yield
        finally:
            _set_namespace(original.fileno())


def open_tap(name: str) -> int:
    """Make a TAP device in the current namespace, and return its non-blocking file descriptor."""
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP | _IFF_NO_PI))
    # With any limit on its buffer, the device makes packets from the slab cache, and not from pages that it must clear.
    fcntl.ioctl(descriptor, _TUNSETSNDBUF, struct.pack("i", 2**30))
    # Persistent devices are removed with their namespace, all at once. Closing would take 27 ms for each in turn.
    fcntl.ioctl(descriptor, _TUNSETPERSIST, 1)
    return descriptor


class Carrier:
    """Controls whether an interface in the current namespace appears to have a carrier.

    Linux announces a TAP device's own carrier up to a second late, so this sets its operational state instead.
    """

    def __init__(self, interface: str) -> None:
        self._index = socket.if_nametoindex(interface)
        self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)

    def set(self, present: bool) -> None:
        state = struct.pack("HHB3x", 5, _IFLA_OPERSTATE, _IF_OPER_UP if present else _IF_OPER_DORMANT)
        link_mode = struct.pack("HHB3x", 5, _IFLA_LINKMODE, not present)  # Otherwise the kernel may bring it up again.
        body = struct.pack("4xi8x", self._index) + state + link_mode
        self._netlink.send(struct.pack("IHH8x", 16 + len(body), _RTM_SETLINK, _NLM_F_REQUEST) + body)


def tune_packet_sockets(pid: int) -> None:
    """Enlarge the receive buffers of another process's packet sockets, as far as this user may.

    Open vSwitch has no setting for this, and 90 frames fill the default buffer. The sockets are also spared a copy of
    each frame that the process sends, which it would only discard.
    """
    process = os.pidfd_open(pid)
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        if not entry.is_socket():
            continue
        duplicate = ctypes.CDLL(None).syscall(_SYS_PIDFD_GETFD, process, int(entry.name), 0)
        if duplicate < 0:
            continue
        with socket.socket(fileno=duplicate) as shared:
            if shared.family == socket.AF_PACKET:
                shared.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
                for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
                    with suppress(PermissionError):
                        shared.setsockopt(socket.SOL_SOCKET, option, 2**22)
    os.close(process)


def is_privileged() -> bool:
    """Return whether this process can make namespaces and interfaces. Root in a container may not be able to."""
    status = Path("/proc/self/status").read_text(errors="replace")
    effective = int(status.partition("CapEff:")[2].split()[0], 16)
    return all(effective >> capability & 1 for capability in (_CAP_NET_ADMIN, _CAP_SYS_ADMIN))


def request_real_time(pid: int = 0, priority: int = FRAME_PRIORITY) -> bool:
    """Ask for real-time priority for one thread, and return whether it was granted.

    Threads and processes that it starts later do not inherit the priority.
    """
    try:
        os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except PermissionError:
        # The next best is a short time slice, which anyone may ask for. Since Linux 6.12 it runs sooner on waking.
        if call := _SYS_SCHED_SETATTR.get(os.uname().machine):
            attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, _SHORT_TIME_SLICE_NS, 0, 0)
            ctypes.CDLL(None).syscall(call, pid, attributes, 0)
        return False
    return True


def prioritise_threads(pid: int, priority: int) -> None:
    """Ask for a real-time priority for every thread that a process has now."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            request_real_time(int(task.name), priority)


def raise_priority() -> None:
    """Put this session leader ahead of the machine's other programs, if that is allowed.

    Where Linux shares the CPUs by session, the niceness of both the process and the session counts.
    """
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
