"""The `opticnerve` command. Each command's module is imported only when it runs, so that help is instant."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

BAD_INPUT, NO_VERDICT, INTERRUPTED = 2, 3, 128 + signal.SIGINT
_BUILT_IN = "rural-clinic, metro-ring, screening-van or national-mesh"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"opticnerve: {message}\nSee `{self.prog} --help`.\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above zero")
    return int(text)


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text}: no such file")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="opticnerve",
        description="A 5G-SDN edge-cloud testbed for retinal screening.",
        epilog="Exit status: 0 every budget met, 1 a budget broken, 2 bad input, 3 no verdict.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str, scenario: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(module=module)
        if scenario:
            added.add_argument("scenario", metavar="SCENARIO", help=f"a YAML file, or a built-in name: {_BUILT_IN}")
            change = "change any key, such as cameras.ward.count=8"
            added.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=change)
            adds = "a Python file that adds routing policies or cell schedulers"
            added.add_argument("--plugin", action="append", default=[], type=_file, metavar="FILE", help=adds)
        return added

    run = command("run", "run", "run a scenario and judge its budgets", scenario=True)
    run.add_argument("--out", type=Path, metavar="DIR", help="for the results (default: a new folder under results/)")
    run.add_argument("--backend", choices=["emulate"], default="emulate", help="real packets through real switches")
    check = command("check", "check", "validate a scenario and print what it would build", scenario=True)
    check.add_argument("--json", action="store_true", help="print JSON")
    shell = command("shell", "run", "bring a scenario's network up and give the Mininet prompt", scenario=True)
    for added in (run, shell):
        other = added.add_mutually_exclusive_group()
        other.add_argument("--controller-app", type=_file, metavar="FILE", help="a Ryu or OS-Ken app, in place of ours")
        listen = "a shell command for any other controller, which must listen on {host}:{port}"
        other.add_argument("--controller-command", metavar="CMD", help=listen)
        added.add_argument("--pcap", action="store_true", help="save a packet capture of each link and cell")
    command("doctor", "check", "say what this host lacks, and how to fix it")

    segment = command("segment", "screening", "write the vessel masks and biomarkers of photographs")
    assess = command("assess", "screening", "write the explained cardiovascular risk of photographs, with no network")
    for added in (segment, assess):
        added.add_argument(
            "images", nargs="+", type=Path, metavar="IMAGE", help="JPEG, PNG, TIFF, PPM or DICOM files, or folders"
        )
        added.add_argument(
            "--out", type=Path, metavar="DIR", help="for the results (default: a new folder under results/)"
        )
    assess.add_argument("--patients", type=Path, metavar="TABLE", help="CSV or Excel, with a row for each image")
    assess.add_argument("--model", choices=["risk"], default="risk")
    assess.add_argument(
        "--split", choices=["raw", "shrink", "segment"], default="segment", help="what the edge would send"
    )
    profile = command("profile", "profile", "measure this machine's service times, for `compute:` to replay")
    profile.add_argument("node", nargs="?", choices=["edge", "cloud"], help="default: both")
    profile.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    profile.add_argument("--images", type=Path, metavar="PATH", help="photographs to time (default: the built-in one)")
    profile.add_argument(
        "--repeats", type=_positive, default=32, metavar="N", help="times to measure each case (default: 32)"
    )

    train = command("train", "models", "rebuild a shipped model (needs the `train` extra)")
    train.add_argument("model", choices=["segmenter", "risk"])
    train.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    train.add_argument("--steps", type=_positive, help="training steps, for each of the model's stages")
    omit = "leave out a data set (segmenter) or a module (risk), to see what it adds"
    train.add_argument("--without", action="append", default=[], metavar="PART", help=omit)
    evaluate = command("evaluate", "models", "score a model on the test splits (needs the `train` extra)")
    evaluate.add_argument("model", choices=["segmenter", "biomarkers", "gradability", "risk", "explanations", "drift"])
    evaluate.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="the ONNX file of the segmenter, or for the last three of the risk model (default: the shipped one)",
    )
    for added in (train, evaluate):
        data = os.environ.get("OPTICNERVE_DATA")
        where = "the folder with fundus/ and clinical/ (default: $OPTICNERVE_DATA)"
        added.add_argument("--data", type=Path, default=data, required=not data, metavar="DIR", help=where)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    from ..topologies.sandbox import HostError
    from ..topologies.user_files import InputError

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(getattr(importlib.import_module(f".{options.module}", __package__), options.command)(options))
    except KeyboardInterrupt:
        status, message = INTERRUPTED, "interrupted"
    except InputError as error:
        status, message = BAD_INPUT, str(error)
    except HostError as error:
        status, message = NO_VERDICT, str(error)
    except OSError as error:
        status, message = (
            (BAD_INPUT, f"{error.filename}: {error.strerror}") if error.filename else (NO_VERDICT, str(error))
        )
    except Exception as error:  # Python's own status for this is 1, which would read as a broken budget
        if os.environ.get("OPTICNERVE_DEBUG"):
            raise
        status, message = NO_VERDICT, f"internal error: {error!r}\nSet OPTICNERVE_DEBUG=1 for the traceback."
    print(f"opticnerve: {message}", file=sys.stderr)
    return status
