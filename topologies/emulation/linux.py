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
_TUNSETIFF, _TUNSETPERSIST = 0x400454CA, 0x400454CB
_IFF_TAP_NO_PI = 0x0002 | 0x1000
_RTM_SETLINK, _NLM_F_REQUEST = 19, 1
_IFLA_OPERSTATE, _IFLA_LINKMODE, _IF_OPER_DORMANT, _IF_OPER_UP = 16, 17, 5, 6
_PIDFD_GETFD, _SO_RCVBUFFORCE = 438, 33
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SHORT_SLICE_NS = 300_000
_NICENESS = -10
_CAP_NET_ADMIN, _CAP_SYS_ADMIN = 12, 21


def _set_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@contextmanager
def network_of(pid: int) -> Iterator[None]:
    """Sockets, devices and threads made inside belong to that process's network namespace, and stay there."""
    with Path("/proc/thread-self/ns/net").open("rb") as home, Path(f"/proc/{pid}/ns/net").open("rb") as away:
        _set_namespace(away.fileno())
        try:
            yield
        finally:
            _set_namespace(home.fileno())


def open_tap(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP_NO_PI))
    # It then goes with its namespace, all at once. Closing would remove each in turn, at 27 ms apiece.
    fcntl.ioctl(descriptor, _TUNSETPERSIST, 1)
    return descriptor


class Carrier:
    """Of an interface in the current namespace.

    Linux announces a TAP device's own carrier up to a second late, so this sets its operational state instead.
    """

    def __init__(self, interface: str) -> None:
        self._index = socket.if_nametoindex(interface)
        self._line = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)

    def set(self, present: bool) -> None:
        state = struct.pack("HHB3x", 5, _IFLA_OPERSTATE, _IF_OPER_UP if present else _IF_OPER_DORMANT)
        keep = struct.pack("HHB3x", 5, _IFLA_LINKMODE, not present)  # or the kernel may set it up again
        body = struct.pack("4xi8x", self._index) + state + keep
        self._line.send(struct.pack("IHH8x", 16 + len(body), _RTM_SETLINK, _NLM_F_REQUEST) + body)


def enlarge_packet_sockets(pid: int) -> None:
    """Another process's, as far as this user may. Open vSwitch has no setting for it, and 90 frames fill one."""
    process = os.pidfd_open(pid)
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        if entry.is_socket() and (copy := ctypes.CDLL(None).syscall(_PIDFD_GETFD, process, int(entry.name), 0)) >= 0:
            with socket.socket(fileno=copy) as shared:
                for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE) if shared.family == socket.AF_PACKET else ():
                    with suppress(PermissionError):
                        shared.setsockopt(socket.SOL_SOCKET, option, 2**22)
    os.close(process)


def is_privileged() -> bool:
    """Root in a container may not be, so this asks for the capabilities and not for the user."""
    status = Path("/proc/self/status").read_text(errors="replace")
    effective = int(status.partition("CapEff:")[2].split()[0], 16)
    return all(effective >> capability & 1 for capability in (_CAP_NET_ADMIN, _CAP_SYS_ADMIN))


def ask_real_time(pid: int = 0) -> bool:
    """For that one thread. Threads and processes that it starts later do not inherit it."""
    try:
        os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(10))
    except PermissionError:
        # Next best: anyone may ask for a short time slice, and since Linux 6.12 that is served sooner on waking.
        if call := _SCHED_SETATTR.get(os.uname().machine):
            attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, _SHORT_SLICE_NS, 0, 0)
            ctypes.CDLL(None).syscall(call, pid, attributes, 0)
        return False
    return True


def ask_precedence() -> None:
    """Over the machine's other programs, for a session leader. Where Linux shares CPUs by session, both count."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
