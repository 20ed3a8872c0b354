"""The standard 5QIs of TS 23.501 table 5.7.4-1."""

from typing import Literal, NamedTuple

URLLC = 2  # a slice/service type


class Quality(NamedTuple):
    resource: Literal["GBR", "non-GBR", "delay-critical GBR"]
    priority: int  # the lower level is served first
    delay_budget: float  # seconds, for one packet
    error_rate: float


FIVE_QI = {
    1: Quality("GBR", 20, 0.1, 1e-2),
    2: Quality("GBR", 40, 0.15, 1e-3),
    3: Quality("GBR", 30, 0.05, 1e-3),
    4: Quality("GBR", 50, 0.3, 1e-6),
    5: Quality("non-GBR", 10, 0.1, 1e-6),
    6: Quality("non-GBR", 60, 0.3, 1e-6),
    7: Quality("non-GBR", 70, 0.1, 1e-3),
    8: Quality("non-GBR", 80, 0.3, 1e-6),
    9: Quality("non-GBR", 90, 0.3, 1e-6),
    65: Quality("GBR", 7, 0.075, 1e-2),
    66: Quality("GBR", 20, 0.1, 1e-2),
    67: Quality("GBR", 15, 0.1, 1e-3),
    69: Quality("non-GBR", 5, 0.06, 1e-6),
    70: Quality("non-GBR", 55, 0.2, 1e-6),
    79: Quality("non-GBR", 65, 0.05, 1e-2),
    80: Quality("non-GBR", 68, 0.01, 1e-6),
    82: Quality("delay-critical GBR", 19, 0.01, 1e-4),
    83: Quality("delay-critical GBR", 22, 0.01, 1e-4),
    84: Quality("delay-critical GBR", 24, 0.03, 1e-5),
    85: Quality("delay-critical GBR", 21, 0.005, 1e-5),
    86: Quality("delay-critical GBR", 18, 0.005, 1e-4),
}
BUFFERED = (6, 8, 9)  # the 5QIs of ordinary TCP traffic, which can bear a longer path
