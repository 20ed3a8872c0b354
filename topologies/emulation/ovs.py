"""A Mininet switch that is a whole private Open vSwitch: its own daemons, in its own namespace.

One daemon for all switches would poll every port of the network at each hop. The userspace datapath is used, as
it needs no kernel module.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from .linux import FRAME_PRIORITY, prioritise_threads, tune_packet_sockets
from .mininet_nodes import LazyNode, Switch
from .sandbox import run_command, wait_for_success

BRIDGE = "br0"
_TLS_OPTIONS = ("--private-key", "--certificate", "--ca-cert")
_BFD = {"enable": "true", "min_tx": "20", "min_rx": "20"}  # In ms. Three missed in a row are a failure.


class PrivateSwitch(LazyNode, Switch):  # type: ignore[misc]
    """A switch with its own ovsdb-server and ovs-vswitchd, which keep their files in `folder`."""

    def __init__(self, name: str, folder: Path, bfd_ports: Collection[int], **params: Any) -> None:
        self.folder = folder
        self._bfd_ports = bfd_ports
        self.environment = os.environ | dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), str(folder))
        folder.mkdir()
        super().__init__(name, **params | {"inNamespace": True})

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        return super()._popen(cmd, **params | {"env": self.environment})

    def dpctl(self, action: str = "show", *arguments: str) -> Any:
        return self.cmd("ovs-ofctl", "-O", "OpenFlow13", action, BRIDGE, *arguments)

    def ovsdb_transaction(self, controller: str) -> str:
        """Return the switch's whole configuration as one transaction, which is applied before any daemon starts."""

        def insert(table: str, key: str, **row: object) -> dict[str, object]:
            return {"op": "insert", "table": table, "uuid-name": key, "row": row}

        def references(*keys: str) -> list[object]:
            return ["set", [["named-uuid", key] for key in keys]]

        def ovsdb_map(values: dict[str, str]) -> list[object]:
            return ["map", list(values.items())]

        ports = {number: intf.name for number, intf in self.intfs.items() if number}
        rows = [
            insert("Interface", "i", name=BRIDGE, type="internal"),
            insert("Port", "p", name=BRIDGE, interfaces=references("i")),
        ]
        for number, name in ports.items():
            bfd = ovsdb_map(_BFD if number in self._bfd_ports else {})
            rows.append(insert("Interface", f"i{number}", name=name, ofport_request=number, bfd=bfd))
            rows.append(insert("Port", f"p{number}", name=name, interfaces=references(f"i{number}")))
        rows.append(insert("Controller", "c", target=controller, inactivity_probe=0))
        bridge = insert(
            "Bridge",
            "b",
            name=BRIDGE,
            datapath_type="netdev",
            fail_mode="secure",  # By default it would become a learning switch when it has no controller.
            protocols=["set", [f"OpenFlow1{minor}" for minor in range(6)]],
            ports=references("p", *(f"p{number}" for number in ports)),
            controller=references("c"),
            other_config=ovsdb_map({"datapath-id": self.dpid, "disable-in-band": "true"}),
        )
        other_config = {
            "n-handler-threads": "1",
            "n-revalidator-threads": "1",
            "stats-update-interval": "3600000",
            "max-revalidator": "100",  # The counters of rules may be this many milliseconds old.
        }
        root = insert("Open_vSwitch", "o", bridges=references("b"), other_config=ovsdb_map(other_config))
        return json.dumps(["Open_vSwitch", *rows, bridge, root])

    def launch(self, *command: str) -> "subprocess.Popen[str]":
        """Start a command in the switch's namespace."""
        process: subprocess.Popen[str] = self.popen(list(command), stdin=subprocess.DEVNULL, errors="replace")
        return process

    def prioritise_daemon(self) -> None:
        """Tune ovs-vswitchd's sockets, and give every thread real-time priority.

        One of its threads forwards, and others send BFD and bring cached flows up to date.
        """
        pid = int((self.folder / "ovs-vswitchd.pid").read_text())
        prioritise_threads(pid, FRAME_PRIORITY)
        tune_packet_sockets(pid)


def start_switches(
    switches: Sequence[PrivateSwitch], controller: str, logs: Path, tls: Mapping[str, Sequence[str]], is_shell: bool
) -> None:
    """Configure and start the switches, and return when all are ready. `tls` holds each one's TLS files.

    Each step runs on all switches at once. A daemon detaches when it is ready, so nothing has to sleep.
    """
    empty = switches[0].folder.parent / "empty.db"
    run_command("ovsdb-tool", "create", empty)
    for switch in switches:
        shutil.copy(empty, switch.folder / "conf.db")
    daemon_flags = ("--detach", "--pidfile", "-vsyslog:off", "-vconsole:err", "-vfile:warn")

    def vswitchd(switch: PrivateSwitch) -> list[str]:
        # In each pass over its ports the daemon also tries its control socket, and any TLS files that its database
        # names. So it gets those files as options, and has that socket only where `ovs-appctl` can be typed.
        options = [f"{option}={file}" for option, file in zip(_TLS_OPTIONS, tls.get(switch.name, ()), strict=False)]
        if not is_shell:
            options.append("--unixctl=none")
        return ["ovs-vswitchd", "--disable-system", *daemon_flags, f"--log-file={logs / switch.name}.log", *options]

    for step in (
        lambda switch: ("ovsdb-tool", "transact", switch.ovsdb_transaction(controller)),
        lambda switch: ("ovsdb-server", "--remote=punix:db.sock", *daemon_flags),
        vswitchd,
    ):
        for process in [switch.launch(*step(switch)) for switch in switches]:
            wait_for_success(process, "Open vSwitch")
    for switch in switches:
        switch.prioritise_daemon()
