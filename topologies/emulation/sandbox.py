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
Tell = Callable[[Any], None]


def search_path() -> str:
    """Open vSwitch and `ifconfig` live in sbin, which ordinary users' PATH lacks."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin", "/sbin"])


def launcher() -> list[str]:
    user = [] if is_privileged() else ["--map-root-user"]
    spaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *user, *spaces]


def finish(process: "subprocess.Popen[str]", name: object) -> str:
    output, errors = process.communicate()
    if process.returncode:
        raise HostError(f"{name} failed: {last_line(errors)}")
    return output


def command(*words: str | Path) -> str:
    pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return finish(subprocess.Popen(words, text=True, errors="replace", **pipes), words[0])


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2] or "it gave no reason"


def in_sandbox(job: Callable[[Path, Tell], T], on_news: Tell = lambda _: None) -> T:
    """`job` must pickle. It gets a private folder in memory, and a function that passes news to `on_news`."""
    ours, theirs = multiprocessing.Pipe()
    environment = os.environ | ONE_CORE | {"PATH": search_path()}
    start = f"from {__name__} import _serve; _serve({theirs.fileno()})"
    with ours, tempfile.TemporaryDirectory(prefix="opticnerve-") as scratch:
        with theirs:  # -P: a user's own controller.py or cloud.py in this folder must not shadow a library
            arguments = [*launcher(), sys.executable, "-P", "-c", start]
            process = subprocess.Popen(arguments, env=environment, pass_fds=[theirs.fileno()])
        try:
            ours.send((job, Path(scratch)))
            while True:
                kind, content = ours.recv()
                if kind == "result":
                    result: T = content
                    return result
                if kind == "error":
                    raise content
                on_news(content)
        except (EOFError, ConnectionError):
            raise HostError("the sandbox ended unexpectedly; `opticnerve doctor` may say why") from None
        finally:
            _stop(process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Returns once all that was inside has gone, which is when its process 1 has."""
    with suppress(OSError, IndexError):
        inner = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
        gone = os.pidfd_open(int(inner))
        process.kill()
        wait([gone])
        os.close(gone)
    process.kill()
    process.wait()


def _serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 ignores: the caller decides what Ctrl-C means
    caller = Connection(descriptor)
    try:
        job, scratch = caller.recv()
        command("mount", "-t", "tmpfs", "-o", "mode=700", "opticnerve", scratch)
        reply: tuple[str, object] = ("result", job(scratch, lambda news: caller.send(("news", news))))
    except Exception as error:
        known = isinstance(error, HostError | InputError)
        reply = ("error", error if known else HostError(f"the emulation failed: {error!r}"))
    sys.stdout.flush()
    caller.send(reply)
    os._exit(0)
