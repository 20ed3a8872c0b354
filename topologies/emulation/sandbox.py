"""Runs a function as process 1 of private network, mount and process namespaces.

However the caller ends, even by SIGKILL, the kernel then ends every process inside, and their interfaces go with them.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from ...common.cores import ONE_CORE
from ...common.errors import HostError, InputError
from .linux import is_privileged

T = TypeVar("T")
Notify = Callable[[Any], None]  # This passes a progress report out of the sandbox.


def search_path() -> str:
    """Return PATH with the sbin folders added, since Open vSwitch and `ifconfig` live there."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin", "/sbin"])


def launcher() -> list[str]:
    """Return the command that runs its arguments in a new sandbox."""
    user = [] if is_privileged() else ["--map-root-user"]
    namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *user, *namespaces]


def wait_for_success(process: "subprocess.Popen[str]", name: object) -> str:
    """Wait for a process and return its output, or raise `HostError` if it fails."""
    output, errors = process.communicate()
    if process.returncode:
        raise HostError(f"{name} failed: {last_line(errors)}")
    return output


def run_command(*command: str | Path) -> str:
    """Run a command and return its output, or raise `HostError` if it fails."""
    pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return wait_for_success(subprocess.Popen(command, text=True, errors="replace", **pipes), command[0])


def last_line(text: str) -> str:
    """Return the last line of a program's error output, which usually gives the cause."""
    return text.strip().rpartition("\n")[2] or "it gave no reason"


def in_sandbox(job: Callable[[Path, Notify], T], on_progress: Notify = lambda _: None) -> T:
    """Run `job` in a new sandbox, and return its result.

    `job` must be picklable. It is given a private folder in memory, and a function that reports to `on_progress`.
    """
    pipe, child_end = multiprocessing.Pipe()
    environment = os.environ | ONE_CORE | {"PATH": search_path()}
    program = f"from {__name__} import _serve; _serve({child_end.fileno()})"
    with pipe, tempfile.TemporaryDirectory(prefix="opticnerve-") as scratch:
        with child_end:
            # With -P, a user's own controller.py or cloud.py in this folder cannot shadow a library.
            arguments = [*launcher(), sys.executable, "-P", "-c", program]
            process = subprocess.Popen(arguments, env=environment, pass_fds=[child_end.fileno()])
        try:
            pipe.send((job, Path(scratch)))
            while True:
                kind, content = pipe.recv()
                if kind == "result":
                    result: T = content
                    return result
                if kind == "error":
                    raise content
                on_progress(content)
        except (EOFError, ConnectionError):
            raise HostError("the sandbox ended unexpectedly; `opticnerve doctor` may say why") from None
        finally:
            _stop(process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Kill the sandbox, and wait for its process 1, which ends only after every other process inside has."""
    with suppress(OSError, IndexError):
        init_pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
        init = os.pidfd_open(int(init_pid))
        process.kill()
        wait([init])
        os.close(init)
    process.kill()
    process.wait()


def _serve(descriptor: int) -> None:
    """Run the caller's job inside the sandbox, and send back its result or its error."""
    os.set_inheritable(descriptor, False)
    # Process 1 ignores signals that have their default action, so the caller decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    caller = Connection(descriptor)
    try:
        job, scratch = caller.recv()
        run_command("mount", "-t", "tmpfs", "-o", "mode=700", "opticnerve", scratch)
        reply: tuple[str, object] = ("result", job(scratch, lambda progress: caller.send(("progress", progress))))
    except Exception as error:
        if isinstance(error, HostError | InputError):
            reply = ("error", error)
        else:
            reply = ("error", HostError(f"the emulation failed: {error!r}"))
    sys.stdout.flush()
    caller.send(reply)
    os._exit(0)
