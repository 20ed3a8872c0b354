"""The OS-Ken application: turns the policy's rules into OpenFlow 1.3 messages."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from os_ken import cfg
from os_ken.base import app_manager  # before os_ken.controller, or their imports run in a circle
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.lib import hub
from os_ken.lib.packet.ether_types import ETH_TYPE_IP
from os_ken.ofproto import ofproto_v1_3 as openflow
from os_ken.ofproto import ofproto_v1_3_parser as messages

from ..topologies.network import Network
from .policy import Admit, Forward, Rule, Transit, TurnBack, rules

_ADMISSION, _FORWARDING = 0, 1


def _flow(switch: Any, table: int, priority: int, instructions: list[Any], **match: object) -> Any:
    return messages.OFPFlowMod(
        switch, table_id=table, priority=priority, match=messages.OFPMatch(**match), instructions=instructions
    )


def _apply(action: Any) -> Any:
    return messages.OFPInstructionActions(openflow.OFPIT_APPLY_ACTIONS, [action])


def flow_for(switch: Any, rule: Rule) -> Any:
    onward = messages.OFPInstructionGotoTable(_FORWARDING)
    if isinstance(rule, Transit):
        return _flow(switch, _ADMISSION, 1, [onward], in_port=rule.port)
    towards = {"eth_type": ETH_TYPE_IP, "ipv4_dst": str(rule.destination)}
    match rule:
        case Admit():
            mark = _apply(messages.OFPActionSetField(ip_dscp=rule.mark))
            return _flow(switch, _ADMISSION, 1, [mark, onward], in_port=rule.port, ipv4_src=str(rule.source), **towards)
        case Forward():
            return _flow(switch, _FORWARDING, 1, [_apply(messages.OFPActionOutput(rule.port))], **towards)
        case TurnBack():
            back = _apply(messages.OFPActionOutput(openflow.OFPP_IN_PORT))
            return _flow(switch, _FORWARDING, 2, [back], in_port=rule.port, **towards)


class SliceController(app_manager.OSKenApp):  # type: ignore[misc]
    OFP_VERSIONS = (openflow.OFP_VERSION,)

    def __init__(self, *_: object, network: Network, on_ready: Callable[[], None]) -> None:
        super().__init__()
        self._names = {number: name for name, number in network.switches.items()}
        self._rules = rules(network)
        self._unconfirmed = set(self._names)
        self._on_ready = on_ready

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)  # type: ignore[untyped-decorator]
    def install(self, event: Any) -> None:
        switch, name = event.msg.datapath, self._names[event.msg.datapath_id]
        for table in (_ADMISSION, _FORWARDING):
            switch.send_msg(_flow(switch, table, 0, []))  # a miss drops anyway; a rule makes it show in the counters
        for rule in self._rules[name]:
            switch.send_msg(flow_for(switch, rule))
        switch.send_barrier()
        self.logger.info("%s connected and was sent %d rules", name, len(self._rules[name]))

    @set_ev_cls(ofp_event.EventOFPBarrierReply, [CONFIG_DISPATCHER, MAIN_DISPATCHER])  # type: ignore[untyped-decorator]
    def confirm(self, event: Any) -> None:
        if self._unconfirmed:
            self._unconfirmed.discard(event.msg.datapath.id)
            if not self._unconfirmed:
                self._on_ready()

    @set_ev_cls(ofp_event.EventOFPErrorMsg, [CONFIG_DISPATCHER, MAIN_DISPATCHER])  # type: ignore[untyped-decorator]
    def give_up(self, event: Any) -> None:
        """A network with a rule missing is not the one that was asked for."""
        self.logger.error("a switch refused a rule: OpenFlow error %d, code %d", event.msg.type, event.msg.code)
        os._exit(1)


def serve(network: Network, port: int, on_listening: Callable[[], None], on_ready: Callable[[], None]) -> None:
    """Listens on all addresses of its namespace, and never returns. `on_ready`: every switch has its rules."""
    cfg.CONF.set_override("ofp_tcp_listen_port", port)
    manager = app_manager.AppManager.get_instance()
    manager.load_apps([__name__])
    threads = manager.instantiate_apps(network=network, on_ready=on_ready)
    while f":{port:04X} " not in Path("/proc/self/net/tcp").read_text():  # OS-Ken listens in a thread, with no sign
        hub.sleep(0.002)
    on_listening()
    hub.joinall(threads)
