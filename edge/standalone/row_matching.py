"""Decides which row of the patients table is a photograph's, or why that is not certain. It does no I/O.

Cameras use a name again, so a row belongs to the first content that it was given to, and not to the name.
"""

from collections.abc import Sequence

from .history import Cells, Entry

NO_ROW = "it waits for its row in the patients table"
USED_ROW = "its row in the patients table was given to an earlier photograph of that name, so it waits for a new row"
SEVERAL_ROWS = "several rows in the patients table could be its own; leave only one"
CHANGED_ROW = (
    "its row has changed so much that it may be the next patient's; "
    "if it is a correction, put something new, such as the date, in the column `corrected`"
)


class HoldError(Exception):
    """A photograph cannot be sent yet. The reason names no patient, so it may be logged; the detail may not."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail


def _values(cells: Cells) -> Cells:
    return {column: value for column, value in cells.items() if column != "corrected"}


def agree(first: Cells, second: Cells) -> bool:
    """Return whether two rows could be one, with a column added or removed."""
    return all(second.get(column, value) == value for column, value in _values(first).items())


def may_be_one_patient(first: Cells, second: Cells) -> bool:
    if "patient_id" in first and "patient_id" in second:
        return first["patient_id"] == second["patient_id"]
    return True


def _is_correction(old: Cells, new: Cells) -> bool:
    """A row that was rewritten for the next patient, before her photograph came, must not take the last one's."""
    if "patient_id" in old:
        if "patient_id" not in new:
            return False
        if new["patient_id"] == old["patient_id"]:
            return True
    changed = sum(new.get(column) != value for column, value in _values(old).items())
    unchanged = len(_values(old)) - changed
    return changed == 0 or (changed == 1 and unchanged >= 2)


def _distinct(rows: Sequence[Cells]) -> list[Cells]:
    return [row for index, row in enumerate(rows) if row not in rows[:index]]


def row_for_new(offered: Sequence[Cells], earlier: Sequence[Entry]) -> Cells:
    """Choose among the rows that fit a new photograph. `earlier` are the other photographs that they fit."""
    if not offered:
        raise HoldError(NO_ROW)

    def is_new(row: Cells) -> bool:
        # A retake's row repeats the last one's, so there are then more like it than there were.
        agreeing = [entry for entry in earlier if agree(entry.cells, row)]
        return all(sum(agree(entry.cells, other) for other in offered) > entry.copies for entry in agreeing)

    new = _distinct(list(filter(is_new, offered)))
    if not new:
        raise HoldError(USED_ROW)
    if len(new) > 1:
        new = [row for row in new if all(row != entry.cells for entry in earlier)]
    if len(new) != 1:
        raise HoldError(SEVERAL_ROWS)
    return new[0]


def corrected_by(row: Cells, offered: Sequence[Cells], earlier: Sequence[Entry]) -> Entry | None:
    """Return the earlier photograph whose row has gone from the table, and of which `row` looks like a correction."""
    latest = {entry.photograph: entry for entry in earlier}
    for entry in latest.values():
        if entry.cells and entry.cells not in offered and _is_correction(entry.cells, row):
            return entry
    return None


def row_for_known(offered: Sequence[Cells], own: Cells, earlier: Sequence[Entry]) -> Cells:
    """Return the row that a photograph was sent with, which is `own`, or its correction."""
    if not offered:
        raise HoldError(NO_ROW)
    if own in offered:
        return own
    confirmed = [row for row in offered if row.get("corrected") not in (None, own.get("corrected"))]
    evident = [row for row in offered if _is_correction(own, row)]
    for candidates in (confirmed, evident):
        unused = _distinct([row for row in candidates if all(row != entry.cells for entry in earlier)])
        if len(unused) > 1:
            raise HoldError(SEVERAL_ROWS)
        if unused:
            return unused[0]
    raise HoldError(CHANGED_ROW)
