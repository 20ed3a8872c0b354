"""Checks that a machine has what the emulator needs, and says how to supply what is missing."""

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
    "iproute2": ("ip", "ss", "tc"),
    "util-linux": ("unshare", "setpriv"),
    "mount": ("mount",),
}
_UBUNTU_SYSCTL = "kernel.apparmor_restrict_unprivileged_userns=0"
# deploy/run-scenario grants the same capabilities, and says what each is for. Docker takes one for each --cap-add.
_CAPABILITIES = ("SYS_ADMIN", "SYS_CHROOT", "NET_ADMIN", "NET_RAW", "SYS_NICE", "SYS_PTRACE", "DAC_OVERRIDE")
_CONTAINER_FLAGS = " ".join(f"--cap-add {capability}" for capability in _CAPABILITIES) + " --device /dev/net/tun"


@dataclass(frozen=True)
class Finding:
    """The state of one requirement. `problem` is None if the requirement is met."""

    subject: str
    problem: str | None = None
    fix: str = ""
    essential: bool = True


def _failure_in_sandbox(*command: str) -> str | None:
    """Run a command in a new sandbox, and return its error if it fails."""
    environment = os.environ | {"PATH": search_path()}
    result = subprocess.run([*launcher(), *command], env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    return last_line(result.stderr.decode(errors="replace")) if result.returncode else None


def examine_host() -> Iterator[Finding]:
    """Yield a finding for each of the emulator's requirements that can be checked."""
    all_missing = []
    for package, programs in _PACKAGES.items():
        missing = [program for program in programs if not shutil.which(program, path=search_path())]
        all_missing += missing
        problem = f"{', '.join(missing)} not found" if missing else None
        yield Finding(package, problem, f"sudo apt-get install {package}")

    in_container = f"(container: {_CONTAINER_FLAGS})"
    problem = None if os.access("/dev/net/tun", os.R_OK | os.W_OK) else "this user cannot open it"
    yield Finding("/dev/net/tun", problem, f"sudo modprobe tun && sudo chmod 666 /dev/net/tun {in_container}")
    if "unshare" in all_missing or "setpriv" in all_missing:
        return

    problem = _failure_in_sandbox("true")
    fix = f"run as root, or allow user namespaces; on Ubuntu: sudo sysctl {_UBUNTU_SYSCTL} {in_container}"
    yield Finding("namespaces", problem, fix)
    if problem:
        return

    if _failure_in_sandbox("chrt", "--fifo", "10", "true"):
        problem = "not allowed, so busy runs may fall behind"
    yield Finding("real-time priority", problem, "run as root, or: sudo prlimit --rtprio=10 --pid $$", essential=False)


def require_host() -> None:
    """Raise `HostError` for the first essential requirement that is not met."""
    for finding in examine_host():
        if finding.problem and finding.essential:
            raise HostError(
                f"this host cannot run the emulator: {finding.subject}: {finding.problem}\n"
                f"Fix: {finding.fix}. See `opticnerve doctor`, or use the twin: `--backend simulate`."
            )
