"""What `segment` and `assess` share: finding the inputs, naming the outputs, and a row for each."""

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import loky

from ..common.cores import processes
from ..common.tables import csv_writer, spreadsheet_cell
from ..edge.images import listing
from ..edge.patient_table import Patient
from ..retina.photo import UnusablePhotoError
from .output_folder import OutputFolder

PathLike = str | os.PathLike[str]
Row = dict[str, str | float | None]
OnRow = Callable[[Row, int], None]  # a finished row, and how many there will be
_WORTH_A_PROCESS = 64  # images
_LONGEST_STEM = 200  # bytes; file systems allow 255 for the whole name


@dataclass(frozen=True)
class Item:
    path: Path
    label: str  # its file name, or its path where two share a name
    stem: str  # of its outputs
    patient: Patient | None = field(default=None, compare=False)


Work = Callable[[Item], Row]  # it must pickle


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def find_items(images: PathLike | Iterable[PathLike], out: OutputFolder | None) -> list[Item]:
    """No output has another's name, even where case is ignored, or that of a file of the user's."""
    given = [images] if isinstance(images, str | os.PathLike) else images
    paths = list(dict.fromkeys(path for place in given for path in listing(Path(place))))
    names = Counter(path.name for path in paths)
    taken = out.names_in_use(out.earlier_results(paths)) if out else set()
    suffixes = out.suffixes if out else ("",)
    items = []
    for path in paths:
        plain = _printable(path.stem).encode()[:_LONGEST_STEM].decode(errors="ignore")
        for attempt in count(1):
            stem = plain if attempt == 1 else f"{plain}-{attempt}"
            if taken.isdisjoint(outputs := [f"{stem}{suffix}".casefold() for suffix in suffixes]):
                break
        taken.update(outputs)
        items.append(Item(path, _printable(path.name if names[path.name] == 1 else str(path)), stem))
    return items


def _row_for(work: Work, item: Item) -> Row:
    row: Row = {"image": item.label, "status": "ok", "stem": item.stem}
    try:
        return row | work(item)
    except UnusablePhotoError as error:
        return row | {"status": str(error)}


def _in_order(work: Work, items: Sequence[Item]) -> Generator[Row, None, None]:
    """On all cores, a few at a time, so that memory stays flat and an interruption is prompt.

    Threads start at once, but spend a third of their time in Python, which they must take in turns.
    """
    cores = loky.cpu_count()
    workers = min(cores, len(items) // _WORTH_A_PROCESS)
    running: deque[Future[Row]] = deque()
    with processes(workers) if workers >= min(cores, 4) > 1 else ThreadPoolExecutor(cores) as pool:
        for item in items:
            running.append(pool.submit(_row_for, work, item))
            if len(running) > 4 * cores:
                yield running.popleft().result()
        yield from (row.result() for row in running)


def process(
    items: Sequence[Item], work: Work, columns: Sequence[str], out: OutputFolder | None, on_row: OnRow | None
) -> list[Row]:
    """Each row is written as it is done. A file that `work` cannot use gets the reason as its status."""
    header = ("image", "status", *columns, "stem")

    rows = []
    with ExitStack() as stack:
        if out:
            out.clear([item.path for item in items])
            write_row = stack.enter_context(csv_writer(out.table, header, flush=True))
        for found in stack.enter_context(closing(_in_order(work, items))):
            rows.append(row := dict.fromkeys(header) | found)
            if out:
                write_row(spreadsheet_cell(row[title]) for title in header)
            if on_row:
                on_row(row, len(items))
    return rows


def is_bad_input(row: Row) -> bool:
    """A poor photograph of a retina is not: finding that it cannot be graded is a result."""
    return not str(row["status"]).startswith(("ok", "ungradable"))
