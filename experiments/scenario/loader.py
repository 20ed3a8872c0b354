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
from .yaml_document import Document, keys_of, position_in

BUILT_IN = Path(__file__).parents[1] / "scenarios"
MAX_MIB = 1
_PATHS = (
    *(("cameras", "*", key) for key in ("images", "patients", "compute", "model")),
    ("clouds", "*", "compute"),
    *((nodes, "*", "compute", "profile") for nodes in ("cameras", "clouds")),
    ("cells", "*", "trace"),
    ("topology", "file"),
)


def _find(name: str | Path) -> Path:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.yaml")}
    if str(name) in built_in and not Path(name).is_file():
        return built_in[str(name)]
    if not Path(name).exists():
        raise InputError(f"{name}: no such file, and {unknown('built-in scenario', str(name), built_in)}")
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


def _read(path: Path, name: str, document: Document) -> Any:
    # What is copied from a web page has no-break spaces, which YAML does not take for spaces.
    spacing = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)
    return document.parse(spacing.sub(lambda found: " " * len(found[0]), text_of(read_bytes(path, MAX_MIB))), name)


def load(name: str | Path, settings: Iterable[str] = ()) -> Scenario:
    """`name` is a file or a built-in scenario. Paths in a file start from its folder, those in settings from ours."""
    path, document = _find(name), Document()
    data = _read(path, str(name), document)
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected a mapping with `version`, `duration` and `topology`")
    data.setdefault("name", path.stem)
    for where in _PATHS:
        _anchor(data, where, path.parent)
    return _checked(document, data, settings)


def with_budgets(outline: dict[str, Any], file: Path | None, slice_name: str) -> Scenario:
    """With that slice's budgets from a file, which may be a whole scenario."""
    document = Document()
    document.origins[()] = str(outline["name"])
    if not file:
        return _checked(document, outline, ())
    given = _read(file, str(file), document)
    listed = given.get("budgets") if isinstance(given, dict) else None
    origins, own = dict(document.origins), list[Any]()
    for index, budget in enumerate(listed if isinstance(listed, list) else ()):
        if isinstance(budget, dict) and budget.get("cameras"):
            raise InputError(f"{origins['budgets', index]}: a standalone camera's budgets go by `slice`")
        if not isinstance(budget, dict) or budget.setdefault("slice", slice_name) == slice_name:
            moved = (where for where in origins if where[:2] == ("budgets", index))
            document.origins |= {("budgets", len(own), *where[2:]): origins[where] for where in moved}
            own.append(budget)
    if not own:
        raise InputError(f"{file}: it has no `budgets` for the slice {slice_name}")
    return _checked(document, outline | {"budgets": own}, ())


def _checked(document: Document, data: Any, settings: Iterable[str]) -> Scenario:
    for setting in settings:
        document.change(data, setting)
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise InputError(document.explain(error.errors()[0])) from None


def _data(scenario: Scenario) -> Any:
    return scenario.model_dump(mode="json", exclude_none=True)


def changed(scenario: Scenario, settings: Iterable[str]) -> Scenario:
    document = Document()
    document.origins[()] = scenario.name
    data = _data(scenario)
    for name, cameras in scenario.cameras.items():
        if "split" not in cameras.model_fields_set:  # its default follows the model
            del data["cameras"][name]["split"]
    return _checked(document, data, settings)


def value_at(scenario: Scenario, dotted: str) -> object:
    """As it would be written."""
    data = _data(scenario)
    for name in keys_of(dotted):
        if isinstance(data, list):
            data = data[position_in(data, name, dotted)]
        elif not isinstance(data, dict) or name not in data:
            raise InputError(f"{dotted}: {unknown('key', name, data if isinstance(data, dict) else ())}")
        else:
            data = data[name]
    return data


def dump(scenario: Scenario) -> str:
    """With every default filled in. Loading it gives the same scenario."""
    return yaml.safe_dump(_data(scenario), sort_keys=False, allow_unicode=True)
