"""How long a node's step takes: as long as the real models need, a fixed time, or what was measured on some machine."""

import datetime
import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationError, model_validator

from ..topologies.strict import Spec, one_of, unknown
from ..topologies.units import Time
from ..topologies.user_files import read_text

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "profiles").glob("*.json"))}

Node = Literal["edge", "cloud"]
Split = Annotated[str, one_of("split", "raw", "shrink", "segment")]
_Milliseconds = Annotated[Sequence[Annotated[float, Field(ge=0, le=3.6e6)]], Field(min_length=1)]
_ByBatch = Mapping[Annotated[int, Field(ge=1)], _Milliseconds]


class Fixed(Spec):
    fixed: Time
    workers: int = Field(default=1, ge=1, le=256)

    @property
    def largest_batch(self) -> int:
        return 1

    def seconds(self, node: Node, splits: Sequence[str], seed: str) -> float:
        return self.fixed


class Measured(Spec):
    """A profile's file. Times are by split and batch size."""

    format: Annotated[int, one_of("format", "1")]
    hardware: str
    runtime: str
    date: datetime.date
    opticnerve: str
    photographs: str
    largest_batch: int = Field(default=1, ge=1)
    edge: Mapping[Split, _ByBatch] = {}
    cloud: Mapping[Split, _ByBatch] = {}

    @model_validator(mode="after")
    def _covers_every_batch(self) -> Self:
        for node, largest in (("edge", 1), ("cloud", self.largest_batch)):
            for split, times in getattr(self, node).items():
                if 1 not in times or max(times) < largest:
                    raise ValueError(f"{node}.{split} needs times for batches from 1 to {largest}")
        return self


def _interpolated(times: Mapping[int, Sequence[float]], batch: int, quantile: float) -> float:
    below, above = max(size for size in times if size <= batch), min(size for size in times if size >= batch)
    low, high = (sorted(times[size])[int(quantile * len(times[size]))] for size in (below, above))
    return low + (high - low) * (batch - below) / max(above - below, 1)


@dataclass(frozen=True)
class Profile:
    name: str  # a shipped one's, or a file's path
    measured: Measured
    workers = 1

    @property
    def largest_batch(self) -> int:
        return self.measured.largest_batch

    def seconds(self, node: Node, splits: Sequence[str], seed: str) -> float:
        """A seeded draw from the measured times. Each image of a batch adds its own split's share."""
        quantile, times = random.Random(seed).random(), getattr(self.measured, node)
        return sum(_interpolated(times[split], len(splits), quantile) for split in splits) / len(splits) / 1000


def _profile(name: str | Path) -> Profile:
    path = SHIPPED.get(str(name)) or Path(name).expanduser().resolve()
    if not path.exists():
        raise ValueError(f"no such file, and {unknown('profile', Path(name).name, ['live', *SHIPPED])}")
    try:
        measured = Measured.model_validate(json.loads(read_text(path, 16)))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path.name}:{error.lineno}: not a profile: {error.msg}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise ValueError(f"{path.name}: {where}{first['msg'].removeprefix('Value error, ')}") from None
    return Profile(str(name if str(name) in SHIPPED else path), measured)


def _compute(given: object) -> Fixed | Profile | Literal["live"]:
    """In place of pydantic's own union, which would report a failure for each alternative."""
    if given == "live":
        return "live"
    return _profile(given) if isinstance(given, str | Path) else Fixed.model_validate(given)


def _written(compute: Fixed | Profile | Literal["live"]) -> Any:
    return compute.model_dump() if isinstance(compute, Fixed) else getattr(compute, "name", compute)


Compute = Annotated[Fixed | Profile | Literal["live"], PlainValidator(_compute), PlainSerializer(_written)]


def provenance(compute: Compute) -> Any:
    if isinstance(compute, Profile):
        return {"profile": compute.name} | compute.measured.model_dump(mode="json", exclude={"edge", "cloud", "format"})
    return _written(compute)
