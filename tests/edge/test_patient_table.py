import openpyxl
import pytest

from opticnerve.common.errors import InputError
from opticnerve.edge.patient_table import read_patients

CLEAN = "image,age,sex,sbp,total_chol,bmi,smoker\nJosé.jpg,61,F,124,180,27.5,1\nb.png,53,M,,161,,0\n"
EXPECTED = [
    {"age": 61, "male": 0, "sbp": 124, "total_chol": 180, "bmi": 27.5, "smoker": 1},
    {"age": 53, "male": 1, "total_chol": 161, "smoker": 0},
]


def table(folder, content):
    path = folder / "patients.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_patients(path)


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("27.5", "27,5").encode("cp1252"),
        "Clinic list, March\n,,,\n" + CLEAN.replace("\nb", "\n,,,,,,\n\nb"),
        CLEAN.replace("José", "C:\\Photos\\JOSE\u0301").replace("b.png", "b"),
        "Name, File name ,Age (years),Gender,SBP,Total cholesterol (mg/dL),BMI,Smoker\n"
        '"Roe, J", José.jpg, 61.0, female,124 mmHg,180,"27,5",Yes\nX,b.png,53,m,N/A,161,-,FALSE\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    images = touched(tmp_path / "photos", "José.jpg", "b.png", "c.png")
    assert table(tmp_path, content).match(images) == [*EXPECTED, None]


def test_a_workbook_reads_as_the_clean_one(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("patients")
    for row in (
        CLEAN.split("\n")[0].split(","),
        ["José.jpg", 61, "F", 124, 180, 27.5, True],
        ["b.png", 53, "M", None, 161, None, 0],
    ):
        sheet.append(row)
    book.save(tmp_path / "patients.xlsx")
    assert list(read_patients(tmp_path / "patients.xlsx").patients.values()) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("180", "4.7", "row 2, column total_chol: 4.7 looks like mmol/L; give mg/dL"),
        ("180", "180 mmol/L", "row 2, column total_chol: expected a number in mg/dL"),
        ("53", "153", "row 3, column age: 153 is impossible"),
        ("124", "124/80", "row 2, column sbp: expected a number in mmHg"),
        (",M,", ",1,", "row 3, column sex: expected F or M"),
        ("27.5", "27,5", "row 2 has more cells"),
        ("b.png", "José.jpg", "row 3, column image: 'José.jpg' has an earlier row"),
        ("b.png", "", "row 3, column image: is empty"),
        ("total_chol", "totl_chol", "did you mean 'total_chol'"),
        ("bmi", "Age", "both give age"),
        ("image", "eye", "no header row was found"),
        ("53", '"53', "cannot be read"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, CLEAN.replace(old, new))


def test_images_of_one_name_need_their_folders(tmp_path):
    images = touched(tmp_path, "left/eye.jpg", "right/eye.jpg")
    assert table(tmp_path, "image,age\nright/eye.jpg,50\nleft\\eye.jpg,60").match(images) == [{"age": 60}, {"age": 50}]
    with pytest.raises(InputError, match="one row fits both"):
        table(tmp_path, "image,age\neye.jpg,50").match(images)


@pytest.mark.parametrize("folder", ["siteA", "./siteA", "{here}/siteA", "siteB/../siteA", "D:\\siteA"])
def test_a_row_is_never_given_to_an_image_in_another_folder(tmp_path, folder):
    own, other = touched(tmp_path, "siteA/001.jpg", "siteB/001.jpg")
    patients = table(tmp_path, f"image,age\n{folder.format(here=tmp_path)}/001.jpg,50")
    assert patients.match([own]) == [{"age": 50}]
    if folder.startswith("D:"):
        with pytest.raises(InputError, match="a path on another machine"):
            patients.match([other])
    else:
        assert patients.match([other]) == [None]


@pytest.mark.parametrize("placeholder", ["NA", "n/a", "#N/A", "-", "--", "None", "unknown", "NULL", "?", ""])
def test_a_placeholder_is_no_identifier(tmp_path, placeholder):
    (row,) = table(tmp_path, f"image,patient_id\na.jpg,{placeholder}").rows_for(tmp_path / "a.jpg")
    assert row.identifier == ""


def test_an_identifier_that_a_spreadsheet_rounded_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 2, column patient_id: 4\.01E\+11 was rounded"):
        table(tmp_path, "image,MRN\na.jpg,4.01E+11")


@pytest.mark.parametrize(
    ("content", "ignored"),
    [
        ("image,MRN,BP\na.jpg,77,150/90", []),
        ("image,Medical record number,Blood pressure (mmHg)\na.jpg,77,150 / 90 mmHg", []),
        ("image,MRN,BP,patient_id,sbp\na.jpg,5,high,77,150", ["MRN", "BP"]),
    ],
)
def test_mrn_and_bp_are_read_unless_the_usual_columns_are_there(tmp_path, content, ignored):
    patients = table(tmp_path, content)
    (row,) = patients.rows_for(tmp_path / "a.jpg")
    assert (row.identifier, row.patient, patients.ignored) == ("77", {"sbp": 150}, ignored)
