"""Reads the patients table, which says whose each photograph is, from delimited text or an Excel workbook."""

import difflib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..common.errors import InputError
from ..common.inputs import read_bytes
from ..common.tables import find_sheet, normalise_column_name
from .patient_values import FIELDS, parse, parse_identifier

_MAX_MIB = 32
# This has the field that each column name gives. The names are normalised.
_COLUMN_NAMES = {
    **{name.replace("_", ""): name for name in ("image", "patient_id", "corrected", *FIELDS)},
    **dict.fromkeys(("file", "filename", "imagefile", "imagename", "photo"), "image"),
    **dict.fromkeys(("systolic", "systolicbp", "systolicbloodpressure"), "sbp"),
    **dict.fromkeys(("cholesterol", "totalcholesterol"), "total_chol"),
    **dict.fromkeys(("hdlc", "hdlchol", "hdlcholesterol"), "hdl"),
    "gender": "sex",
    "ageyears": "age",
    "smoking": "smoker",
    "diabetic": "diabetes",
    "a1c": "hba1c",
}
# These column names count only if no column above gives the same field.
_FALLBACK_COLUMN_NAMES = {
    "mrn": "patient_id",
    "medicalrecordnumber": "patient_id",
    "patientnumber": "patient_id",
    "patientno": "patient_id",
    "bp": "sbp",
    "bloodpressure": "sbp",
}
_NO_MORE_THAN = {"hdl": "total_chol", "diabetes_years": "age"}
_TYPO_SIMILARITY = 0.82
_DRIVE = re.compile(r"[A-Za-z]:(?=[/\\])")

Patient = dict[str, float]
Key = tuple[str, ...]  # These are the parts of the path in a row's `image`.


@dataclass(frozen=True)
class Row:
    """One row of the table. `image` is as it was written."""

    image: str = field(compare=False)
    patient: Patient
    identifier: str
    corrected: str  # A user puts any text here to tell a camera that a change is a correction.


def _parts(path: str) -> Key:
    """Split a path so that the result is the same however a system writes accents, capitals and slashes."""
    parts = re.split(r"[/\\]+", unicodedata.normalize("NFC", path).casefold())
    return tuple(part for part in parts if part != ".")


def _columns(header: Sequence[str]) -> dict[str, int]:
    """Return the index of the column that gives each field."""
    columns: dict[str, int] = {}
    for field_of in (_COLUMN_NAMES, _FALLBACK_COLUMN_NAMES):
        found: dict[str, int] = {}
        for index, column_name in enumerate(header):
            name = field_of.get(normalise_column_name(column_name))
            if not name or name in columns:
                continue
            if name in found:
                raise InputError(f"columns {header[found[name]]!r} and {column_name!r} both give {name}")
            found[name] = index
        columns |= found
    _refuse_misspelt_columns(header, columns)
    return columns


def _refuse_misspelt_columns(header: Sequence[str], columns: dict[str, int]) -> None:
    absent = [key for key, name in _COLUMN_NAMES.items() if name not in (*columns, "patient_id", "corrected")]
    for index, column_name in enumerate(header):
        if index in columns.values():
            continue
        if nearest := difflib.get_close_matches(normalise_column_name(column_name), absent, 1, _TYPO_SIMILARITY):
            raise InputError(f"unknown column {column_name!r}; did you mean {_COLUMN_NAMES[nearest[0]]!r}?")


def _patient(cells: dict[str, str], row: int) -> Patient:
    values = {}
    for column, text in cells.items():
        try:
            value = parse(column, text)
        except ValueError as error:
            raise InputError(f"row {row}, column {column}: {error}") from None
        if value is not None:
            values[column] = value
    for part, whole in _NO_MORE_THAN.items():
        if whole in values and values.get(part, 0) > values[whole]:
            raise InputError(f"row {row}, column {part}: {cells[part]} is impossible: it is more than {whole}")
    return {"male" if column == "sex" else column: value for column, value in values.items()}


def _row(cells: dict[str, str], number: int) -> Row:
    image = cells.pop("image")
    if not image or not _parts(image):
        raise InputError(f"row {number}, column image: is empty")
    try:
        identifier = parse_identifier(cells.pop("patient_id", ""))
    except ValueError as error:
        raise InputError(f"row {number}, column patient_id: {error}") from None
    corrected = cells.pop("corrected", "")
    return Row(image, _patient(cells, number), identifier, corrected)


