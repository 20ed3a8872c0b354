"""Encodes rules as OpenFlow 1.3 messages. A flow entry's cookie says what its counters count."""

import math
from enum import IntEnum
from functools import lru_cache
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from os_ken.lib.packet.ether_types import ETH_TYPE_IP
from os_ken.lib.packet.in_proto import IPPROTO_ICMP, IPPROTO_TCP
from os_ken.ofproto import ofproto_v1_3 as ofproto
from os_ken.ofproto import ofproto_v1_3_parser as parser
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from ..policy.rules import EXPLICIT_NULL, Admit, Drop, Meter, PopLabel, PushLabel, Rule, SwapLabel, Transit, meter_burst

# A packet goes through these flow tables in order.
ADMISSION_TABLE = 0
INGRESS_TABLE = 1
LABEL_TABLE = 2

_ANY_DATAPATH = ProtocolDesc(ofproto.OFP_VERSION)  # A message needs to know only its switch's OpenFlow version.
_TCP_SYN = 0x02
_TCP_ACK = 0x10
_ADMIT_PRIORITY = {"syn": 4, "images": 3, "ping": 3, "other": 2}
_QUARANTINE_PRIORITY = 9
_ALL_METADATA_BITS = 2**64 - 1


class CookieKind(IntEnum):
    """The top half of a cookie. The bottom half is a camera's address or a demand's counter id."""

    DEMAND = 1
    QUARANTINED = 2
    BYTES = 4  # These packets count towards a flood.
    PROBES = 5  # These packets count towards a flood and a scan.


COOKIE_KIND_MASK = 2**64 - 2**32
GUARD_COOKIE_BIT = 4 << 32  # BYTES and PROBES share this bit.


class FlowKey(NamedTuple):
    """What identifies a flow entry. A switch holds at most one entry for each key."""

    table_id: int
    priority: int
    match: tuple[tuple[str, Any], ...]


def make_cookie(kind: CookieKind, number: int = 0) -> int:
    return kind << 32 | number


def split_cookie(cookie: int) -> tuple[int, int]:
    """Return a cookie's kind and its number."""
    return divmod(cookie, 2**32)


def _key(table_id: int, priority: int, **match: Any) -> FlowKey:
    return FlowKey(table_id, priority, tuple(sorted(match.items())))


def _admit_match(rule: Admit) -> dict[str, Any]:
    match: dict[str, Any] = {"eth_type": ETH_TYPE_IP, "in_port": rule.port, "ipv4_src": rule.source}
    if not rule.service:
        return match
    address, tcp_port = rule.service
    match["ipv4_dst"] = address
    if rule.packet_class in ("images", "syn"):
        match |= {"ip_proto": IPPROTO_TCP, "tcp_dst": tcp_port}
    if rule.packet_class == "syn":
        match["tcp_flags"] = (_TCP_SYN, _TCP_SYN | _TCP_ACK)
    if rule.packet_class == "ping":
        match["ip_proto"] = IPPROTO_ICMP
    return match


def flow_key(rule: Rule) -> FlowKey | None:
    """Return the key of a rule's flow entry, or None for a meter, which has no flow entry."""
    match rule:
        case Transit():
            return _key(ADMISSION_TABLE, 1, in_port=rule.port)
        case Drop() if rule.quarantined:
            return _key(
                ADMISSION_TABLE, _QUARANTINE_PRIORITY, eth_type=ETH_TYPE_IP, in_port=rule.port, ipv4_src=rule.address
            )
        case Drop():  # This matches the MAC address, so that ARP requests count as probes too.
            return _key(ADMISSION_TABLE, 1, in_port=rule.port, eth_src=rule.mac)
        case Admit():
            return _key(ADMISSION_TABLE, _ADMIT_PRIORITY[rule.packet_class], **_admit_match(rule))
        case PushLabel():
            return _key(INGRESS_TABLE, 1, eth_type=ETH_TYPE_IP, metadata=rule.peer_group, ipv4_dst=rule.destination)
        case SwapLabel() if rule.in_port:
            return _key(LABEL_TABLE, 2, eth_dst=rule.label, in_port=rule.in_port)
        case SwapLabel():
            return _key(LABEL_TABLE, 1, eth_dst=rule.label)
        case PopLabel():
            match = {"eth_type": ETH_TYPE_IP, "eth_dst": EXPLICIT_NULL, "ipv4_dst": rule.destination}
            if rule.hairpin:
                return _key(LABEL_TABLE, 2, in_port=rule.port, **match)
            return _key(LABEL_TABLE, 1, **match)
        case Meter():
            return None


def key_of_entry(entry: Any) -> FlowKey:
    """Return the key of a flow entry that a switch has listed in a flow stats reply."""
    return FlowKey(entry.table_id, entry.priority, tuple(sorted(entry.match.items())))


def _encode(*messages: Any) -> bytes:
    for message in messages:
        message.set_xid(0)
        message.serialize()
    return b"".join(message.buf for message in messages)


def _flow_mod(key: FlowKey, **fields: Any) -> Any:
    match = parser.OFPMatch(**dict(key.match))
    return parser.OFPFlowMod(_ANY_DATAPATH, table_id=key.table_id, priority=key.priority, match=match, **fields)


