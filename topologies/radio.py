"""3GPP tables, and the capacity of a cell at 30 kHz subcarrier spacing in FR1."""

from typing import Literal

# TS 38.101-1 table 5.3.2-1: MHz to resource blocks.
RESOURCE_BLOCKS = {
    5: 11, 10: 24, 15: 38, 20: 51, 25: 65, 30: 78, 35: 92, 40: 106,
    45: 119, 50: 133, 60: 162, 70: 189, 80: 217, 90: 245, 100: 273,
}  # fmt: skip
# TS 38.214 table 5.2.2.1-3: bits in a resource element, from CQI 1.
EFFICIENCY = (
    0.1523, 0.3770, 0.8770, 1.4766, 1.9141, 2.4063, 2.7305, 3.3223,
    3.9023, 4.5234, 5.1152, 5.5547, 6.2266, 6.9141, 7.4063,
)  # fmt: skip
# Downlink and uplink symbols of each pattern's special slot.
SPECIAL_SLOT = {"DDDSU": (10, 2), "DDDDDDDSUU": (6, 4), "DDDSUDDSUU": (10, 2)}
# TS 23.501 table 5.7.4-1: 5QI to priority level. The lower level is served first.
PRIORITY = {
    1: 20, 2: 40, 3: 30, 4: 50, 5: 10, 6: 60, 7: 70, 8: 80, 9: 90, 65: 7, 66: 20,
    67: 15, 69: 5, 70: 55, 79: 65, 80: 68, 82: 19, 83: 22, 84: 24, 85: 21, 86: 18,
}  # fmt: skip
_OVERHEAD = {"D": 0.14, "U": 0.08}
_SYMBOLS_IN_SLOT = 14
_SLOT = 0.0005


def capacity(direction: Literal["D", "U"], bandwidth: float, tdd: str, layers: int, cqi: int) -> float:
    """Bits a second for a device alone in the cell: TS 38.306 clause 4.1.2, with the CQI's efficiency."""
    special = SPECIAL_SLOT[tdd]["DU".index(direction)]
    symbols_a_second = (tdd.count(direction) * _SYMBOLS_IN_SLOT + tdd.count("S") * special) / (len(tdd) * _SLOT)
    subcarriers = 12 * RESOURCE_BLOCKS[round(bandwidth / 1e6)]
    return layers * EFFICIENCY[cqi - 1] * subcarriers * symbols_a_second * (1 - _OVERHEAD[direction])
