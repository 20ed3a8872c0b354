"""A forked process inside the sandbox, with a log file and a pipe to its parent."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ...common.errors import HostError, InputError
from .linux import network_namespace, raise_priority
from .sandbox import last_line

REPLY_TIMEOUT = 60  # Only a host that is broken, or hopelessly busy, takes this many seconds over any one step.


class ChildProcess:
    """Runs `main` in a forked process, and passes it the child's end of `pipe`.

    Forking after the imports lets a hundred nodes share their memory. The parent must not have used gRPC.
    """

    def __init__(
        self, name: str, main: Callable[[Connection], None], logs: Path, namespace_pid: int | None = None
    ) -> None:
        """Start the process, in the network namespace of the process `namespace_pid` if that is given."""
        self.name = name
        self._log = logs / f"{name}.log"
        self.pipe, child_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=self._run, args=(main, child_end))
        with child_end, network_namespace(namespace_pid) if namespace_pid else nullcontext():
            self.process.start()

    def _run(self, main: Callable[[Connection], None], parent: Connection) -> None:
        os.setsid()  # Ctrl-C at the Mininet prompt is not meant for this process.
        raise_priority()
        with self._log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", force=True)
        try:
            main(parent)
        except (HostError, InputError) as error:
            parent.send(error)
        except Exception:
            logging.exception("the process failed")
        os._exit(1)  # This does not wait for its threads.

    def kill(self) -> list[Any]:
        """Kill the process and all that it has started, and return its complete messages that were still unread."""
        with suppress(ProcessLookupError):  # It may not have a process group of its own yet.
            os.killpg(self.process.pid or 0, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        unread = []
        with self.pipe, suppress(EOFError, OSError):
            while self.pipe.poll():
                unread.append(self.pipe.recv())
        return unread

    def _exit_error(self) -> HostError:
        self.process.join(1)
        return HostError(f"{self.name} stopped: {last_line(self._log.read_text(errors='replace'))}")

    def send(self, message: object) -> None:
        """Send a message, or raise `HostError` if the process has ended."""
        try:
            self.pipe.send(message)
        except ConnectionError:
            raise self._exit_error() from None

    def receive(self) -> Any:
        """Return the next message. Raise the error that the process sent instead, or `HostError` if it ended."""
        if not wait([self.pipe], REPLY_TIMEOUT):
            raise HostError(f"{self.name} did not answer within {REPLY_TIMEOUT} s")
        try:
            message = self.pipe.recv()
        except (EOFError, ConnectionError):
            raise self._exit_error() from None
        if isinstance(message, Exception):
            raise message
        return message
