"""What the commands' arguments are made of."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..proto import MODELS

BAD_INPUT = 2
_BUILT_IN = "rural-clinic, metro-ring, screening-van, national-mesh or eye-hospital"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"opticnerve: {message}\nSee `{self.prog} --help`.\n")


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version  # slower than all the rest of `--help`

        print(f"opticnerve {version('opticnerve')}")
        parser.exit()


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above zero")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text}: no such file")
    return Path(text)


def quantity(kind: str) -> Callable[[str], float]:
    def read(text: str) -> float:
        from ..topologies import units  # slow to import

        try:
            return float(getattr(units, kind).parse(text))
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return read


def model(text: str) -> str | Path:
    if text not in MODELS and not text.lower().endswith(".onnx"):
        raise argparse.ArgumentTypeError(f"unknown model {text!r}; choose from {', '.join(MODELS)}, or an ONNX file")
    return text if text in MODELS else existing_file(text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", text):
        raise argparse.ArgumentTypeError("must be auto, cpu, cuda, or a GPU's number as in cuda:1")
    return text


def add_device(added: argparse.ArgumentParser) -> None:
    where = "where the risk model runs: cpu, cuda, cuda:N, or auto for a GPU if one can run it (default: auto)"
    added.add_argument("--device", type=_device, default="auto", help=where)


def add_command(commands: Any, name: str, module: str, summary: str, scenario: bool = False) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    added.set_defaults(module=module)
    if scenario:
        added.add_argument("scenario", metavar="SCENARIO", help=f"a YAML file, or a built-in name: {_BUILT_IN}")
        add_changes(added)
    return added


def add_changes(added: argparse.ArgumentParser) -> None:
    change = "change any key, such as cameras.ward.count=8"
    added.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=change)
    adds = "a Python file that adds routing policies or cell schedulers"
    added.add_argument("--plugin", action="append", default=[], type=existing_file, metavar="FILE", help=adds)
