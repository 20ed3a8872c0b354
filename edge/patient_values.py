"""Parses the cells of a patients table, and refuses values that are impossible or in the wrong unit."""

import re
import unicodedata
from typing import NamedTuple

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "\u2014", "?", ".", "unknown", "missing"}
_NO_IDENTIFIER = {"none", "nil", "n.a.", "n.a", "<na>", "\\n", "tbd", "#ref!", "#value!", "#name?", "#null!"}
_FLAG = dict.fromkeys(("1", "1.0", "1,0", "yes", "y", "true", "t"), 1.0)
_FLAG |= dict.fromkeys(("0", "0.0", "0,0", "no", "n", "false", "f"), 0.0)
_SMOKER = _FLAG | {"current": 1.0, "never": 0.0, "former": 0.0}  # Framingham counts only current smoking.
_SEX = dict.fromkeys(("m", "male", "man"), 1.0) | dict.fromkeys(("f", "female", "woman"), 0.0)
_WORDS = {"sex": _SEX, "bp_treated": _FLAG, "smoker": _SMOKER, "diabetes": _FLAG}


class _Range(NamedTuple):
    """The values that are possible in a unit."""

    unit: str
    low: float
    high: float


_MEASURES = {
    "age": _Range("years", 1, 120),
    "sbp": _Range("mmHg", 60, 300),
    "total_chol": _Range("mg/dL", 50, 1000),
    "hdl": _Range("mg/dL", 6, 250),
    "bmi": _Range("kg/m²", 10, 150),
    "hba1c": _Range("%", 2, 19),
    "diabetes_years": _Range("years", 0, 110),
}
# A value in one of these ranges was probably given in that other unit.
_OTHER_UNITS = {
    "sbp": _Range("kPa or cmHg", 6, 40),
    "total_chol": _Range("mmol/L", 1, 26),
    "hdl": _Range("mmol/L", 0.1, 6),
    "hba1c": _Range("mmol/mol", 19, 200),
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
    """Return a cell's value, or None if it is missing. Raise ValueError if the field cannot have that value."""
    word = unicodedata.normalize("NFKC", text).casefold()
    if word in _MISSING:
        return None
    if field in _WORDS:
        if word not in _WORDS[field]:
            expected = "F or M" if field == "sex" else "0 or 1"
            raise ValueError(f"expected {expected}, not {text!r}")
        return _WORDS[field][word]
    unit, low, high = _MEASURES[field]
    match = re.fullmatch(r"(?P<number>[-+]?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)\s*(?P<unit>\D.*)?", word)
    if not match or _UNIT_SPELLINGS.get(match["unit"], match["unit"]) not in (None, unit.casefold()):
        raise ValueError(f"expected a number in {unit}, not {text!r}")
    value = float(match["number"].replace(",", "."))
    if low <= value <= high:
        return value
    other = _OTHER_UNITS.get(field)
    if other and other.low <= value <= other.high:
        raise ValueError(f"{text} looks like {other.unit}; give {unit}")
    raise ValueError(f"{text} is impossible: expected {low:g} to {high:g} {unit}")
