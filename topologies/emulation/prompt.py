"""The Mininet prompt, at a terminal or fed from a pipe."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from mininet.cli import CLI
from mininet.log import lg

from ...common.errors import unknown
from .mininet_nodes import Mininet

_SERVER_START_TIME = 0.3  # A server in the background gets this many seconds to begin listening.


class _Prompt(CLI):  # type: ignore[misc]
    identchars = CLI.identchars + "-"

    def __init__(self, mininet: Mininet, timeline: Callable[[], Iterable[object]], **options: Any) -> None:
        self.timeline = timeline
        super().__init__(mininet, **options)

    def onecmd(self, line: str) -> Any:
        """Run a command. If a node has the name of a command, such as `x` or `net`, arguments mean the node."""
        first, arguments, _ = self.parseline(line)
        return self.default(line) if arguments and first in self.mn else super().onecmd(line)

    def do_flows(self, line: str) -> None:
        """Show the rules, groups and meters of some switches, or of all.
        Usage: flows [switch ...]"""
        switches = {switch.name: switch for switch in self.mn.switches}
        for name in line.split() or switches:
            if name not in switches:
                lg.error(unknown("switch", name, switches) + "\n")
                return
            dumps = (switches[name].dpctl(f"dump-{table}") for table in ("flows", "groups", "meters"))
            rows = [row.strip() for dump in dumps for row in dump.splitlines() if row and "(xid=" not in row]
            lg.output("\n".join([f"*** {name}", *rows, ""]))

    def do_timeline(self, _: str) -> None:
        """Show the events and the controller's decisions so far."""
        lg.output("".join(f"{line}\n" for line in self.timeline()))

    def do_iperf(self, line: str) -> None:
        """Measure TCP throughput for 5 s, as the server received it.
        Usage: iperf client server"""
        # Mininet's own command waits for ever for a line that iperf stopped printing in version 2.1.
        names = line.split()
        if len(names) != 2 or not all(name in self.mn for name in names):
            lg.error("usage: iperf client server\n")
            return
        client, server = (self.mn[name] for name in names)
        with server.popen(["timeout", "30", "iperf", "--server", "--parallel", "1"]) as receiver:
            time.sleep(_SERVER_START_TIME)
            client.pexec(["iperf", "--time", "5", "--client", str(server.IP())])
            lg.output(receiver.stdout.read().decode())


class _PipedPrompt(_Prompt):
    @classmethod
    def initReadline(cls) -> None:
        """Keep piped commands out of the history."""

    def run(self) -> None:
        for line in sys.stdin:
            if self.onecmd(self.precmd(line).strip()):
                return
            if line.rstrip().endswith("&"):
                time.sleep(_SERVER_START_TIME)


def prompt(mininet: Mininet, timeline: Callable[[], Iterable[object]]) -> None:
    """Run the prompt until the user leaves it or the input ends."""
    for handler in lg.handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setStream(sys.stdout)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _Prompt(mininet, timeline)
    else:
        # Mininet passes its input on to the running command, which would swallow the lines that follow.
        empty_input, _write_end = os.pipe()
        _PipedPrompt(mininet, timeline, stdin=os.fdopen(empty_input))
