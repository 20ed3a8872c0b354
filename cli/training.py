"""What `train` and `evaluate` share: their options, and the checks of them."""

import os
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from ..common.errors import HostError, InputError

# The help lists these without importing OpenCV. A test holds them to `retina.preprocessing`.
PREPROCESSING_STEPS = ("grey", "green", "clahe", "gamma", "median", "gaussian", "min-max", "none")


def add_training_options(parser: ArgumentParser, default_steps: str) -> None:
    parser.add_argument(
        "--preprocess",
        nargs="+",
        choices=PREPROCESSING_STEPS,
        metavar="STEP",
        help=f"the preprocessing steps of a retinopathy model, in order, from: {', '.join(PREPROCESSING_STEPS)} "
        f"(default: {default_steps})",
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="the folder that holds fundus/ and clinical/ (default: $OPTICNERVE_DATA)",
    )


def data_folder(options: Namespace) -> Path:
    """Return the folder of the data sets, from `--data` or else from the environment."""
    folder = options.data or os.environ.get("OPTICNERVE_DATA")
    if not folder:
        raise InputError("--data is required, unless OPTICNERVE_DATA is set")
    return Path(folder)


def require_module(name: str) -> None:
    """Say how to install the `train` extra if one of its modules is missing."""
    if not find_spec(name):
        raise HostError(f'this needs {name}: in the checkout, run `pip install ".[train]"`')


def refuse_retinopathy_options(options: Namespace) -> None:
    """Refuse the options that only retinopathy models take."""
    for name in ("preprocess", "depth", "split"):
        if getattr(options, name, None):
            raise InputError(f"--{name} does not apply to {options.model}")


def preprocessing_steps(options: Namespace) -> list[str] | None:
    """Return the steps that `--preprocess` names, or None if it was not given."""
    if not options.preprocess:
        return None
    return [step for step in options.preprocess if step != "none"]
