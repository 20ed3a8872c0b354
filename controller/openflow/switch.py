"""One connected switch: questions put to it, and its rules kept in step with those wanted."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future
from itertools import count
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as messages

from ..policy.rules import Meter, Rule
from . import messages as openflow
from .messages import Place

Reply = Future[list[Any]]

_RULES_PER_ECHO = 50  # a slow switch answers these as it works through a long batch, and is not taken for silent


class Switch:
    def __init__(self, datapath: Any) -> None:
        self.datapath = datapath
        self._awaited: dict[int, tuple[Reply, list[Any]]] = {}
        self._installed: dict[Rule, int | None] = {}  # each with its group
        self._holder: dict[Place, Rule] = {}
        self._inherited: tuple[list[Place], list[int]] = [], []  # an earlier controller's rules and groups
        self._inherited_meters: set[int] = set()
        self._groups = count(1)
        self._gone = False

    def ask(self, request: Any) -> Reply:
        reply: Reply = Future()
        self._awaited[self.datapath.set_xid(request)] = reply, []
        if not self.datapath.send_msg(request) or self._gone:
            self.leave()
        return reply

    def leave(self) -> None:
        """Its connection has ended."""
        self._gone = True
        for xid in list(self._awaited):
            if awaited := self._awaited.pop(xid, None):
                awaited[0].set_exception(ConnectionError())

    def hear(self, message: Any) -> None:
        """An answer, or a part of one. Called from OS-Ken's thread."""
        if not (awaited := self._awaited.get(message.xid)):
            return
        reply, parts = awaited
        body = getattr(message, "body", [])
        parts += body if isinstance(body, list) else [body]
        last = not getattr(message, "flags", 0) & protocol.OFPMPF_REPLY_MORE
        if last and self._awaited.pop(message.xid, None) is not None:
            reply.set_result(parts)

    def barrier(self) -> Reply:
        return self.ask(messages.OFPBarrierRequest(self.datapath))

    def counters(self, cookie: int = 0, mask: int = 0) -> Reply:
        return self.ask(messages.OFPFlowStatsRequest(self.datapath, cookie=cookie, cookie_mask=mask))

    def total(self, cookie: int, mask: int) -> Reply:
        everywhere = protocol.OFPTT_ALL, protocol.OFPP_ANY, protocol.OFPG_ANY
        return self.ask(
            messages.OFPAggregateStatsRequest(self.datapath, 0, *everywhere, cookie, mask, messages.OFPMatch())
        )

    def port_counters(self) -> Reply:
        return self.ask(messages.OFPPortStatsRequest(self.datapath))

    def groups(self) -> Reply:
        return self.ask(messages.OFPGroupDescStatsRequest(self.datapath))

    def meters(self) -> Reply:
        return self.ask(messages.OFPMeterConfigStatsRequest(self.datapath))

    def _send(self, batch: Iterable[bytes]) -> None:
        """In one write, as OS-Ken hands each to another thread."""
        parts = []
        for number, message in enumerate(batch, 1):
            parts.append(message)
            if number % _RULES_PER_ECHO == 0:
                parts.append(openflow.echo_request())
        if parts:
            self.datapath.send(b"".join(parts))

    def take_over(self, flows: Iterable[Any], groups: Iterable[Any], meters: Iterable[Any]) -> None:
        """What the switch holds already goes on working until the next sweep."""
        self._inherited = [openflow.place_in(flow) for flow in flows if flow.priority], [g.group_id for g in groups]
        self._groups = count(max(self._inherited[1], default=0) + 1)
        self._inherited_meters = {meter.meter_id for meter in meters}
        self._send([openflow.misses()])

    def add(self, rules: Iterable[Rule]) -> None:
        batch = []
        for rule in sorted(
            (rule for rule in rules if rule not in self._installed), key=lambda rule: not isinstance(rule, Meter)
        ):
            self._installed[rule] = group = next(self._groups) if openflow.needs_group(rule) else None
            if place := openflow.place_of(rule):
                if replaced := self._holder.get(place):
                    del self._installed[replaced]
                self._holder[place] = rule
            if isinstance(rule, Meter) and rule.number in self._inherited_meters:
                self._inherited_meters.remove(rule.number)
                batch.append(openflow.meter_change(rule))
            else:
                batch.append(openflow.addition(rule, group))
        self._send(batch)

    def sweep(self, wanted: Collection[Rule]) -> None:
        places, groups = self._inherited
        self._inherited = [], []
        for place, rule in list(self._holder.items()):
            if rule not in wanted:
                places.append(place)
                del self._holder[place]
                if group := self._installed.pop(rule):
                    groups.append(group)
        removals = [openflow.flow_removal(place) for place in places if place not in self._holder]
        removals += [openflow.group_removal(group) for group in groups]
        removals += [openflow.meter_removal(number) for number in self._inherited_meters]
        self._inherited_meters.clear()
        self._send(removals)
