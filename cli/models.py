"""`train` and `evaluate`."""

from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..cloud.models import ModelError
from ..common.errors import HostError, InputError, unknown
from ..common.outputs import require_writable
from ..proto import ALTERNET, CAPT_DR
from .terminal import print_table, progress_bar


def _require(module: str) -> None:
    if not find_spec(module):
        raise HostError(f'this needs {module}: in the checkout, run `pip install ".[train]"`')


def _steps(options: Namespace, applies: bool) -> list[str] | None:
    for name in ("preprocess", "depth", "split"):
        if vars(options).get(name) and not applies:
            raise InputError(f"--{name} does not apply to {options.model}")
    return options.preprocess and [step for step in options.preprocess if step != "none"]


def train(options: Namespace) -> int:
    _require("torch")
    require_writable(options.out)
    from ..training.grader_recipe import GRADERS
    from ..training.recipes import PARTS, RECIPES

    for part in set(options.without).difference(PARTS[options.model]):
        raise InputError(f"--without: {unknown('part', part, PARTS[options.model])}")
    steps, recipe = _steps(options, options.model in GRADERS), RECIPES[options.model]
    if options.model in GRADERS:
        recipe = partial(recipe, depth=options.depth or 18, preprocess=steps or ())
    with progress_bar("reading the data") as advance:
        recipe(
            options.data,
            options.out,
            options.steps,
            options.without,
            lambda done, total: advance(done, total, "training"),
        )
    print(f"Wrote {options.out}")
    return 0


def _scores(options: Namespace) -> Iterable[Any]:
    steps = _steps(options, graded := options.model in (ALTERNET, CAPT_DR, "lime"))
    if not graded:
        module = import_module(f"..training.scores.{options.model}", __package__)
        return list(module.scores(options.data, options.weights))
    from ..training.scores import retinopathy

    grader = retinopathy.grader_of(ALTERNET if options.model == "lime" else options.model, options.weights, steps)
    if options.model == "lime":
        return retinopathy.deletion_scores(options.data, grader)
    return retinopathy.scores(options.data, grader, options.split or "shrink")


def _cells(score: Any) -> list[object]:
    if isinstance(score.value, int):  # a count has no interval
        return [score.name, score.value, "", score.images]
    return [score.name, f"{score.value:.4f}", "{:.4f} to {:.4f}".format(*score.interval), score.images]


def evaluate(options: Namespace) -> int:
    _require("sklearn")
    if options.weights:
        options.weights.open("rb").close()
    try:
        with progress_bar("scoring"):
            rows = [_cells(score) for score in _scores(options)]
    except ModelError as error:
        raise InputError(f"{options.weights}: {error}") from None
    print_table(["score", "value", "95% interval", "images"], rows, numbers_from=1)
    return 0
