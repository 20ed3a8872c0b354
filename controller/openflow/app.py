"""The OS-Ken application: passes the switches' messages to the control loop."""

import os
import socket
from collections.abc import Mapping
from typing import Any

from os_ken.base import app_manager  # This comes before os_ken.controller, to avoid a circular import.
from os_ken.controller import ofp_event, ofp_handler
from os_ken.controller.handler import CONFIG_DISPATCHER, DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3 as ofproto

from ...security.identity import Identity
from ...topologies.network import Port
from .event_loop import ControlLoop, PortStatus, SwitchConnected, SwitchDisconnected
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


def _is_live(port: Any) -> bool:
    """Return a port's liveness as fast-failover groups see it, which takes in both carrier and BFD."""
    return bool(port.state & ofproto.OFPPS_LIVE)


def _name_of(datapath: Any) -> str:
    """Return the name in a switch's certificate, which the listener gives OS-Ken in place of its address."""
    return str(datapath.address[0])


class SliceController(app_manager.OSKenApp):  # type: ignore[misc]
    """Turns OS-Ken's events into the control loop's. `switches` has the datapath id of each switch."""

    OFP_VERSIONS = (ofproto.OFP_VERSION,)

    def __init__(self, *_: object, loop: ControlLoop, switches: Mapping[str, int]) -> None:
        super().__init__()
        self._inbox = loop.inbox
        self._name_by_dpid = {dpid: name for name, dpid in switches.items()}
        self._switches: dict[Any, Switch] = {}

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def on_connect(self, event: Any) -> None:
        datapath = event.datapath
        name = _name_of(datapath)
        if self._name_by_dpid.get(datapath.id) != name:
            self.logger.error("%s is refused: the scenario does not give it the datapath id %016x", name, datapath.id)
            datapath.close()
            return
        switch = Switch(datapath)
        self._switches[datapath] = switch
        is_port_live = {number: _is_live(port) for number, port in datapath.ports.items()}
        self._inbox.put(SwitchConnected(name, switch, is_port_live))
        self.logger.info("%s connected", name)

    @set_ev_cls(ofp_event.EventOFPStateChange, DEAD_DISPATCHER)  # type: ignore[untyped-decorator]
    def on_disconnect(self, event: Any) -> None:
        if switch := self._switches.pop(event.datapath, None):
            name = _name_of(event.datapath)
            self._inbox.put(SwitchDisconnected(name, switch))
            switch.connection_closed()
            self.logger.warning("%s disconnected", name)

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def on_port_status(self, event: Any) -> None:
        if event.msg.datapath in self._switches:
            port = Port(self._name_by_dpid[event.msg.datapath.id], event.msg.desc.port_no)
            self._inbox.put(PortStatus(port, _is_live(event.msg.desc)))

    @set_ev_cls(_REPLIES, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def on_reply(self, event: Any) -> None:
        if switch := self._switches.get(event.msg.datapath):
            switch.handle_reply(event.msg)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, [CONFIG_DISPATCHER, MAIN_DISPATCHER])  # type: ignore[untyped-decorator]
    def on_error(self, event: Any) -> None:
        """End the process if a switch refuses a rule, as the network would not be the one that was asked for."""
        error = event.msg.type, event.msg.code
        if error == (ofproto.OFPET_BAD_REQUEST, ofproto.OFPBRC_BAD_MULTIPART):
            self.on_reply(event)  # Meters are optional, and a switch that cannot list them has none.
            return
        self.logger.error("a switch refused a rule: OpenFlow error %d, code %d", *error)
        os._exit(1)


def start_apps(module: str, **arguments: object) -> list[Any]:
    """Start a module's OS-Ken applications, with any that they need, and return their threads."""
    manager = app_manager.AppManager.get_instance()
    manager.load_apps([module, "os_ken.controller.ofp_handler"])
    threads: list[Any] = manager.instantiate_apps(**manager.create_contexts(), **arguments)
    return threads


def start(loop: ControlLoop, switches: Mapping[str, int], server_socket: socket.socket, identity: Identity) -> None:
    """Accept the switches over TLS in background threads, and pass their events to the loop."""
    listener = Listener(server_socket, identity, switches)
    ofp_handler.OpenFlowController = lambda: listener.serve  # OS-Ken's own would listen in plain TCP.
    start_apps(__name__, loop=loop, switches=switches)
