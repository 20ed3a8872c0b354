"""A forked process inside the sandbox, with a log and a line to its parent."""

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
from .linux import ask_precedence, network_of
from .sandbox import last_line

PATIENCE = 60  # seconds; only a host that is broken, or hopelessly busy, takes this long over any one step


class ChildProcess:
    """Forking after the imports lets a hundred nodes share their memory. The parent must not have used gRPC."""

    def __init__(self, name: str, job: Callable[[Connection], None], logs: Path, beside: int | None = None) -> None:
        """`beside` is a process whose network namespace it joins."""
        self.name, self._log = name, logs / f"{name}.log"
        self.line, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=self._run, args=(job, theirs))
        with theirs, network_of(beside) if beside else nullcontext():
            self.process.start()

    def _run(self, job: Callable[[Connection], None], parent: Connection) -> None:
        os.setsid()  # Ctrl-C at the Mininet prompt is not meant for us
        ask_precedence()
        with self._log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", force=True)
        try:
            job(parent)
        except (HostError, InputError) as error:
            parent.send(error)
        except Exception:
            logging.exception("it failed")
        os._exit(1)  # without waiting for its threads

    def kill(self) -> list[Any]:
        """With all that it has started. Returns the whole messages that it left unread."""
        with suppress(ProcessLookupError):  # it may not have a group of its own yet
            os.killpg(self.process.pid or 0, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        unread = []
        with self.line, suppress(EOFError, OSError):
            while self.line.poll():
                unread.append(self.line.recv())
        return unread

    def _died(self) -> HostError:
        self.process.join(1)
        return HostError(f"{self.name} stopped: {last_line(self._log.read_text(errors='replace'))}")

    def send(self, message: object) -> None:
        try:
            self.line.send(message)
        except ConnectionError:
            raise self._died() from None

    def receive(self) -> Any:
        if not wait([self.line], PATIENCE):
            raise HostError(f"{self.name} did not answer within {PATIENCE} s")
        try:
            message = self.line.recv()
        except (EOFError, ConnectionError):
            raise self._died() from None
        if isinstance(message, Exception):
            raise message
        return message
