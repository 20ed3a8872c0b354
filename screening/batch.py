"""What `segment` and `assess` share: finding the inputs, naming the outputs, and a row for each."""

import csv
import errno
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import loky

from ..common.tables import spreadsheet_cell
from ..edge.images import listing
from ..retina.photo import UnusablePhotoError

PathLike = str | os.PathLike[str]
Row = dict[str, str | float | None]
OnRow = Callable[[Row, int], None]  # a finished row, and how many there will be
_LONGEST_STEM = 200  # bytes; file systems allow 255 for the whole name


@dataclass(frozen=True)
class Item:
    path: Path
    label: str  # its file name, or its path where two share a name
    stem: str  # of its outputs


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def find_items(images: PathLike | Iterable[PathLike], out: Path | None, suffixes: Sequence[str]) -> list[Item]:
    """No output has another's name, even where case is ignored, or that of an input."""
    given = [images] if isinstance(images, str | os.PathLike) else images
    paths = list(dict.fromkeys(path for place in given for path in listing(Path(place))))
    names = Counter(path.name for path in paths)
    taken = {path.name.casefold() for path in paths if out and path.parent.resolve() == out.resolve()}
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


def _in_order(work: Callable[[Item], Row], items: Sequence[Item]) -> Iterator[Row]:
    """On all cores, a few at a time, so that memory stays flat and an interruption is prompt."""
    cores = loky.cpu_count()
    running: deque[Future[Row]] = deque()
    with ThreadPoolExecutor(cores) as threads:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) > 2 * cores:
                yield running.popleft().result()
        yield from (row.result() for row in running)


def process(
    items: Sequence[Item], work: Callable[[Item], Row], columns: Sequence[str], table: Path | None, on_row: OnRow | None
) -> list[Row]:
    """Each row is written as it is done. A file that `work` cannot use gets the reason as its status."""
    titles = ("image", "status", *columns, "stem")

    def row_for(item: Item) -> Row:
        row: Row = dict.fromkeys(titles) | {"image": item.label, "status": "ok", "stem": item.stem}
        try:
            return row | work(item)
        except UnusablePhotoError as error:
            return row | {"status": str(error)}

    rows = []
    with ExitStack() as stack:
        if table:
            table.parent.mkdir(parents=True, exist_ok=True)
            _require_ours(table)
            writer = csv.writer(stack.enter_context(table.open("w", 1, "utf-8", newline="")))
            writer.writerow(titles)
        for row in _in_order(row_for, items):
            rows.append(row)
            if table:
                writer.writerow(spreadsheet_cell(row[title]) for title in titles)
            if on_row:
                on_row(row, len(items))
    return rows


def _require_ours(table: Path) -> None:
    if table.exists() and not b"image,status,".startswith(table.read_bytes()[: len("image,status,")]):
        raise FileExistsError(errno.EEXIST, "is not an earlier result; choose another folder for the output", table)


def is_bad_input(row: Row) -> bool:
    """A poor photograph of a retina is not: finding that it cannot be graded is a result."""
    return not str(row["status"]).startswith(("ok", "ungradable"))
