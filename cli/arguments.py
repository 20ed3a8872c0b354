"""Every command's arguments."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

BAD_INPUT = 2
_BUILT_IN = "rural-clinic, metro-ring, screening-van or national-mesh"
_STUDIES = ("splits", "accuracy", "slicing", "failover", "placement", "cameras")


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


def _formats(text: str) -> list[str]:
    if not {"svg", "pdf"}.issuperset(formats := text.lower().split(",")):
        raise argparse.ArgumentTypeError("must be svg, pdf or svg,pdf")
    return formats


def _command(commands: Any, name: str, module: str, summary: str, scenario: bool = False) -> argparse.ArgumentParser:
    added: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    added.set_defaults(module=module)
    if scenario:
        added.add_argument("scenario", metavar="SCENARIO", help=f"a YAML file, or a built-in name: {_BUILT_IN}")
        _add_changes(added)
    return added


def _add_changes(added: argparse.ArgumentParser) -> None:
    change = "change any key, such as cameras.ward.count=8"
    added.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=change)
    adds = "a Python file that adds routing policies or cell schedulers"
    added.add_argument("--plugin", action="append", default=[], type=_file, metavar="FILE", help=adds)


def _add_out(added: argparse.ArgumentParser) -> None:
    added.add_argument("--out", type=Path, metavar="DIR", help="for the results (default: a new folder under results/)")


def _add_backend(added: argparse.ArgumentParser, default: str) -> None:
    meaning = f"real packets through real switches, or the SimPy twin (default: {default})"
    added.add_argument("--backend", choices=["emulate", "simulate"], default=default, help=meaning)


def _add_figures(added: argparse.ArgumentParser) -> None:
    added.add_argument(
        "--figures", type=_formats, default=[], metavar="svg,pdf", help="also save each plot, in figures/"
    )


def _add_runs(commands: Any) -> None:
    run = _command(commands, "run", "run", "run a scenario and judge its budgets", scenario=True)
    _add_out(run)
    _add_backend(run, "emulate")
    check = _command(commands, "check", "check", "validate a scenario and print what it would build", scenario=True)
    check.add_argument("--json", action="store_true", help="print JSON")
    shell = _command(
        commands, "shell", "run", "bring a scenario's network up and give the Mininet prompt", scenario=True
    )
    for added in (run, shell):
        other = added.add_mutually_exclusive_group()
        other.add_argument("--controller-app", type=_file, metavar="FILE", help="a Ryu or OS-Ken app, in place of ours")
        listen = "a shell command for any other controller, which must listen on {host}:{port}"
        other.add_argument("--controller-command", metavar="CMD", help=listen)
        added.add_argument("--pcap", action="store_true", help="save a packet capture of each link and cell")
    init = _command(commands, "init", "starter", "write a commented starter scenario")
    init.add_argument(
        "file", nargs="?", type=Path, default=Path("scenario.yaml"), metavar="FILE", help="default: scenario.yaml"
    )
    _command(commands, "schema", "starter", "print the JSON Schema of scenarios")
    _command(commands, "doctor", "check", "say what this host lacks, and how to fix it")


def _add_experiments(commands: Any) -> None:
    _add_out(_command(commands, "validate", "run", "run both backends and report the gap", scenario=True))
    sweep = _command(commands, "sweep", "sweep", "run a grid of scenarios; run it again to resume", scenario=True)
    sweep.add_argument(
        "--vary", action="extend", nargs="+", default=[], metavar="KEY=A,B,C", help="an axis of the grid"
    )
    study = _command(commands, "study", "sweep", "run a built-in study")
    study.add_argument("name", choices=_STUDIES)
    _add_changes(study)
    study.add_argument("--images", type=Path, metavar="PATH", help="photographs (default: the built-in one, varied)")
    study.add_argument("--labels", type=Path, metavar="DIR", help="for `accuracy`: a STEM.png of each one's vessels")
    for added, seeds in ((sweep, 1), (study, 5)):
        added.add_argument(
            "--seeds", type=_positive, default=seeds, metavar="N", help=f"for each point (default: {seeds})"
        )
        _add_out(added)
        _add_backend(added, "simulate")
        _add_figures(added)
        where = added.add_mutually_exclusive_group()
        where.add_argument("--jobs", type=_positive, metavar="N", help="runs of the twin at once (default: one a core)")
        where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster (needs the `dask` extra)")
    capacity = _command(
        commands, "capacity", "capacity", "find the largest value of a key that meets every budget", scenario=True
    )
    capacity.add_argument("--scale", required=True, metavar="KEY", help="such as cameras.ward.count")
    capacity.add_argument("--confirm", action="store_true", help="then run that value in the emulator")
    capacity.add_argument("--json", action="store_true", help="print JSON")
    report = _command(commands, "report", "report", "draw a run's or a sweep's report again, or compare runs")
    report.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="stored results")
    report.add_argument(
        "--baseline", type=Path, metavar="DIR", help="exit with 1 on a significant regression from this run"
    )
    _add_out(report)
    _add_figures(report)


def _add_photographs(commands: Any) -> None:
    segment = _command(commands, "segment", "screening", "write the vessel masks and biomarkers of photographs")
    assess = _command(
        commands, "assess", "screening", "write the explained cardiovascular risk of photographs, with no network"
    )
    for added in (segment, assess):
        added.add_argument(
            "images", nargs="+", type=Path, metavar="IMAGE", help="JPEG, PNG, TIFF, PPM or DICOM files, or folders"
        )
        _add_out(added)
    assess.add_argument("--patients", type=Path, metavar="TABLE", help="CSV or Excel, with a row for each image")
    assess.add_argument("--model", choices=["risk"], default="risk")
    assess.add_argument(
        "--split", choices=["raw", "shrink", "segment"], default="segment", help="what the edge would send"
    )
    profile = _command(commands, "profile", "profile", "measure this machine's service times, for `compute:` to replay")
    profile.add_argument("node", nargs="?", choices=["edge", "cloud"], help="default: both")
    profile.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    profile.add_argument("--images", type=Path, metavar="PATH", help="photographs to time (default: the built-in one)")
    profile.add_argument(
        "--repeats", type=_positive, default=32, metavar="N", help="times to measure each case (default: 32)"
    )


def _add_models(commands: Any) -> None:
    train = _command(commands, "train", "models", "rebuild a shipped model (needs the `train` extra)")
    train.add_argument("model", choices=["segmenter", "risk"])
    train.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    train.add_argument("--steps", type=_positive, help="training steps, for each of the model's stages")
    omit = "leave out a data set (segmenter) or a module (risk), to see what it adds"
    train.add_argument("--without", action="append", default=[], metavar="PART", help=omit)
    evaluate = _command(commands, "evaluate", "models", "score a model on the test splits (needs the `train` extra)")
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


def parser() -> argparse.ArgumentParser:
    made = _Parser(
        prog="opticnerve",
        description="A 5G-SDN edge-cloud testbed for retinal screening.",
        epilog="Exit status: 0 every budget met, 1 a budget broken, 2 bad input, 3 no verdict.",
    )
    commands = made.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_add_runs, _add_experiments, _add_photographs, _add_models):
        add(commands)
    return made
