"""Finds, loads, changes and writes scenarios."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ...common.errors import InputError, unknown
from ...common.inputs import read_bytes, text_of
from .compute import SHIPPED
from .model import Scenario
from .yaml_document import Document, index_in, split_key

BUILT_IN = Path(__file__).parents[1] / "scenarios"
MAX_MIB = 1
# These keys may hold a path. "*" stands for any name.
_PATH_KEYS = (
    ("cameras", "*", "images"),
    ("cameras", "*", "patients"),
    ("cameras", "*", "compute"),
    ("cameras", "*", "model"),
    ("clouds", "*", "compute"),
    ("cameras", "*", "compute", "profile"),
    ("clouds", "*", "compute", "profile"),
    ("cells", "*", "trace"),
    ("topology", "file"),
)
# Text that is copied from a web page has no-break spaces, which YAML does not take for spaces.
_SYNTAX_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)


def _find(name: str | Path) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.yaml")}
    if str(name) in built_in and not Path(name).is_file():
        return built_in[str(name)]
    if not Path(name).exists():
        raise InputError(f"{name}: no such file, and {unknown('built-in scenario', str(name), built_in)}")
    return Path(name)


def _is_built_in_name(key: str, value: str) -> bool:
    if key == "model":
        return not value.lower().endswith(".onnx")
    return key in ("compute", "profile") and value in ("live", *SHIPPED)


def _resolve_paths(data: Any, pattern: Sequence[str], folder: Path) -> None:
    """Make the paths at the keys that match `pattern` start from `folder`."""
    if not isinstance(data, dict):
        return
    first, *rest = pattern
    for key, value in data.items():
        if first not in ("*", key):
            continue
        if rest:
            _resolve_paths(value, rest, folder)
        elif isinstance(value, str) and not _is_built_in_name(key, value):
            data[key] = folder / Path(value).expanduser()


def _read(path: Path, name: str, document: Document) -> Any:
    text = text_of(read_bytes(path, MAX_MIB))
    text = _SYNTAX_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    return document.parse(text, name)


def load(name: str | Path, settings: Iterable[str] = ()) -> Scenario:
    """Load a file or a built-in scenario, and apply KEY=VALUE settings to it.

    Paths in a file start from its folder, and those in settings from the working directory.
    """
    path = _find(name)
    document = Document()
    data = _read(path, str(name), document)
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected a mapping with `version`, `duration` and `topology`")
    data.setdefault("name", path.stem)
    for pattern in _PATH_KEYS:
        _resolve_paths(data, pattern, path.parent)
    return _validate(document, data, settings)


def with_budgets(outline: dict[str, Any], file: Path | None, slice_name: str) -> Scenario:
    """Return the scenario of `outline`, with one slice's budgets from a file, which may be a whole scenario."""
    document = Document()
    document.origins[()] = str(outline["name"])
    if not file:
        return _validate(document, outline, ())
    data = _read(file, str(file), document)
    budgets = data.get("budgets") if isinstance(data, dict) else None
    if not isinstance(budgets, list):
        budgets = []
    file_origins = dict(document.origins)
    selected: list[Any] = []
    for index, budget in enumerate(budgets):
        if isinstance(budget, dict):
            if budget.get("cameras"):
                raise InputError(f"{file_origins['budgets', index]}: a standalone camera's budgets go by `slice`")
            if budget.setdefault("slice", slice_name) != slice_name:
                continue
        # The budget gets a new index, and errors must still give its line in the file.
        for key_path, origin in file_origins.items():
            if key_path[:2] == ("budgets", index):
                document.origins["budgets", len(selected), *key_path[2:]] = origin
        selected.append(budget)
    if not selected:
        raise InputError(f"{file}: it has no `budgets` for the slice {slice_name}")
    return _validate(document, outline | {"budgets": selected}, ())


def _validate(document: Document, data: Any, settings: Iterable[str]) -> Scenario:
    for setting in settings:
        document.change(data, setting)
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise InputError(document.explain(error.errors()[0])) from None


def _as_data(scenario: Scenario) -> Any:
    return scenario.model_dump(mode="json", exclude_none=True)


def changed(scenario: Scenario, settings: Iterable[str]) -> Scenario:
    """Return a copy of the scenario with KEY=VALUE settings applied."""
    document = Document()
    document.origins[()] = scenario.name
    data = _as_data(scenario)
    for name, cameras in scenario.cameras.items():
        if "split" not in cameras.model_fields_set:  # Its default follows the model.
            del data["cameras"][name]["split"]
    return _validate(document, data, settings)


def value_at(scenario: Scenario, dotted: str) -> object:
    """Return the value of a dotted key, as it would be written in a file."""
    data = _as_data(scenario)
    for name in split_key(dotted):
        if isinstance(data, list):
            data = data[index_in(data, name, dotted)]
        elif not isinstance(data, dict) or name not in data:
            raise InputError(f"{dotted}: {unknown('key', name, data if isinstance(data, dict) else ())}")
        else:
            data = data[name]
    return data


def dump(scenario: Scenario) -> str:
    """Return the scenario as YAML, with every default filled in. Loading it gives the same scenario."""
    return yaml.safe_dump(_as_data(scenario), sort_keys=False, allow_unicode=True)
