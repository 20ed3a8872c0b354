"""`opticnerve train` rebuilds a shipped model from the data sets."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ...common.errors import InputError, unknown
from ...common.outputs import require_writable
from ..options import positive_int
from ..status import SUCCESS
from ..terminal import progress_bar
from ..training import (
    add_training_options,
    data_folder,
    preprocessing_steps,
    refuse_retinopathy_options,
    require_module,
)

_DEFAULT_DEPTH = 18


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", choices=["segmenter", "risk", "alternet", "capt-dr", "cnn"], help="the model to train")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the ONNX file to write")
    parser.add_argument(
        "--steps",
        type=positive_int,
        help="the number of training steps for each of the model's stages (default: the recipe's own)",
    )
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="PART",
        help="leave out a data set of the segmenter, or a module of the risk model, to see what it adds",
    )
    parser.add_argument(
        "--depth",
        type=int,
        choices=[18, 34, 50, 101],
        help=f"the depth of a retinopathy model's ResNet (default: {_DEFAULT_DEPTH})",
    )
    add_training_options(parser, default_steps="none")


def run(options: Namespace) -> int:
    data = data_folder(options)
    require_module("torch")
    require_writable(options.out)
    from ...training.grader_recipe import GRADERS
    from ...training.recipes import PARTS, RECIPES

    for part in options.without:
        if part not in PARTS[options.model]:
            raise InputError(f"--without: {unknown('part', part, PARTS[options.model])}")
    recipe = RECIPES[options.model]
    if options.model in GRADERS:
        recipe = partial(recipe, depth=options.depth or _DEFAULT_DEPTH, preprocess=preprocessing_steps(options) or ())
    else:
        refuse_retinopathy_options(options)
    with progress_bar("reading the data") as advance:
        recipe(data, options.out, options.steps, options.without, lambda done, total: advance(done, total, "training"))
    print(f"Wrote {options.out}")
    return SUCCESS
