"""Mininet's nodes, made quick to start."""

import subprocess
import sys
from types import ModuleType
from typing import Any

from ...common.errors import HostError

# Mininet imports distutils, which Python has dropped, for its own switch class alone. Setuptools' copy takes 0.25 s.
_stand_in: Any = ModuleType("distutils.version")
_stand_in.StrictVersion = None
sys.modules["distutils.version"] = _stand_in
from mininet.link import Intf, Link  # noqa: E402
from mininet.net import Mininet  # noqa: E402
from mininet.node import Node, Switch  # noqa: E402

del sys.modules["distutils.version"]

__all__ = ["EngineLink", "LazyNode", "Mininet", "Switch", "Tap"]


class LazyNode(Node):  # type: ignore[misc]
    """A sleeping process holds its namespaces. Its shell and terminal wait until a command needs them."""

    @classmethod
    def checkSetup(cls) -> None:
        """The host was examined before the sandbox began."""

    def startShell(self, mnopts: str | None = None) -> None:
        self._holder = subprocess.Popen(
            ["mnexec", "-dnp", "sleep", "infinity"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        self.pid = self._holder.pid

    def await_namespace(self) -> None:
        assert self._holder.stdout
        with self._holder.stdout as announcement:
            if not announcement.readline():
                raise HostError(f"mnexec could not make a namespace for {self.name}")

    def sendCmd(self, *words: Any, **options: Any) -> None:
        if not self.shell:
            self.inNamespace = False  # or it would make another
            super().startShell(f"-da{self.pid}")
            self.inNamespace = True
        super().sendCmd(*words, **options)

    def cmd(self, *words: Any, **options: Any) -> Any:
        self.sendCmd(*words, **options)
        return self.waitOutput(options.get("verbose", False))


class Tap(Intf):  # type: ignore[misc]
    """Configured in batches; Mininet would run `ifconfig` for each setting."""

    def config(self, **_: Any) -> None:
        pass


class EngineLink(Link):  # type: ignore[misc]
    """Tells Mininet's prompt what is joined to what."""

    def __init__(self, first: Tap, second: Tap) -> None:
        self.intf1, self.intf2 = first, second
        first.link = second.link = self
