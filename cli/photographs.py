"""What `segment` and `assess` share: their options, and processing a batch of photographs."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.outputs import new_folder
from .options import add_out
from .status import BAD_INPUT, SUCCESS
from .terminal import print_table, progress_bar

if TYPE_CHECKING:
    from ..screening.batch import Row

_MAX_PRINTED_ROWS = 20


def add_photograph_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        type=Path,
        metavar="IMAGE",
        help="the photographs, as JPEG, PNG, TIFF, BMP, PPM or DICOM files, or folders of them",
    )
    add_out(parser)


def _cell(value: object) -> object:
    if value is None:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else value


def run_batch(options: Namespace, process: Callable[..., list["Row"]], columns: Sequence[str], table_name: str) -> int:
    """Process the photographs, print those columns of a small batch's table, and return the exit status."""
    import logging

    from ..screening.batch import is_bad_input

    folder = options.out or new_folder(options.command)
    logging.basicConfig(format="opticnerve: %(message)s")
    done = count(1)
    with progress_bar("reading") as advance:
        rows = process(options.images, folder, on_row=lambda row, total: advance(next(done), total, row["image"]))
    if len(rows) <= _MAX_PRINTED_ROWS:
        print_table(columns, ([_cell(row[column]) for column in columns] for row in rows))
    unusable = list(filter(is_bad_input, rows))
    graded = sum(row["status"] == "ok" for row in rows)
    ungradable = len(rows) - graded - len(unusable)
    print(f"{graded} graded, {ungradable} ungradable, {len(unusable)} unusable: {folder / table_name}")
    if not unusable:
        return SUCCESS
    message = f"opticnerve: {unusable[0]['image']}: {unusable[0]['status']}"
    if len(unusable) > 1:
        message += f" (and {len(unusable) - 1} more, in {table_name})"
    print(message, file=sys.stderr)
    return BAD_INPUT
