"""A page, frame or label round a photograph changes neither its measures nor what leaves the edge."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE, saved
from PIL import Image, ImageDraw, ImageOps

from opticnerve.edge.splits import submission_for
from opticnerve.retina import files
from opticnerve.retina.field import field_outline
from opticnerve.retina.findings import extract_findings

WHITE = (255, 255, 255)


def captioned(eye):
    """Return the eye with a name printed beside it, which is the only cyan thing in the picture."""
    photograph = ImageOps.expand(eye, (90, 0, 90, 0))
    ImageDraw.Draw(photograph).text((6, 6), "ROE Jane\n1960-01-01", "cyan", font_size=eye.width // 35)
    return photograph


def bounds(outline):
    return np.array([*outline.min(axis=0), *outline.max(axis=0)])


SMALL = captioned(EYE.resize((350, 350)).crop((0, 25, 350, 325)))  # the field touches the top and bottom
widths = st.just(0) | st.integers(1, 20) | st.integers(21, 500)
colours = st.just(WHITE) | st.tuples(*[st.integers(0, 255)] * 3)
frames = st.tuples(st.tuples(widths, widths, widths, widths), colours)


@given(st.lists(frames, min_size=1, max_size=2))
def test_the_field_is_found_inside_frames_of_any_size_colour_and_side(nested):
    picture = SMALL
    expected = bounds(field_outline(np.asarray(SMALL)))
    for border, colour in nested:
        picture = ImageOps.expand(picture, border, colour)
        expected += border[:2] * 2
    outline = field_outline(np.asarray(picture))
    assert bounds(outline) == pytest.approx(expected, abs=9)
    assert cv2.contourArea(outline) == pytest.approx(cv2.contourArea(field_outline(np.asarray(SMALL))), rel=0.05)


def on_a_page(size):
    page = Image.new("RGB", size, WHITE)
    page.paste(captioned(EYE), (150, 260))
    ImageDraw.Draw(page).text((150, 150), "ROE Jane", "cyan", font_size=50)
    return page


def labelled():
    photograph = captioned(EYE)
    draw = ImageDraw.Draw(photograph)
    draw.rectangle((0, 320, 110, 380), WHITE)  # it overlaps the field's edge
    draw.text((4, 335), "ROE Jane", "cyan", font_size=18)
    return photograph


FRAMED = {
    "white frame": ImageOps.expand(captioned(EYE), 25, WHITE),
    "band on one side": ImageOps.expand(captioned(EYE), (0, 0, 0, 120), WHITE),
    "orange frame": ImageOps.expand(captioned(EYE), 60, (220, 90, 60)),
    "small page": on_a_page((1200, 1100)),
    "A4 page": on_a_page((2480, 3508)),
    "skewed scan": on_a_page((1200, 1100)).rotate(3, Image.Resampling.BICUBIC, fillcolor=WHITE),
}


@pytest.mark.parametrize("kind", FRAMED)
def test_a_framed_photograph_measures_as_the_plain_one(segmenter, kind):
    plain = extract_findings(saved(EYE, format="JPEG", quality=95), segmenter).biomarkers
    found = extract_findings(saved(FRAMED[kind], format="JPEG", quality=95), segmenter).biomarkers
    assert found["avr"] == pytest.approx(plain["avr"], abs=0.04)
    for name in ("crae", "crve", "density"):
        assert found[name] == pytest.approx(plain[name], rel=0.08)


@pytest.mark.parametrize("picture", [*FRAMED.values(), labelled()], ids=[*FRAMED, "label"])
def test_a_printed_name_is_not_sent_whatever_the_frame(segmenter, picture):
    data = saved(picture, format="JPEG", quality=95)
    shrunk, segmented = (submission_for(data, split, segmenter) for split in ("shrink", "segment"))
    for sent in (shrunk.photograph, segmented.findings.picture):
        rgb = files.decode(sent).astype(int)
        assert (rgb[..., 2] - rgb[..., 0]).max() < 40
        assert rgb[:20, :20].max() < 8
