"""`opticnerve segment` writes the vessel masks and the biomarkers of photographs."""

from argparse import ArgumentParser, Namespace

from ..photographs import add_photograph_options, run_batch
from ..startup import fast_imports

_COLUMNS = ("image", "avr", "crae", "crve", "density", "status")


def add_options(parser: ArgumentParser) -> None:
    add_photograph_options(parser)


def run(options: Namespace) -> int:
    with fast_imports():
        from ...screening import segment

    return run_batch(options, segment, _COLUMNS, "biomarkers.csv")
