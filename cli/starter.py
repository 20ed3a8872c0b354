"""`init` and `schema`."""

import json
from argparse import Namespace
from importlib.resources import files

from ..experiments.schema import scenario_schema


def _schema_text() -> str:
    return json.dumps(scenario_schema(), indent=1) + "\n"


def schema(_: Namespace) -> int:
    print(_schema_text(), end="")
    return 0


def init(options: Namespace) -> int:
    with options.file.open("xb") as file:
        file.write((files("opticnerve.experiments") / "starter.yaml").read_bytes())
    if not (beside := options.file.with_name("scenario.schema.json")).exists():
        beside.write_text(_schema_text())
    print(f"Wrote {options.file}; editors find its keys in {beside.name}.")
    print(f"Try: opticnerve run {options.file} --backend simulate")
    return 0
