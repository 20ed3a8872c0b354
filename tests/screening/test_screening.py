"""`segment` and `assess`, as commands and from Python."""

import csv
import json
import os

import numpy as np
import pytest
from pictures import EYE, dicom, saved
from PIL import Image, ImageFilter
from skimage import data as samples
from support import opticnerve

from opticnerve.common.cores import processes
from opticnerve.screening import assess, batch, segment

AWKWARD_NAME = "=<i>é 1.jpg"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    exif = Image.Exif()
    exif[0x0112] = 6
    wide = Image.new("RGB", (900, 700))
    wide.paste(EYE, (150, 0))
    wide.save(folder / "eye.png")
    wide.rotate(90, expand=True).save(folder / "eye.jpg", quality=97, exif=exif)
    EYE.save(folder / AWKWARD_NAME, quality=95)
    EYE.filter(ImageFilter.GaussianBlur(9)).save(folder / "blurred.png")
    Image.fromarray(samples.chelsea()).save(folder / "cat.png")
    (folder / "IM0001").write_bytes(dicom(np.asarray(EYE), PatientName="Roe^Jane"))
    (folder / "broken.jpg").write_bytes(saved(EYE, format="JPEG")[:9000])
    (folder / "patients.csv").write_text(
        f"image;age;sex;sbp;bp_treated;total_chol;hdl;smoker;diabetes\neye.png;61;F;124;0;180;47;1;0\n{AWKWARD_NAME};80;M\n",
        "utf-8",
    )
    return folder


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


