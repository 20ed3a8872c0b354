"""The OS-Ken application: passes what the switches say to the loop."""

import os
import socket
from collections.abc import Mapping
from typing import Any

from os_ken.base import app_manager  # before os_ken.controller, or their imports run in a circle
from os_ken.controller import ofp_event, ofp_handler
from os_ken.controller.handler import CONFIG_DISPATCHER, DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3 as protocol

from ...security.identity import Identity
from ...topologies.network import Port
from .event_loop import Connected, Disconnected, Loop, PortChanged
from .listener import Listener
from .switch import Switch

_REPLIES = [
    ofp_event.EventOFPBarrierReply,
    ofp_event.EventOFPFlowStatsReply,
    ofp_event.EventOFPAggregateStatsReply,
    ofp_event.EventOFPPortStatsReply,
    ofp_event.EventOFPGroupDescStatsReply,
    ofp_event.EventOFPMeterConfigStatsReply,
]


def _alive(port: Any) -> bool:
    """As fast-failover groups see it: carrier and BFD both count."""
    return bool(port.state & protocol.OFPPS_LIVE)


class SliceController(app_manager.OSKenApp):  # type: ignore[misc]
    OFP_VERSIONS = (protocol.OFP_VERSION,)

    def __init__(self, *_: object, loop: Loop, switches: Mapping[str, int]) -> None:
        super().__init__()
        self._inbox, self._names = loop.inbox, {number: name for name, number in switches.items()}
        self._switches: dict[Any, Switch] = {}

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def connected(self, event: Any) -> None:
        datapath, name = event.datapath, event.datapath.address[0]  # from its certificate
        if self._names.get(datapath.id) != name:
            self.logger.error("%s is refused: the scenario gives it no datapath id %016x", name, datapath.id)
            datapath.close()
            return
        self._switches[datapath] = switch = Switch(datapath)
        self._inbox.put(Connected(name, switch, {number: _alive(port) for number, port in datapath.ports.items()}))
        self.logger.info("%s connected", name)

    @set_ev_cls(ofp_event.EventOFPStateChange, DEAD_DISPATCHER)  # type: ignore[untyped-decorator]
    def left(self, event: Any) -> None:
        if switch := self._switches.pop(event.datapath, None):
            self._inbox.put(Disconnected(event.datapath.address[0], switch))
            switch.leave()
            self.logger.warning("%s has gone", event.datapath.address[0])

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def port_changed(self, event: Any) -> None:
        if event.msg.datapath in self._switches:
            port = Port(self._names[event.msg.datapath.id], event.msg.desc.port_no)
            self._inbox.put(PortChanged(port, _alive(event.msg.desc)))

    @set_ev_cls(_REPLIES, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def answered(self, event: Any) -> None:
        if switch := self._switches.get(event.msg.datapath):
            switch.hear(event.msg)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, [CONFIG_DISPATCHER, MAIN_DISPATCHER])  # type: ignore[untyped-decorator]
    def give_up(self, event: Any) -> None:
        """A network with a rule missing is not the one that was asked for."""
        error = event.msg.type, event.msg.code
        if error == (protocol.OFPET_BAD_REQUEST, protocol.OFPBRC_BAD_MULTIPART):
            self.answered(event)  # meters are optional, and a switch that cannot list them has none
            return
        self.logger.error("a switch refused a rule: OpenFlow error %d, code %d", *error)
        os._exit(1)


def start_apps(name: str, **arguments: object) -> list[Any]:
    """Those of a module, with any that they need. Returns their threads."""
    manager = app_manager.AppManager.get_instance()
    manager.load_apps([name, "os_ken.controller.ofp_handler"])
    threads: list[Any] = manager.instantiate_apps(**manager.create_contexts(), **arguments)
    return threads


def start(loop: Loop, switches: Mapping[str, int], listening: socket.socket, identity: Identity) -> None:
    listener = Listener(listening, identity, switches)
    ofp_handler.OpenFlowController = lambda: listener.serve  # in place of its own, which would listen in plain TCP
    start_apps(__name__, loop=loop, switches=switches)
