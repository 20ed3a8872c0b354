"""The types of the plain data that describes a scenario's network, in `check --json` and in a run's summary."""

from typing import NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot check the standard library's.


class SwitchDescription(TypedDict):
    dpid: int
    label: NotRequired[str]  # The switch's label in the topology file.


class LinkDescription(TypedDict):
    name: str
    between: list[str]
    ports: list[int]
    rate_mbps: float
    delay_ms: float
    slices: list[str]  # The slices whose initial paths use the link.
    bfd: bool


class CellDescription(TypedDict):
    """The switch port to which a cell's gNB is attached."""

    switch: str
    port: int


# "mark" is the slice's DSCP. The key "5qi" is no identifier, so this type cannot be written as a class.
SliceDescription = TypedDict(
    "SliceDescription",
    {"mark": int, "sst": int, "5qi": int, "priority": int, "s_nssai": str, "resource": str, "delay_budget_ms": float},
)


class EndpointDescription(TypedDict):
    group: str
    kind: str  # The section of the scenario that defines it: "clouds", "cameras", "traffic" or "hosts".
    address: str
    mac: str
    switch: str
    port: int
    cell: str | None
    slice: str | None
    uplink_mbps: float | None  # The rate that a UE would get alone on its cell. A wired endpoint has None.


class PathDescription(TypedDict):
    slice: str
    switches: list[str]
    delay_ms: float


class EventDescription(TypedDict):
    at_s: float
    text: str


class NetworkDescription(TypedDict):
    name: str
    switches: dict[str, SwitchDescription]
    links: list[LinkDescription]
    cells: dict[str, CellDescription]
    slices: dict[str, SliceDescription]
    endpoints: dict[str, EndpointDescription]
    paths: list[PathDescription]
    events: list[EventDescription]
    notes: list[str]
