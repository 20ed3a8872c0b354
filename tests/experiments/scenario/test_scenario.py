import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support import SMALL, opticnerve, small, write

from opticnerve.common.errors import InputError
from opticnerve.edge.images import built_in_photograph
from opticnerve.experiments import change
from opticnerve.experiments.results.measurements import requests_of
from opticnerve.experiments.scenario.loader import dump, load
from opticnerve.topologies.units import RATE, SHARE, TIME


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration", "duraton", ":2: duraton: unknown key 'duraton'; did you mean 'duration'?"),
        ("duration: 3s", "duration: 3", ":2: duration: expected a number and its unit"),
        ("duration: 3s", "duration: 0s", ":2: duration: must be more than zero"),
        ("duration: 3s", "duration: -1s", ":2: duration: -1s is out of range"),
        ("duration: 3s\n", "", "duration: is required"),
        ("duration: 3s", "duration: 3s\nduration: 4s", ":3: 'duration' is given twice"),
        ("duration: 3s", "duration: !!python/object/apply:os.getpid []", ":2: YAML tags are not allowed"),
        ("duration: 3s", "duration: 3s\nslicing: &a [*a]", "12 levels"),
        ("  links:", "\tlinks:", ":5: not valid YAML"),
        (
            "version: 1",
            "version: 2",
            ":1: version: the scenario is of format 2, and this opticnerve reads formats up to 1",
        ),
        ("50Mbit/s", "50Mbits", ":6: topology.links.0.rate: unknown unit 'Mbits'; did you mean 'Mbit/s'?"),
        ("50Mbit/s", "50MB/s", "unknown unit 'MB/s'"),
        ("delay: 10ms", "delay: 1ms, jitter: 2ms", ":6: topology.links.0.jitter: jitter varies"),
        ("between: [access, core]", "between: [access, cor]", ":6: topology.links.0.between.1: unknown switch 'cor'"),
        ("between: [access, core]", "between: [core, core]", "two different switches"),
        ("[access, core]\n", "[access, core, core]\n", "the name 'core' is already taken"),
        ("[access, core]\n", "[access, core, ward2]\n", ":15: cameras.ward: the name 'ward2' is already taken"),
        ("[access, core]\n", "[access, core, 'a;b']\n", "'a;b' is not a valid name"),
        ("{at: access}", "{at: access, bandwidth: 21MHz}", ":8: cells.town.bandwidth: unknown channel bandwidth"),
        ("5qi: 70", "5qi: 68", ":10: slices.urgent.5qi: unknown 5QI '68'"),
        ("4Mbit/s", "21Mbit/s", ":10: slices.urgent.guaranteed: the guarantees need 117% of the uplink of cell town"),
        ("50Mbit/s", "2Mbit/s", "the guarantees need 200% of link backhaul"),
        ("slice: urgent", "slice: urgnt", ":15: cameras.ward.slice: unknown slice 'urgnt'; did you mean 'urgent'?"),
        ("cell: town", "cell: town, at: core", "give either `cell`, or `at`"),
        ("count: 2", "count: 0", "cameras.ward.count: should be greater than or equal to 1"),
        ("count: 2", "images: nowhere", "nowhere does not exist"),
        ("count: 2", "images: scenario.yaml", "scenario.yaml: not a JPEG, PNG, TIFF, BMP, PPM or DICOM"),
        ("fixed: 10ms", "fixd: 10ms", ":15: cameras.ward.compute.fixd: unknown key 'fixd'; did you mean 'fixed'?"),
        ("250ms", "0.1us", "more than 10,000,000 images"),
        ("5qi: 70", "sd: 1000000", "slices.urgent.sd: expected six hexadecimal digits"),
        ("{at: access}", "{at: access, downlink: 2Mbit/s}", "need 200% of the downlink of cell town"),
        ("{at: access}", "{at: access, scheduler: max-cqy}", "did you mean 'max-cqi'?"),
        ("{at: access}", "{at: access, trace: drive.up}", ":8: cells.town.trace: cannot read"),
        ("  links:", "  rate: 1Gbit/s\n  links:", ":5: topology.rate: only fills in"),
        ("cells:", "events: [{at: 1s, fail_link: backhal}]\ncells:", ":7: events.0.fail_link: unknown link 'backhal'"),
        ("cells:", "events: [{at: 1s, fail_link: [core, core]}]\ncells:", "no link joins core and core"),
        ("cells:", "events: [{at: 1s, fail_link: [core]}]\ncells:", "expected a link's name, or its two switches"),
        ("cells:", "events: [{at: 1s, kill: region, scan: ward1}]\ncells:", "give exactly one of"),
        ("cells:", "events: [{at: 1s, scan: ward1, rate: 1bit/s}]\ncells:", "events.0.rate: does not go with `scan`"),
        ("cells:", "events: [{at: 1s, flood: ward}]\ncells:", "unknown camera 'ward'"),
        ("cells:", "events: [{at: 1s, handover: ward1, to: town}]\ncells:", "ward1 is on that cell by then"),
        ("cells:", "events: [{at: 1s, handover: region, to: town}]\ncells:", "region is wired"),
        ("cells:", "budgets: [{slice: public, answered: 1%}]\ncells:", "no camera is in slice 'public'"),
        ("cells:", "budgets: [{cameras: wrd, answered: 1%}]\ncells:", "did you mean 'ward'?"),
        ("cells:", "budgets: [{slice: public, bandwidth: {max: 1bit/s}}]\ncells:", "no camera or traffic is in"),
        ("cells:", "budgets: [{slice: urgent, bandwidth: 1Mbit/s}]\ncells:", "give `min` or `max`"),
        ("cells:", "budgets: [{slice: urgent, stage: edge, answered: 1%}]\ncells:", "only `latency` goes by stage"),
        ("cells:", "budgets: [{answered: 1%}]\ncells:", "give either `slice`, or `cameras`"),
        ("cells:", "budgets: [{slice: urgent, latency: {p95%: 1s}}]\ncells:", "did you mean 'p95'?"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    assert old in SMALL
    with pytest.raises(InputError) as caught:
        load(write(tmp_path, SMALL.replace(old, new, 1)))
    assert message in str(caught.value)
    assert str(caught.value).startswith(str(tmp_path / "scenario.yaml"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("events=[{at: 1s, kill: ward}]", "did you mean 'ward"),
        ("cameras.ward.model=captdr", "did you mean 'capt-dr'"),
        ("cameras.ward.model=mine.onnx", "does not exist"),
        ("cameras.ward.octa=30MB", "only `model: capt-dr`"),
        ("cameras.ward.cloud=[region, region]", "listed twice"),
        ("cameras.ward.cloud=[region, regoin]", "did you mean 'region'"),
    ],
)
def test_models_clouds_and_kills_are_checked(setting, message):
    with pytest.raises(InputError, match=message):
        load("rural-clinic", [setting])


def test_retinopathy_models_are_sent_a_picture_that_shows_lesions(tmp_path):
    scenario = load("rural-clinic", ["cameras.ward={cell: town, slice: urgent, model: capt-dr, octa: 1.5MB}"])
    assert (scenario.cameras["ward"].splits, scenario.cameras["ward"].octa) == (("shrink",), 1_500_000)
    assert load(write(tmp_path, dump(scenario))) == scenario
    assert change(small(), {"cameras.ward.model": "alternet"}).cameras["ward"].split == "shrink"
    automatic = load("rural-clinic", ["cameras.ward.model=alternet", "cameras.ward.split=auto"])
    assert automatic.cameras["ward"].splits == ("shrink", "raw")


def test_an_island_is_refused():
    with pytest.raises(InputError, match="no links lead from ward1 at access to region at core"):
        load("rural-clinic", ["topology.links=[]"])


def test_settings_reach_any_key():
    settings = [
        "cameras.ward.count=8",
        "topology.links.uplink.rate=1Gbit/s",
        "topology.links.1.delay=2ms",
        "clouds.region.compute.fixed=5ms",
        "budgets.0.latency.p99.9=3s",
        "cameras.ward.arrivals={every: 1min}",
        "slices.screening.limit=null",
        "name=ward #2: trial",
    ]
    scenario = load("rural-clinic", settings)
    assert scenario.cameras["ward"].count == 8
    assert [(link.rate, link.delay) for link in scenario.topology.links[:2]] == [(1e9, 0.004), (2e8, 0.002)]
    assert scenario.clouds["region"].compute.fixed == 0.005
    assert scenario.budgets[0].latency == {"p95": 0.5, "p99.9": 3}
    assert scenario.cameras["ward"].arrivals.every == 60
    assert scenario.slices["screening"].limit is None
    assert scenario.name == "ward #2: trial"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cameras.wrd.count=2", "did you mean 'ward'?"),
        ("topology.links.uplnk.rate=1Mbit/s", "did you mean 'uplink'?"),
        ("seed.x=1", "seed is a single value"),
        ("seed", "expected KEY=VALUE"),
        ("cameras.ward.cqi=16", "--set cameras.ward.cqi=16: cameras.ward.cqi: should be less than or equal to 15"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(InputError) as caught:
        load("rural-clinic", ["seed=2", setting])
    assert message in str(caught.value)


def test_paths_start_from_the_file_or_for_settings_from_here(tmp_path, monkeypatch):
    for folder in ("study/photos", "photos"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "EYE.JPG").write_bytes(built_in_photograph())
        (tmp_path / folder / "._EYE.JPG").write_bytes(b"what macOS leaves")
        (tmp_path / folder / "Thumbs.db").write_bytes(b"what Windows leaves")
    path = write(tmp_path / "study", SMALL.replace("count: 2", "images: photos"))
    monkeypatch.chdir(tmp_path)
    assert load(path).cameras["ward"].images == tmp_path / "study/photos"
    assert load(path, ["cameras.ward.images=photos"]).cameras["ward"].images == tmp_path / "photos"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = write(tmp_path)
    clean = load(path)
    path.write_bytes(SMALL.replace("\n", "\r\n").encode(encoding))
    assert load(path) == clean


def test_yaml_keeps_words_and_shares_settings(tmp_path):
    text = SMALL.replace("core", "no").replace("ward: {", "ward: &ward {") + "  van: {<<: *ward, count: 010}\nhosts:\n"
    scenario = load(write(tmp_path, text))
    assert scenario.topology.switches == ("access", "no")
    assert (scenario.cameras["van"].count, scenario.cameras["van"].slice) == (10, "urgent")


def test_the_resolved_scenario_loads_as_itself(tmp_path):
    built_in = map(load, ["metro-ring", "screening-van", "national-mesh"])
    for scenario in (load("rural-clinic", ["cameras.ward.arrivals.poisson=7/h"]), load(write(tmp_path)), *built_in):
        assert load(write(tmp_path, dump(scenario), "resolved.yaml")) == scenario
        assert pickle.loads(pickle.dumps(scenario)) == scenario


def test_a_scenario_is_frozen():
    scenario = load("rural-clinic")
    with pytest.raises(ValidationError):
        scenario.seed = 2
    with pytest.raises(TypeError):
        del scenario.slices["urgent"]


def test_arrivals_depend_on_the_seed_and_the_camera_alone():
    def times(camera, *settings):
        return [row.captured for row in requests_of(load("rural-clinic", ["duration=1h", *settings]))[camera]]

    own = times("ward1")
    assert len(own) == pytest.approx(3600, rel=0.06)
    assert own == times("ward1", "cameras.ward.count=9")
    assert times("ward2") != own != times("ward1", "seed=2")
    assert len(times("van1")) == 1800


@given(st.sampled_from([TIME, RATE, SHARE]), st.integers(0, 10**6))
def test_quantities_survive_writing(unit, millionths):
    value = unit.maximum * millionths / 10**6
    assert unit.parse(unit.write(value)) == pytest.approx(value, rel=1e-11)


@given(
    st.sampled_from(
        ["seed", "tcp", "topology", "cells.town", "cameras.ward.compute", "cameras.ward.images", "budgets.0"]
    )
    | st.sampled_from(["events", "topology.file", "cells.town.trace", "slices.urgent.sd", "controller"])
    | st.sampled_from(["cameras.ward.model", "cameras.ward.cloud", "cameras.ward.octa"]),
    st.text(max_size=12) | st.sampled_from(["[]", "{}", "[[]]", "{a: b}", "null", "1e999", "{<<: 1}", "{[a]: b}"]),
)
def test_any_value_is_taken_or_refused_cleanly(key, value):
    try:
        scenario = load("rural-clinic", [f"{key}={value}"])
    except InputError as error:
        assert "--set" in str(error) or "rural-clinic:" in str(error)
    else:
        assert scenario.network.endpoints


def test_check_prints_what_would_be_built():
    built = json.loads(opticnerve("check", "rural-clinic", "--json").stdout)
    assert built["switches"]["core"] == {"dpid": 4}
    assert len({row["address"] for row in built["endpoints"].values()}) == len(built["endpoints"]) == 27
    assert len({row["mark"] for row in built["slices"].values()}) == 3
    assert {"slice": "urgent", "switches": ["access", "north", "core"], "delay_ms": 8} in built["paths"]
    assert "access > north > core" in opticnerve("check", "rural-clinic").stdout


@pytest.mark.parametrize(
    "arguments", [["check", "rural-clinik"], ["run", "/"], ["run"], ["run", "rural-clinic", "--plugin", "x"]]
)
def test_bad_input_is_two_lines_at_most_and_status_two(arguments):
    done = opticnerve(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert 1 <= len(done.stderr.splitlines()) <= 2


def test_every_whole_number_of_seconds_is_written_so_that_it_reads_back_exactly():
    assert all(TIME.parse(TIME.write(seconds)) == seconds for seconds in range(20_000))