@pytest.mark.slow
def test_segment_writes_masks_and_biomarkers_and_goes_on_past_bad_files(photos, tmp_path):
    done = opticnerve("segment", photos, photos / "absent.png", "--out", tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    rows = rows_of(tmp_path / "biomarkers.csv")
    assert {image: row["status"].split(":")[0] for image, row in rows.items()} == {
        **dict.fromkeys(("eye.png", "eye.jpg", "IM0001", f"'{AWKWARD_NAME}"), "ok"),
        "blurred.png": "ungradable",
        "cat.png": "not a retina",
        "broken.jpg": "the image is damaged",
        "absent.png": "cannot be read",
    }
    assert {path.name.removesuffix(".disc.png") for path in tmp_path.glob("*.disc.png")} == {
        "eye",
        "eye-2",
        "IM0001",
        "blurred",
        AWKWARD_NAME[:-4],
    }
    assert rows["blurred.png"]["avr"] == ""
    assert np.ptp([float(row["avr"]) for row in rows.values() if row["status"] == "ok"]) < 0.04

    def mask(image, layer):
        return np.asarray(Image.open(tmp_path / f"{rows[image]['stem']}.{layer}.png"))

    turned = {layer: mask("eye.jpg", layer) for layer in ("vessels", "arteries", "disc")}
    plain = {layer: mask("eye.png", layer) for layer in ("vessels", "arteries", "disc")}
    assert plain["vessels"].shape == (700, 900)
    assert set(np.unique(plain["vessels"])) == {0, 255}
    assert (turned["vessels"] & plain["vessels"]).sum() > 0.9 * plain["vessels"].sum()
    assert (plain["arteries"] <= plain["vessels"]).all()
    disc = [float(rows["eye.png"][key]) for key in ("disc_y", "disc_x")]
    assert np.argwhere(plain["disc"]).mean(axis=0) == pytest.approx(disc, abs=1.5)


def test_a_poor_photograph_is_a_result_and_no_error(photos, tmp_path):
    done = opticnerve("assess", photos / "blurred.png", cwd=tmp_path)
    (out,) = tmp_path.glob("results/assess-*")
    assert done.returncode == 0
    assert rows_of(out / "assessments.csv")["blurred.png"]["risk"] == ""
    assert "No risk is given: ungradable" in (out / "blurred.html").read_text()


def test_assess_writes_a_table_pages_and_fhir(photos, tmp_path):
    images = [photos / name for name in ("eye.png", AWKWARD_NAME, "IM0001")]
    done = opticnerve("assess", *images, "--patients", photos / "patients.csv", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "IM0001 has no row" in done.stderr
    rows = rows_of(tmp_path / "assessments.csv")
    woman = rows["eye.png"]
    old = rows[f"'{AWKWARD_NAME}"]
    unmatched = rows["IM0001"]
    assert float(woman["framingham"]) == pytest.approx(0.1048, abs=0.0001)
    assert float(woman["risk"]) == pytest.approx(0.1048, abs=0.015)
    assert (old["framingham"], old["category"], unmatched["risk"]) == ("", "high", unmatched["retina_risk"])
    page = (tmp_path / f"{AWKWARD_NAME[:-4]}.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("&lt;i&gt;", "extrapolates", "20% less tortuosity", "Redrawn", "<polyline"))
    resource = json.loads((tmp_path / "eye.fhir.json").read_text())
    assert (resource["resourceType"], resource["status"]) == ("RiskAssessment", "preliminary")
    percentages = [100 * float(woman[key]) for key in ("risk", "retina_risk", "framingham")]
    assert [one["probabilityDecimal"] for one in resource["prediction"]] == pytest.approx(percentages, abs=0.01)
    assert float(woman["risk_low"]) < float(woman["risk"]) < float(woman["risk_high"])
    assert (old["risk_low"], old["drivers"], unmatched["drivers"], unmatched["category"]) == (
        "",
        "age, sex, eye",
        "eye",
        "",
    )
    interval = resource["prediction"][0]["extension"][0]["valueRange"]
    for end in ("low", "high"):
        assert interval[end]["value"] == pytest.approx(100 * float(woman[f"risk_{end}"]), abs=0.01)
    assert ["qualitativeRisk" in one for one in resource["prediction"]] == [True, False, True]
    for name in ("eye.html", "eye.fhir.json"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        for words in ("smoker, not diabetic, systolic pressure 124", "not given: BMI, HbA1c", "AUC of", "not assessed"):
            assert words in text
    assert "qualitativeRisk" not in (tmp_path / "IM0001.fhir.json").read_text()
    assert "intermediate" not in (tmp_path / "IM0001.html").read_text(encoding="utf-8")
    for split in ("raw", "shrink", "segment"):
        (row,) = assess(images[0], patients=photos / "patients.csv", split=split)
        tolerance = 0.015 if split == "shrink" else 1e-5
        assert row["retina_risk"] == pytest.approx(float(woman["retina_risk"]), abs=tolerance)


@pytest.mark.parametrize("command", [segment, assess])
@pytest.mark.slow
def test_processes_give_the_rows_and_files_that_threads_do(photos, tmp_path, monkeypatch, command):
    images = [photos / name for name in ("eye.png", "broken.jpg", AWKWARD_NAME)]
    options = {"patients": photos / "patients.csv"} if command is assess else {}
    by_threads = command(images, tmp_path / "threads", **options)
    started = []

    def counted_processes(count):
        started.append(count)
        return processes(count)

    monkeypatch.setattr(batch, "_IMAGES_PER_PROCESS", 1)
    monkeypatch.setattr(batch.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(batch, "processes", counted_processes)
    assert command(images, tmp_path / "processes", **options) == by_threads
    assert started == [2]
    assert sorted(os.listdir(tmp_path / "threads")) == sorted(os.listdir(tmp_path / "processes"))  # noqa: PTH208


def test_a_photograph_in_a_format_that_cannot_be_read_is_not_passed_over(tmp_path):
    EYE.save(tmp_path / "eye.webp")
    assert segment(tmp_path)[0]["status"].startswith("not a JPEG")


def test_a_bad_table_stops_before_any_work(photos, tmp_path):
    (tmp_path / "table.csv").write_text("image,hdl\neye.png,1.2\n")
    done = opticnerve("assess", photos, "--patients", "table.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr == "opticnerve: table.csv: row 2, column hdl: 1.2 looks like mmol/L; give mg/dL\n"
    assert not (tmp_path / "out").exists()


def test_no_input_or_other_table_is_overwritten(tmp_path):
    for name in ("a.png", "a.disc.png"):
        EYE.save(tmp_path / name, compress_level=1)
    before = (tmp_path / "a.disc.png").read_bytes()
    rows = segment([tmp_path / "a.png", tmp_path / "a.disc.png"], tmp_path)
    assert [row["stem"] for row in rows] == ["a-2", "a.disc"]
    assert (tmp_path / "a.disc.png").read_bytes() == before
    (tmp_path / "assessments.csv").write_text("image,age\na.png,50\n")
    with pytest.raises(FileExistsError):
        assess(tmp_path / "a.png", tmp_path, tmp_path / "assessments.csv")
