"""Parses quantities that are written with units into seconds, bit/s, hertz or shares of one, and writes them back."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from .base_model import require_known

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*([^\d\s.,]*)\s*")


@dataclass(frozen=True)
class Unit:
    """The units in which one kind of quantity may be written, and its largest allowed value."""

    example: str
    scales: dict[str, float]  # The size of each unit, with the largest last.
    other_spellings: dict[str, str]
    maximum: float

    def parse(self, text: object) -> float:
        """Return the value of a text such as `20ms` in the base unit, or raise `ValueError`."""
        match = _QUANTITY.fullmatch(str(text))
        if not match or not match[2]:
            raise ValueError(f"expected a number and its unit, such as {self.example}, not {text!r}")
        unit = self.other_spellings.get(match[2], match[2])
        require_known("unit", unit, self.scales)
        value = float(Decimal(match[1]) * Decimal(str(self.scales[unit])))  # This makes 99.9% exactly 0.999.
        if not 0 <= value <= self.maximum:
            raise ValueError(f"{text} is out of range: from 0 to {self.write(self.maximum)}")
        return value

    def validator(self) -> BeforeValidator:
        """Return a validator that parses a field, and describes the field's syntax in the JSON schema."""
        spellings = "|".join([*self.scales, *self.other_spellings])
        written = Field(pattern=rf"^[\d.eE+-]+ *({spellings})$", examples=[self.example])
        return BeforeValidator(self.parse, json_schema_input_type=Annotated[str, written])

    def write(self, value: float, digits: int = 12) -> str:
        """Return a value as text, in the largest unit that does not exceed it."""
        fitting = [unit for unit, scale in self.scales.items() if value >= scale]
        unit = fitting[-1] if fitting else next(iter(self.scales))
        if unit in ("min", "h") and (100 * value) % self.scales[unit]:
            unit = "s"  # As 1.46666666667min, 88s would not be read back exactly.
        return f"{value / self.scales[unit]:.{digits}g}{unit}"


TIME = Unit("20ms", {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}, {"µs": "us", "\u03bcs": "us"}, 7 * 86400)
AGE = Unit("90d", {"s": 1, "min": 60, "h": 3600, "d": 86400}, {}, 36500 * 86400)
RATE = Unit(
    "50Mbit/s",
    {"bit/s": 1, "kbit/s": 1e3, "Mbit/s": 1e6, "Gbit/s": 1e9},
    {"bps": "bit/s", "kbps": "kbit/s", "Mbps": "Mbit/s", "Gbps": "Gbit/s"},
    1e13,
)
BANDWIDTH = Unit("20MHz", {"MHz": 1e6}, {}, 1e9)
SHARE = Unit("0.1%", {"%": 0.01}, {}, 1)
FREQUENCY = Unit("2/s", {"/h": 1 / 3600, "/min": 1 / 60, "/s": 1}, {}, 1e4)


def _check_positive(value: float) -> float:
    if not value:
        raise ValueError("must be more than zero")
    return value


Time = Annotated[float, TIME.validator(), PlainSerializer(lambda value: TIME.write(value))]
Rate = Annotated[float, RATE.validator(), PlainSerializer(lambda value: RATE.write(value))]
Bandwidth = Annotated[float, BANDWIDTH.validator(), PlainSerializer(lambda value: BANDWIDTH.write(value))]
Share = Annotated[float, SHARE.validator(), PlainSerializer(lambda value: SHARE.write(value))]
Frequency = Annotated[float, FREQUENCY.validator(), PlainSerializer(lambda value: FREQUENCY.write(value))]
POSITIVE = AfterValidator(_check_positive)
