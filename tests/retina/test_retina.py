"""The vessel graph, and the refusal of photographs that cannot be used."""

import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE, drawn, saved
from PIL import Image, ImageFilter
from skimage import data as samples

from opticnerve.edge.images import built_in_photograph, built_in_variants
from opticnerve.edge.splits import submission_for
from opticnerve.edge.synthetic_patients import synthetic_patient
from opticnerve.proto import wire_pb2 as wire
from opticnerve.retina import findings as findings_module
from opticnerve.retina.biomarkers import BIOMARKERS
from opticnerve.retina.findings import extract_findings
from opticnerve.retina.graph import MAX_SEGMENTS, PATH_POINTS, VesselGraph, vessel_graph
from opticnerve.retina.photo import UngradableError, UnusablePhotoError
from opticnerve.retina.tracing import Tracing


def graph_of(probabilities):
    return vessel_graph(Tracing(probabilities))


@pytest.mark.parametrize("degrees", [0, 22, 45, 70])
@pytest.mark.parametrize("radius", [0.75, 1.5, 3.5])
def test_a_straight_vessel_measures_the_same_at_any_slope(degrees, radius):
    end = 100 + 300 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    graph = graph_of(drawn(([(100, 100), end], radius, 1)))
    assert len(graph) == 1
    assert graph.length[0] == pytest.approx(300, rel=0.02)
    assert graph.radius[0] == pytest.approx(radius, abs=0.15)
    assert graph.tortuosity[0] < 1.006
    assert graph.artery[0] > 0.99


def test_a_half_circle_has_the_tortuosity_of_one():
    turn = np.linspace(0, np.pi, 200)
    graph = graph_of(drawn((256 + 120 * np.column_stack([np.cos(turn), np.sin(turn)]), 2, 2)))
    assert graph.tortuosity == pytest.approx([np.pi / 2], rel=0.015)
    assert graph.artery[0] < 0.01


def test_a_fork_is_one_node_with_its_branching_angles():
    probabilities = drawn(
        ([(50, 256), (250, 256)], 3, 1), ([(250, 256), (450, 256)], 2, 1), ([(250, 256), (325, 386)], 1, 1)
    )
    cv2.circle(probabilities[3], (100, 120), 30, 1, -1)
    graph = graph_of(probabilities)
    branch, onward, _ = np.argsort(graph.radius)
    assert sorted(np.bincount(graph.ends.ravel())) == [1, 1, 1, 3]
    assert (graph.angle[branch], graph.angle[onward]) == pytest.approx((60, 0), abs=4)
    assert graph.disc == pytest.approx([100, 120, 30], abs=0.7)


@given(st.integers(0, 10**6), st.floats(0.8, 6), st.floats(0.02, 0.98))
def test_any_mask_gives_a_graph_that_the_cloud_accepts_or_a_reason(seed, blur, fraction):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((160, 160), np.float32), (0, 0), blur)
    try:
        graph = graph_of(np.stack([noise > np.quantile(noise, fraction)] * 4).astype(np.float32))
    except UnusablePhotoError as error:
        assert str(error) == "ungradable: no vessels can be seen"
    else:
        assert VesselGraph.from_columns(wire.VesselGraph(**graph.columns())).columns() == graph.columns()


@pytest.mark.parametrize(
    "change", [{"radius": []}, {"ends": [0, 2**31] * 2}, {"path": [1]}, {"angle": [np.nan, 0]}, {"disc": [1]}]
)
def test_a_malformed_graph_is_refused(change):
    columns = graph_of(drawn(([(9, 9), (99, 9)], 1, 1), ([(9, 50), (99, 50)], 1, 2))).columns()
    assert len(VesselGraph.from_columns(SimpleNamespace(**columns))) == 2
    with pytest.raises(UnusablePhotoError, match="malformed"):
        VesselGraph.from_columns(SimpleNamespace(**columns | change))


def test_the_built_in_eye_has_a_vessel_tree_and_its_disc(findings):
    graph = findings.graph
    assert len(graph) > 80
    assert 0.25 < np.average(graph.artery > 0.5, weights=graph.length) < 0.75
    assert np.hypot(*(graph.disc[:2] - (80, 235))) < 15
    assert findings.whole_disc.tolist() == graph.disc.tolist()


