"""A Ryu application: an Ethernet switch that learns where addresses are. It floods, so it needs a tree.

opticnerve run examples/line.yaml --controller-app examples/learning_switch.py
"""

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from ryu.lib.packet import ethernet
from ryu.ofproto import ofproto_v1_3 as protocol
from ryu.ofproto import ofproto_v1_3_parser as messages


def install(switch, priority, out, **match):
    output = messages.OFPActionOutput(out, protocol.OFPCML_NO_BUFFER)
    steps = [messages.OFPInstructionActions(protocol.OFPIT_APPLY_ACTIONS, [output])]
    switch.send_msg(
        messages.OFPFlowMod(switch, priority=priority, match=messages.OFPMatch(**match), instructions=steps)
    )


class LearningSwitch(app_manager.RyuApp):
    OFP_VERSIONS = (protocol.OFP_VERSION,)

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.ports = {}

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def ask_for_misses(self, event):
        install(event.msg.datapath, 0, protocol.OFPP_CONTROLLER)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def learn(self, event):
        switch, came_by = event.msg.datapath, event.msg.match["in_port"]
        header, _, _ = ethernet.ethernet.parser(event.msg.data)
        self.ports[switch.id, header.src] = came_by
        out = self.ports.get((switch.id, header.dst), protocol.OFPP_FLOOD)
        if out != protocol.OFPP_FLOOD:
            install(switch, 1, out, eth_src=header.src, eth_dst=header.dst)
        actions = [messages.OFPActionOutput(out)]
        switch.send_msg(messages.OFPPacketOut(switch, protocol.OFP_NO_BUFFER, came_by, actions, event.msg.data))
