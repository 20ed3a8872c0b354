"""`opticnerve assess` writes the explained cardiovascular risk, or the retinopathy grade, of photographs."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from ...proto import CAPT_DR, RISK, SPLITS
from ..options import model_name_or_file
from ..photographs import add_photograph_options, run_batch
from ..startup import fast_imports


def _intervention(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise ArgumentTypeError("expected NAME=NUMBER, such as hba1c=7") from None


def add_options(parser: ArgumentParser) -> None:
    add_photograph_options(parser)
    parser.add_argument(
        "--patients", type=Path, metavar="TABLE", help="a CSV or Excel table with the patient's row for each image"
    )
    parser.add_argument(
        "--model",
        type=model_name_or_file,
        default=RISK,
        help="the model to run: risk, alternet, capt-dr, or an ONNX file (default: %(default)s)",
    )
    parser.add_argument(
        "--lime", action="store_true", help="explain a retinopathy grade with LIME, which takes a few seconds"
    )
    parser.add_argument(
        "--octa",
        type=Path,
        metavar="DIR",
        help="for capt-dr, the folder that holds each photograph's OCTA volume as STEM.npy or STEM.tif",
    )
    parser.add_argument(
        "--do",
        type=_intervention,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for capt-dr, an intervention whose effect to predict, such as hba1c=7",
    )
    parser.add_argument(
        "--split",
        choices=SPLITS,
        help="assess what a camera would send with this split (default: segment for risk, else shrink)",
    )


def _printed_columns(model: str | Path) -> list[str]:
    if model == RISK:
        return ["risk", "risk_low", "risk_high", "category", "drivers", "retina_risk", "framingham", "retinal_age"]
    columns = ["dr_grade", "dr_label", "referable"]
    if model == CAPT_DR:
        columns += ["instability", "best_intervention"]
    return columns


def run(options: Namespace) -> int:
    with fast_imports():
        from ...screening import assess

    process = partial(
        assess,
        patients=options.patients,
        split=options.split,
        model=options.model,
        lime=options.lime,
        octa=options.octa,
        do=dict(options.do),
    )
    return run_batch(options, process, ["image", *_printed_columns(options.model), "status"], "assessments.csv")
