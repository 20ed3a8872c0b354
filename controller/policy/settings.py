"""Defines the `controller` section of a scenario."""

from typing import Annotated

from pydantic import AfterValidator

from ...topologies.base_model import Spec, registered
from ...topologies.units import Time
from .routing_policies import POLICIES


def _require_short_delay(delay: float) -> float:
    if delay > 0.4:
        raise ValueError("at most 400ms, as a switch waits only a second for its controller's OpenFlow hello")
    return delay


class Settings(Spec):
    routing: Annotated[str, registered("routing policy", POLICIES)] = "least-delay"
    delay: Annotated[Time, AfterValidator(_require_short_delay)] = 0.0
    rebalance: bool = True
    guard: bool = True
