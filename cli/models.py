"""`train` and `evaluate`."""

import errno
import tempfile
from argparse import Namespace
from importlib.util import find_spec

from ..topologies.sandbox import HostError
from .terminal import print_table, progress_bar


def _require(module: str) -> None:
    if not find_spec(module):
        raise HostError(f'this needs {module}: in the checkout, run `pip install ".[train]"`')


def train(options: Namespace) -> int:
    _require("torch")
    tempfile.TemporaryFile(dir=options.out.parent).close()  # fail now, and not after the training
    if options.out.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a folder; name a file", options.out)
    from ..training.recipes import RECIPES

    with progress_bar("reading the data") as advance:
        RECIPES[options.model](
            options.data, options.out, options.steps, lambda done, total: advance(done, total, "training")
        )
    print(f"Wrote {options.out}")
    return 0


def evaluate(options: Namespace) -> int:
    _require("sklearn")
    if options.weights:
        options.weights.open("rb").close()
    from ..training.evaluate import scores

    with progress_bar("scoring"):
        rows = [
            [score.name, f"{score.value:.4f}", "{:.4f} to {:.4f}".format(*score.interval), score.images]
            for score in scores(options.model, options.data, options.weights)
        ]
    print_table(["score", "value", "95% interval", "images"], rows, numbers_from=1)
    return 0