@dataclass(frozen=True)
class PatientTable:
    """A table's rows by the image that they name."""

    path: Path
    rows: dict[Key, list[Row]]  # A key's rows differ only in a table that was read with `repeats`.
    ignored: list[str]  # These columns give no field.
    has_identifiers: bool  # This says whether any column gives `patient_id`.

    @cached_property
    def patients(self) -> dict[Key, Patient]:
        return {key: rows[0].patient for key, rows in self.rows.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[Key]]:
        by_name = defaultdict(list)
        for key in self.rows:
            by_name[key[-1]].append(key)
        return by_name

    def _folder_of(self, key: Key) -> Path:
        """Return the row's folder, taken as a path from the table's own."""
        return self.path.parent / Path(self.rows[key][0].image.replace("\\", "/")).parent

    def _is_in_folder(self, image: Path, key: Key) -> bool:
        """Return whether every folder that a row gives is the image's, as siteA and siteB may both have a 001.jpg."""
        folders = key[1:-1] if _DRIVE.match(self.rows[key][0].image) else key[:-1]
        if not folders:
            return True
        if _parts(os.path.abspath(image.parent))[-len(folders) :] == folders:  # noqa: PTH100 - links keep their names
            return True
        return self._folder_of(key).resolve() == image.parent.resolve()

    def _key_of(self, image: Path) -> Key | None:
        """Return the key that fits an image most closely.

        A row gives an image's name, with or without its suffix, and as many folders as it takes to tell it apart.
        """
        name = _parts(image.absolute().name or "/")[-1]
        named = [*self._by_name.get(name, []), *self._by_name.get(name.rpartition(".")[0], [])]
        fitting = [key for key in named if self._is_in_folder(image, key)]
        if fitting:
            return max(fitting, key=len)
        for key in named:
            written = self.rows[key][0].image
            if (_DRIVE.match(written) or written[0] in "/\\") and not self._folder_of(key).is_dir():
                raise InputError(
                    f"{self.path}: {written} is a path on another machine, so it is not certain that it means {image}; "
                    "give only the name in `image`, or folders that are the same here"
                )
        return None

    def rows_for(self, image: Path) -> list[Row]:
        """Return the rows that name an image, in the table's order."""
        key = self._key_of(image)
        return self.rows[key] if key else []

    def match(self, images: Sequence[Path]) -> list[Patient | None]:
        """Return each image's patient, or None if it has no row. Raise InputError if one row fits two files."""
        first_image_of: dict[Key, Path] = {}
        found: list[Patient | None] = []
        for image in images:
            key = self._key_of(image)
            if not key:
                found.append(None)
                continue
            first = first_image_of.setdefault(key, image)
            if not first.samefile(image):
                raise InputError(
                    f"{self.path}: one row fits both {first} and {image}; give more of the path in `image`"
                )
            found.append(self.patients[key])
        return found


def _is_header(cells: list[str]) -> bool:
    return any(_COLUMN_NAMES.get(normalise_column_name(cell)) == "image" for cell in cells)


def _table(path: Path, data: bytes, repeats: bool) -> PatientTable:
    sheet = find_sheet(data, _is_header)
    if not sheet:
        raise InputError(f"no header row was found: expected the column `image` and any of {', '.join(FIELDS)}")
    columns = _columns(sheet.header)
    has_both_pressures = (
        "sbp" in columns and normalise_column_name(sheet.header[columns["sbp"]]) in _FALLBACK_COLUMN_NAMES
    )
    rows: dict[Key, list[Row]] = {}
    for number, cells in sheet.rows:
        named = {name: cells[index] for name, index in columns.items()}
        if not any(named.values()):
            continue
        if has_both_pressures:  # The systolic pressure is the first number of 124/80.
            named["sbp"] = re.sub(r"(?<=\d)\s*/\s*\d+", "", named["sbp"], count=1)
        row = _row(named, number)
        earlier = rows.setdefault(_parts(row.image), [])
        if earlier and row != earlier[0] and not repeats:
            raise InputError(f"row {number}, column image: {row.image!r} has an earlier row, with other values")
        earlier.append(row)
    if not rows:
        raise InputError("it has no rows")
    ignored = [
        column_name for index, column_name in enumerate(sheet.header) if column_name and index not in columns.values()
    ]
    return PatientTable(path.resolve(), rows, ignored, "patient_id" in columns)


def read_patients(path: Path, repeats: bool = False) -> PatientTable:
    """Read a table. With `repeats`, a name may have a row for each photograph that a camera has given it."""
    data = read_bytes(path, _MAX_MIB)
    try:
        return _table(path, data, repeats)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
