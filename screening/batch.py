"""Batch processing for `segment` and `assess`: finds the inputs, names the outputs and writes a row for each."""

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
from ..edge.images import list_photographs
from ..edge.patient_table import Patient
from ..retina.photo import UnusablePhotoError
from .output_folder import OutputFolder

PathLike = str | os.PathLike[str]
Row = dict[str, str | float | None]
OnRow = Callable[[Row, int], None]  # called with each finished row, and the total number of rows
_IMAGES_PER_PROCESS = 64  # fewer images do not repay the cost of starting a process
_MAX_STEM_BYTES = 200  # bytes; file systems allow 255 for the whole name


@dataclass(frozen=True)
class BatchItem:
    """One input image of a batch."""

    path: Path
    label: str  # its file name, or its path where two share a name
    stem: str  # of its outputs
    patient: Patient | None = field(default=None, compare=False)


ItemTask = Callable[[BatchItem], Row]  # must be picklable, since it may run in another process


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def find_items(images: PathLike | Iterable[PathLike], out: OutputFolder | None) -> list[BatchItem]:
    """Return an item for each image in these files and folders.

    Stems are chosen so that no output has the name of another output, even ignoring case, or of a user's file.
    """
    given = [images] if isinstance(images, str | os.PathLike) else images
    paths = list(dict.fromkeys(path for location in given for path in list_photographs(Path(location))))
    names = Counter(path.name for path in paths)
    taken = out.names_in_use(out.earlier_results(paths)) if out else set()
    suffixes = out.suffixes if out else ("",)
    items = []
    for path in paths:
        plain = _printable(path.stem).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        for attempt in count(1):
            stem = plain if attempt == 1 else f"{plain}-{attempt}"
            outputs = [f"{stem}{suffix}".casefold() for suffix in suffixes]
            if taken.isdisjoint(outputs):
                break
        taken.update(outputs)
        label = path.name if names[path.name] == 1 else str(path)
        items.append(BatchItem(path, _printable(label), stem))
    return items


def _row_for(task: ItemTask, item: BatchItem) -> Row:
    row: Row = {"image": item.label, "status": "ok", "stem": item.stem}
    try:
        return row | task(item)
    except UnusablePhotoError as error:
        return row | {"status": str(error)}


def _rows_in_order(task: ItemTask, items: Sequence[BatchItem]) -> Generator[Row, None, None]:
    """Yield each item's row, using all cores. Only a few are queued, so memory stays flat and Ctrl-C is prompt.

    Threads start at once, but spend a third of their time holding the GIL, so a large batch gets processes.
    """
    cores = loky.cpu_count()
    workers = min(cores, len(items) // _IMAGES_PER_PROCESS)
    running: deque[Future[Row]] = deque()
    use_processes = cores > 1 and workers >= min(cores, 4)
    with processes(workers) if use_processes else ThreadPoolExecutor(cores) as pool:
        for item in items:
            running.append(pool.submit(_row_for, task, item))
            if len(running) > 4 * cores:
                yield running.popleft().result()
        yield from (row.result() for row in running)


def process(
    items: Sequence[BatchItem], task: ItemTask, columns: Sequence[str], out: OutputFolder | None, on_row: OnRow | None
) -> list[Row]:
    """Run `task` on each item, and return the rows. Each row is written to `out` as soon as it is done.

    A file that cannot be used gets the reason as its status.
    """
    header = ("image", "status", *columns, "stem")

    rows = []
    with ExitStack() as stack:
        if out:
            out.clear([item.path for item in items])
            write_row = stack.enter_context(csv_writer(out.table, header, flush=True))
        for values in stack.enter_context(closing(_rows_in_order(task, items))):
            row = dict.fromkeys(header) | values
            rows.append(row)
            if out:
                write_row(spreadsheet_cell(row[column]) for column in header)
            if on_row:
                on_row(row, len(items))
    return rows


def is_bad_input(row: Row) -> bool:
    """Return whether a row's file was unusable. An ungradable retina is a result, and does not count."""
    return not str(row["status"]).startswith(("ok", "ungradable"))
