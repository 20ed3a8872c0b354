"""Builds the parser of the whole command line from the modules in `commands/`."""

import argparse
from importlib import import_module
from typing import Any, NoReturn

from .status import BAD_INPUT

COMMANDS = (  # In the order of `--help`.
    *("run", "check", "shell", "init", "schema", "doctor"),
    *("validate", "sweep", "study", "capacity", "report"),
    *("segment", "assess", "profile", "train", "evaluate"),
    *("edge", "cloud", "controller", "pki", "records", "model", "audit"),
)


class _Parser(argparse.ArgumentParser):
    """A parser that points to the help after a mistake, instead of printing the whole usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"opticnerve: {message}\nSee `{self.prog} --help`.\n")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # This takes longer than all the rest of `--help`.

        print(f"opticnerve {version('opticnerve')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. The options that it returns hold the chosen command's `run` function, as `handler`."""
    parser = _Parser(
        prog="opticnerve",
        description="A 5G-SDN edge-cloud testbed for retinal screening.",
        epilog="Start with `opticnerve doctor`, and then `opticnerve run rural-clinic`. "
        "Exit status: 0 every budget met, 1 a budget broken, 2 bad input, 3 no verdict.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f".commands.{name}", __package__)
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        subparser.set_defaults(handler=command.run)
        command.add_options(subparser)
    return parser
