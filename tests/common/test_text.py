"""Text, as people save it and as a terminal is given it."""

import os

from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, opticnerve, write

from opticnerve.cli.terminal import print_table
from opticnerve.common.inputs import text_of
from opticnerve.experiments import load

LETTERS = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1) | st.text("Ø±µé€² ", min_size=1)


@given(LETTERS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert text_of(f"{text}\n".encode(encoding)) == f"{text}\n"


def test_a_scenario_from_windows_or_a_web_page_is_the_clean_one(tmp_path):
    text = f"name: GÉANT, 5 µs\n{SMALL}"
    clean = load(path := write(tmp_path, text))
    for saved in (
        text.replace("\n", "\r\n").encode("cp1252"),
        text.encode("utf-16"),
        text.replace("  ", "\xa0 ").replace(": ", ":\xa0").encode(),
    ):
        path.write_bytes(saved)
        assert load(path) == clean


def test_a_name_that_the_locale_lacks_is_escaped(tmp_path):
    done = opticnerve("check", write(tmp_path), "--set", "name=北", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "\\u5317 is valid.")


def test_a_table_lines_up_and_passes_no_control_characters(capsys):
    print_table(["name", "ms"], [["a\x1b[2J\nb", 5], ["c", 100]], numbers_from=1)
    assert capsys.readouterr().out == "name      ms\na [2J b    5\nc        100\n\n"
