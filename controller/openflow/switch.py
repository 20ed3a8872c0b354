"""Sends requests to one connected switch, and keeps its flow entries, groups and meters in step with the rules."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future
from itertools import count
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofproto
from os_ken.ofproto import ofproto_v1_3_parser as parser

from ..policy.rules import Meter, Rule
from . import messages
from .messages import FlowKey

Reply = Future[list[Any]]  # The result is the bodies of all the parts of a reply.

# A slow switch answers echo requests as it works through a long batch, and so its connection does not time out.
_RULES_PER_ECHO = 50


class _PendingRequest(NamedTuple):
    reply: Reply
    bodies: list[Any]


class Switch:
    """The controller's view of one OpenFlow connection."""

    def __init__(self, datapath: Any) -> None:
        self.datapath = datapath
        self._pending: dict[int, _PendingRequest] = {}  # The key is the request's xid.
        self._installed: dict[Rule, int | None] = {}  # Each rule has its group id, if it has a group.
        self._rule_at: dict[FlowKey, Rule] = {}
        self._group_ids = count(1)
        self._is_closed = False
        # The switch already had these when it connected.
        self._inherited_flows: list[FlowKey] = []
        self._inherited_groups: list[int] = []
        self._inherited_meters: set[int] = set()

    def _request(self, message: Any) -> Reply:
        reply: Reply = Future()
        self._pending[self.datapath.set_xid(message)] = _PendingRequest(reply, [])
        if not self.datapath.send_msg(message) or self._is_closed:
            self.connection_closed()
        return reply

    def connection_closed(self) -> None:
        """Fail every pending request, and any later one."""
        self._is_closed = True
        for xid in list(self._pending):
            if pending := self._pending.pop(xid, None):
                pending.reply.set_exception(ConnectionError())

    def handle_reply(self, message: Any) -> None:
        """Take in a reply, or one part of a multipart reply. OS-Ken's thread calls this."""
        pending = self._pending.get(message.xid)
        if not pending:
            return
        body = getattr(message, "body", [])
        pending.bodies.extend(body if isinstance(body, list) else [body])
        has_more_parts = getattr(message, "flags", 0) & ofproto.OFPMPF_REPLY_MORE
        if not has_more_parts and self._pending.pop(message.xid, None) is not None:
            pending.reply.set_result(pending.bodies)

    def barrier(self) -> Reply:
        return self._request(parser.OFPBarrierRequest(self.datapath))

    def flow_stats(self, cookie: int = 0, cookie_mask: int = 0) -> Reply:
        return self._request(parser.OFPFlowStatsRequest(self.datapath, cookie=cookie, cookie_mask=cookie_mask))

    def aggregate_stats(self, cookie: int, cookie_mask: int) -> Reply:
        request = parser.OFPAggregateStatsRequest(
            self.datapath,
            flags=0,
            table_id=ofproto.OFPTT_ALL,
            out_port=ofproto.OFPP_ANY,
            out_group=ofproto.OFPG_ANY,
            cookie=cookie,
            cookie_mask=cookie_mask,
            match=parser.OFPMatch(),
        )
        return self._request(request)

    def port_stats(self) -> Reply:
        return self._request(parser.OFPPortStatsRequest(self.datapath))

    def group_descriptions(self) -> Reply:
        return self._request(parser.OFPGroupDescStatsRequest(self.datapath))

    def meter_configs(self) -> Reply:
        return self._request(parser.OFPMeterConfigStatsRequest(self.datapath))

    def _send(self, batch: Iterable[bytes]) -> None:
        """Send the messages in one write, as OS-Ken hands each write to another thread."""
        parts = []
        for number, message in enumerate(batch, 1):
            parts.append(message)
            if number % _RULES_PER_ECHO == 0:
                parts.append(messages.echo_request())
        if parts:
            self.datapath.send(b"".join(parts))

    def resynchronise(self, flows: Iterable[Any], groups: Iterable[Any], meters: Iterable[Any]) -> None:
        """Record what the switch already holds, which goes on working until `remove_stale` is called."""
        self._inherited_flows = [messages.key_of_entry(flow) for flow in flows if flow.priority]
        self._inherited_groups = [group.group_id for group in groups]
        self._inherited_meters = {meter.meter_id for meter in meters}
        self._group_ids = count(max(self._inherited_groups, default=0) + 1)
        self._send([messages.add_table_miss_entries()])

    def install(self, rules: Iterable[Rule]) -> None:
        """Send the rules that the switch lacks. Meters go first, as flow entries refer to them."""
        missing = [rule for rule in rules if rule not in self._installed]
        missing.sort(key=lambda rule: not isinstance(rule, Meter))
        batch = []
        for rule in missing:
            group_id = next(self._group_ids) if messages.needs_group(rule) else None
            self._installed[rule] = group_id
            if key := messages.flow_key(rule):
                if replaced := self._rule_at.get(key):
                    del self._installed[replaced]
                self._rule_at[key] = rule
            if isinstance(rule, Meter) and rule.meter_id in self._inherited_meters:
                self._inherited_meters.remove(rule.meter_id)
                batch.append(messages.modify_meter(rule))
            else:
                batch.append(messages.add_rule(rule, group_id))
        self._send(batch)

    def remove_stale(self, wanted: Collection[Rule]) -> None:
        """Delete the flow entries and groups that no wanted rule uses, and the inherited meters that none took over."""
        stale_flows = self._inherited_flows
        stale_groups = self._inherited_groups
        for key, rule in list(self._rule_at.items()):
            if rule not in wanted:
                stale_flows.append(key)
                del self._rule_at[key]
                if group_id := self._installed.pop(rule):
                    stale_groups.append(group_id)
        batch = [messages.delete_flow(key) for key in stale_flows if key not in self._rule_at]
        batch += [messages.delete_group(group_id) for group_id in stale_groups]
        batch += [messages.delete_meter(meter_id) for meter_id in self._inherited_meters]
        self._inherited_flows = []
        self._inherited_groups = []
        self._inherited_meters = set()
        self._send(batch)
