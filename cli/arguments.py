"""The arguments of the commands that run scenarios and models."""

import argparse
import os
from pathlib import Path
from typing import Any

from ..proto import RISK, SPLITS
from .node_arguments import add_nodes
from .parsing import Parser, ShowVersion, add_changes, add_command, add_device, existing_file, model, positive

_STUDIES = ("splits", "accuracy", "slicing", "failover", "placement", "cameras")
_STEPS = ("grey", "green", "clahe", "gamma", "median", "gaussian", "min-max", "none")


def _setting(text: str) -> tuple[str, float]:
    try:
        return text.partition("=")[0], float(text.partition("=")[2])
    except ValueError:
        raise argparse.ArgumentTypeError("expected NAME=NUMBER, such as hba1c=7") from None


def _formats(text: str) -> list[str]:
    if not {"svg", "pdf"}.issuperset(formats := text.lower().split(",")):
        raise argparse.ArgumentTypeError("must be svg, pdf or svg,pdf")
    return formats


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
    run = add_command(commands, "run", "run", "run a scenario and judge its budgets", scenario=True)
    _add_out(run)
    _add_backend(run, "emulate")
    _add_figures(run)
    shown = "a photograph of yours for the report to explain, with its patient's values"
    run.add_argument("--example-eye", type=existing_file, metavar="IMAGE", help=shown)
    check = add_command(commands, "check", "check", "validate a scenario and print what it would build", scenario=True)
    check.add_argument("--json", action="store_true", help="print JSON")
    shell = add_command(
        commands, "shell", "run", "bring a scenario's network up and give the Mininet prompt", scenario=True
    )
    for added in (run, shell):
        other = added.add_mutually_exclusive_group()
        other.add_argument(
            "--controller-app", type=existing_file, metavar="FILE", help="a Ryu or OS-Ken app, in place of ours"
        )
        listen = "a shell command for any other controller, which must listen on {host}:{port}"
        other.add_argument("--controller-command", metavar="CMD", help=listen)
        added.add_argument("--pcap", action="store_true", help="save a packet capture of each link and cell")
    init = add_command(commands, "init", "starter", "write a commented starter scenario")
    init.add_argument(
        "file", nargs="?", type=Path, default=Path("scenario.yaml"), metavar="FILE", help="default: scenario.yaml"
    )
    init.add_argument("--topology", type=existing_file, metavar="GRAPH", help="on this GraphML, GML or JSON network")
    add_command(commands, "schema", "starter", "print the JSON Schema of scenarios")
    add_command(commands, "doctor", "check", "say what this host lacks, and how to fix it")


def _add_experiments(commands: Any) -> None:
    _add_out(add_command(commands, "validate", "run", "run both backends and judge the gap", scenario=True))
    sweep = add_command(commands, "sweep", "sweep", "run a grid of scenarios; run it again to resume", scenario=True)
    sweep.add_argument(
        "--vary", action="extend", nargs="+", default=[], metavar="KEY=A,B,C", help="an axis of the grid"
    )
    study = add_command(commands, "study", "sweep", "run a built-in study")
    study.add_argument("name", choices=_STUDIES)
    add_changes(study)
    study.add_argument("--images", type=Path, metavar="PATH", help="photographs (default: the built-in one, varied)")
    study.add_argument("--labels", type=Path, metavar="DIR", help="for `accuracy`: a STEM.png of each one's vessels")
    for added, seeds in ((sweep, 1), (study, 5)):
        added.add_argument(
            "--seeds", type=positive, default=seeds, metavar="N", help=f"for each point (default: {seeds})"
        )
        _add_out(added)
        _add_backend(added, "simulate")
        _add_figures(added)
        where = added.add_mutually_exclusive_group()
        where.add_argument("--jobs", type=positive, metavar="N", help="runs of the twin at once (default: one a core)")
        where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster (needs the `dask` extra)")
    capacity = add_command(
        commands, "capacity", "capacity", "find the largest value of a key that meets every budget", scenario=True
    )
    capacity.add_argument("--scale", required=True, metavar="KEY", help="such as cameras.ward.count")
    capacity.add_argument("--confirm", action="store_true", help="then run that value in the emulator")
    capacity.add_argument("--json", action="store_true", help="print JSON")
    report = add_command(commands, "report", "report", "draw a report again, or compare runs")
    report.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="stored results")
    report.add_argument(
        "--baseline", type=Path, metavar="DIR", help="exit with 1 on a regression from this run, or 3 if unsure"
    )
    _add_out(report)
    _add_figures(report)


