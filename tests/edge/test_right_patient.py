"""A watched photograph goes to its own patient, once, or is held. Files and tables are real, and nothing is sent."""

import json
import os
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opticnerve.common.errors import InputError
from opticnerve.edge.spool import Spool
from opticnerve.edge.standalone import row_matching as rows
from opticnerve.edge.standalone.answers import Answers
from opticnerve.edge.standalone.history import History
from opticnerve.edge.standalone.intake import FileChangedError, Intake
from opticnerve.edge.standalone.watched_folder import Arrival, WatchedFolder, version_of
from opticnerve.edge.standalone.watched_table import WatchedTable
from opticnerve.proto import wire_pb2 as wire
from opticnerve.security.vault import Vault

ANN = "IMG_1.jpg,1001,35,F,110"
BOB = "IMG_1.jpg,1002,74,M,190"
VAULT = Vault(bytes(32), "requests")


class Clinic:
    """A camera's intake, with a dictionary in place of its cloud."""

    def __init__(self, folder, table=True, octa=None):
        self.folder = folder
        self.has_table = table
        self.octa = octa
        self.photograph = folder / "IMG_1.jpg"
        self.table = folder / "patients.csv"
        self.spool = Spool(folder / "spool", VAULT, 2**20)
        self.records = {}
        self.now = 0
        self.table.write_text("image,patient_id\nother.jpg,1")
        self.restart()

    def restart(self):
        self.patients = WatchedTable(self.table, lambda: self.now) if self.has_table else None
        self.answers = Answers(self.folder / "answers")
        history = History(self.folder / "spool", VAULT)
        self.intake = Intake(history, self.spool, self.answers, self.patients, "risk", self.octa)

    def save(self, path, data):
        """Write a new file, so that its version differs even within one tick of the file system's clock."""
        (self.folder / "new").write_bytes(data)
        (self.folder / "new").replace(path)

    def enter(self, *lines, header="image,patient_id,age,sex,sbp,corrected"):
        self.save(self.table, "\n".join([header, *lines]).encode())
        self.reread_table()

    def reread_table(self):
        self.patients.refresh()
        self.now += 1
        assert self.patients.refresh()

    def take(self, data=None):
        """Return the reason for a hold, or the stored records."""
        if data is not None:
            self.save(self.photograph, data)
        try:
            self.last = self.intake.consider(Arrival(self.photograph, version_of(self.photograph), 0))
        except rows.HoldError as error:
            return str(error)
        if self.last:
            entry = self.last.entry
            row = self.last.row
            assert entry.request not in self.records
            self.records = {request: one for request, one in self.records.items() if request not in entry.replaces}
            self.records[entry.request] = (self.last.data, row and row.identifier, row and row.patient.get("sbp"))
            self.spool.mark_answered(entry.request)
        return list(self.records.values())


