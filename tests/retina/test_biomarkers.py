"""Biomarkers of synthetic vessels whose geometry is known."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import drawn

from opticnerve.retina.biomarkers import ARTERIOLE, CURVE_POINTS, VENULE, biomarkers, knudtson, tortuosity_density
from opticnerve.retina.tracing import Tracing

FIELD = np.ones((512, 512), np.uint8)


def measured(probabilities):
    return biomarkers(Tracing(probabilities), FIELD)


def spokes(arteries, veins, disc=40):
    """Return radial vessels of these widths round a disc. OpenCV's lines would be a little too wide."""
    probabilities = np.zeros((4, 512, 512), np.float32)
    widths = [*arteries, *veins]
    y, x = np.mgrid[-256:256, -256:256]
    for index, width in enumerate(widths):
        rotated = (x + 1j * y) * np.exp(2j * np.pi * (index + 0.3) / len(widths))
        cover = np.clip((width + 1) / 2 - abs(rotated.imag), 0, 1) * (abs(rotated.real - 120) < 75)
        layer = 1 if index < len(arteries) else 2
        probabilities[[0, layer]] += cover
    cv2.circle(probabilities[3], (256, 256), disc, 1, -1)
    return probabilities


def test_knudtson_pairs_the_widest_with_the_narrowest_of_the_six_widest():
    first = [0.88 * np.hypot(*pair) for pair in ((100, 50), (90, 60), (80, 70))]
    expected = 0.88 * np.hypot(0.88 * np.hypot(first[0], first[2]), first[1])
    assert knudtson([70, 10, 100, 50, 90, 60, 80], ARTERIOLE) == pytest.approx(expected)


@pytest.mark.parametrize("narrowing", [1, 0.9, 0.7])
def test_calibres_are_those_drawn_to_a_fraction_of_a_pixel(narrowing):
    arteries = np.array([4, 3.5, 3, 3, 2.5, 2.5, 1.5]) * narrowing
    veins = [5.5, 5, 4, 3.5, 3, 2.5]
    found = measured(spokes(arteries, veins))
    micrometres = 1850 / 80
    crae = knudtson(arteries, ARTERIOLE) * micrometres
    crve = knudtson(veins, VENULE) * micrometres
    assert (found["crae"], found["crve"]) == pytest.approx((crae, crve), rel=0.02)
    assert found["avr"] == pytest.approx(crae / crve, abs=0.01)


def test_calibres_are_left_out_without_a_disc_or_enough_vessels():
    no_disc = spokes([3] * 6, [4] * 6)
    no_disc[3] = 0
    for probabilities in (no_disc, spokes([3] * 2, [4] * 6)):
        assert measured(probabilities).keys().isdisjoint({"avr", "crae", "crve"})


def test_a_fork_gives_its_angle_and_asymmetry():
    up, down = ((250 + 150 * np.cos(angle), 256 + 150 * np.sin(angle)) for angle in np.radians([-25, 50]))
    found = measured(drawn(([(50, 256), (250, 256)], 2.5, 2), ([(250, 256), up], 2, 2), ([(250, 256), down], 1.5, 2)))
    assert found["branching_angle"] == pytest.approx(75, abs=5)
    assert found["branching_asymmetry"] == pytest.approx((1.5 / 2) ** 2, abs=0.04)


def test_a_line_has_its_area_and_one_dimension_and_a_mesh_two():
    line = measured(drawn(([(0, 100), (512, 100)], 2.5, 1)))
    assert line["density"] == pytest.approx(5 / 512, rel=0.21)
    assert (line["fractal_dimension"], line["tortuosity"]) == pytest.approx((1, 1), abs=0.02)
    mesh = np.zeros((4, 512, 512), np.float32)
    mesh[:2, 2::4] = 1
    assert measured(mesh)["fractal_dimension"] == pytest.approx(2, abs=0.02)


def arcs(count, angle, points=CURVE_POINTS):
    """Return circular arcs of this angle, alternately to the left and right, 300 long in all."""
    along = np.linspace(0, count, 6000, endpoint=False)
    heading = angle * (abs(along % 2 - 1) - 0.5)
    dense = np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]) * 0.05, 0)
    return dense[np.linspace(0, 5999, points).astype(int)]


@pytest.mark.parametrize(("count", "angle"), [(1, 2), (2, 1.5), (3, 2)])
def test_tortuosity_density_is_grisans(count, angle):
    excess = angle / 2 / np.sin(angle / 2) - 1
    expected = (count - 1) * excess / 300
    assert tortuosity_density(arcs(count, angle)[None])[0] == pytest.approx(expected, rel=0.2, abs=1e-6)
    traced = measured(drawn((arcs(count, angle, 300) + 120, 1.5, 1)))
    assert traced["artery_tortuosity_density"] == pytest.approx(1000 * expected, rel=0.25, abs=0.06)
    assert traced["tortuosity"] == pytest.approx(1 + excess, abs=0.02)


@given(st.floats(0, 6.28), st.floats(0.1, 10))
def test_tortuosity_density_ignores_direction_and_goes_as_one_over_length(angle, scale):
    rotated = arcs(3, 2) @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * scale
    before, after = tortuosity_density(np.stack([arcs(3, 2), rotated]))
    assert after * scale == pytest.approx(before, rel=0.02)
