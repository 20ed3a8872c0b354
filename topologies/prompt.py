"""The Mininet prompt, at a terminal or fed from a pipe."""

import logging
import os
import signal
import sys
import time
from typing import Any

from mininet.cli import CLI
from mininet.log import lg
from mininet.net import Mininet


class _Prompt(CLI):  # type: ignore[misc]
    identchars = CLI.identchars + "-"

    def onecmd(self, line: str) -> Any:
        """A node may share its name with a command, such as `x` or `net`. With arguments, the node is meant."""
        first, arguments, _ = self.parseline(line)
        return self.default(line) if arguments and first in self.mn else super().onecmd(line)


class _PipedPrompt(_Prompt):
    @classmethod
    def initReadline(cls) -> None:
        """Piped commands stay out of the history."""

    def run(self) -> None:
        for line in sys.stdin:
            if self.onecmd(self.precmd(line).strip()):
                return
            if line.rstrip().endswith("&"):
                time.sleep(0.3)  # as long as a person would take, so that a server is listening for the next line


def prompt(mininet: Mininet) -> None:
    for handler in lg.handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setStream(sys.stdout)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _Prompt(mininet)
    else:
        # Mininet passes its input on to the running command, which would swallow the lines that follow.
        silent, _held_open = os.pipe()
        _PipedPrompt(mininet, stdin=os.fdopen(silent))
