"""The QoS characteristics of the standardised 5QIs, from TS 23.501 table 5.7.4-1."""

from typing import Literal, NamedTuple

URLLC_SST = 2  # The slice/service type (SST) for ultra-reliable low-latency communication.


class QosCharacteristics(NamedTuple):
    """What a 5QI stands for."""

    resource: Literal["GBR", "non-GBR", "delay-critical GBR"]
    priority: int  # The priority level. The lowest is served first.
    delay_budget: float  # The packet delay budget (PDB), in seconds.
    error_rate: float  # The packet error rate (PER).


FIVE_QI = {
    1: QosCharacteristics("GBR", 20, 0.1, 1e-2),
    2: QosCharacteristics("GBR", 40, 0.15, 1e-3),
    3: QosCharacteristics("GBR", 30, 0.05, 1e-3),
    4: QosCharacteristics("GBR", 50, 0.3, 1e-6),
    5: QosCharacteristics("non-GBR", 10, 0.1, 1e-6),
    6: QosCharacteristics("non-GBR", 60, 0.3, 1e-6),
    7: QosCharacteristics("non-GBR", 70, 0.1, 1e-3),
    8: QosCharacteristics("non-GBR", 80, 0.3, 1e-6),
    9: QosCharacteristics("non-GBR", 90, 0.3, 1e-6),
    65: QosCharacteristics("GBR", 7, 0.075, 1e-2),
    66: QosCharacteristics("GBR", 20, 0.1, 1e-2),
    67: QosCharacteristics("GBR", 15, 0.1, 1e-3),
    69: QosCharacteristics("non-GBR", 5, 0.06, 1e-6),
    70: QosCharacteristics("non-GBR", 55, 0.2, 1e-6),
    79: QosCharacteristics("non-GBR", 65, 0.05, 1e-2),
    80: QosCharacteristics("non-GBR", 68, 0.01, 1e-6),
    82: QosCharacteristics("delay-critical GBR", 19, 0.01, 1e-4),
    83: QosCharacteristics("delay-critical GBR", 22, 0.01, 1e-4),
    84: QosCharacteristics("delay-critical GBR", 24, 0.03, 1e-5),
    85: QosCharacteristics("delay-critical GBR", 21, 0.005, 1e-5),
    86: QosCharacteristics("delay-critical GBR", 18, 0.005, 1e-4),
}
BEST_EFFORT_5QIS = (6, 8, 9)  # These carry ordinary TCP traffic, which can bear a longer path.
