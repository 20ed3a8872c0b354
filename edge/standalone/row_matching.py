"""Decides which row of the patients table is a photograph's, or why that is not certain. It does no I/O.

Cameras use a name again, so a row belongs to the first content that it was given to, and not to the name.
"""

from collections.abc import Sequence

from .history import Cells, Entry

NO_ROW = "it waits for its row in the patients table"
USED_ROW = (
    "its row in the patients table was given to an earlier photograph of that name, so it waits for a new row; "
    "add one, even if it repeats that row"
)
SEVERAL_ROWS = "several rows in the patients table could be its own; leave only one"
CHANGED_ROW = (
    "its row has changed so much that it may be the next patient's; "
    "if it is a correction, put something new, such as the date, in the column `corrected`"
)
OVERWRITTEN = (
    "it overwrote a photograph of that name that was still waiting, so a new row may be that one's; "
    "in its own row, put something new, such as the date, in the column `corrected`"
)
_YES_OR_NO = {"male", "bp_treated", "smoker", "diabetes"}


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


def count_agreeing(cells: Cells, offered: Sequence[Cells]) -> int:
    return sum(agree(cells, row) for row in offered)


def may_be_one_patient(first: Cells, second: Cells) -> bool:
    """Return False only if the two rows have different patient identifiers."""
    if "patient_id" in first and "patient_id" in second:
        return first["patient_id"] == second["patient_id"]
    return True


def _is_correction(old: Cells, new: Cells) -> bool:
    """Return whether an edit is small enough to be a correction.

    A row that was rewritten for the next patient, before her photograph came, must not take the last one's.
    """
    if "patient_id" in old:
        if "patient_id" not in new:
            return False
        if new["patient_id"] == old["patient_id"]:
            return True
    unchanged = {column for column, value in _values(old).items() if new.get(column) == value}
    changed = len(_values(old)) - len(unchanged)
    if changed != 1:
        return changed == 0
    # Two patients often share their answers of yes or no, and now and then one measurement.
    measurements = len(unchanged - _YES_OR_NO)
    return len(unchanged) >= 2 and measurements >= (2 if "patient_id" in old else 1)


def _distinct(rows: Sequence[Cells]) -> list[Cells]:
    return [row for index, row in enumerate(rows) if row not in rows[:index]]


def row_for_new(offered: Sequence[Cells], others: Sequence[Entry]) -> Cells:
    """Choose among the `offered` rows, which fit a new photograph. `others` are the other photographs that they fit."""
    if not offered:
        raise HoldError(NO_ROW)

    def is_unused(row: Cells) -> bool:
        # A retake's row repeats the last one's, so there are then more like it than there were.
        agreeing = [entry for entry in others if agree(entry.cells, row)]
        return all(count_agreeing(entry.cells, offered) > entry.copies for entry in agreeing)

    unused = _distinct([row for row in offered if is_unused(row)])
    if not unused:
        raise HoldError(USED_ROW)
    if len(unused) == 1:
        return unused[0]
    # A retake's row may fill in more cells than the row that it repeats, and then both seem to be unused.
    used = [entry.cells for entry in others]
    unseen = [row for row in unused if row not in used]
    if len(unseen) == 1 and all(agree(row, unseen[0]) for row in unused):
        return unseen[0]
    raise HoldError(SEVERAL_ROWS)


def confirmed_row(offered: Sequence[Cells], others: Sequence[Entry]) -> Cells:
    """Return the one row that has a new note in `corrected`, for a photograph whose row cannot be told otherwise."""
    notes = {None, *(entry.cells.get("corrected") for entry in others)}
    confirmed = _distinct([row for row in offered if row.get("corrected") not in notes])
    if len(confirmed) != 1:
        raise HoldError(OVERWRITTEN)
    return confirmed[0]


def corrected_by(row: Cells, offered: Sequence[Cells], others: Sequence[Entry]) -> list[Entry]:
    """Return the other photographs whose rows have gone from the table, and of which `row` may be a correction."""
    latest = {entry.photograph: entry for entry in others}
    without_row = [entry for entry in latest.values() if entry.cells and entry.cells not in offered]
    corrected = [entry for entry in without_row if _is_correction(entry.cells, row)]
    has_new_note = "corrected" in row and all(entry.cells.get("corrected") != row["corrected"] for entry in others)
    if has_new_note and not corrected:
        return without_row[-1:]
    return corrected


def row_for_known(offered: Sequence[Cells], own: Cells, others: Sequence[Entry]) -> Cells:
    """Return the row that a photograph was sent with, which is `own`, or else its correction."""
    if not offered:
        raise HoldError(NO_ROW)
    if own in offered:
        return own
    used = [entry.cells for entry in others]
    unused = _distinct([row for row in offered if row not in used])
    marked_as_corrected = [row for row in unused if row.get("corrected") not in (None, own.get("corrected"))]
    candidates = marked_as_corrected or [row for row in unused if _is_correction(own, row)]
    if not candidates:
        raise HoldError(CHANGED_ROW)
    if len(candidates) > 1:
        raise HoldError(SEVERAL_ROWS)
    return candidates[0]
