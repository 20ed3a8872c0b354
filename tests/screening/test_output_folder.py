"""Using the `--out` of `segment` and `assess` again."""

import os
import shutil
import time

import pytest
from pictures import EYE

from opticnerve.common.errors import InputError
from opticnerve.screening import assess, segment

COMMANDS = pytest.mark.parametrize(("command", "suffix"), [(assess, ".html"), (segment, ".vessels.png")])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("anna", "bob", "=cleo"):
        EYE.save(folder / f"{name}.jpg", quality=95)
    return folder


def stems_in(folder):
    return {path.name.split(".")[0] for path in folder.iterdir() if path.suffix in (".html", ".json", ".png")}


@COMMANDS
@pytest.mark.parametrize("manifest", [True, False], ids=["this version", "0.5.0"])
def test_earlier_results_go_and_the_users_files_stay(photos, tmp_path, command, suffix, manifest, caplog):
    command(photos, tmp_path)
    if not manifest:
        (written,) = tmp_path.glob(".*.manifest")
        written.unlink()
    shutil.copy(tmp_path / f"anna{suffix}", tmp_path / f"for the GP{suffix}")
    (tmp_path / f"notes{suffix}").write_text("mine")
    edited = tmp_path / f"anna{suffix}"
    with edited.open("ab") as file:
        file.write(b"corrected")
    os.utime(edited, (time.time() + 60,) * 2)
    own = {path: path.read_bytes() for path in (edited, tmp_path / f"notes{suffix}", tmp_path / f"for the GP{suffix}")}
    assert [row["stem"] for row in command(photos / "bob.jpg", tmp_path)] == ["bob"]
    assert {path for path in tmp_path.glob("[!.]*") if path.stem[:3] != "bob" and path.suffix != ".csv"} == set(own)
    assert f"kept anna{suffix}" in caplog.text
    assert [row["stem"] for row in command(photos / "anna.jpg", tmp_path)] == ["anna-2"]
    assert stems_in(tmp_path) == {"anna", "anna-2", "notes", "for the GP"}
    assert {path: path.read_bytes() for path in own} == own


@COMMANDS
def test_what_an_interrupted_run_wrote_goes_too(photos, tmp_path, command, suffix):
    def interrupt(row, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        command(photos, tmp_path, on_row=interrupt)
    assert (tmp_path / f"anna{suffix}").exists()  # although its row was never written
    command(photos / "bob.jpg", tmp_path)
    assert stems_in(tmp_path) == {"bob"}


def test_a_run_removes_neither_the_other_commands_results_nor_its_own_inputs(photos, tmp_path):
    segment(photos / "anna.jpg", tmp_path)
    assess(photos / "bob.jpg", tmp_path)
    assess(photos / "bob.jpg", tmp_path, model="alternet")
    assert len(list(tmp_path.glob("anna.*.png"))) == 4
    assert [path.name for path in tmp_path.glob("bob.*")] == ["bob.html"]
    segment(tmp_path / "anna.disc.png", tmp_path)
    assert [path.name for path in tmp_path.glob("*.png")] == ["anna.disc.png"]


def test_a_mistake_in_the_command_removes_nothing(photos, tmp_path):
    out = tmp_path / "out"
    assess(photos / "anna.jpg", out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    (tmp_path / "table.csv").write_text("image,hdl\nbob.jpg,1.2\n")
    with pytest.raises(InputError):
        assess(photos / "bob.jpg", out, tmp_path / "table.csv")
    with pytest.raises(FileNotFoundError):
        assess(photos / "mistyped.jpg", out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
