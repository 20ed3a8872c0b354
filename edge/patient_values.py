"""What a cell of a patients table may hold."""

import re
import unicodedata
from typing import NamedTuple

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "\u2014", "?", ".", "unknown", "missing"}
_NO_IDENTIFIER = {"none", "nil", "n.a.", "n.a", "<na>", "\\n", "tbd", "#ref!", "#value!", "#name?", "#null!"}
_FLAG = dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true", "t"), 1.0)
_FLAG |= dict.fromkeys(("0", "0.0", "0,0", "no", "n", "false", "f"), 0.0)
_SMOKER = _FLAG | {"current": 1.0, "never": 0.0, "former": 0.0}  # Framingham counts current smoking
_SEX = dict.fromkeys(("m", "male", "man"), 1.0) | dict.fromkeys(("f", "female", "woman"), 0.0)
_WORDS = {"sex": _SEX, "bp_treated": _FLAG, "smoker": _SMOKER, "diabetes": _FLAG}


class Measure(NamedTuple):
    unit: str
    least: float
    most: float
    other_unit: tuple[str, float, float] | None = None  # and the values that look like it


_MEASURES = {
    "age": Measure("years", 1, 120),
    "sbp": Measure("mmHg", 60, 300, ("kPa or cmHg", 6, 40)),
    "total_chol": Measure("mg/dL", 50, 1000, ("mmol/L", 1, 26)),
    "hdl": Measure("mg/dL", 6, 250, ("mmol/L", 0.1, 6)),
    "bmi": Measure("kg/m²", 10, 150),
    "hba1c": Measure("%", 2, 19, ("mmol/mol", 19, 200)),
    "diabetes_years": Measure("years", 0, 110),
}
FIELDS = (*_MEASURES, *_WORDS)
_UNIT_SPELLINGS = {"kg/m2": "kg/m²", "y": "years", "yr": "years", "yrs": "years", "year": "years"}


def parse_identifier(text: str) -> str:
    """Return "" for a missing one, as all the patients who share a placeholder would be taken for one person."""
    word = unicodedata.normalize("NFKC", text).casefold()
    if word in _MISSING or word in _NO_IDENTIFIER or not any(map(str.isalnum, word)):
        return ""
    if re.fullmatch(r"\d([.,]\d+)?e\+\d+", word):
        raise ValueError(f"{text} was rounded by a spreadsheet; format the column as text, and enter it again")
    return text


def parse(field: str, text: str) -> float | None:
    """None is a missing value."""
    word = unicodedata.normalize("NFKC", text).casefold()
    if word in _MISSING:
        return None
    if field in _WORDS:
        if word not in _WORDS[field]:
            raise ValueError(f"expected {'F or M' if field == 'sex' else '0 or 1'}, not {text!r}")
        return _WORDS[field][word]
    unit, least, most, other = _MEASURES[field]
    match = re.fullmatch(r"([-+]?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)\s*(\D.*)?", word)
    if not match or _UNIT_SPELLINGS.get(match[2], match[2]) not in (None, unit.casefold()):
        raise ValueError(f"expected a number in {unit}, not {text!r}")
    value = float(match[1].replace(",", "."))
    if least <= value <= most:
        return value
    if other and other[1] <= value <= other[2]:
        raise ValueError(f"{text} looks like {other[0]}; give {unit}")
    raise ValueError(f"{text} is impossible: expected {least:g} to {most:g} {unit}")
