"""What the emulator needs of a machine, and how to supply what is missing."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from ...common.errors import HostError
from .sandbox import last_line, launcher, search_path

_PACKAGES = {
    "openvswitch-switch": ("ovs-vswitchd", "ovsdb-server", "ovsdb-tool"),
    "mininet": ("mnexec",),
    "net-tools": ("ifconfig",),
    "iproute2": ("ip", "ss"),
    "util-linux": ("unshare", "setpriv"),
    "mount": ("mount",),
}
_UBUNTU_SWITCH = "kernel.apparmor_restrict_unprivileged_userns=0"
_PRIVILEGES = "--cap-add NET_ADMIN,SYS_ADMIN,SYS_CHROOT,NET_RAW,SYS_NICE --device /dev/net/tun"


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str | None = None
    fix: str = ""
    essential: bool = True


def _failure_in_sandbox(*words: str) -> str | None:
    environment = os.environ | {"PATH": search_path()}
    done = subprocess.run([*launcher(), *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    return last_line(done.stderr.decode(errors="replace")) if done.returncode else None


def examine_host() -> Iterator[Finding]:
    lacking = []
    for package, programs in _PACKAGES.items():
        missing = [program for program in programs if not shutil.which(program, path=search_path())]
        lacking += missing
        problem = f"{', '.join(missing)} not found" if missing else None
        yield Finding(package, problem, f"sudo apt-get install {package}")
    tun = None if os.access("/dev/net/tun", os.R_OK | os.W_OK) else "this user cannot open it"
    yield Finding("/dev/net/tun", tun, f"sudo modprobe tun && sudo chmod 666 /dev/net/tun (container: {_PRIVILEGES})")
    if {"unshare", "setpriv"}.isdisjoint(lacking):
        allow = "run as root, or allow user namespaces; on Ubuntu: sudo sysctl " + _UBUNTU_SWITCH
        yield Finding("namespaces", refused := _failure_in_sandbox("true"), f"{allow} (container: {_PRIVILEGES})")
        if not refused:
            yield Finding(
                "real-time priority",
                _failure_in_sandbox("chrt", "--fifo", "10", "true") and "not allowed, so busy runs may fall behind",
                "run as root, or: sudo prlimit --rtprio=10 --pid $$",
                essential=False,
            )


def require_host() -> None:
    for finding in examine_host():
        if finding.problem and finding.essential:
            raise HostError(
                f"this host cannot run the emulator: {finding.subject}: {finding.problem}\n"
                f"Fix: {finding.fix}. See `opticnerve doctor`, or use the twin: `--backend simulate`."
            )
