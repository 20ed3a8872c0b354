"""3GPP tables, and the capacity of a cell at 30 kHz subcarrier spacing in FR1."""

from typing import Literal

# TS 38.101-1 table 5.3.2-1: MHz to resource blocks.
RESOURCE_BLOCKS = {
    5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 35: 92, 40: 106,
    45: 119, 50: 133, 60: 162, 70: 189, 80: 217, 90: 245, 100: 273,
}  # fmt: skip
# TS 38.214 table 5.2.2.1-3: bits in a resource element, by CQI. CQI 0 is out of range.
EFFICIENCY = (
    0, 0.1523, 0.3770, 0.8770, 1.4766, 1.9141, 2.4063, 2.7305, 3.3223,
    3.9023, 4.5234, 5.1152, 5.5547, 6.2266, 6.9141, 7.4063,
)  # fmt: skip
# Downlink and uplink symbols of each pattern's special slot.
SPECIAL_SLOT = {"DDDSU": (10, 2), "DDDDDDDSUU": (6, 4), "DDDSUDDSUU": (10, 2)}
SLOT = 0.0005
FULL_FRAME = 1514  # over the air, SDAP, PDCP, RLC and MAC headers take the place of Ethernet's 14 bytes
_OVERHEAD = {"D": 0.14, "U": 0.08}
_SYMBOLS_IN_SLOT = 14

Direction = Literal["D", "U"]
DIRECTIONS: dict[Direction, str] = {"U": "uplink", "D": "downlink"}


def resource_blocks(bandwidth: float) -> int:
    return RESOURCE_BLOCKS[round(bandwidth / 1e6)]


def symbols(direction: Direction, tdd: str) -> list[int]:
    """What each slot of the pattern gives to that direction."""
    given = {direction: _SYMBOLS_IN_SLOT, "S": SPECIAL_SLOT[tdd]["DU".index(direction)]}
    return [given.get(slot, 0) for slot in tdd]


def capacity(direction: Direction, bandwidth: float, tdd: str, layers: int, cqi: int) -> float:
    """Bits a second for a device alone in the cell: TS 38.306 clause 4.1.2, with the CQI's efficiency."""
    symbols_a_second = sum(symbols(direction, tdd)) / (len(tdd) * SLOT)
    subcarriers = 12 * resource_blocks(bandwidth)
    return layers * EFFICIENCY[cqi] * subcarriers * symbols_a_second * (1 - _OVERHEAD[direction])
