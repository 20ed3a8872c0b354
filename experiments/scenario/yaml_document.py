"""A scenario's YAML and its `--set` changes, with where each value was written, so that errors can say."""

import re
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ...common.errors import InputError, unknown
from ...topologies.base_model import Key, SpecError

_MAX_VALUES, _MAX_DEPTH = 200_000, 12  # aliases can make a small file enormous, or endless
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(map|seq|str|int|float|bool|null|timestamp|value)")

Where = tuple[Key, ...]


class Document:
    """Scalars stay text until the schema says what they are, so a switch may be called `no` and `010` is ten."""

    def __init__(self) -> None:
        self.origins: dict[Where, str] = {}
        self._values = count()

    def parse(self, text: str, source: str, where: Where = ()) -> Any:
        def origin(mark: Any) -> str:
            return f"{source}:{mark.line + 1}" if mark and not where else source

        def plain(node: yaml.Node, path: Where, depth: int) -> Any:
            if next(self._values) > _MAX_VALUES or depth > _MAX_DEPTH:
                raise RecursionError
            if not _STANDARD_TAG.fullmatch(node.tag):
                raise InputError(f"{origin(node.start_mark)}: YAML tags are not allowed")
            self.origins[path] = origin(node.start_mark)
            if isinstance(node, yaml.ScalarNode):
                return None if node.tag.endswith("null") else node.value
            if isinstance(node, yaml.SequenceNode):
                return [plain(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
            inherited: dict[str, Any] = {}
            own: dict[str, Any] = {}
            for key, value in node.value:
                if key.tag.endswith("merge"):
                    for parent in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                        if not isinstance(parent, yaml.MappingNode):
                            raise InputError(f"{origin(key.start_mark)}: `<<` needs a mapping")
                        inherited |= plain(parent, path, depth + 1)
                elif not isinstance(key, yaml.ScalarNode):
                    raise InputError(f"{origin(key.start_mark)}: a key must be plain text")
                elif key.value in own:
                    raise InputError(f"{origin(key.start_mark)}: {key.value!r} is given twice")
                else:
                    own[key.value] = plain(value, (*path, key.value), depth + 1)
                    self.origins[*path, key.value] = origin(key.start_mark)
            return inherited | own

        try:
            root = yaml.compose(text, yaml.SafeLoader)
            return plain(root, where, 0) if root else None
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{origin(error.problem_mark)}: not valid YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise InputError(f"{source}: not plain text") from None
        except RecursionError:
            raise InputError(f"{source}: more than {_MAX_VALUES:,} values or {_MAX_DEPTH} levels") from None

    def change(self, data: Any, setting: str) -> None:
        dotted, equals, text = setting.partition("=")
        source = f"--set {setting}"
        if not (dotted and equals):
            raise InputError(f"{source}: expected KEY=VALUE")
        names = keys_of(dotted)
        where: Where = ()
        for name in names:
            if not isinstance(data, dict | list):
                raise InputError(f"{source}: {_dotted(where)} is a single value, with no key {name!r}")
            key: Any = position_in(data, name, source) if isinstance(data, list) else name
            where = (*where, key)
            if len(where) == len(names):
                # Only lists and mappings are YAML, so that a path may hold '#' or ': '.
                self.origins = {path: origin for path, origin in self.origins.items() if path[: len(where)] != where}
                data[key] = self.parse(text, source, where) if text[:1] in "[{" or text == "null" else text
                self.origins[where] = source
            elif isinstance(data, dict) and data.get(key) in (None, "live"):
                self.origins[where] = source + _near_miss(name, data)
                data[key] = {}
            elif key == "compute" and isinstance(data[key], str | Path):
                data[key] = {"profile": data[key]}
            data = data[key]

    def explain(self, error: Any) -> str:
        where = tuple(part for part in error["loc"] if part != "[key]")
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, SpecError):
            where += cause.where
        origin = next(self.origins[where[:size]] for size in range(len(where), -1, -1) if where[:size] in self.origins)
        message = str(cause) if cause else _PLAINER.get(error["type"], error["msg"].removeprefix("Input "))
        return ": ".join(filter(None, [origin, _dotted(where), message]))


_PLAINER = {
    "missing": "is required",
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "tuple_type": "should be a list",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be true or false",
    "path_type": "should be the path of a file or folder",
}


def _dotted(where: Where) -> str:
    return ".".join(map(str, where))


def keys_of(dotted: str) -> list[str]:
    return re.split(r"\.(?!(?<=\.p\d\d\.)\d)", dotted)  # the dot of p99.9 is no separator


def _near_miss(name: str, siblings: dict[str, Any]) -> str:
    hint = unknown("name", name, siblings)
    return f" ({hint})" if name not in siblings and hint.endswith("?") else ""


def position_in(items: list[Any], name: str, source: str) -> int:
    """In a list, an item goes by its number from 0, or by its `name`."""
    known = {str(item["name"]): index for index, item in enumerate(items) if isinstance(item, dict) and "name" in item}
    known |= {str(index): index for index in range(len(items))}
    if name not in known:
        raise InputError(f"{source}: {unknown('item', name, known)}")
    return known[name]
