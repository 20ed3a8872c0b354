"""A scenario: the network, its workload, and the budgets that it should meet."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from ...cloud.backlog import ServiceClass
from ...controller.policy.admission import admit
from ...controller.policy.settings import Settings
from ...proto import PORT, RISK
from ...topologies.base_model import Key, Named, Spec, SpecError, one_of, require_known
from ...topologies.changes import ControllerKill, FloodStart, Handover, LinkChange, NodeKill, ScanStart
from ...topologies.events import CONTROLLER, Event, changes_in_order
from ...topologies.network import MAX_SLICES, Network, lay_out
from ...topologies.schema import Cell, Device, Slice, Topology
from ...topologies.units import POSITIVE, Time
from .compute import Profile, profile_key
from .format_version import format_up_to
from .workload import MAX_DEVICES, Budget, Cameras, Cloud, Traffic

DEFAULT_SLICE = "default"
MAX_CAPTURES = 10_000_000
MAX_EVENTS = 10_000


def _check_title(text: str) -> str:
    # XML cannot hold the characters that are excluded.
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]{1,200}", text):
        raise ValueError("must be one line of 1 to 200 characters")
    return text


def members(group: str, count: int) -> list[str]:
    """Return the names of the devices in a group, such as ward1 and ward2."""
    return [f"{group}{number}" for number in range(1, count + 1)]


class Scenario(Spec):
    """A whole scenario, which has been checked and admitted."""

    version: Annotated[int, format_up_to(1, "the scenario")]
    name: Annotated[str, AfterValidator(_check_title)] = "scenario"
    seed: int = Field(default=1, ge=0)
    duration: Annotated[Time, POSITIVE]
    drain: Time = 10.0
    slicing: bool = True
    tcp: Annotated[str, one_of("congestion control", "cubic", "bbr")] = "cubic"
    controller: Settings = Field(default_factory=Settings)
    topology: Topology
    cells: Named[Cell] = Field(default={}, validate_default=True)
    slices: Named[Slice] = Field(default={}, validate_default=True, max_length=MAX_SLICES - 1)
    clouds: Named[Cloud] = Field(default={}, validate_default=True)
    cameras: Named[Cameras] = Field(default={}, validate_default=True)
    traffic: Named[Traffic] = Field(default={}, validate_default=True)
    hosts: Named[Device] = Field(default={}, validate_default=True, max_length=500)
    events: tuple[Event, ...] = Field(default=(), max_length=MAX_EVENTS)
    budgets: tuple[Budget, ...] = ()

    def clouds_of(self, cameras: Cameras) -> tuple[str, ...]:
        """Return the clouds of a group of cameras, in the order in which they are tried."""
        return cameras.cloud or tuple(self.clouds)

    def cloud_of(self, cameras: Cameras) -> str:
        """Return the cloud that a group of cameras prefers."""
        return self.clouds_of(cameras)[0]

    def each_camera(self) -> Iterator[tuple[str, Cameras]]:
        """Yield the name of each camera, with its group's specification."""
        return ((name, spec) for group, spec in self.cameras.items() for name in members(group, spec.count))

    @property
    def is_steady(self) -> bool:
        """Return whether nothing is scheduled to change, so that a longer run is only more of the same."""
        return not self.events and not any(spec.start or spec.stop for spec in self.traffic.values())

    @cached_property
    def group_of(self) -> dict[str, str]:
        """Return the name of each camera's group, by camera."""
        return {name: group for group, spec in self.cameras.items() for name in members(group, spec.count)}

    def groups_in(self, slice_name: str) -> list[str]:
        """Return the groups of cameras in a slice."""
        return [group for group, spec in self.cameras.items() if (spec.slice or DEFAULT_SLICE) == slice_name]

    def groups_under(self, budget: Budget) -> list[str]:
        """Return the groups of cameras whose images a budget judges."""
        return [budget.cameras] if budget.cameras else self.groups_in(str(budget.slice))

    def attacks(self) -> Iterator[tuple[FloodStart | ScanStart, float, tuple[str, ...]]]:
        """Yield each flood or scan, with the time at which it ends and its camera's clouds."""
        for event in self.events:
            attack = next(event.changes())
            if isinstance(attack, FloodStart | ScanStart):
                until = min(event.at + (event.lasting or math.inf), self.duration + self.drain)
                yield attack, until, self.clouds_of(self.cameras[self.group_of[attack.name]])

    def models(self) -> set[str | Path]:
        return {spec.model for spec in self.cameras.values()}

    def services(self) -> dict[str, ServiceClass]:
        """Return the priority and deadline at which clouds serve each camera.

        Without slicing there are none, and clouds serve in order of arrival.
        """
        if not self.slicing:
            return {}
        default = Slice()
        slices = {name: self.slices.get(spec.slice or DEFAULT_SLICE, default) for name, spec in self.each_camera()}
        return {name: ServiceClass(spec.quality.priority, spec.deadline) for name, spec in slices.items()}

    def groups(self) -> Iterator[tuple[tuple[Key, ...], list[str], Device]]:
        """Yield each group of devices: its path in the scenario, its members' names, and their specification."""
        for name, cloud in self.clouds.items():
            yield ("clouds", name), [name], Device(at=cloud.at)
        for name, cameras in self.cameras.items():
            yield ("cameras", name), members(name, cameras.count), cameras
        for name, traffic in self.traffic.items():
            yield ("traffic", name), members(name, traffic.devices), traffic
        for name, host in self.hosts.items():
            yield ("hosts", name), [name], host

    @cached_property
    def network(self) -> Network:
        """Return the layout of the scenario's network."""
        devices: dict[str, Device] = {}
        for where, names, device in self.groups():
            if where[0] != "clouds" and not device.slice:
                device = device.model_copy(update={"slice": DEFAULT_SLICE})
            devices |= dict.fromkeys(names, device)
        slices = dict(self.slices)
        if any(device.slice == DEFAULT_SLICE for device in devices.values()):
            slices.setdefault(DEFAULT_SLICE, Slice())
        changes = changes_in_order(self.events, self.topology.find_links)
        return lay_out(self.topology, self.cells, slices, devices, self._conversations(devices), self.slicing, changes)

    def _conversations(self, devices: dict[str, Device]) -> Iterator[tuple[str, str, int | None]]:
        """Yield each client and server that may reach each other, with the TCP port if only one is allowed."""
        for name, cameras in self.each_camera():
            for cloud in self.clouds_of(cameras):
                yield name, cloud, PORT
        for group, traffic in self.traffic.items():
            for name in members(group, traffic.devices):
                yield name, traffic.to, None
        for first, second in combinations(self.hosts, 2):
            if devices[first].slice == devices[second].slice:
                yield first, second, None

    def _check_size(self) -> None:
        cameras = self.cameras.values()
        if sum(spec.count for spec in cameras) + sum(spec.devices for spec in self.traffic.values()) > MAX_DEVICES:
            raise SpecError(f"more than {MAX_DEVICES:,} devices")
        if self.duration * sum(spec.count * spec.arrivals.rate for spec in cameras) > MAX_CAPTURES:
            raise SpecError(f"the cameras would capture more than {MAX_CAPTURES:,} images", "duration")

    def _check_names(self) -> None:
        switches = self.topology.all_switches
        taken = {CONTROLLER}
        named: list[tuple[Any, list[str]]] = [(("topology", "switches", i), [name]) for i, name in enumerate(switches)]
        named += [(where, names) for where, names, _ in self.groups()]
        for where, names in named:
            if clash := taken.intersection(names):
                raise SpecError(f"the name {min(clash)!r} is already taken", *where)
            taken.update(names)
        for name, cell in self.cells.items():
            require_known("switch", cell.at, switches, "cells", name, "at")
        for where, _, device in self.groups():
            if device.at:
                require_known("switch", device.at, switches, *where, "at")
            if device.cell:
                require_known("cell", device.cell, self.cells, *where, "cell")
            if device.slice:
                require_known("slice", device.slice, [*self.slices, DEFAULT_SLICE], *where, "slice")

    def _check_profiles(self, name: str, cameras: Cameras) -> None:
        stages = [("edge", cameras.compute, RISK, ("cameras", name))]
        for cloud in self.clouds_of(cameras):
            stages.append(("cloud", self.clouds[cloud].compute, cameras.model_name, ("clouds", cloud)))
        for node, compute, model, where in stages:
            for split in cameras.splits:
                if isinstance(compute, Profile) and profile_key(model, split) not in getattr(compute.measured, node):
                    wanted = f"`split: {split}`"
                    if model != RISK:
                        wanted += f" with `model: {model}`"
                    raise SpecError(f"the profile has no {node} times for {wanted}", *where, "compute")

    def _check_workload(self) -> None:
        models: dict[str, str | Path] = {}
        for name, cameras in self.cameras.items():
            for cloud in cameras.cloud or ():
                require_known("cloud", cloud, self.clouds, "cameras", name, "cloud")
            if cameras.cloud and len(set(cameras.cloud)) < len(cameras.cloud):
                raise SpecError("a cloud is listed twice", "cameras", name, "cloud")
            if models.setdefault(cameras.model_name, cameras.model) != cameras.model:
                raise SpecError(f"another model's file is also called {cameras.model_name}", "cameras", name, "model")
            if not cameras.cloud and len(self.clouds) != 1:
                raise SpecError("say which `cloud`" if self.clouds else "cameras need a cloud", "cameras", name)
            self._check_profiles(name, cameras)
        for name, traffic in self.traffic.items():
            require_known("cloud or host", traffic.to, [*self.clouds, *self.hosts], "traffic", name, "to")

    def _check_budgets(self) -> None:
        with_cameras = {cameras.slice or DEFAULT_SLICE for cameras in self.cameras.values()}
        with_traffic = {traffic.slice or DEFAULT_SLICE for traffic in self.traffic.values()}
        for index, budget in enumerate(self.budgets):
            if budget.slice is None:
                require_known("camera group", str(budget.cameras), self.cameras, "budgets", index, "cameras")
                continue
            require_known("slice", budget.slice, [*self.slices, DEFAULT_SLICE], "budgets", index, "slice")
            only_bandwidth = not budget.latency and budget.answered is None and budget.rejected is None
            if budget.slice not in with_cameras and not (only_bandwidth and budget.slice in with_traffic):
                users = "camera or traffic" if only_bandwidth else "camera"
                raise SpecError(f"no {users} is in slice {budget.slice!r}", "budgets", index, "slice")

    def _check_events(self) -> None:
        cells = {name: device.cell for _, names, device in self.groups() for name in names}
        cameras = dict(self.each_camera())
        for index, event in sorted(enumerate(self.events), key=lambda entry: entry[1].at):
            where = ("events", index, event.key)
            match next(event.changes()):
                case LinkChange():
                    self.topology.find_links(event.subject, *where)
                case ControllerKill():
                    pass
                case NodeKill(name=name):
                    if name not in cameras:  # This saves listing thousands of cameras for each event.
                        require_known("cloud, camera or controller", name, [*self.clouds, CONTROLLER, *cameras], *where)
                case Handover(name=name, cell=cell):
                    require_known("device", name, cells, *where)
                    require_known("cell", cell, self.cells, "events", index, "to")
                    if cells[name] is None:
                        raise SpecError(f"{name} is wired", *where)
                    if cells[name] == cell:
                        raise SpecError(f"{name} is on that cell by then", *where)
                    cells[name] = cell
                case attack:
                    require_known("camera", attack.name, cameras, *where)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_size()
        self._check_names()
        self._check_workload()
        self._check_budgets()
        self._check_events()
        admit(self.network, self.controller.routing)
        return self
