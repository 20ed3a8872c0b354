"""Reads scenario files and `--set` changes, remembering where each value was written so that errors can say."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..topologies.strict import Key, SpecError, unknown
from ..topologies.user_files import InputError
from .compute import SHIPPED
from .scenario import Scenario

BUILT_IN = Path(__file__).parent / "scenarios"
MAX_BYTES = 2**20
_MAX_VALUES, _MAX_DEPTH = 200_000, 12  # aliases can make a small file enormous, or endless
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(map|seq|str|int|float|bool|null|timestamp|value)")
_PATHS = (
    *(("cameras", "*", key) for key in ("images", "patients", "compute", "model")),
    ("clouds", "*", "compute"),
    *((nodes, "*", "compute", "profile") for nodes in ("cameras", "clouds")),
    ("cells", "*", "trace"),
    ("topology", "file"),
)

Where = tuple[Key, ...]


class ScenarioError(InputError):
    """The scenario cannot be used. The message says where and why."""


class _Document:
    """Scalars stay text until the schema says what they are, so a switch may be called `no` and `010` is ten."""

    def __init__(self) -> None:
        self.origins: dict[Where, str] = {}
        self._values = count()

    def parse(self, text: str | bytes, source: str, where: Where = ()) -> Any:
        def origin(mark: Any) -> str:
            return f"{source}:{mark.line + 1}" if mark and not where else source

        def plain(node: yaml.Node, path: Where, depth: int) -> Any:
            if next(self._values) > _MAX_VALUES or depth > _MAX_DEPTH:
                raise RecursionError
            if not _STANDARD_TAG.fullmatch(node.tag):
                raise ScenarioError(f"{origin(node.start_mark)}: YAML tags are not allowed")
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
                            raise ScenarioError(f"{origin(key.start_mark)}: `<<` needs a mapping")
                        inherited |= plain(parent, path, depth + 1)
                elif not isinstance(key, yaml.ScalarNode):
                    raise ScenarioError(f"{origin(key.start_mark)}: a key must be plain text")
                elif key.value in own:
                    raise ScenarioError(f"{origin(key.start_mark)}: {key.value!r} is given twice")
                else:
                    own[key.value] = plain(value, (*path, key.value), depth + 1)
                    self.origins[*path, key.value] = origin(key.start_mark)
            return inherited | own

        try:
            root = yaml.compose(text, yaml.SafeLoader)
            return plain(root, where, 0) if root else None
        except yaml.MarkedYAMLError as error:
            raise ScenarioError(f"{origin(error.problem_mark)}: not valid YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise ScenarioError(f"{source}: not text in UTF-8 or UTF-16") from None
        except RecursionError:
            raise ScenarioError(f"{source}: more than {_MAX_VALUES:,} values or {_MAX_DEPTH} levels") from None

    def change(self, data: Any, setting: str) -> None:
        dotted, equals, text = setting.partition("=")
        source = f"--set {setting}"
        if not (dotted and equals):
            raise ScenarioError(f"{source}: expected KEY=VALUE")
        names = _names(dotted)
        where: Where = ()
        for name in names:
            if not isinstance(data, dict | list):
                raise ScenarioError(f"{source}: {_dotted(where)} is a single value, with no key {name!r}")
            key: Any = _position(data, name, source) if isinstance(data, list) else name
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


def _names(dotted: str) -> list[str]:
    return re.split(r"\.(?!(?<=\.p\d\d\.)\d)", dotted)  # the dot of p99.9 is no separator


def _near_miss(name: str, siblings: dict[str, Any]) -> str:
    hint = unknown("name", name, siblings)
    return f" ({hint})" if name not in siblings and hint.endswith("?") else ""


def _position(items: list[Any], name: str, source: str) -> int:
    """In a list, an item goes by its number from 0, or by its `name`."""
    known = {str(item["name"]): index for index, item in enumerate(items) if isinstance(item, dict) and "name" in item}
    known |= {str(index): index for index in range(len(items))}
    if name not in known:
        raise ScenarioError(f"{source}: {unknown('item', name, known)}")
    return known[name]


def _find(name: str | Path) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.yaml")}
    if str(name) in built_in and not Path(name).is_file():
        return built_in[str(name)]
    if not Path(name).exists():
        raise ScenarioError(f"{name}: no such file, and {unknown('built-in scenario', str(name), built_in)}")
    return Path(name)


def _is_name(key: str, value: str) -> bool:
    if key == "model":
        return not value.lower().endswith(".onnx")
    return key in ("compute", "profile") and value in ("live", *SHIPPED)


def _anchor(data: Any, where: Sequence[str], folder: Path) -> None:
    if not isinstance(data, dict):
        return
    for key in data if where[0] == "*" else data.keys() & {where[0]}:
        if where[1:]:
            _anchor(data[key], where[1:], folder)
        elif isinstance(data[key], str) and not _is_name(key, data[key]):
            data[key] = folder / Path(data[key]).expanduser()


def _read(path: Path, name: str, document: _Document) -> Any:
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ScenarioError(f"{name}: larger than {MAX_BYTES // 2**20} MiB")
    return document.parse(text, name)


def load(name: str | Path, settings: Iterable[str] = ()) -> Scenario:
    """`name` is a file or a built-in scenario. Paths in a file start from its folder, those in settings from ours."""
    path, document = _find(name), _Document()
    data = _read(path, str(name), document)
    if not isinstance(data, dict):
        raise ScenarioError(f"{name}: expected a mapping with `version`, `duration` and `topology`")
    data.setdefault("name", path.stem)
    for where in _PATHS:
        _anchor(data, where, path.parent)
    return _checked(document, data, settings)


def with_budgets(outline: dict[str, Any], file: Path | None, slice_name: str) -> Scenario:
    """With that slice's budgets from a file, which may be a whole scenario."""
    document = _Document()
    document.origins[()] = str(outline["name"])
    if not file:
        return _checked(document, outline, ())
    given = _read(file, str(file), document)
    listed = given.get("budgets") if isinstance(given, dict) else None
    origins, own = dict(document.origins), list[Any]()
    for index, budget in enumerate(listed if isinstance(listed, list) else ()):
        if isinstance(budget, dict) and budget.get("cameras"):
            raise ScenarioError(f"{origins['budgets', index]}: a standalone camera's budgets go by `slice`")
        if not isinstance(budget, dict) or budget.setdefault("slice", slice_name) == slice_name:
            moved = (where for where in origins if where[:2] == ("budgets", index))
            document.origins |= {("budgets", len(own), *where[2:]): origins[where] for where in moved}
            own.append(budget)
    if not own:
        raise ScenarioError(f"{file}: it has no `budgets` for the slice {slice_name}")
    return _checked(document, outline | {"budgets": own}, ())


