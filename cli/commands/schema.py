"""`opticnerve schema` prints the JSON Schema of scenario files."""

from argparse import ArgumentParser, Namespace

from ..startup import fast_imports
from ..status import SUCCESS


def add_options(parser: ArgumentParser) -> None:
    """Add nothing, as the command has no options."""


def schema_text() -> str:
    """Return the schema as the text of a JSON file."""
    with fast_imports():
        import json

        from ...experiments.scenario.json_schema import scenario_schema

    return json.dumps(scenario_schema(), indent=1) + "\n"


def run(options: Namespace) -> int:
    print(schema_text(), end="")
    return SUCCESS
