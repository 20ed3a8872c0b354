"""Tables and progress bars."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

_BOLD, _VERDICTS = 1, {"pass": 32, "fail": 31, "inconclusive": 33}  # ANSI styles


class Advance(Protocol):
    def __call__(self, done: float, total: float, note: str = "") -> None: ...


def _printable(cell: object) -> str:
    """A file's name or label must not be able to steer the terminal."""
    return text if (text := str(cell)).isprintable() else "".join(c if c.isprintable() else " " for c in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int = 99) -> None:
    """A row to a line. Rich's tables take a millisecond a row, and a network can have 50,000."""
    if not (body := [list(map(_printable, row)) for row in rows]):
        return
    lines, styled = [list(map(_printable, header)), *body], sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    widths = [max(len(line[column]) for line in lines if column < len(line)) for column in range(len(header))]

    def padded(cell: str, column: int, style: int | None) -> str:
        shown, room = f"\x1b[{style}m{cell}\x1b[0m" if styled and style else cell, " " * (widths[column] - len(cell))
        return room + shown if column >= numbers_from else shown + room

    for number, line in enumerate(lines):
        cells = (padded(cell, column, _VERDICTS.get(cell) if number else _BOLD) for column, cell in enumerate(line))
        print("  ".join(cells).rstrip())
    print()


@contextmanager
def progress_bar(note: str) -> Iterator[Advance]:
    """On standard error, and only at a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(note, total=None)
        yield lambda done, total, note=note: bar.update(task, completed=done, total=total, description=_printable(note))