def _apply_actions(*actions: Any) -> Any:
    return parser.OFPInstructionActions(ofproto.OFPIT_APPLY_ACTIONS, list(actions))


def _output_actions(eth_dst: str, port: int, in_port: int | None) -> list[Any]:
    out_port = ofproto.OFPP_IN_PORT if port == in_port else port
    return [parser.OFPActionSetField(eth_dst=eth_dst), parser.OFPActionOutput(out_port)]


def needs_group(rule: Rule) -> bool:
    """Return whether the rule has a detour, and so needs a fast-failover group."""
    return isinstance(rule, SwapLabel) and len(rule.next_hops) > 1


def _fast_failover_group(rule: SwapLabel, group_id: int) -> Any:
    buckets = [
        parser.OFPBucket(watch_port=port, actions=_output_actions(label, port, rule.in_port))
        for port, label in rule.next_hops
    ]
    return parser.OFPGroupMod(_ANY_DATAPATH, ofproto.OFPGC_ADD, ofproto.OFPGT_FF, group_id, buckets)


def _kilobits(bits: float) -> int:
    return min(math.ceil(bits / 1000), 2**31)


def _meter_mod(rule: Meter, command: int) -> bytes:
    band = parser.OFPMeterBandDrop(_kilobits(rule.rate), _kilobits(meter_burst(rule.rate)))
    flags = ofproto.OFPMF_KBPS | ofproto.OFPMF_BURST | ofproto.OFPMF_STATS
    return _encode(parser.OFPMeterMod(_ANY_DATAPATH, command, flags, rule.meter_id, [band]))


def _cookie_of(rule: Rule) -> int:
    match rule:
        case Drop():
            kind = CookieKind.QUARANTINED if rule.quarantined else CookieKind.PROBES
            return make_cookie(kind, int(IPv4Address(rule.address)))
        case Admit() if rule.service and rule.packet_class != "images":
            kind = CookieKind.PROBES if rule.packet_class == "other" else CookieKind.BYTES
            return make_cookie(kind, int(IPv4Address(rule.source)))
        case PushLabel():
            return make_cookie(CookieKind.DEMAND, rule.counter_id)
    return 0


def _instructions(rule: Rule, group_id: int | None) -> list[Any]:
    match rule:
        case Transit():
            return [parser.OFPInstructionGotoTable(LABEL_TABLE)]
        case Admit():
            metering = [parser.OFPInstructionMeter(rule.meter_id)] if rule.meter_id else []
            write_metadata = parser.OFPInstructionWriteMetadata(rule.peer_group, _ALL_METADATA_BITS)
            return [*metering, write_metadata, parser.OFPInstructionGotoTable(INGRESS_TABLE)]
        case PushLabel():
            set_dscp = parser.OFPActionSetField(ip_dscp=rule.dscp)
            set_label = parser.OFPActionSetField(eth_dst=rule.label)
            return [_apply_actions(set_dscp, set_label), parser.OFPInstructionGotoTable(LABEL_TABLE)]
        case SwapLabel() if group_id:
            return [_apply_actions(parser.OFPActionGroup(group_id))]
        case SwapLabel():
            port, label = rule.next_hops[0]
            return [_apply_actions(*_output_actions(label, port, rule.in_port))]
        case PopLabel():
            in_port = rule.port if rule.hairpin else None
            return [_apply_actions(*_output_actions(rule.mac, rule.port, in_port))]
    return []  # A flow entry with no instructions drops its packets.


@lru_cache(maxsize=2**16)
def add_rule(rule: Rule, group_id: int | None) -> bytes:
    """Return the messages that install a rule. `group_id` is a free id if the rule needs a group."""
    if isinstance(rule, Meter):
        return _meter_mod(rule, ofproto.OFPMC_ADD)
    key = flow_key(rule)
    assert key
    flow_mod = _flow_mod(key, cookie=_cookie_of(rule), instructions=_instructions(rule, group_id))
    if isinstance(rule, SwapLabel) and group_id:
        return _encode(_fast_failover_group(rule, group_id), flow_mod)
    return _encode(flow_mod)


def add_table_miss_entries() -> bytes:
    """Return the table-miss flow entries. A miss is dropped without them too, but is then not counted."""
    return _encode(*(_flow_mod(_key(table_id, 0)) for table_id in (ADMISSION_TABLE, INGRESS_TABLE, LABEL_TABLE)))


def delete_flow(key: FlowKey) -> bytes:
    return _encode(
        _flow_mod(key, command=ofproto.OFPFC_DELETE_STRICT, out_port=ofproto.OFPP_ANY, out_group=ofproto.OFPG_ANY)
    )


def delete_group(group_id: int) -> bytes:
    return _encode(parser.OFPGroupMod(_ANY_DATAPATH, ofproto.OFPGC_DELETE, group_id=group_id))


def modify_meter(rule: Meter) -> bytes:
    """Return the message that changes a meter. Adding it again is an error, and deleting it deletes its flows."""
    return _meter_mod(rule, ofproto.OFPMC_MODIFY)


def delete_meter(meter_id: int) -> bytes:
    return _encode(parser.OFPMeterMod(_ANY_DATAPATH, ofproto.OFPMC_DELETE, meter_id=meter_id))


def echo_request() -> bytes:
    return _encode(parser.OFPEchoRequest(_ANY_DATAPATH))
