"""Subclasses of Mininet's nodes, interfaces and links that are quick to start."""

import subprocess
import sys
from types import ModuleType
from typing import Any

from ...common.errors import HostError

# Mininet imports distutils, which Python has dropped, for its own switch class alone. Setuptools' copy takes 0.25 s.
_stub: Any = ModuleType("distutils.version")
_stub.StrictVersion = None
sys.modules["distutils.version"] = _stub
from mininet.link import Intf, Link  # noqa: E402
from mininet.net import Mininet  # noqa: E402
from mininet.node import Node, Switch  # noqa: E402

del sys.modules["distutils.version"]

__all__ = ["EngineLink", "LazyNode", "Mininet", "Switch", "Tap"]


class LazyNode(Node):  # type: ignore[misc]
    """A node whose namespaces are held by a sleeping process. Its shell starts only when a command needs one."""

    @classmethod
    def checkSetup(cls) -> None:
        """Check nothing, as the host was examined before the sandbox began."""

    def startShell(self, mnopts: str | None = None) -> None:
        self._sleeper = subprocess.Popen(
            ["mnexec", "-dnp", "sleep", "infinity"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        self.pid = self._sleeper.pid

    def await_namespace(self) -> None:
        """Wait until `mnexec` has made the node's namespace."""
        assert self._sleeper.stdout
        with self._sleeper.stdout as announcement:
            if not announcement.readline():
                raise HostError(f"mnexec could not make a namespace for {self.name}")

    def sendCmd(self, *command: Any, **options: Any) -> None:
        if not self.shell:
            self.inNamespace = False  # Otherwise Mininet would make another namespace.
            super().startShell(f"-da{self.pid}")
            self.inNamespace = True
        super().sendCmd(*command, **options)

    def cmd(self, *command: Any, **options: Any) -> Any:
        self.sendCmd(*command, **options)
        return self.waitOutput(options.get("verbose", False))


class Tap(Intf):  # type: ignore[misc]
    """An interface that is configured in a batch with the others. Mininet would run `ifconfig` for each setting."""

    def config(self, **_: Any) -> None:
        pass


class EngineLink(Link):  # type: ignore[misc]
    """A link that only tells Mininet's prompt what is joined to what. The link engine carries its frames."""

    def __init__(self, first: Tap, second: Tap) -> None:
        self.intf1 = first
        self.intf2 = second
        first.link = self
        second.link = self
