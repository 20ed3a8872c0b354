"""`segment` and `assess`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

from .. import screening
from ..common.outputs import new_folder
from ..proto import CAPT_DR, RISK
from ..screening.batch import Row, is_bad_input
from .terminal import print_table, progress_bar

_MOST_SHOWN = 20


def _report(command: Callable[..., list[Row]], options: Namespace, shown: Sequence[str], table_name: str) -> int:
    options.out = options.out or new_folder(options.command)
    table = options.out / table_name
    logging.basicConfig(format="opticnerve: %(message)s")
    done = count(1)
    with progress_bar("reading") as advance:
        rows = command(options.images, options.out, on_row=lambda row, total: advance(next(done), total, row["image"]))
    cells = (
        [f"{row[key]:.3g}" if isinstance(row[key], float) else "" if row[key] is None else row[key] for key in shown]
        for row in rows
    )
    if len(rows) <= _MOST_SHOWN:
        print_table(shown, cells)
    bad = list(filter(is_bad_input, rows))
    graded = sum(row["status"] == "ok" for row in rows)
    print(f"{graded} graded, {len(rows) - graded - len(bad)} ungradable, {len(bad)} unusable: {table}")
    if bad:
        others = f" (and {len(bad) - 1} more, in {table.name})" * (len(bad) > 1)
        print(f"opticnerve: {bad[0]['image']}: {bad[0]['status']}{others}", file=sys.stderr)
    return 2 if bad else 0


def segment(options: Namespace) -> int:
    shown = ("image", "avr", "crae", "crve", "density", "status")
    return _report(screening.segment, options, shown, "biomarkers.csv")


def assess(options: Namespace) -> int:
    chosen = {name: getattr(options, name) for name in ("patients", "split", "model", "lime", "octa")}
    shown = ["risk", "risk_low", "risk_high", "category", "drivers", "retina_risk", "framingham", "retinal_age"]
    if options.model != RISK:
        shown = [
            "dr_grade",
            "dr_label",
            "referable",
            *["instability", "best_intervention"] * (options.model == CAPT_DR),
        ]
    return _report(
        partial(screening.assess, do=dict(options.do), **chosen),
        options,
        ["image", *shown, "status"],
        "assessments.csv",
    )
