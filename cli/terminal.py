"""Tables and progress bars."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

_VERDICT_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


class Advance(Protocol):
    def __call__(self, done: float, total: float, note: str = "") -> None: ...


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int = 99) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, title in enumerate(titles):
        table.add_column(title, justify="right" if index >= numbers_from else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell), _VERDICT_STYLES.get(str(cell), "")) for cell in row))
    if table.rows:
        console = Console()
        if not console.is_terminal:
            console.width = 1000  # in a log, a row stays on one line
        console.print(table)
        console.print()


@contextmanager
def progress_bar(note: str) -> Iterator[Advance]:
    """On standard error, and only at a terminal."""
    console = Console(stderr=True)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(note, total=None)
        yield lambda done, total, note=note: bar.update(task, completed=done, total=total, description=note)
