"""`opticnerve edge` runs a standalone camera. Its options are checked here, and `camera.py` puts it together."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...common.errors import InputError
from ...proto import CAPT_DR, RISK, SPLITS
from ..nodes import add_clouds, add_identity, add_state
from ..options import existing_file, positive_int, quantity
from ..startup import fast_imports


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="FOLDER",
        help="the folder to watch, or with --rate, the folder whose photographs to cycle through",
    )
    add_identity(parser, "a camera")
    add_clouds(parser, if_several="the camera fails over in that order")
    add_state(parser, "the camera's spool")
    parser.add_argument(
        "--answers",
        type=Path,
        default="answers",
        metavar="DIR",
        help="the folder for the answers, which are one JSON file for each photograph (default: %(default)s)",
    )
    parser.add_argument(
        "--patients",
        type=existing_file,
        metavar="TABLE",
        help="a CSV or Excel table of patients; a photograph is held until the table has its row",
    )
    parser.add_argument(
        "--model",
        default=RISK,
        help="the model to ask for: risk, alternet, capt-dr, or one that was installed (default: %(default)s)",
    )
    parser.add_argument(
        "--split",
        choices=SPLITS,
        help="how much of the work the camera does before it sends (default: segment for risk, else shrink)",
    )
    parser.add_argument(
        "--octa",
        type=Path,
        metavar="DIR",
        help="for capt-dr, the folder that holds each photograph's OCTA volume as STEM.npy or STEM.tif",
    )
    parser.add_argument(
        "--spool-mib",
        type=positive_int,
        default=4096,
        metavar="N",
        help="the largest size of the spool, in MiB (default: %(default)s)",
    )
    parser.add_argument(
        "--once", action="store_true", help="send what is in the folder now and stop; exit with 3 if any is left"
    )
    parser.add_argument(
        "--rate",
        type=quantity("FREQUENCY"),
        help="generate load instead of watching, with Poisson arrivals at this rate, such as 2/s",
    )
    parser.add_argument("--duration", type=quantity("TIME"), metavar="TIME", help="how long to generate that load")
    parser.add_argument(
        "--drain",
        type=quantity("TIME"),
        default=8.0,
        metavar="TIME",
        help="how long to wait for outstanding answers on stopping (default: %(default)gs)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the results of a run to this folder on stopping")
    parser.add_argument(
        "--budgets",
        type=existing_file,
        metavar="FILE",
        help="a YAML file with `budgets` (SLOs), of which those on the camera's slice are judged",
    )


def _check_options(options: Namespace) -> None:
    if bool(options.rate) != bool(options.duration):
        raise InputError("--rate and --duration go together")
    if not options.folder and not options.rate:
        raise InputError("name a folder to watch, or give --rate and --duration")
    if options.rate and options.patients:
        raise InputError("--rate invents its patients, so it takes no --patients")
    if options.budgets and not options.out:
        raise InputError("--budgets needs --out")
    if options.octa and options.model != CAPT_DR:
        raise InputError(f"--octa needs --model {CAPT_DR}")
    if not options.rate and not options.folder.is_dir():
        raise InputError(f"{options.folder}: no such folder")


def run(options: Namespace) -> int:
    with fast_imports():
        from ..camera import run_camera

    if not options.out:
        _check_options(options)
        return run_camera(options)
    from ...experiments.results.folders import output_folder

    with output_folder(options.out, ""):
        _check_options(options)
        return run_camera(options)
