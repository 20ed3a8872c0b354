"""The base class of every part of a scenario, which is frozen and refuses unknown keys, and shared validators."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from ..common.errors import unknown

Key = str | int  # One step of a path into a scenario: a mapping's key, or a list's index.
T = TypeVar("T")


class SpecError(ValueError):
    """A mistake in a scenario. `where` is the path to the mistake from the part that was being checked."""

    def __init__(self, message: str, *where: Key) -> None:
        super().__init__(message)
        self.where = where


def require_known(what: str, given: str, valid: Collection[str], *where: Key) -> None:
    """Raise a `SpecError` that suggests valid names, unless `given` is one of them."""
    if given not in valid:
        raise SpecError(unknown(what, given, valid), *where)


def one_of(what: str, *valid: str | int) -> BeforeValidator:
    """Return a validator that accepts only those values. `what` names the field in its error message."""
    names = list(map(str, valid))

    def check(given: object) -> object:
        require_known(what, str(given), names)
        return given

    return BeforeValidator(check, json_schema_input_type=Literal[valid])


def registered(what: str, registry: Collection[str]) -> AfterValidator:
    """Return a validator that accepts only the names in a registry, to which plugins may still add."""

    def check(given: str) -> str:
        if given not in registry:
            raise SpecError(f"{unknown(what, given, registry)} (--plugin FILE adds your own)")
        return given

    return AfterValidator(check)


def _check_name(text: str) -> str:
    # Names become file names, certificate subjects, CSV cells and words at the Mininet prompt.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", text):
        raise ValueError(f"{text!r} is not a valid name: use a letter, then up to 39 letters, digits, '-' or '_'")
    return text


class _FrozenDict(dict[str, T]):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a scenario cannot be changed once it has been checked")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenDict, (dict(self),)


Name = Annotated[str, AfterValidator(_check_name)]
Named = Annotated[Mapping[Name, T], AfterValidator(lambda entries: _FrozenDict(entries))]


class Spec(BaseModel):
    """A part of a scenario."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        for key in given:
            require_known("key", key, [field.alias or name for name, field in cls.model_fields.items()], key)
        # A key that is left empty counts as left out.
        return {key: value for key, value in given.items() if value is not None}
