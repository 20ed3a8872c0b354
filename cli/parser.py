"""Builds the parser of the whole command line from the modules in `commands/`."""

import argparse
from collections.abc import Container
from importlib import import_module
from typing import Any, NoReturn

from .status import BAD_INPUT

# Each command has a module of its name in `commands/`. `--help` lists them in this order, with these summaries.
COMMANDS = {
    "run": "run a scenario and judge its budgets (SLOs)",
    "check": "validate a scenario and print what it would build",
    "shell": "bring a scenario's network up and give the Mininet prompt",
    "init": "write a commented starter scenario",
    "schema": "print the JSON Schema of scenarios",
    "doctor": "say what this host lacks for the emulator, and how to fix it",
    "validate": "run a scenario on both backends and judge the gap between them",
    "sweep": "run a grid of scenarios; run it again to resume",
    "study": "run a built-in study",
    "capacity": "find the largest value of a key that meets every budget",
    "report": "draw a report again, or compare runs",
    "segment": "write the vessel masks and biomarkers of photographs",
    "assess": "write the explained risk or retinopathy grade of photographs",
    "profile": "measure this machine's service times, for `compute:` to replay",
    "train": "rebuild a shipped model (needs the `train` extra)",
    "evaluate": "score a model on the test splits (needs the `train` extra)",
    "edge": "run a camera that sends each photograph that lands in a folder",
    "cloud": "run a cloud that answers cameras and stores their results",
    "controller": "run the controller of a scenario's switches",
    "pki": "make a certificate authority, and issue, renew and revoke certificates",
    "records": "read or erase the results that clouds have stored",
    "model": "sign a model, and change the models that clouds serve",
    "audit": "verify a cloud's audit log; exit with 1 if it is broken",
}


class _Parser(argparse.ArgumentParser):
    """A parser that points to the help after a mistake, instead of printing the whole usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"opticnerve: {message}\nSee `{self.prog} --help`.\n")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # This takes longer than all the rest of `--help`.

        print(f"opticnerve {version('opticnerve')}")
        parser.exit()


def build_parser(wanted: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Return the parser, whose result holds the chosen command's `run` function as `handler`.

    Only the commands in `wanted` are imported and given their options, which keeps the start quick.
    """
    parser = _Parser(
        prog="opticnerve",
        description="A 5G-SDN edge-cloud testbed for retinal screening.",
        epilog="Start with `opticnerve doctor`, and then `opticnerve run rural-clinic`. "
        "Exit status: 0 every budget met, 1 a budget broken, 2 bad input, 3 no verdict.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in wanted:
            command = import_module(f".commands.{name}", __package__)
            subparser.set_defaults(handler=command.run)
            command.add_options(subparser)
    return parser
