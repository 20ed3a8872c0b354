"""Prints tables and progress bars."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

# These are ANSI's codes for bold, and for green, red and yellow.
_HEADER_STYLE = 1
_VERDICT_STYLES = {"pass": 32, "fail": 31, "inconclusive": 33}


class Advance(Protocol):
    """A function that moves a progress bar, and may change the note beside it."""

    def __call__(self, done: float, total: float, note: str = "") -> None: ...


def _printable(cell: object) -> str:
    """Return a cell's text without control characters, so that a file's name or label cannot steer the terminal."""
    text = str(cell)
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int = 99) -> None:
    """Print a table with one line a row, unless it has no rows. Columns from `numbers_from` on are aligned right.

    Rich's tables are not used, as they take a millisecond a row and a network can have 50,000 rows.
    """
    body = [list(map(_printable, row)) for row in rows]
    if not body:
        return
    header_row = list(map(_printable, header))
    lines = [header_row, *body]
    widths = [max(len(line[column]) for line in lines if column < len(line)) for column in range(len(header))]
    use_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")

    def padded(cell: str, column: int, style: int | None) -> str:
        padding = " " * (widths[column] - len(cell))
        if use_colour and style:
            cell = f"\x1b[{style}m{cell}\x1b[0m"
        return padding + cell if column >= numbers_from else cell + padding

    print("  ".join(padded(cell, column, _HEADER_STYLE) for column, cell in enumerate(header_row)).rstrip())
    for row in body:
        print("  ".join(padded(cell, column, _VERDICT_STYLES.get(cell)) for column, cell in enumerate(row)).rstrip())
    print()


@contextmanager
def progress_bar(note: str) -> Iterator[Advance]:
    """Show a progress bar on standard error if that is a terminal, and yield the function that moves it."""
    if not sys.stderr.isatty():
        yield lambda done, total, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(note, total=None)

        def advance(done: float, total: float, note: str = note) -> None:
            bar.update(task, completed=done, total=total, description=_printable(note))

        yield advance
