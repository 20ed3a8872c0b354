"""`train` and `evaluate`."""

from argparse import Namespace
from importlib import import_module
from importlib.util import find_spec

from ..topologies.strict import unknown
from ..topologies.user_files import HostError, InputError, require_writable
from .terminal import print_table, progress_bar


def _require(module: str) -> None:
    if not find_spec(module):
        raise HostError(f'this needs {module}: in the checkout, run `pip install ".[train]"`')


def train(options: Namespace) -> int:
    _require("torch")
    require_writable(options.out)
    from ..training.recipes import PARTS, RECIPES

    for part in set(options.without).difference(PARTS[options.model]):
        raise InputError(f"--without: {unknown('part', part, PARTS[options.model])}")
    with progress_bar("reading the data") as advance:
        RECIPES[options.model](
            options.data,
            options.out,
            options.steps,
            options.without,
            lambda done, total: advance(done, total, "training"),
        )
    print(f"Wrote {options.out}")
    return 0


def evaluate(options: Namespace) -> int:
    _require("sklearn")
    if options.weights:
        options.weights.open("rb").close()
    scores = import_module(f"..training.scores.{options.model}", __package__).scores

    with progress_bar("scoring"):
        rows = [
            [score.name, f"{score.value:.4f}", "{:.4f} to {:.4f}".format(*score.interval), score.images]
            for score in scores(options.data, options.weights)
        ]
    print_table(["score", "value", "95% interval", "images"], rows, numbers_from=1)
    return 0
