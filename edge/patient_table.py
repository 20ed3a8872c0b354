"""The table that says whose each photograph is: delimited text, or an Excel workbook."""

import csv
import difflib
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .patient_values import FIELDS, parse

MAX_BYTES = 32 * 2**20
_MAX_ROWS, _MAX_COLUMNS, _MOST_TITLE_ROWS = 1_000_000, 200, 30
_NAMES = {name.replace("_", ""): name for name in ("image", "patient_id", *FIELDS)} | {
    **dict.fromkeys(("file", "filename", "imagefile", "imagename", "photo"), "image"),
    **dict.fromkeys(("systolic", "systolicbp", "systolicbloodpressure"), "sbp"),
    **dict.fromkeys(("cholesterol", "totalcholesterol"), "total_chol"),
    **dict.fromkeys(("hdlc", "hdlchol", "hdlcholesterol"), "hdl"),
    **{"gender": "sex", "ageyears": "age", "smoking": "smoker", "diabetic": "diabetes", "a1c": "hba1c"},
}
_NO_MORE_THAN = {"hdl": "total_chol", "diabetes_years": "age"}

Patient = dict[str, float]
Rows = Iterator[tuple[int, list[str]]]


class TableError(ValueError):
    """The patients table cannot be used. The message says where and why."""


def _key(title: str) -> str:
    return re.sub(r"[^a-z0-9]", "", re.sub(r"[(\[].*", "", title.casefold()))  # without any unit in brackets


def _parts(path: str) -> tuple[str, ...]:
    """Alike however a system writes accents, capitals and slashes."""
    return tuple(part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", path).casefold()) if part != ".")


def _readings(data: bytes) -> Iterator[Rows]:
    """Numbered rows, for each sheet or delimiter that might hold the table."""
    if data.startswith(b"PK\3\4"):
        import openpyxl  # slow to import

        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
            sheet.reset_dimensions()  # some programs write them wrongly
            cells = sheet.iter_rows(max_col=_MAX_COLUMNS, values_only=True)
            yield enumerate((["" if cell is None else str(cell) for cell in row] for row in cells), 1)
        return
    from charset_normalizer import from_bytes

    text = from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    for delimiter in ",;\t|":
        file = io.StringIO(str(text or ""), newline="")
        yield enumerate(csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), 1)


def _find_header(data: bytes) -> tuple[list[str], Rows]:
    for rows in _readings(data):
        try:
            for _, cells in islice(rows, _MOST_TITLE_ROWS):
                if sum(map(bool, cells)) > 1 and "image" in (_NAMES.get(_key(cell)) for cell in cells):
                    return [cell.strip() for cell in cells], rows
        except csv.Error:  # the quotes make no sense with this delimiter
            continue
    raise TableError(f"no row names the columns: expected `image` and any of {', '.join(FIELDS)}")


def _columns(titles: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, title in enumerate(titles):
        if (name := _NAMES.get(_key(title))) in columns:
            raise TableError(f"columns {titles[columns[str(name)]]!r} and {title!r} both give {name}")
        if name:
            columns[name] = index
    absent = [key for key, name in _NAMES.items() if name not in (*columns, "patient_id")]
    for title in titles:
        if _key(title) not in _NAMES and (near := difflib.get_close_matches(_key(title), absent, 1, 0.82)):
            raise TableError(f"unknown column {title!r}; did you mean {_NAMES[near[0]]!r}?")
    return columns


def _patient(cells: dict[str, str], row: int) -> Patient:
    values = {}
    for field, text in cells.items():
        try:
            if (value := parse(field, text)) is not None:
                values[field] = value
        except ValueError as error:
            raise TableError(f"row {row}, column {field}: {error}") from None
    for part, whole in _NO_MORE_THAN.items():
        if whole in values and values.get(part, 0) > values[whole]:
            raise TableError(f"row {row}, column {part}: {cells[part]} is impossible: it is more than {whole}")
    return {"male" if field == "sex" else field: value for field, value in values.items()}


@dataclass(frozen=True)
class PatientTable:
    path: Path
    patients: dict[tuple[str, ...], Patient]  # by the parts of the image's path
    identifiers: dict[tuple[str, ...], str]  # likewise, where the table gives them
    ignored: list[str]  # columns

    def match(self, images: Sequence[Path]) -> list[Patient | None]:
        return [self.patients[row] if row else None for row in self.rows_of(images)]

    def rows_of(self, images: Sequence[Path]) -> list[tuple[str, ...] | None]:
        """A row gives an image's name, with or without its suffix, and as many folders as it takes to tell it apart."""
        by_name = defaultdict(list)
        for parts in self.patients:
            by_name[parts[-1]].append(parts)
        owners: dict[tuple[str, ...], Path] = {}
        found: list[tuple[str, ...] | None] = []
        for image in images:
            *folders, name = _parts(str(image.absolute()))
            rows = by_name.get(name) or by_name.get(name.rpartition(".")[0], [])
            here = [row for row in rows if list(row[:-1]) == folders[len(folders) + 1 - len(row) :]]
            rows = [max(here, key=len)] if here else rows  # a path from another machine still ends in the name
            if len(rows) > 1:
                raise TableError(f"{self.path}: several rows fit {image}; give its folder in `image`")
            if rows and not (owner := owners.setdefault(rows[0], image)).samefile(image):
                raise TableError(
                    f"{self.path}: one row fits both {owner} and {image}; give more of the path in `image`"
                )
            found.append(rows[0] if rows else None)
        return found


def _table(path: Path, data: bytes) -> PatientTable:
    if len(data) > MAX_BYTES:
        raise TableError(f"larger than {MAX_BYTES // 2**20} MiB")
    titles, rows = _find_header(data)
    columns = _columns(titles)
    patients: dict[tuple[str, ...], Patient] = {}
    identifiers: dict[tuple[str, ...], str] = {}
    for row, untrimmed in rows:
        if row > _MAX_ROWS:
            raise TableError(f"more than {_MAX_ROWS:,} rows")
        cells = [cell.strip() for cell in untrimmed]
        if any(cells[len(titles) :]):
            raise TableError(f"row {row} has more cells than there are columns; is a decimal comma unquoted?")
        named = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        if not any(named.values()) or cells == titles:
            continue
        if not _parts(image := named.pop("image")) or not image:
            raise TableError(f"row {row}, column image: is empty")
        identifier, patient = named.pop("patient_id", ""), _patient(named, row)
        earlier = patients.setdefault(_parts(image), patient), identifiers.setdefault(_parts(image), identifier)
        if earlier != (patient, identifier):
            raise TableError(f"row {row}, column image: {image!r} has an earlier row, with other values")
    if not patients:
        raise TableError("it has no rows")
    ignored = [title for title in titles if title and _key(title) not in _NAMES]
    return PatientTable(path.resolve(), patients, identifiers, ignored)


def read_patients(path: Path) -> PatientTable:
    try:
        with path.open("rb") as file:
            return _table(path, file.read(MAX_BYTES + 1))
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    except Exception as error:  # a damaged workbook can fail in any of its layers
        raise TableError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