def _checked(document: _Document, data: Any, settings: Iterable[str]) -> Scenario:
    for setting in settings:
        document.change(data, setting)
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise ScenarioError(document.explain(error.errors()[0])) from None


def _data(scenario: Scenario) -> Any:
    return scenario.model_dump(mode="json", exclude_none=True)


def changed(scenario: Scenario, settings: Iterable[str]) -> Scenario:
    document = _Document()
    document.origins[()] = scenario.name
    data = _data(scenario)
    for name, cameras in scenario.cameras.items():
        if "split" not in cameras.model_fields_set:  # its default follows the model
            del data["cameras"][name]["split"]
    return _checked(document, data, settings)


def value_at(scenario: Scenario, dotted: str) -> object:
    """As it would be written."""
    data = _data(scenario)
    for name in _names(dotted):
        if isinstance(data, list):
            data = data[_position(data, name, dotted)]
        elif not isinstance(data, dict) or name not in data:
            raise ScenarioError(f"{dotted}: {unknown('key', name, data if isinstance(data, dict) else ())}")
        else:
            data = data[name]
    return data


def dump(scenario: Scenario) -> str:
    """With every default filled in. Loading it gives the same scenario."""
    return yaml.safe_dump(_data(scenario), sort_keys=False, allow_unicode=True)
