"""Rules as OpenFlow 1.3 messages. A rule's cookie says what it counts."""

import math
from enum import IntEnum
from functools import lru_cache
from ipaddress import IPv4Address
from typing import Any

from os_ken.lib.packet.ether_types import ETH_TYPE_IP
from os_ken.lib.packet.in_proto import IPPROTO_ICMP, IPPROTO_TCP
from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as messages
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from ...topologies.radio import FULL_FRAME
from ..policy.rules import ARRIVED, Admit, Deliver, Drop, Meter, Rule, Steer, Swap, Transit

ADMISSION, STEERING, LABELS = range(3)
_VERSION = ProtocolDesc(protocol.OFP_VERSION)  # all that a message needs to know of its switch
_SYN, _ACK = 0x02, 0x10
_METER_BURST = 0.25  # seconds; deeper than the usual queue, so that TCP is shaped by the link and not policed here


class Counting(IntEnum):
    """The top half of a cookie. The bottom half is a camera's address or a demand's number."""

    NOTHING = 0
    DEMAND = 1
    CONFINED = 2
    BYTES = 4  # towards a flood
    PROBES = 5  # towards a flood, and also a scan


ANY_NUMBER = 2**64 - 2**32  # as a mask
SUSPICIOUS = 4 << 32  # the bit that BYTES and PROBES share
Place = tuple[int, int, tuple[tuple[str, Any], ...]]  # table, priority and match: a switch holds one rule for each


def cookie(kind: Counting, number: int = 0) -> int:
    return kind << 32 | number


def read_cookie(value: int) -> tuple[int, int]:
    return divmod(value, 2**32)


def place_of(rule: Rule) -> Place | None:
    match: dict[str, Any] = {"eth_type": ETH_TYPE_IP}
    match rule:
        case Meter():
            return None
        case Transit():
            table, priority, match = ADMISSION, 1, {"in_port": rule.port}
        case Drop() if rule.quarantined:
            table, priority = ADMISSION, 9
            match |= {"in_port": rule.port, "ipv4_src": rule.address}
        case Drop():  # by MAC, so that asking for an address by ARP counts too
            table, priority, match = ADMISSION, 1, {"in_port": rule.port, "eth_src": rule.mac}
        case Admit():
            table, priority = ADMISSION, {"opening": 4, "images": 3, "ping": 3, "other": 2}[rule.sort]
            match |= {"in_port": rule.port, "ipv4_src": rule.source}
            if rule.service:
                match["ipv4_dst"], stream = rule.service[0], {"ip_proto": IPPROTO_TCP, "tcp_dst": rule.service[1]}
                sorts: dict[str, dict[str, Any]] = {
                    "opening": {**stream, "tcp_flags": (_SYN, _SYN | _ACK)},
                    "images": stream,
                    "ping": {"ip_proto": IPPROTO_ICMP},
                    "other": {},
                }
                match |= sorts[rule.sort]
        case Steer():
            table, priority = STEERING, 1
            match |= {"metadata": rule.role, "ipv4_dst": rule.destination}
        case Swap():
            table, priority = LABELS, 2 if rule.came_by else 1
            match = {"eth_dst": rule.label} | ({"in_port": rule.came_by} if rule.came_by else {})
        case Deliver():
            table, priority = LABELS, 2 if rule.turn_back else 1
            match |= {"eth_dst": ARRIVED, "ipv4_dst": rule.destination}
            match |= {"in_port": rule.port} if rule.turn_back else {}
    return table, priority, tuple(sorted(match.items()))


def place_in(entry: Any) -> Place:
    """Of a rule that a switch has listed."""
    return entry.table_id, entry.priority, tuple(sorted(entry.match.items()))


def _encode(*batch: Any) -> bytes:
    for message in batch:
        message.set_xid(0)
        message.serialize()
    return b"".join(message.buf for message in batch)


def _flow(place: Place, **fields: Any) -> Any:
    table, priority, match = place
    return messages.OFPFlowMod(
        _VERSION, table_id=table, priority=priority, match=messages.OFPMatch(**dict(match)), **fields
    )


