"""A Mininet switch that is a whole private Open vSwitch: its own daemons, in its own namespace.

One daemon for all switches would poll every port of the network at each hop. The userspace datapath needs no module.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from .linux import ask_real_time, enlarge_packet_sockets
from .mininet_nodes import LazyNode, Switch
from .sandbox import command, finish

BRIDGE = "br0"
_BFD = {"enable": "true", "min_tx": "20", "min_rx": "20"}  # ms; three missed in a row are a failure


class PrivateSwitch(LazyNode, Switch):  # type: ignore[misc]
    def __init__(self, name: str, folder: Path, bfd_ports: Collection[int], **params: Any) -> None:
        self.folder, self._bfd_ports = folder, bfd_ports
        self.environment = os.environ | dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), str(folder))
        folder.mkdir()
        super().__init__(name, **params | {"inNamespace": True})

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        return super()._popen(cmd, **params | {"env": self.environment})

    def dpctl(self, action: str = "show", *arguments: str) -> Any:
        return self.cmd("ovs-ofctl", "-O", "OpenFlow13", action, BRIDGE, *arguments)

    def _settings(self, controller: str, tls: Sequence[str]) -> str:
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
            bfd = pairs(_BFD if number in self._bfd_ports else {})
            rows.append(insert("Interface", f"i{number}", name=name, ofport_request=number, bfd=bfd))
            rows.append(insert("Port", f"p{number}", name=name, interfaces=refer(f"i{number}")))
        rows.append(insert("Controller", "c", target=controller, inactivity_probe=0))
        bridge = insert(
            "Bridge",
            "b",
            name=BRIDGE,
            datapath_type="netdev",
            fail_mode="secure",  # the default would turn into a learning switch when it has no controller
            protocols=["set", [f"OpenFlow1{minor}" for minor in range(6)]],
            ports=refer("p", *(f"p{number}" for number in ports)),
            controller=refer("c"),
            other_config=pairs({"datapath-id": self.dpid, "disable-in-band": "true"}),
        )
        quiet = {"n-handler-threads": "1", "n-revalidator-threads": "1", "stats-update-interval": "3600000"}
        quiet["max-revalidator"] = "100"  # ms; the counters of its rules are no fresher than this
        if tls:
            rows.append(insert("SSL", "s", **dict(zip(("private_key", "certificate", "ca_cert"), tls, strict=True))))
        root = insert("Open_vSwitch", "o", bridges=refer("b"), other_config=pairs(quiet), ssl=refer(*["s"] * bool(tls)))
        return json.dumps(["Open_vSwitch", *rows, bridge, root])

    def launch(self, *words: str) -> "subprocess.Popen[str]":
        process: subprocess.Popen[str] = self.popen(list(words), stdin=subprocess.DEVNULL, errors="replace")
        return process

    def favour_daemon(self) -> None:
        """One of its threads forwards, and others send BFD and bring cached flows up to date."""
        pid = int((self.folder / "ovs-vswitchd.pid").read_text())
        for task in Path(f"/proc/{pid}/task").iterdir():
            ask_real_time(int(task.name))
        enlarge_packet_sockets(pid)


def start_switches(
    switches: Sequence[PrivateSwitch], controller: str, logs: Path, tls: Mapping[str, Sequence[str]]
) -> None:
    """Each step runs on all switches at once. A daemon detaches when it is ready, so nothing sleeps."""
    empty = switches[0].folder.parent / "empty.db"
    command("ovsdb-tool", "create", empty)
    for switch in switches:
        shutil.copy(empty, switch.folder / "conf.db")
    daemon = ("--detach", "--pidfile", "-vsyslog:off", "-vconsole:err", "-vfile:warn")
    for step in (
        lambda switch: ("ovsdb-tool", "transact", switch._settings(controller, tls.get(switch.name, ()))),
        lambda switch: ("ovsdb-server", "--remote=punix:db.sock", *daemon),
        lambda switch: ("ovs-vswitchd", "--disable-system", *daemon, f"--log-file={logs / switch.name}.log"),
    ):
        for process in [switch.launch(*step(switch)) for switch in switches]:
            finish(process, "Open vSwitch")
    for switch in switches:
        switch.favour_daemon()
