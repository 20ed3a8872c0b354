"""How long a node's step takes: as long as the real models need, a fixed time, or what was measured on some machine."""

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
from ...topologies.base_model import Spec, one_of
from ...topologies.units import Time

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parents[1] / "profiles").glob("*.json"))}

Node = Literal["edge", "cloud"]
Work = Annotated[str, Field(pattern=r"^(.+/)?(raw|shrink|segment)$")]
_Milliseconds = Annotated[Sequence[Annotated[float, Field(ge=0, le=3.6e6)]], Field(min_length=1)]
_ByBatch = Mapping[Annotated[int, Field(ge=1)], _Milliseconds]


def work_of(model: str, split: str) -> str:
    """What a profile lists a cloud's times under."""
    return split if model == RISK else f"{model}/{split}"


def quantile(*key: object) -> float:
    """A draw from 0 to 1 that depends on the key alone, so that both backends make the same in any order."""
    return int.from_bytes(hashlib.blake2s(repr(key).encode(), digest_size=6).digest()) / 2**48


class Fixed(Spec):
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
    """A profile's file. Times are by split and batch size."""

    format: Annotated[int, one_of("format", 1)]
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
    if batch in times:
        return times[batch][int(rank * len(times[batch]))]
    below, above = max(size for size in times if size <= batch), min(size for size in times if size >= batch)
    low, high = (_interpolated(times, size, rank) for size in (below, above))
    return low + (high - low) * (batch - below) / (above - below)


@dataclass(frozen=True)
class Profile:
    name: str  # a shipped one's, or a file's path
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
    def _sorted(self) -> dict[tuple[str, str], dict[int, list[float]]]:
        return {
            (node, split): {size: sorted(times) for size, times in by_batch.items()}
            for node in ("edge", "cloud")
            for split, by_batch in getattr(self.measured, node).items()
        }

    def seconds(self, node: Node, splits: Sequence[str], seed: int, camera: str, request: int) -> float:
        """For a batch that begins with that image, a seeded draw. Each image adds its own split's share."""
        rank, total = quantile(seed, camera, request, node), 0.0
        for split in splits:
            total += _interpolated(self._sorted[node, split], len(splits), rank)
        return self.slowdown * total / len(splits) / 1000


def _profile(name: str | Path) -> Profile:
    path = SHIPPED.get(str(name)) or Path(name).expanduser().resolve()
    if not path.exists():
        raise ValueError(f"no such file, and {unknown('profile', Path(name).name, ['live', *SHIPPED])}")
    try:
        measured = Measured.model_validate(json.loads(read_bytes(path, 16)))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path.name}:{error.lineno}: not a profile: {error.msg}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise ValueError(f"{path.name}: {where}{first['msg'].removeprefix('Value error, ')}") from None
    return Profile(str(name if str(name) in SHIPPED else path), measured)


@cache
def shipped_cpu() -> Profile:
    """What `live` means in the twin. The retinopathy models were measured only on the second of these."""
    first, second = _profile("epyc-core"), _profile("xeon-core")
    return replace(
        first, measured=first.measured.model_copy(update={"cloud": {**second.measured.cloud, **first.measured.cloud}})
    )


def _compute(given: object) -> Fixed | Profile | Literal["live"]:
    """In place of pydantic's own union, which would report a failure for each alternative."""
    if given == "live":
        return "live"
    if isinstance(given, dict) and "profile" in given:
        scaled = Scaled.model_validate(given)
        return replace(_profile(scaled.profile), workers=scaled.workers, slowdown=scaled.slowdown)
    return _profile(given) if isinstance(given, str | Path) else Fixed.model_validate(given)


def _written(compute: Fixed | Profile | Literal["live"]) -> Any:
    if isinstance(compute, Profile):
        return {"profile": compute.name, "workers": compute.workers, "slowdown": compute.slowdown}
    return compute.model_dump() if isinstance(compute, Fixed) else compute


Compute = Annotated[
    Fixed | Profile | Literal["live"],
    PlainValidator(_compute, json_schema_input_type=str | Fixed | Scaled),
    PlainSerializer(_written),
]


def provenance(compute: Compute) -> Any:
    if isinstance(compute, Profile):
        return _written(compute) | compute.measured.model_dump(mode="json", exclude={"edge", "cloud", "format"})
    return _written(compute)
