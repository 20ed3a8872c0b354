"""Parses a scenario's YAML and its `--set` changes, and records where each value was written, for error messages."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ...common.errors import InputError, unknown
from ...topologies.base_model import Key, SpecError

# YAML aliases can make a small file enormous, or endless.
_MAX_VALUES = 200_000
_MAX_DEPTH = 12
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(map|seq|str|int|float|bool|null|timestamp|value)")

_PYDANTIC_MESSAGES = {
    "missing": "is required",
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "tuple_type": "should be a list",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be true or false",
    "path_type": "should be the path of a file or folder",
}

KeyPath = tuple[Key, ...]


class _Converter:
    """Turns YAML nodes into lists, dictionaries and text, and records the origin of each value."""

    def __init__(self, origins: dict[KeyPath, str], value_count: Iterator[int], source: str, has_lines: bool) -> None:
        self._origins = origins
        self._value_count = value_count
        self._source = source
        self._has_lines = has_lines

    def origin(self, mark: Any) -> str:
        return f"{self._source}:{mark.line + 1}" if mark and self._has_lines else self._source

    def convert(self, node: yaml.Node, path: KeyPath, depth: int) -> Any:
        if next(self._value_count) > _MAX_VALUES or depth > _MAX_DEPTH:
            raise RecursionError
        if not _STANDARD_TAG.fullmatch(node.tag):
            raise InputError(f"{self.origin(node.start_mark)}: YAML tags are not allowed")
        self._origins[path] = self.origin(node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith("null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        return self._convert_mapping(node, path, depth)

    def _convert_mapping(self, node: yaml.Node, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            origin = self.origin(key.start_mark)
            if key.tag.endswith("merge"):
                parents = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for parent in reversed(parents):  # An earlier parent overrides a later one.
                    if not isinstance(parent, yaml.MappingNode):
                        raise InputError(f"{origin}: `<<` needs a mapping")
                    merged |= self.convert(parent, path, depth + 1)
            elif not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{origin}: a key must be plain text")
            elif key.value in own:
                raise InputError(f"{origin}: {key.value!r} is given twice")
            else:
                own[key.value] = self.convert(value, (*path, key.value), depth + 1)
                self._origins[*path, key.value] = origin
        return merged | own


class Document:
    """The origins of a scenario's values, each a file and line or a `--set` option.

    Scalars stay text until the schema says what they are, so a switch may be called `no` and `010` is ten.
    """

    def __init__(self) -> None:
        self.origins: dict[KeyPath, str] = {}
        self._value_count = count()

    def parse(self, text: str, source: str, path: KeyPath = ()) -> Any:
        """Return the data in a whole file, or in the value of a setting for the key at `path`."""
        converter = _Converter(self.origins, self._value_count, source, has_lines=not path)
        try:
            root = yaml.compose(text, yaml.SafeLoader)
            return converter.convert(root, path, 0) if root else None
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{converter.origin(error.problem_mark)}: not valid YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise InputError(f"{source}: not plain text") from None
        except RecursionError:
            raise InputError(f"{source}: more than {_MAX_VALUES:,} values or {_MAX_DEPTH} levels") from None

    def _parse_setting(self, text: str, source: str, path: KeyPath) -> Any:
        """Return a setting's value, and make the setting the origin of all that lies under its key."""
        self.origins = {other: origin for other, origin in self.origins.items() if other[: len(path)] != path}
        # Only lists, mappings and null are YAML, so that a file's path may hold '#' or ': '.
        is_yaml = text in ("", "null") or text.startswith(("[", "{"))
        value = self.parse(text, source, path) if is_yaml else text
        self.origins[path] = source
        return value

    def change(self, data: Any, setting: str) -> None:
        """Apply one KEY=VALUE setting to the data, and create any mappings that lead to its key."""
        dotted, equals, text = setting.partition("=")
        source = f"--set {setting}"
        if not (dotted and equals):
            raise InputError(f"{source}: expected KEY=VALUE")
        names = split_key(dotted)
        path: KeyPath = ()
        for name in names:
            if not isinstance(data, dict | list):
                raise InputError(f"{source}: {_dotted(path)} is a single value, with no key {name!r}")
            key: Any = index_in(data, name, source) if isinstance(data, list) else name
            path = (*path, key)
            if len(path) == len(names):
                data[key] = self._parse_setting(text, source, path)
            elif isinstance(data, dict) and data.get(key) in (None, "live"):
                self.origins[path] = source + _spelling_hint(name, data)
                data[key] = {}
            elif key == "compute" and isinstance(data[key], str | Path):
                data[key] = {"profile": data[key]}
            data = data[key]

    def explain(self, error: Any) -> str:
        """Return the message for one of pydantic's errors, with the value's origin and its dotted key."""
        path = tuple(part for part in error["loc"] if part != "[key]")
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, SpecError):
            path += cause.where
        nearest = path
        while nearest and nearest not in self.origins:  # A missing key has only its parent's origin.
            nearest = nearest[:-1]
        message = str(cause) if cause else _PYDANTIC_MESSAGES.get(error["type"], error["msg"].removeprefix("Input "))
        return ": ".join(filter(None, [self.origins[nearest], _dotted(path), message]))


def _dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def split_key(dotted: str) -> list[str]:
    """Split a dotted key into its names. The dot of a percentile, as in p99.9, does not separate."""
    return re.split(r"\.(?!(?<=\.p\d\d\.)\d)", dotted)


def _spelling_hint(name: str, siblings: dict[str, Any]) -> str:
    hint = unknown("name", name, siblings)
    return f" ({hint})" if name not in siblings and hint.endswith("?") else ""


def index_in(items: list[Any], name: str, source: str) -> int:
    """Return the index of the item of a list that a key names, either by its index or by its `name`."""
    known = {str(item["name"]): index for index, item in enumerate(items) if isinstance(item, dict) and "name" in item}
    known |= {str(index): index for index in range(len(items))}
    if name not in known:
        raise InputError(f"{source}: {unknown('item', name, known)}")
    return known[name]