@pytest.fixture
def clinic(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.enter(ANN)
    assert clinic.take(b"ann") == [(b"ann", "1001", 110)]
    return clinic


@pytest.mark.parametrize("lines", [[BOB], [ANN, BOB], [BOB, ANN]])
def test_a_name_that_comes_back_waits_for_a_new_row(clinic, lines):
    assert clinic.take(b"bob") == rows.USED_ROW
    clinic.restart()
    clinic.enter(ANN + ",,27", header="image,patient_id,age,sex,sbp,corrected,bmi")
    assert clinic.take() == rows.USED_ROW
    clinic.enter(*lines)
    assert clinic.take() == [(b"ann", "1001", 110), (b"bob", "1002", 190)]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_photograph_that_overwrites_a_waiting_one_does_not_take_its_row(clinic, restarts):
    carol = "IMG_1.jpg,1003,50,F,130"
    assert clinic.take(b"bob") == rows.USED_ROW
    if restarts:
        clinic.restart()
    clinic.enter(ANN, BOB)
    assert clinic.take(b"carol") == rows.OVERWRITTEN
    clinic.enter(ANN, BOB, carol + ",hers")
    assert clinic.take() == [(b"ann", "1001", 110), (b"carol", "1003", 130)]
    assert clinic.take(b"dave") == rows.USED_ROW
    clinic.enter(ANN, BOB, carol + ",hers", "IMG_1.jpg,1004,61,M,150")
    assert clinic.take()[-1] == (b"dave", "1004", 150)


def test_the_next_patient_of_the_same_age_and_sex_does_not_take_the_last_ones_record(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.enter("IMG_1.jpg,1001,35,F,no", header="image,patient_id,age,sex,smoker")
    assert clinic.take(b"ann") == [(b"ann", "1001", None)]
    clinic.enter("IMG_1.jpg,1002,35,F,no", header="image,patient_id,age,sex,smoker")
    assert clinic.take() == rows.CHANGED_ROW
    assert clinic.take(b"bea") == [(b"ann", "1001", None), (b"bea", "1002", None)]


def test_the_next_patients_row_does_not_take_the_last_ones_photograph(clinic):
    clinic.enter(BOB)
    assert clinic.take() == rows.CHANGED_ROW
    assert clinic.take(b"bob") == [(b"ann", "1001", 110), (b"bob", "1002", 190)]


def test_a_row_that_was_corrected_after_its_photograph_had_gone_is_no_new_row(clinic):
    clinic.photograph.unlink()
    corrected = ANN.replace("35", "53")
    clinic.enter(corrected)
    assert clinic.take(b"bob") == rows.USED_ROW
    clinic.enter(corrected, "next.jpg,1003,50,F,120")
    assert clinic.take() == rows.USED_ROW
    clinic.enter(corrected, BOB)
    assert clinic.take() == [(b"ann", "1001", 110), (b"bob", "1002", 190)]


@pytest.mark.parametrize("is_saved_last", [False, True])
@pytest.mark.parametrize("corrected", [ANN.replace("35", "53"), "IMG_1.jpg,2001,61,M,150,5 May"])
def test_a_correction_is_no_new_row_whenever_the_table_was_saved(clinic, corrected, is_saved_last):
    if is_saved_last:
        assert clinic.take(b"bob") == rows.USED_ROW
    clinic.enter(corrected)
    assert clinic.take(None if is_saved_last else b"bob") == rows.USED_ROW
    clinic.enter(corrected, BOB)
    assert clinic.take() == [(b"ann", "1001", 110), (b"bob", "1002", 190)]


def test_a_note_that_was_left_in_the_corrected_column_does_not_hold_the_next_patient(clinic):
    clinic.enter(BOB)
    clinic.take(b"bob")
    clinic.enter("IMG_1.jpg,1003,50,F,120,5 May")
    clinic.take()
    clinic.enter("IMG_1.jpg,1004,62,M,135,5 May")
    assert clinic.take(b"dan")[-1] == (b"dan", "1004", 135)


def test_a_returning_patient_is_sent_once_her_changed_row_is_repeated(clinic):
    clinic.enter(ANN, ANN)
    clinic.take(b"retake")
    next_year = ANN.replace("35", "36")
    clinic.enter(next_year)
    assert clinic.take(b"next year") == rows.USED_ROW
    clinic.enter(next_year, next_year)
    assert [data for data, *_ in clinic.take()] == [b"ann", b"retake", b"next year"]


@pytest.mark.parametrize("name", ["IMG_1.JPG", "img_1.jpg", "Img_1.Jpg"])
def test_a_name_that_comes_back_in_other_capitals_waits_for_a_new_row(clinic, name):
    clinic.photograph = clinic.folder / name
    assert clinic.take(b"bob") == rows.USED_ROW
    clinic.enter(BOB)
    assert clinic.take() == [(b"ann", "1001", 110), (b"bob", "1002", 190)]


def test_two_formats_of_one_patient_each_have_their_own_row(clinic):
    clinic.enter(ANN, ANN.replace(".jpg", ".png"))
    clinic.photograph = clinic.folder / "IMG_1.png"
    assert clinic.take(b"png") == [(b"ann", "1001", 110), (b"png", "1001", 110)]


def test_a_row_for_a_retake_and_the_next_patients_row_are_not_chosen_between(clinic):
    clinic.enter(ANN, ANN, BOB)
    assert clinic.take(b"whose?") == rows.SEVERAL_ROWS


def test_a_retakes_row_may_fill_in_more_cells(tmp_path):
    clinic = Clinic(tmp_path)
    partial_row = "IMG_1.jpg,1001,35,F"
    clinic.enter(partial_row)
    clinic.take(b"ann")
    clinic.enter(partial_row, ANN)
    assert clinic.take(b"retake") == [(b"ann", "1001", None), (b"retake", "1001", 110)]


@pytest.mark.parametrize(("rest", "identifier"), [("2\n", "1002"), ("", "100")])
def test_a_row_that_is_half_written_is_not_used_until_its_writer_has_finished(tmp_path, rest, identifier):
    clinic = Clinic(tmp_path)
    with clinic.table.open("a") as writer:
        writer.write("\nIMG_1.jpg,100")
        writer.flush()
        clinic.reread_table()
        assert "patients table" in clinic.take(b"bob")
        writer.write(rest)
    clinic.reread_table()
    assert clinic.take() == [(b"bob", identifier, None)]


def test_a_retake_needs_its_row_once_more(clinic):
    clinic.enter(ANN, ANN)
    assert clinic.take(b"again") == [(b"ann", "1001", 110), (b"again", "1001", 110)]
    assert clinic.take(b"bob") == rows.USED_ROW


def test_two_new_rows_are_not_chosen_between(clinic):
    clinic.enter(BOB, "IMG_1.jpg,1003,50,F,120")
    assert clinic.take(b"bob") == rows.SEVERAL_ROWS


def test_a_row_without_a_suffix_serves_one_photograph(clinic):
    clinic.enter(ANN.replace(".jpg", ""))
    clinic.photograph = clinic.folder / "img_1.png"
    assert clinic.take(b"bob") == rows.USED_ROW


@pytest.mark.parametrize(
    ("line", "record", "is_same_patient"),
    [
        ("IMG_1.jpg,1001,53,M,140", (b"ann", "1001", 140), True),
        ("IMG_1.jpg,1010,35,F,110", (b"ann", "1010", 110), False),
        (BOB + ",5 May", (b"ann", "1002", 190), False),
    ],
)
def test_a_corrected_row_replaces_the_record(clinic, line, record, is_same_patient):
    first = clinic.last.entry.request
    clinic.enter(line)
    assert clinic.take() == [record]
    assert clinic.last.corrects == ([first] if is_same_patient else [])
    clinic.enter(ANN + ",undone")
    assert clinic.take() == [(b"ann", "1001", 110)]


def test_a_table_with_a_mistake_holds_new_photographs_and_leaves_the_old(clinic):
    clinic.enter(ANN, "next.jpg,1002,74,M,190")
    clinic.enter(ANN, "next.jpg,1003,74,M,1900")
    assert clinic.take() == [(b"ann", "1001", 110)]
    clinic.photograph = clinic.folder / "next.jpg"
    assert "has a mistake" in clinic.take(b"bob")


@pytest.mark.parametrize("column_name", ["Hospital No", "NHS number", "ID", "subject_id", "PatID"])
def test_a_column_that_may_identify_the_patients_is_not_dropped(tmp_path, caplog, column_name):
    table = tmp_path / "patients.csv"
    table.write_text(f"image,{column_name},notes\na.jpg,5,x")
    with pytest.raises(InputError, match="may identify the patients"):
        WatchedTable(table, time.monotonic)
    table.write_text(f"image,{column_name},notes,patient_id\na.jpg,5,x,")
    WatchedTable(table, time.monotonic)
    assert f"not used: {column_name}, notes" in caplog.text


def test_content_decides_and_not_size_or_time(tmp_path):
    clinic = Clinic(tmp_path, table=False)
    clinic.take(b"ann")
    os.utime(clinic.photograph, ns=(5, 5))
    assert len(clinic.take()) == 1
    clinic.save(clinic.photograph, b"bob")
    os.utime(clinic.photograph, ns=(5, 5))
    assert [data for data, *_ in clinic.take()] == [b"ann", b"bob"]


@pytest.mark.parametrize("beginning", [b"", b"an", b"an\0\0\0\0"])
def test_a_file_that_was_unfinished_keeps_its_row_and_has_one_record(tmp_path, beginning):
    clinic = Clinic(tmp_path)
    clinic.enter(ANN)
    clinic.take(beginning)
    assert clinic.take(b"ann's.") == [(b"ann's.", "1001", 110)]
    assert clinic.take(b"bob") == rows.USED_ROW


def test_a_file_that_changed_since_it_arrived_is_not_taken(clinic):
    arrival = Arrival(clinic.photograph, version_of(clinic.photograph), 0)
    clinic.photograph.write_bytes(b"another")
    with pytest.raises(FileChangedError):
        clinic.intake.consider(arrival)


def test_the_last_patients_volume_does_not_go_with_the_next_photograph(tmp_path):
    clinic = Clinic(tmp_path, table=False, octa=tmp_path)
    (tmp_path / "IMG_1.npy").write_bytes(b"ann's volume")
    clinic.take(b"ann")
    assert "OCTA volume was given to an earlier" in clinic.take(b"bob")
    (tmp_path / "IMG_1.npy").write_bytes(b"bob's")
    assert len(clinic.take()) == 2


def test_a_volume_is_not_shared_by_two_patients_whose_files_differ_in_suffix(tmp_path):
    clinic = Clinic(tmp_path, octa=tmp_path)
    (tmp_path / "IMG_1.npy").write_bytes(b"ann's volume")
    clinic.enter(ANN, BOB.replace(".jpg", ".png"))
    clinic.take(b"ann")
    clinic.photograph = tmp_path / "IMG_1.png"
    assert "OCTA volume was given to" in clinic.take(b"bob")


def test_a_photograph_that_is_put_back_for_a_correction_does_not_take_a_later_patients_volume(tmp_path):
    clinic = Clinic(tmp_path, octa=tmp_path)
    volume = tmp_path / "IMG_1.npy"
    volume.write_bytes(b"ann's volume")
    clinic.enter(ANN)
    clinic.take(b"ann")
    clinic.enter(ANN.replace("110", "115"))
    assert clinic.take() == [(b"ann", "1001", 115)]
    volume.write_bytes(b"bob's")
    clinic.enter(BOB)
    clinic.take(b"bob")
    clinic.enter(ANN.replace("110", "120"), BOB)
    assert "OCTA volume was given to" in clinic.take(b"ann")


def test_an_older_answer_neither_stays_beside_a_new_photograph_nor_overwrites_its_answer(clinic):
    saved = clinic.folder / "answers/IMG_1.jpg.json"
    older = wire.Answer(id=clinic.last.entry.request, rejected="too dark")
    clinic.answers.save("IMG_1.jpg", older)
    assert saved.exists()
    assert clinic.take(b"again") == rows.USED_ROW
    clinic.answers.save("IMG_1.jpg", older)
    assert not saved.exists()
    clinic.enter(ANN, ANN)
    clinic.take()
    clinic.answers.save("IMG_1.jpg", wire.Answer(id=clinic.last.entry.request, assessment={"risk": 0.5}))
    clinic.answers.save("IMG_1.jpg", older)
    assert json.loads(saved.read_text())["assessment"] == {"risk": 0.5}


@pytest.mark.parametrize("is_replaced", [False, True])
def test_what_a_spool_of_format_1_answered_is_not_sent_again_and_its_row_is_used(tmp_path, is_replaced):
    clinic = Clinic(tmp_path)
    clinic.enter(ANN)
    clinic.photograph.write_bytes(b"ann")
    request = int.from_bytes(VAULT.digest(f"risk 3 {clinic.photograph.stat().st_mtime_ns} IMG_1.jpg")[:8]) >> 1
    clinic.spool.mark_answered(request)
    clinic.answers.save("IMG_1.jpg", wire.Answer(id=request))
    clinic.records[request] = (b"ann", "1001", 110)
    if not is_replaced:
        assert clinic.take() == clinic.take(b"ann") == [(b"ann", "1001", 110)]
    assert clinic.take(b"bob's") == rows.USED_ROW
    clinic.enter(BOB)
    assert clinic.take() == [(b"ann", "1001", 110), (b"bob's", "1002", 190)]


VISITS = st.lists(st.fixed_dictionaries(dict.fromkeys(["row_first", "appends", "restarts", "corrects"], st.booleans())))


@given(VISITS.map(lambda visits: visits[:5]))
def test_in_whatever_order_rows_and_photographs_come_each_is_recorded_once_under_its_own_patient(visits):
    with tempfile.TemporaryDirectory() as name:
        clinic = Clinic(Path(name))
        lines = []
        expected = []
        for number, visit in enumerate(visits):
            eye = b"eye %d." % number
            row = f"IMG_1.jpg,P{number},{40 + number},F,"
            sbp = 120
            lines = [*lines, f"{row}{sbp}"] if visit["appends"] else [f"{row}{sbp}"]
            if not visit["row_first"]:
                clinic.take(eye)
            clinic.enter(*lines)
            if number:
                clinic.take()
            if visit["restarts"]:
                clinic.restart()
            clinic.take(eye)
            if visit["corrects"]:
                sbp = 130
                lines[-1] = f"{row}{sbp}"
                clinic.enter(*lines)
            expected.append((eye, f"P{number}", sbp))
            assert clinic.take() == expected
        clinic.spool.close()
        assert b"IMG_1" not in b"".join(path.read_bytes() for path in Path(name, "spool").iterdir())


def test_a_file_does_not_arrive_while_a_program_has_it_open_for_writing(tmp_path):
    now = 0
    folder = WatchedFolder(tmp_path, lambda: now, 0)
    with (tmp_path / "eye.bmp").open("wb") as writer:
        writer.truncate(1000)
        for now in (0, 1, 20):  # noqa: B007 - the clock reads it
            assert folder.poll() == []
        assert [arrival.path.name for arrival in folder.unfinished()] == ["eye.bmp"]
    assert [arrival.path.name for arrival in folder.poll()] == ["eye.bmp"]


@pytest.mark.parametrize("step", [-600, 600])
def test_a_step_of_the_wall_clock_does_not_move_the_time_at_which_a_photograph_landed(tmp_path, monkeypatch, step):
    now = 100
    wall = time.time
    folder = WatchedFolder(tmp_path, lambda: now, wall())
    folder.poll()
    (tmp_path / "eye.jpg").touch()
    monkeypatch.setattr(time, "time", lambda: wall() + step)
    now = 106
    folder.poll()
    now = 107
    (arrival,) = folder.poll()
    assert 100 <= arrival.landed <= 106
