"""A Mininet switch that is a whole private Open vSwitch: its own daemons, in its own namespace.

One daemon for all switches would poll every port of the network at each hop. The userspace datapath needs no module.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mininet.node import Switch

from .sandbox import HostError, command, last_line

BRIDGE = "br0"


class PrivateSwitch(Switch):  # type: ignore[misc]
    def __init__(self, name: str, folder: Path, **params: Any) -> None:
        self.folder = folder
        self.environment = os.environ | dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), str(folder))
        folder.mkdir()
        super().__init__(name, **params | {"inNamespace": True})

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        return super()._popen(cmd, **params | {"env": self.environment})

    def dpctl(self, action: str = "show", *arguments: str) -> Any:
        return self.cmd("ovs-ofctl", "-O", "OpenFlow13", action, BRIDGE, *arguments)

    def _settings(self, controller: str) -> str:
        """As one OVSDB transaction, written to the file before any daemon starts."""

        def insert(table: str, key: str, **row: object) -> dict[str, object]:
            return {"op": "insert", "table": table, "uuid-name": key, "row": row}

        def refer(*keys: str) -> list[object]:
            return ["set", [["named-uuid", key] for key in keys]]

        def pairs(values: dict[str, str]) -> list[object]:
            return ["map", list(values.items())]

        ports = {number: intf.name for number, intf in self.intfs.items() if number}
        rows = [
            insert("Interface", "i", name=BRIDGE, type="internal"),
            insert("Port", "p", name=BRIDGE, interfaces=refer("i")),
        ]
        for number, name in ports.items():
            rows.append(insert("Interface", f"i{number}", name=name, ofport_request=number))
            rows.append(insert("Port", f"p{number}", name=name, interfaces=refer(f"i{number}")))
        rows.append(insert("Controller", "c", target=controller, max_backoff=1000, inactivity_probe=0))
        bridge = insert(
            "Bridge",
            "b",
            name=BRIDGE,
            datapath_type="netdev",
            fail_mode="secure",  # the default would turn into a learning switch when it has no controller
            protocols="OpenFlow13",
            ports=refer("p", *(f"p{number}" for number in ports)),
            controller=refer("c"),
            other_config=pairs({"datapath-id": self.dpid, "disable-in-band": "true"}),
        )
        quiet = {"n-handler-threads": "1", "n-revalidator-threads": "1", "stats-update-interval": "3600000"}
        root = insert("Open_vSwitch", "o", bridges=refer("b"), other_config=pairs(quiet))
        return json.dumps(["Open_vSwitch", *rows, bridge, root])

    def launch(self, *words: str) -> "subprocess.Popen[bytes]":
        process: subprocess.Popen[bytes] = self.popen(list(words), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        return process

    @property
    def daemon_pid(self) -> int:
        return int((self.folder / "ovs-vswitchd.pid").read_text())


def start_switches(switches: Sequence[PrivateSwitch], controller: str, logs: Path) -> None:
    """Each step runs on all switches at once. A daemon detaches when it is ready, so nothing sleeps."""
    empty = switches[0].folder.parent / "empty.db"
    command("ovsdb-tool", "create", empty)
    for switch in switches:
        shutil.copy(empty, switch.folder / "conf.db")
    daemon = ("--detach", "--pidfile", "-vsyslog:off", "-vconsole:err", "-vfile:warn")
    for step in (
        lambda switch: ("ovsdb-tool", "transact", switch._settings(controller)),
        lambda switch: ("ovsdb-server", "--remote=punix:db.sock", *daemon),
        lambda switch: ("ovs-vswitchd", "--disable-system", *daemon, f"--log-file={logs / switch.name}.log"),
    ):
        for process in [switch.launch(*step(switch)) for switch in switches]:
            output = process.communicate()[0].decode(errors="replace")
            if process.returncode:
                raise HostError(f"Open vSwitch did not start: {last_line(output)}")
