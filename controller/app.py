"""The OS-Ken application: passes what the switches say to the loop."""

import os
from collections.abc import Mapping
from typing import Any

from os_ken import cfg
from os_ken.base import app_manager  # before os_ken.controller, or their imports run in a circle
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3 as protocol

from ..topologies.network import Port
from .loop import Connected, Loop, PortChanged
from .switch import Switch

_REPLIES = [
    ofp_event.EventOFPBarrierReply,
    ofp_event.EventOFPFlowStatsReply,
    ofp_event.EventOFPAggregateStatsReply,
    ofp_event.EventOFPPortStatsReply,
    ofp_event.EventOFPGroupDescStatsReply,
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
        datapath, name = event.datapath, self._names[event.datapath.id]
        self._switches[datapath] = switch = Switch(datapath)
        self._inbox.put(Connected(name, switch, {number: _alive(port) for number, port in datapath.ports.items()}))
        self.logger.info("%s connected", name)

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def port_changed(self, event: Any) -> None:
        port = Port(self._names[event.msg.datapath.id], event.msg.desc.port_no)
        self._inbox.put(PortChanged(port, _alive(event.msg.desc)))

    @set_ev_cls(_REPLIES, MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def answered(self, event: Any) -> None:
        self._switches[event.msg.datapath].hear(event.msg)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, [CONFIG_DISPATCHER, MAIN_DISPATCHER])  # type: ignore[untyped-decorator]
    def give_up(self, event: Any) -> None:
        """A network with a rule missing is not the one that was asked for. A meter outlives its controller."""
        if (error := (event.msg.type, event.msg.code)) != (
            protocol.OFPET_METER_MOD_FAILED,
            protocol.OFPMMFC_METER_EXISTS,
        ):
            self.logger.error("a switch refused a rule: OpenFlow error %d, code %d", *error)
            os._exit(1)


def start_apps(name: str, host: str, port: int, **arguments: object) -> list[Any]:
    """Those of a module, with any that they need. Returns their threads."""
    cfg.CONF.set_override("ofp_listen_host", host)
    cfg.CONF.set_override("ofp_tcp_listen_port", port)
    manager = app_manager.AppManager.get_instance()
    manager.load_apps([name, "os_ken.controller.ofp_handler"])
    threads: list[Any] = manager.instantiate_apps(**manager.create_contexts(), **arguments)
    return threads
