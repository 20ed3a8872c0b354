"""3GPP tables, and the capacity of a cell at 30 kHz subcarrier spacing in FR1."""

from typing import Literal

from ..dataplane.constants import SLOT

# TS 38.101-1 table 5.3.2-1 gives the physical resource blocks (PRBs) of each channel bandwidth in MHz.
PRBS = {
    5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 35: 92, 40: 106,
    45: 119, 50: 133, 60: 162, 70: 189, 80: 217, 90: 245, 100: 273,
}  # fmt: skip
# TS 38.214 table 5.2.2.1-3 gives the bits in a resource element at each CQI. CQI 0 means out of range.
CQI_EFFICIENCY = (
    0, 0.1523, 0.3770, 0.8770, 1.4766, 1.9141, 2.4063, 2.7305, 3.3223,
    3.9023, 4.5234, 5.1152, 5.5547, 6.2266, 6.9141, 7.4063,
)  # fmt: skip
# These are the downlink and the uplink symbols in the special slot of each TDD pattern.
SPECIAL_SLOT = {"DDDSU": (10, 2), "DDDDDDDSUU": (6, 4), "DDDSUDDSUU": (10, 2)}
_OVERHEAD = {"D": 0.14, "U": 0.08}  # The share of resource elements that carry no data, from TS 38.306.
_SUBCARRIERS_IN_PRB = 12
_SYMBOLS_IN_SLOT = 14

Direction = Literal["D", "U"]
DIRECTIONS: dict[Direction, str] = {"U": "uplink", "D": "downlink"}


def prbs(bandwidth: float) -> int:
    """Return the number of PRBs in a channel bandwidth, which is given in hertz."""
    return PRBS[round(bandwidth / 1e6)]


def symbols(direction: Direction, tdd: str) -> list[int]:
    """Return the OFDM symbols that each slot of a TDD pattern gives to that direction."""
    downlink, uplink = SPECIAL_SLOT[tdd]
    by_slot_type = {direction: _SYMBOLS_IN_SLOT, "S": downlink if direction == "D" else uplink}
    return [by_slot_type.get(slot, 0) for slot in tdd]


def capacity(direction: Direction, bandwidth: float, tdd: str, layers: int, cqi: int) -> float:
    """Return the bit/s of a UE that is alone in the cell, by TS 38.306 clause 4.1.2 with its CQI's efficiency."""
    symbol_rate = sum(symbols(direction, tdd)) / (len(tdd) * SLOT)
    subcarriers = _SUBCARRIERS_IN_PRB * prbs(bandwidth)
    return layers * CQI_EFFICIENCY[cqi] * subcarriers * symbol_rate * (1 - _OVERHEAD[direction])
