"""`opticnerve evaluate` scores a model on the test splits of the data sets."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...proto import ALTERNET, CAPT_DR, SPLITS
from ..startup import fast_imports
from ..status import SUCCESS
from ..terminal import print_table, progress_bar
from ..training import (
    add_training_options,
    data_folder,
    preprocessing_steps,
    refuse_retinopathy_options,
    require_module,
)

_SUBJECTS = (
    *("segmenter", "biomarkers", "gradability", "risk", "explanations", "drift"),
    *(ALTERNET, CAPT_DR, "lime", "causes"),
)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", choices=_SUBJECTS, help="the model, or the part of its output, to score")
    parser.add_argument(
        "--split",
        choices=SPLITS,
        help="for alternet and capt-dr, score what a camera would send with this split (default: shrink)",
    )
    parser.add_argument(
        "--weights", type=Path, metavar="FILE", help="an ONNX file to score in place of the shipped one"
    )
    add_training_options(parser, default_steps="those that the model was trained with")


def _scores(options: Namespace, data: Path) -> Iterable[Any]:
    if options.model not in (ALTERNET, CAPT_DR, "lime"):
        refuse_retinopathy_options(options)
        module = import_module(f"...training.scores.{options.model}", __package__)
        return list(module.scores(data, options.weights))
    from ...training.scores import retinopathy

    steps = preprocessing_steps(options)
    if options.model == "lime":
        return retinopathy.deletion_scores(data, retinopathy.load_grader(ALTERNET, options.weights, steps))
    grader = retinopathy.load_grader(options.model, options.weights, steps)
    return retinopathy.scores(data, grader, options.split or "shrink")


def _cells(score: Any) -> list[object]:
    if isinstance(score.value, int):  # A count has no interval.
        return [score.name, score.value, "", score.images]
    low, high = score.interval
    return [score.name, f"{score.value:.4f}", f"{low:.4f} to {high:.4f}", score.images]


def run(options: Namespace) -> int:
    data = data_folder(options)
    require_module("sklearn")
    with fast_imports():
        from ...cloud.models import ModelError

    if options.weights:
        options.weights.open("rb").close()  # A file that cannot be read is reported before the data sets are loaded.
    try:
        with progress_bar("scoring"):
            rows = [_cells(score) for score in _scores(options, data)]
    except ModelError as error:
        raise InputError(f"{options.weights}: {error}") from None
    print_table(["score", "value", "95% interval", "images"], rows, numbers_from=1)
    return SUCCESS
