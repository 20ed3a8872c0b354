"""The base of everything that a scenario describes: frozen, and unforgiving of keys that it does not know."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from ..common.errors import unknown

Key = str | int
T = TypeVar("T")


class SpecError(ValueError):
    """A mistake in a description. `where` leads to it from the part that was being checked."""

    def __init__(self, message: str, *where: Key) -> None:
        super().__init__(message)
        self.where = where


def require_known(what: str, given: str, valid: Collection[str], *where: Key) -> None:
    if given not in valid:
        raise SpecError(unknown(what, given, valid), *where)


def one_of(what: str, *valid: str | int) -> BeforeValidator:
    names = list(map(str, valid))

    def check(given: object) -> object:
        require_known(what, str(given), names)
        return given

    return BeforeValidator(check, json_schema_input_type=Literal[valid])


def registered(what: str, registry: Collection[str]) -> AfterValidator:
    """Like `one_of`, for names that a plugin may yet add to."""

    def check(given: str) -> str:
        if given not in registry:
            raise SpecError(f"{unknown(what, given, registry)} (--plugin FILE adds your own)")
        return given

    return AfterValidator(check)


def _name(text: str) -> str:
    # Names become file names, certificate subjects, CSV cells and words at the Mininet prompt.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", text):
        raise ValueError(f"{text!r} is no valid name: use a letter, then up to 39 letters, digits, '-' or '_'")
    return text


class _FrozenDict(dict[str, T]):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a scenario cannot be changed once it has been checked")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenDict, (dict(self),)


Name = Annotated[str, AfterValidator(_name)]
Named = Annotated[Mapping[Name, T], AfterValidator(lambda entries: _FrozenDict(entries))]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        for key in given:
            require_known("key", key, [field.alias or name for name, field in cls.model_fields.items()], key)
        return {key: value for key, value in given.items() if value is not None}  # left empty is left out
