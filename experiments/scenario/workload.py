"""Defines the sections of a scenario that describe its workload and its budgets."""

import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from ...edge import arrivals
from ...edge.patient_table import PatientTable, read_patients
from ...proto import CAPT_DR, MAX_VOLUME_BYTES, MODELS, RISK, SPLITS, default_split, model_name_of
from ...topologies.base_model import Name, Spec, SpecError, one_of, require_known
from ...topologies.schema import AS_PATH, Device, from_file
from ...topologies.units import POSITIVE, Frequency, Rate, Share, Time
from .compute import Compute
from .stages import STAGES

MAX_DEVICES = 50_000


class Cloud(Spec):
    """A cloud node, which is wired to a switch."""

    at: Name
    compute: Compute = "live"


class Arrivals(Spec):
    """When a camera captures: as a Poisson process, or at a fixed period."""

    poisson: Annotated[Frequency, POSITIVE] | None = None
    every: Annotated[Time, POSITIVE] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.poisson is None) == (self.every is None):
            raise SpecError("give either `poisson` or `every`")
        return self

    @property
    def rate(self) -> float:
        """The mean number of captures a second."""
        if self.every:
            return 1 / self.every
        assert self.poisson
        return self.poisson

    def times(self, duration: float, seed: str) -> list[float]:
        """Return the times of one camera's captures."""
        endless = arrivals.periodic(self.every, seed) if self.every else arrivals.poisson(self.rate, seed)
        return list(takewhile(lambda time: time < duration, endless))


def _readable_images(path: Path) -> Path:
    from ...edge.images import photographs_in  # OpenCV is slow to import, and most scenarios name no images.

    try:
        path = path.resolve()
        photographs_in(path)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    return path


def _parse_model(given: object) -> str | Path:
    if not str(given).lower().endswith(".onnx"):
        require_known("model", str(given), MODELS)
        return str(given)
    path = Path(str(given)).expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"{path} does not exist")
    if path.stem in MODELS:
        raise ValueError(f"{path.stem} is the name of a shipped model; rename the file")
    return path


def _parse_volume_size(given: object) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?MB", str(given))
    if not match:
        raise ValueError(f"expected a size such as 30MB, not {given!r}")
    size = round(float(match[1]) * 1e6)
    if not 1e5 <= size <= MAX_VOLUME_BYTES:
        raise ValueError(f"must be from 0.1MB to {MAX_VOLUME_BYTES // 10**6}MB")
    return size


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


Model = Annotated[str | Path, PlainValidator(_parse_model, json_schema_input_type=str), PlainSerializer(str)]
Volume = Annotated[
    int,
    PlainValidator(_parse_volume_size, json_schema_input_type=str),
    PlainSerializer(lambda size: f"{size / 1e6:.9g}MB"),
]
Clouds = Annotated[
    tuple[Name, ...],
    Field(min_length=1, max_length=8),
    BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
    PlainSerializer(lambda names: names[0] if len(names) == 1 else list(names)),
]


class Cameras(Device):
    """A group of cameras that are alike."""

    count: int = Field(default=1, ge=1, le=MAX_DEVICES)
    cloud: Clouds | None = None
    arrivals: Arrivals = Field(default_factory=lambda: Arrivals.model_validate({"poisson": "1/s"}))
    images: Annotated[Path, AfterValidator(_readable_images)] | None = None
    patients: Annotated[PatientTable, from_file(read_patients), AS_PATH] | None = None
    model: Model = RISK
    split: Annotated[str, one_of("split", *SPLITS, "auto")] = Field(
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
        return model_name_of(self.model)

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that these cameras may use."""
        if self.split != "auto":
            return (self.split,)
        # Only the risk model can work from a segmentation.
        return tuple(split for split in reversed(SPLITS) if split != "segment" or self.model == RISK)

    @model_validator(mode="after")
    def _every_image_has_a_patient(self) -> Self:
        if self.patients and self.images:
            from ...edge.images import list_photographs

            images = list_photographs(self.images)
            for image, patient in zip(images, self.patients.match(images), strict=True):
                if patient is None:
                    raise SpecError(f"{self.patients.path.name} has no row for {image.name}", "patients")
        return self


class Traffic(Device):
    """Background traffic from a group of devices."""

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


def _require_known_statistics(limits: Mapping[str, float]) -> Mapping[str, float]:
    for name in limits:
        is_percentile = re.fullmatch(r"p\d{1,2}(\.\d{1,4})?", name) and float(name[1:]) > 0
        if name != "max" and not is_percentile:
            require_known("statistic", name, ["p50", "p95", "p99", "p99.9", "max"], name)
    return limits


class Bandwidth(Spec):
    """The limits that a budget sets on throughput."""

    min: Rate | None = None
    max: Rate | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_min_or_max(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and any(value is not None for value in given.values())):
            raise SpecError("give `min` or `max`, as in {max: 5Mbit/s}")
        return given


class Budget(Spec):
    """A service-level objective (SLO) for a slice, or for a group of cameras."""

    slice: Name | None = None
    cameras: Name | None = None
    stage: Annotated[str, one_of("stage", *STAGES)] | None = None
    latency: Annotated[Mapping[str, Time], AfterValidator(_require_known_statistics)] | None = None
    answered: Share | None = None
    rejected: Share | None = None
    bandwidth: Bandwidth | None = None

    @model_validator(mode="after")
    def _has_subject_and_limit(self) -> Self:
        if (self.slice is None) == (self.cameras is None):
            raise SpecError("give either `slice`, or `cameras` for a group of them")
        if not self.latency and self.answered is None and self.rejected is None and not self.bandwidth:
            raise SpecError("give `latency`, `answered`, `rejected` or `bandwidth`")
        if self.stage and not self.latency:
            raise SpecError("only `latency` goes by stage", "stage")
        return self
