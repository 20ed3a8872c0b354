"""Validates the key that gives the format of a scenario or a profile."""

from typing import Literal

from pydantic import BeforeValidator

from ...common.formats import require_format


def format_up_to(newest: int, subject: str) -> BeforeValidator:
    """Return a validator that accepts the formats from 1 to `newest`. `subject` begins its message."""

    def check(given: object) -> object:
        text = str(given)  # A scenario's scalars are still text here.
        require_format(int(text) if text.isdecimal() else repr(text), newest, subject)
        return given

    versions = tuple(range(1, newest + 1))
    return BeforeValidator(check, json_schema_input_type=Literal[versions])
