"""The types of argument, and the options, that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from ..proto import MODELS


def positive_int(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("must be a whole number above zero")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise ArgumentTypeError(f"{text}: no such file")
    return Path(text)


def quantity(kind: str) -> Callable[[str], float]:
    """Return the type of an argument that has a unit. `kind` is a name in `topologies.units`, such as "TIME"."""

    def parse(text: str) -> float:
        from ..topologies import units  # It is slow to import.

        try:
            return float(getattr(units, kind).parse(text))
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return parse


def model_name_or_file(text: str) -> str | Path:
    if text in MODELS:
        return text
    if not text.lower().endswith(".onnx"):
        raise ArgumentTypeError(f"unknown model {text!r}; choose from {', '.join(MODELS)}, or an ONNX file")
    return existing_file(text)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", text):
        raise ArgumentTypeError("must be auto, cpu, cuda, or a GPU's number as in cuda:1")
    return text


def _figure_formats(text: str) -> list[str]:
    formats = text.lower().split(",")
    if not {"svg", "pdf"}.issuperset(formats):
        raise ArgumentTypeError("must be svg, pdf or svg,pdf")
    return formats


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        type=_device,
        default="auto",
        help="where the risk model runs: cpu, cuda, cuda:N, or auto for a GPU if one can run it (default: %(default)s)",
    )


def add_out(parser: ArgumentParser, contents: str = "the results") -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help=f"the folder for {contents} (default: a new folder under results/)"
    )


def add_figures(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--figures",
        type=_figure_formats,
        default=[],
        metavar="svg,pdf",
        help="also save each plot in these formats, under figures/",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def add_actions(parser: ArgumentParser) -> Callable[[str, str], ArgumentParser]:
    """Give a command actions, as in `pki issue`. Return a function that adds one, from its name and its summary."""
    subparsers = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    return lambda name, summary: subparsers.add_parser(name, help=summary, description=summary)