def test_format_surround_and_exif_orientation_do_not_change_the_eye(segmenter, findings):
    image = Image.open(io.BytesIO(built_in_photograph()))
    exif = Image.Exif()
    exif[0x0112] = 6
    wide = Image.new("RGB", (2200, 1500))
    wide.paste(image, (500, 40))
    for data in (
        saved(image, format="TIFF"),
        saved(image.convert("RGBA"), format="PNG", compress_level=1),
        saved(image.rotate(90), format="JPEG", quality=97, exif=exif),
        saved(wide, format="PPM"),
    ):
        again = extract_findings(data, segmenter)
        graph = again.graph
        assert again.biomarkers["avr"] == pytest.approx(findings.biomarkers["avr"], abs=0.04)
        assert graph.disc == pytest.approx(findings.graph.disc, abs=4)
        assert graph.length.sum() == pytest.approx(findings.graph.length.sum(), rel=0.06)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not a JPEG"),
        (built_in_photograph()[:50_000], "damaged"),
        (saved(Image.new("RGB", (600, 600), "grey"), format="PNG"), "no field of view"),
        (saved(Image.new("RGB", (1, 1)), format="PNG"), "no field of view"),
        (saved(Image.new("RGB", (3000, 2)), format="PNG"), "no field of view"),
        (saved(Image.new("1", (9000, 9000)), format="PNG"), "megapixels"),
        (saved(Image.new("F", (99, 99)), format="TIFF"), "floating-point"),
        (bytes(128) + b"DICM" + bytes(99), "DICOM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_gets_a_reason(segmenter, data, reason):
    with pytest.raises(UnusablePhotoError, match=reason):
        extract_findings(data, segmenter)


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "rocket", "text", "grass", "moon", "logo"])
@pytest.mark.parametrize("round_field", [False, True])
def test_a_picture_of_something_else_is_no_retina(segmenter, name, round_field):
    rgb = np.asarray(Image.fromarray(getattr(samples, name)()).convert("RGB").resize((600, 600)))
    field = cv2.circle(np.full((600, 600), not round_field, np.uint8), (300, 300), 290, 1, -1)
    with pytest.raises(UnusablePhotoError, match="not a retina"):
        extract_findings(saved(Image.fromarray(rgb * field[..., None]), format="PPM"), segmenter)


def with_atrophy(seed, exposure):
    """Return the eye with sharp-edged pale patches over its middle."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((700, 700)), (0, 0), 10)
    y, x = np.mgrid[-350:350, -350:350]
    patches = noise / noise.std() > (np.hypot(x + 80, y) - 200) / 50
    patches &= np.hypot(x, y) < 340
    return Image.fromarray(np.where(patches[..., None], (240, 225, 170), np.asarray(EYE) * exposure).astype(np.uint8))


@pytest.mark.parametrize("side", range(4))
@pytest.mark.parametrize("column", [85, 107, 135])  # the disc spans columns 53 to 160
def test_a_disc_that_the_edge_cuts_gives_no_calibres(segmenter, side, column):
    cut = np.array(EYE)
    cut[:, :column] = 0
    found = extract_findings(saved(Image.fromarray(np.rot90(cut, side)), format="PNG", compress_level=1), segmenter)
    assert found.biomarkers.keys() == set(BIOMARKERS) - {"avr", "crae", "crve"}
    assert not len(found.whole_disc)


@pytest.mark.parametrize(
    ("poor", "reason"),
    [
        (EYE.filter(ImageFilter.GaussianBlur(9)), "blurred"),
        (EYE.point(lambda level: level * 0.05), "too dark"),
        (EYE.getchannel("G"), "colour"),
        (EYE.convert("L").filter(ImageFilter.GaussianBlur(2.5)), "colour"),
        (with_atrophy(1, 0.3), "atrophy"),
        (with_atrophy(2, 0.6), "atrophy"),
    ],
)
def test_a_poor_photograph_is_ungradable_for_a_reason(segmenter, poor, reason):
    with pytest.raises(UngradableError, match=reason):
        extract_findings(saved(poor, format="PPM"), segmenter)


def test_the_largest_possible_segment_upload_is_under_30_kb():
    floats = dict.fromkeys(("radius", "angle", "length", "tortuosity", "artery"), [1.5] * MAX_SEGMENTS)
    graph = {"ends": [639] * 2 * MAX_SEGMENTS, "path": [511] * 2 * PATH_POINTS * MAX_SEGMENTS, "disc": [1] * 3} | floats
    largest = {"graph": graph, "picture": bytes(findings_module._MAX_PICTURE_BYTES)}
    largest["biomarkers"] = dict.fromkeys(BIOMARKERS, 1.5)
    assert wire.Submission(findings=largest, patient=synthetic_patient("x")).ByteSize() < 30_000


def test_each_split_sends_less_than_the_last(segmenter):
    (photograph,) = built_in_variants(1, 1)
    raw, shrunk, segmented = (submission_for(photograph, split, segmenter) for split in ("raw", "shrink", "segment"))
    assert raw.photograph == photograph
    assert raw.ByteSize() > 2 * shrunk.ByteSize() > 2 * segmented.ByteSize()
    assert built_in_variants(1, 1) == [photograph] != built_in_variants(2, 1)