def _apply(*actions: Any) -> Any:
    return messages.OFPInstructionActions(protocol.OFPIT_APPLY_ACTIONS, list(actions))


def _send(mac: str, port: int, came_by: int | None) -> list[Any]:
    out = protocol.OFPP_IN_PORT if port == came_by else port
    return [messages.OFPActionSetField(eth_dst=mac), messages.OFPActionOutput(out)]


def needs_group(rule: Rule) -> bool:
    return isinstance(rule, Swap) and len(rule.ways) > 1


def _meter(rule: Meter, command: int) -> bytes:
    burst = max(rule.rate * _METER_BURST, 64 * FULL_FRAME * 8)
    band = messages.OFPMeterBandDrop(*(min(math.ceil(bits / 1000), 2**31) for bits in (rule.rate, burst)))
    flags = protocol.OFPMF_KBPS | protocol.OFPMF_BURST | protocol.OFPMF_STATS
    return _encode(messages.OFPMeterMod(_VERSION, command, flags, rule.number, [band]))


@lru_cache(maxsize=2**16)
def addition(rule: Rule, group: int | None) -> bytes:
    before, steps, tag = [], [], 0
    match rule:
        case Meter():
            return _meter(rule, protocol.OFPMC_ADD)
        case Transit():
            steps = [messages.OFPInstructionGotoTable(LABELS)]
        case Drop():
            tag = cookie(Counting.CONFINED if rule.quarantined else Counting.PROBES, int(IPv4Address(rule.address)))
        case Admit():
            steps = [messages.OFPInstructionMeter(rule.meter)] if rule.meter else []
            steps += [
                messages.OFPInstructionWriteMetadata(rule.role, 2**64 - 1),
                messages.OFPInstructionGotoTable(STEERING),
            ]
            if rule.service and rule.sort != "images":
                kind = Counting.PROBES if rule.sort == "other" else Counting.BYTES
                tag = cookie(kind, int(IPv4Address(rule.source)))
        case Steer():
            dscp = messages.OFPActionSetField(ip_dscp=rule.mark), messages.OFPActionSetField(eth_dst=rule.label)
            steps, tag = (
                [_apply(*dscp), messages.OFPInstructionGotoTable(LABELS)],
                cookie(Counting.DEMAND, rule.demand),
            )
        case Swap() if group:
            buckets = [
                messages.OFPBucket(watch_port=port, actions=_send(label, port, rule.came_by))
                for port, label in rule.ways
            ]
            before = [messages.OFPGroupMod(_VERSION, protocol.OFPGC_ADD, protocol.OFPGT_FF, group, buckets)]
            steps = [_apply(messages.OFPActionGroup(group))]
        case Swap():
            steps = [_apply(*_send(rule.ways[0].label, rule.ways[0].port, rule.came_by))]
        case Deliver():
            steps = [_apply(*_send(rule.mac, rule.port, rule.port if rule.turn_back else None))]
    place = place_of(rule)
    assert place
    return _encode(*before, _flow(place, cookie=tag, instructions=steps))


def misses() -> bytes:
    """A miss drops anyway; a rule makes it show in the counters."""
    return _encode(*(_flow((table, 0, ())) for table in (ADMISSION, STEERING, LABELS)))


def flow_removal(place: Place) -> bytes:
    anywhere = {"out_port": protocol.OFPP_ANY, "out_group": protocol.OFPG_ANY}
    return _encode(_flow(place, command=protocol.OFPFC_DELETE_STRICT, **anywhere))


def group_removal(group: int) -> bytes:
    return _encode(messages.OFPGroupMod(_VERSION, protocol.OFPGC_DELETE, group_id=group))


def meter_change(rule: Meter) -> bytes:
    """Adding a meter that exists is an error, and deleting it first would delete the rules that use it."""
    return _meter(rule, protocol.OFPMC_MODIFY)


def meter_removal(number: int) -> bytes:
    return _encode(messages.OFPMeterMod(_VERSION, protocol.OFPMC_DELETE, meter_id=number))


def echo_request() -> bytes:
    return _encode(messages.OFPEchoRequest(_VERSION))
