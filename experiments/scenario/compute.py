"""Defines `compute`, the time that a node takes over an image: the real models', a fixed one, or a profile's."""

import datetime
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationError, model_validator

from ...common.errors import unknown
from ...common.inputs import read_bytes
from ...proto import RISK
from ...topologies.base_model import Spec
from ...topologies.units import Time
from .format_version import format_up_to

_MAX_PROFILE_MIB = 16

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parents[1] / "profiles").glob("*.json"))}

Node = Literal["edge", "cloud"]
Work = Annotated[str, Field(pattern=r"^(.+/)?(raw|shrink|segment)$")]
_Milliseconds = Annotated[Sequence[Annotated[float, Field(ge=0, le=3.6e6)]], Field(min_length=1)]
_ByBatch = Mapping[Annotated[int, Field(ge=1)], _Milliseconds]


def profile_key(model: str, split: str) -> str:
    """Return the key under which a profile lists a cloud's times."""
    return split if model == RISK else f"{model}/{split}"


def quantile(*key: object) -> float:
    """Return a uniform number from 0 to 1 that depends only on the key, so both backends get it in any order."""
    return int.from_bytes(hashlib.blake2s(repr(key).encode(), digest_size=6).digest()) / 2**48


class Fixed(Spec):
    """The same time for every image, with no batching."""

    fixed: Time
    workers: int = Field(default=1, ge=1, le=256)

    @property
    def largest_batch(self) -> int:
        return 1

    def seconds(self, node: Node, splits: Sequence[str], seed: int, camera: str, request: int) -> float:
        return self.fixed


class Scaled(Spec):
    """A profile, for a machine with more cores than it measured or slower ones."""

    profile: Path
    workers: int = Field(default=1, ge=1, le=256)
    slowdown: float = Field(default=1, ge=0.001, le=1000)


class Measured(Spec):
    """The content of a profile's file. Its times are in milliseconds, by split and batch size."""

    format: Annotated[int, format_up_to(1, "the profile")]
    hardware: str
    runtime: str
    date: datetime.date
    opticnerve: str
    photographs: str
    largest_batch: int = Field(default=1, ge=1)
    edge: Mapping[Work, _ByBatch] = {}
    cloud: Mapping[Work, _ByBatch] = {}

    @model_validator(mode="after")
    def _covers_every_batch(self) -> Self:
        for node in ("edge", "cloud"):
            for split, times in getattr(self, node).items():
                largest = self.largest_batch if node == "cloud" and split == "segment" else 1
                if 1 not in times or max(times) < largest:
                    raise ValueError(f"{node}.{split} needs times for batches from 1 to {largest}")
        return self


def _interpolated(times: Mapping[int, Sequence[float]], batch: int, rank: float) -> float:
    """Return the time at a quantile for a batch size, interpolated between the nearest sizes that were measured."""
    if batch in times:
        return times[batch][int(rank * len(times[batch]))]
    below = max(size for size in times if size <= batch)
    above = min(size for size in times if size >= batch)
    low = _interpolated(times, below, rank)
    high = _interpolated(times, above, rank)
    return low + (high - low) * (batch - below) / (above - below)


@dataclass(frozen=True)
class Profile:
    """Replays the times that were measured on some machine."""

    name: str  # This is a shipped profile's name, or a file's path.
    measured: Measured
    workers: int = 1
    slowdown: float = 1

    @property
    def path(self) -> Path:
        return SHIPPED.get(self.name) or Path(self.name)

    @property
    def largest_batch(self) -> int:
        return self.measured.largest_batch

    @cached_property
    def _sorted_times(self) -> dict[tuple[str, str], dict[int, list[float]]]:
        return {
            (node, split): {size: sorted(times) for size, times in by_batch.items()}
            for node in ("edge", "cloud")
            for split, by_batch in getattr(self.measured, node).items()
        }

    def seconds(self, node: Node, splits: Sequence[str], seed: int, camera: str, request: int) -> float:
        """Return a seeded sample of the time for a batch that begins with that image. Each image adds its share."""
        rank = quantile(seed, camera, request, node)
        total = 0.0
        for split in splits:
            total += _interpolated(self._sorted_times[node, split], len(splits), rank)
        return self.slowdown * total / len(splits) / 1000


def _load_profile(name: str | Path) -> Profile:
    path = SHIPPED.get(str(name)) or Path(name).expanduser().resolve()
    if not path.exists():
        raise ValueError(f"no such file, and {unknown('profile', Path(name).name, ['live', *SHIPPED])}")
    try:
        measured = Measured.model_validate(json.loads(read_bytes(path, _MAX_PROFILE_MIB)))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path.name}:{error.lineno}: not a profile: {error.msg}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise ValueError(f"{path.name}: {where}{first['msg'].removeprefix('Value error, ')}") from None
    return Profile(str(name if str(name) in SHIPPED else path), measured)


@cache
def shipped_cpu() -> Profile:
    """Return the profile that `live` means in the twin."""
    base = _load_profile("epyc-core")
    xeon = _load_profile("xeon-core")  # The retinopathy models were measured only on this machine.
    cloud_times = {**xeon.measured.cloud, **base.measured.cloud}
    return replace(base, measured=base.measured.model_copy(update={"cloud": cloud_times}))


def _parse_compute(given: object) -> Fixed | Profile | Literal["live"]:
    """Choose the kind of `compute` here, as pydantic's own union would report a failure for each alternative."""
    if given == "live":
        return "live"
    if isinstance(given, dict) and "profile" in given:
        scaled = Scaled.model_validate(given)
        return replace(_load_profile(scaled.profile), workers=scaled.workers, slowdown=scaled.slowdown)
    return _load_profile(given) if isinstance(given, str | Path) else Fixed.model_validate(given)


def _serialise_compute(compute: Fixed | Profile | Literal["live"]) -> Any:
    if isinstance(compute, Profile):
        return {"profile": compute.name, "workers": compute.workers, "slowdown": compute.slowdown}
    return compute.model_dump() if isinstance(compute, Fixed) else compute


Compute = Annotated[
    Fixed | Profile | Literal["live"],
    PlainValidator(_parse_compute, json_schema_input_type=str | Fixed | Scaled),
    PlainSerializer(_serialise_compute),
]


def provenance(compute: Compute) -> Any:
    """Return what the results record of a node's `compute`, including where a profile was measured."""
    if isinstance(compute, Profile):
        return _serialise_compute(compute) | compute.measured.model_dump(
            mode="json", exclude={"edge", "cloud", "format"}
        )
    return _serialise_compute(compute)