def _add_photographs(commands: Any) -> None:
    segment = add_command(commands, "segment", "screening", "write the vessel masks and biomarkers of photographs")
    assess = add_command(
        commands, "assess", "screening", "write the explained risk or retinopathy grade of photographs"
    )
    for added in (segment, assess):
        added.add_argument(
            "images", nargs="+", type=Path, metavar="IMAGE", help="JPEG, PNG, TIFF, BMP, PPM or DICOM files, or folders"
        )
        _add_out(added)
    assess.add_argument("--patients", type=Path, metavar="TABLE", help="CSV or Excel, with a row for each image")
    assess.add_argument("--model", type=model, default=RISK, help="risk (default), alternet, capt-dr, or an ONNX file")
    assess.add_argument("--lime", action="store_true", help="explain a retinopathy grade, which takes a few seconds")
    assess.add_argument("--octa", type=Path, metavar="DIR", help="for capt-dr: volumes, as STEM.npy or STEM.tif")
    intervene = "for capt-dr: an intervention, such as hba1c=7"
    assess.add_argument("--do", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=intervene)
    assess.add_argument(
        "--split",
        choices=SPLITS,
        help="what the edge would send (default: segment for risk, else shrink)",
    )
    profile = add_command(
        commands, "profile", "profile", "measure this machine's service times, for `compute:` to replay"
    )
    profile.add_argument("node", nargs="?", choices=["edge", "cloud"], help="default: both")
    profile.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON file to write")
    profile.add_argument("--model", type=model, action="append", help="a name or an ONNX file (default: all shipped)")
    profile.add_argument("--images", type=Path, metavar="PATH", help="photographs to time (default: the built-in one)")
    profile.add_argument(
        "--repeats", type=positive, default=32, metavar="N", help="times to measure each case (default: 32)"
    )
    add_device(profile)


def _add_models(commands: Any) -> None:
    train = add_command(commands, "train", "models", "rebuild a shipped model (needs the `train` extra)")
    train.add_argument("model", choices=["segmenter", "risk", "alternet", "capt-dr", "cnn"])
    train.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    train.add_argument("--steps", type=positive, help="training steps, for each of the model's stages")
    omit = "leave out a data set (segmenter) or a module (risk), to see what it adds"
    train.add_argument("--without", action="append", default=[], metavar="PART", help=omit)
    train.add_argument("--depth", type=int, choices=[18, 34, 50, 101], help="of a retinopathy model's ResNet")
    evaluate = add_command(commands, "evaluate", "models", "score a model on the test splits (needs the `train` extra)")
    evaluate.add_argument(
        "model",
        choices=[
            "segmenter",
            "biomarkers",
            "gradability",
            "risk",
            "explanations",
            "drift",
            "alternet",
            "capt-dr",
            "lime",
            "causes",
        ],
    )
    evaluate.add_argument("--split", choices=SPLITS, help="for alternet and capt-dr (default: shrink)")
    evaluate.add_argument(
        "--weights",
        type=Path,
        metavar="FILE",
        help="an ONNX file in place of the shipped model that is scored",
    )
    for added in (train, evaluate):
        steps = "for retinopathy, in this order. Scoring defaults to what the model was trained with"
        added.add_argument(
            "--preprocess", nargs="+", choices=_STEPS, metavar="STEP", help=f"{', '.join(_STEPS)}: {steps}"
        )
        data = os.environ.get("OPTICNERVE_DATA")
        where = "the folder with fundus/ and clinical/ (default: $OPTICNERVE_DATA)"
        added.add_argument("--data", type=Path, default=data, required=not data, metavar="DIR", help=where)


def parser() -> argparse.ArgumentParser:
    made = Parser(
        prog="opticnerve",
        description="A 5G-SDN edge-cloud testbed for retinal screening.",
        epilog="Start with `opticnerve doctor`, and then `opticnerve run rural-clinic`. "
        "Exit status: 0 every budget met, 1 a budget broken, 2 bad input, 3 no verdict.",
    )
    made.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = made.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_add_runs, _add_experiments, _add_photographs, _add_models, add_nodes):
        add(commands)
    return made
