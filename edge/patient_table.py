"""The table that says whose each photograph is: delimited text, or an Excel workbook."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..common.errors import InputError
from ..common.inputs import read_bytes
from ..common.tables import find_sheet, plain_title
from .patient_values import FIELDS, parse

_MOST_MIB = 32
_NAMES = {name.replace("_", ""): name for name in ("image", "patient_id", *FIELDS)} | {
    **dict.fromkeys(("file", "filename", "imagefile", "imagename", "photo"), "image"),
    **dict.fromkeys(("systolic", "systolicbp", "systolicbloodpressure"), "sbp"),
    **dict.fromkeys(("cholesterol", "totalcholesterol"), "total_chol"),
    **dict.fromkeys(("hdlc", "hdlchol", "hdlcholesterol"), "hdl"),
    **{"gender": "sex", "ageyears": "age", "smoking": "smoker", "diabetic": "diabetes", "a1c": "hba1c"},
}
_NO_MORE_THAN = {"hdl": "total_chol", "diabetes_years": "age"}

Patient = dict[str, float]


def _parts(path: str) -> tuple[str, ...]:
    """Alike however a system writes accents, capitals and slashes."""
    return tuple(part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", path).casefold()) if part != ".")


def _columns(titles: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, title in enumerate(titles):
        if (name := _NAMES.get(plain_title(title))) in columns:
            raise InputError(f"columns {titles[columns[str(name)]]!r} and {title!r} both give {name}")
        if name:
            columns[name] = index
    absent = [key for key, name in _NAMES.items() if name not in (*columns, "patient_id")]
    for title in titles:
        if plain_title(title) not in _NAMES and (
            near := difflib.get_close_matches(plain_title(title), absent, 1, 0.82)
        ):
            raise InputError(f"unknown column {title!r}; did you mean {_NAMES[near[0]]!r}?")
    return columns


def _patient(cells: dict[str, str], row: int) -> Patient:
    values = {}
    for field, text in cells.items():
        try:
            if (value := parse(field, text)) is not None:
                values[field] = value
        except ValueError as error:
            raise InputError(f"row {row}, column {field}: {error}") from None
    for part, whole in _NO_MORE_THAN.items():
        if whole in values and values.get(part, 0) > values[whole]:
            raise InputError(f"row {row}, column {part}: {cells[part]} is impossible: it is more than {whole}")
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
                raise InputError(f"{self.path}: several rows fit {image}; give its folder in `image`")
            if rows and not (owner := owners.setdefault(rows[0], image)).samefile(image):
                raise InputError(
                    f"{self.path}: one row fits both {owner} and {image}; give more of the path in `image`"
                )
            found.append(rows[0] if rows else None)
        return found


def _table(path: Path, data: bytes) -> PatientTable:
    if not (sheet := find_sheet(data, lambda cells: "image" in (_NAMES.get(plain_title(cell)) for cell in cells))):
        raise InputError(f"no row names the columns: expected `image` and any of {', '.join(FIELDS)}")
    columns = _columns(sheet.titles)
    patients: dict[tuple[str, ...], Patient] = {}
    identifiers: dict[tuple[str, ...], str] = {}
    for row, cells in sheet.rows:
        if not any((named := {name: cells[index] for name, index in columns.items()}).values()):
            continue
        if not _parts(image := named.pop("image")) or not image:
            raise InputError(f"row {row}, column image: is empty")
        identifier, patient = named.pop("patient_id", ""), _patient(named, row)
        earlier = patients.setdefault(_parts(image), patient), identifiers.setdefault(_parts(image), identifier)
        if earlier != (patient, identifier):
            raise InputError(f"row {row}, column image: {image!r} has an earlier row, with other values")
    if not patients:
        raise InputError("it has no rows")
    ignored = [title for title in sheet.titles if title and plain_title(title) not in _NAMES]
    return PatientTable(path.resolve(), patients, identifiers, ignored)


def read_patients(path: Path) -> PatientTable:
    data = read_bytes(path, _MOST_MIB)
    try:
        return _table(path, data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
