"""A scenario: the network, its workload, and the budgets that it should meet."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations, takewhile
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from ..cloud.backlog import Service
from ..controller.admission import admit
from ..controller.settings import Settings
from ..edge import arrivals
from ..edge.patient_table import PatientTable, read_patients
from ..proto import CAPT_DR, MAX_VOLUME_BYTES, MODELS, PORT, RISK, default_split
from ..topologies.events import LINK_EVENTS, Event, in_order
from ..topologies.network import MAX_SLICES, Network, lay_out
from ..topologies.spec import AS_PATH, Cell, Device, Slice, Topology, from_file
from ..topologies.strict import Key, Name, Named, Spec, SpecError, one_of, require_known
from ..topologies.units import POSITIVE, Frequency, Rate, Share, Time
from .compute import Compute, Profile, work_of
from .records import STAGES, Request

DEFAULT_SLICE = "default"
MAX_DEVICES = 50_000
MAX_CAPTURES = 10_000_000
MAX_EVENTS = 10_000


class Cloud(Spec):
    at: Name
    compute: Compute = "live"


class Arrivals(Spec):
    poisson: Annotated[Frequency, POSITIVE] | None = None
    every: Annotated[Time, POSITIVE] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.poisson is None) == (self.every is None):
            raise SpecError("give either `poisson` or `every`")
        return self

    @property
    def rate(self) -> float:
        return self.poisson or 1 / (self.every or 1)

    def times(self, duration: float, seed: str) -> list[float]:
        endless = arrivals.periodic(self.every, seed) if self.every else arrivals.poisson(self.rate, seed)
        return list(takewhile(lambda time: time < duration, endless))


def _readable_images(path: Path) -> Path:
    from ..edge.images import photographs_in  # OpenCV is slow to import, and most scenarios name no images

    try:
        photographs_in(path := path.resolve())
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    return path


def _model(given: object) -> str | Path:
    if not str(given).lower().endswith(".onnx"):
        require_known("model", str(given), MODELS)
        return str(given)
    if not (path := Path(str(given)).expanduser().resolve()).is_file():
        raise ValueError(f"{path} does not exist")
    if path.stem in MODELS:
        raise ValueError(f"{path.stem} is the name of a shipped model; rename the file")
    return path


def _volume(given: object) -> int:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?MB", str(given))):
        raise ValueError(f"expected a size such as 30MB, not {given!r}")
    if not 1e5 <= (size := round(float(match[1]) * 1e6)) <= MAX_VOLUME_BYTES:
        raise ValueError(f"must be from 0.1MB to {MAX_VOLUME_BYTES // 10**6}MB")
    return size


def _several(given: object) -> object:
    return [given] if isinstance(given, str) else given


Model = Annotated[str | Path, PlainValidator(_model, json_schema_input_type=str), PlainSerializer(str)]
Volume = Annotated[
    int, PlainValidator(_volume, json_schema_input_type=str), PlainSerializer(lambda size: f"{size / 1e6:.9g}MB")
]
Clouds = Annotated[
    tuple[Name, ...],
    Field(min_length=1, max_length=8),
    BeforeValidator(_several, json_schema_input_type=str | list[str]),
    PlainSerializer(lambda names: names[0] if len(names) == 1 else list(names)),
]


class Cameras(Device):
    count: int = Field(default=1, ge=1, le=MAX_DEVICES)
    cloud: Clouds | None = None
    arrivals: Arrivals = Field(default_factory=lambda: Arrivals.model_validate({"poisson": "1/s"}))
    images: Annotated[Path, AfterValidator(_readable_images)] | None = None
    patients: Annotated[PatientTable, from_file(read_patients), AS_PATH] | None = None
    model: Model = RISK
    split: Annotated[str, one_of("split", "raw", "shrink", "segment", "auto")] = Field(
        default_factory=lambda given: default_split(str(given.get("model")))
    )
    octa: Volume | None = None
    compute: Compute = "live"

    @model_validator(mode="after")
    def _volume_is_read(self) -> Self:
        if self.octa and self.model != CAPT_DR:
            raise SpecError(f"only `model: {CAPT_DR}` reads OCTA volumes", "octa")
        return self

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else self.model.stem

    @property
    def splits(self) -> tuple[str, ...]:
        """Those that it may use."""
        return ("segment", "shrink", "raw")[self.model != RISK :] if self.split == "auto" else (self.split,)

    @model_validator(mode="after")
    def _every_image_has_a_patient(self) -> Self:
        if self.patients and self.images:
            from ..edge.images import listing

            images = listing(self.images)
            for image, patient in zip(images, self.patients.match(images), strict=True):
                if patient is None:
                    raise SpecError(f"{self.patients.path.name} has no row for {image.name}", "patients")
        return self


class Traffic(Device):
    to: Name
    kind: Annotated[str, one_of("kind of traffic", "udp", "tcp")] = "udp"
    rate: Annotated[Rate, POSITIVE] | None = None
    devices: int = Field(default=1, ge=1, le=MAX_DEVICES)
    start: Time = 0.0
    stop: Time | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind == "udp" and not self.rate:
            raise SpecError("UDP traffic needs a `rate`")
        if self.stop is not None and self.stop <= self.start:
            raise SpecError("must be later than `start`", "stop")
        return self


def _statistics(limits: Mapping[str, float]) -> Mapping[str, float]:
    for name in limits:
        if name != "max" and not (re.fullmatch(r"p\d{1,2}(\.\d{1,4})?", name) and float(name[1:])):
            require_known("statistic", name, ["p50", "p95", "p99", "p99.9", "max"], name)
    return limits


class Bandwidth(Spec):
    min: Rate | None = None
    max: Rate | None = None

    @model_validator(mode="before")
    @classmethod
    def _says_which(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and any(value is not None for value in given.values())):
            raise SpecError("give `min` or `max`, as in {max: 5Mbit/s}")
        return given


class Budget(Spec):
    slice: Name | None = None
    cameras: Name | None = None
    stage: Annotated[str, one_of("stage", *STAGES)] | None = None
    latency: Annotated[Mapping[str, Time], AfterValidator(_statistics)] | None = None
    answered: Share | None = None
    bandwidth: Bandwidth | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if (self.slice is None) == (self.cameras is None):
            raise SpecError("give either `slice`, or `cameras` for a group of them")
        if not self.latency and self.answered is None and not self.bandwidth:
            raise SpecError("give `latency`, `answered` or `bandwidth`")
        if self.stage and not self.latency:
            raise SpecError("only `latency` goes by stage", "stage")
        return self


def _title(text: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]{1,200}", text):  # XML cannot hold these
        raise ValueError("must be one line of 1 to 200 characters")
    return text


def members(group: str, count: int) -> list[str]:
    return [f"{group}{number}" for number in range(1, count + 1)]


class Scenario(Spec):
    version: Annotated[int, one_of("version", 1)]
    name: Annotated[str, AfterValidator(_title)] = "scenario"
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
        """In the order that they are tried."""
        return cameras.cloud or tuple(self.clouds)

    def cloud_of(self, cameras: Cameras) -> str:
        return self.clouds_of(cameras)[0]

    def each_camera(self) -> Iterator[tuple[str, Cameras]]:
        return ((name, spec) for group, spec in self.cameras.items() for name in members(group, spec.count))

    def cameras_under(self, budget: Budget) -> list[str]:
        return [
            name
            for group, spec in self.cameras.items()
            if group == budget.cameras or (spec.slice or DEFAULT_SLICE) == budget.slice
            for name in members(group, spec.count)
        ]

    def requests(self) -> dict[str, list[Request]]:
        """By camera, a row for each capture."""
        return {
            name: [
                Request(name, number, spec.slice or DEFAULT_SLICE, due)
                for number, due in enumerate(spec.arrivals.times(self.duration, f"{self.seed} {name} arrivals"))
            ]
            for name, spec in self.each_camera()
        }

    def models(self) -> set[str | Path]:
        return {spec.model for spec in self.cameras.values()}

    def services(self) -> dict[str, Service]:
        """By camera. Without slicing, clouds too serve in order of arrival."""
        default = Slice()
        slices = {name: self.slices.get(spec.slice or DEFAULT_SLICE, default) for name, spec in self.each_camera()}
        return {name: Service(its.quality.priority, its.deadline) for name, its in slices.items() if self.slicing}

    def groups(self) -> Iterator[tuple[tuple[Key, ...], list[str], Device]]:
        """Where each group of devices is written, its members' names, and what they have in common."""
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
        devices: dict[str, Device] = {}
        for where, names, device in self.groups():
            if where[0] != "clouds" and not device.slice:
                device = device.model_copy(update={"slice": DEFAULT_SLICE})
            devices |= dict.fromkeys(names, device)
        slices = dict(self.slices)
        if any(device.slice == DEFAULT_SLICE for device in devices.values()):
            slices.setdefault(DEFAULT_SLICE, Slice())
        talks: list[tuple[str, str, int | None]] = [
            (name, cloud, PORT) for name, spec in self.each_camera() for cloud in self.clouds_of(spec)
        ]
        talks += [
            (name, spec.to, None) for group, spec in self.traffic.items() for name in members(group, spec.devices)
        ]
        talks += [(a, b, None) for a, b in combinations(self.hosts, 2) if devices[a].slice == devices[b].slice]
        return lay_out(self.topology, self.cells, slices, devices, talks, self.slicing, in_order(self.events))

    def _check_size(self) -> None:
        cameras = self.cameras.values()
        if sum(spec.count for spec in cameras) + sum(spec.devices for spec in self.traffic.values()) > MAX_DEVICES:
            raise SpecError(f"more than {MAX_DEVICES:,} devices")
        if self.duration * sum(spec.count * spec.arrivals.rate for spec in cameras) > MAX_CAPTURES:
            raise SpecError(f"the cameras would capture more than {MAX_CAPTURES:,} images", "duration")

    def _check_names(self) -> None:
        switches = self.topology.all_switches
        taken = {"controller"}
        named: list[tuple[Any, list[str]]] = [(("topology", "switches", i), [name]) for i, name in enumerate(switches)]
        for where, names in named + [(where, names) for where, names, _ in self.groups()]:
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
        for node, compute, model, where in (
            ("edge", cameras.compute, RISK, ("cameras", name)),
            *(("cloud", self.clouds[c].compute, cameras.model_name, ("clouds", c)) for c in self.clouds_of(cameras)),
        ):
            for split in cameras.splits:
                if isinstance(compute, Profile) and work_of(model, split) not in getattr(compute.measured, node):
                    wanted = f"`split: {split}`" + f" with `model: {model}`" * (model != RISK)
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
            only_bandwidth = not budget.latency and budget.answered is None
            if budget.slice not in with_cameras and not (only_bandwidth and budget.slice in with_traffic):
                raise SpecError(
                    f"no camera{' or traffic' * only_bandwidth} is in slice {budget.slice!r}", "budgets", index, "slice"
                )

    def _check_events(self) -> None:
        cells = {name: device.cell for _, names, device in self.groups() for name in names}
        cameras = dict(self.each_camera())
        for index, event in sorted(enumerate(self.events), key=lambda entry: entry[1].at):
            subject, where = getattr(event, event.kind), ("events", index, event.kind)
            if event.kind in LINK_EVENTS:
                self.topology.links_called(subject, *where)
            elif event.kind == "kill":
                if subject not in cameras:
                    require_known(
                        "cloud, camera or controller", subject, [*self.clouds, "controller", *cameras], *where
                    )
            elif event.kind == "handover":
                require_known("device", subject, cells, *where)
                require_known("cell", str(event.to), self.cells, "events", index, "to")
                if cells[subject] in (None, event.to):
                    raise SpecError(f"{subject} is {'on that cell by then' if cells[subject] else 'wired'}", *where)
                cells[subject] = event.to
            else:
                require_known("camera", subject, cameras, *where)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        self._check_size()
        self._check_names()
        self._check_workload()
        self._check_budgets()
        self._check_events()
        admit(self.network, self.controller.routing)
        return self
