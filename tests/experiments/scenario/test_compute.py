"""Profiles, and the order in which a cloud serves."""

import datetime
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import EYE
from profiles import profile
from support import SMALL, opticnerve, run, write

from opticnerve.cloud.backlog import Backlog, ServiceClass
from opticnerve.common.errors import InputError
from opticnerve.experiments.payloads import Workload
from opticnerve.experiments.scenario.compute import SHIPPED
from opticnerve.experiments.scenario.loader import dump, load


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5))), st.integers(1, 4))
def test_the_backlog_gives_each_image_once_by_priority_and_then_deadline(services, max_batch):
    backlog = Backlog()
    for now, (priority, deadline) in enumerate(services):
        assert backlog.add((priority, now + deadline, now), 1, ServiceClass(priority, deadline), now, now) == []
    batches = list(iter(lambda: backlog.take(max_batch), []))
    served = [image for batch in batches for image in batch]
    assert (served, len(served)) == (sorted(set(served)), len(services))
    assert all(len(batch) <= max_batch and batch[0][0] == batch[-1][0] for batch in batches)


def test_a_camera_past_its_share_waits_behind_its_peers_and_a_grader_is_never_batched():
    backlog = Backlog()
    for number in range(100):
        backlog.add(("greedy", number), 1, ServiceClass(), 0, "greedy")
    backlog.add("graded", 1, ServiceClass(), 1, "other", alone=True)
    backlog.add("modest", 1, ServiceClass(), 2, "other")
    assert [len(backlog.take(200)), backlog.take(200), backlog.take(2)] == [64, ["graded"], ["modest", ("greedy", 64)]]


def test_a_profile_is_found_beside_the_scenario_and_interpolates(tmp_path):
    profile(tmp_path)
    scenario = load(write(tmp_path, SMALL.replace("{fixed: 20ms, workers: 4}", "gpu.json")))
    compute = scenario.clouds["region"].compute
    assert compute.seconds("cloud", ["segment"] * 3, 1, "ward1", 0) == pytest.approx(0.150)
    assert compute.seconds("cloud", ["segment", "raw"], 1, "ward1", 0) == pytest.approx(0.240)
    assert {compute.seconds("edge", ["segment"], seed, "ward1", 0) for seed in range(20)} == {0.005, 0.025}
    slow = load(tmp_path / "scenario.yaml", ["clouds.region.compute.slowdown=3"]).clouds["region"].compute
    assert slow.seconds("cloud", ["segment"], 1, "ward1", 0) == pytest.approx(0.390)
    assert load(write(tmp_path, dump(scenario), "again.yaml")) == scenario


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "gpu.json: format: the profile is of format 2, and this opticnerve reads formats up to 1"),
        ({"largest_batch": 16}, "needs times for batches from 1 to 16"),
        ({"cloud": {}}, "no cloud times for `split: segment`"),
        ({"edge": {"segment": {"1": [-1]}}}, "edge: segment: 1: 0"),
    ],
)
def test_a_profile_that_cannot_be_replayed_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path), [f"clouds.region.compute={profile(tmp_path, **changes)}"])


def test_every_shipped_profile_loads_by_name_and_no_other_name_does(tmp_path):
    assert SHIPPED
    for name in SHIPPED:
        assert load(write(tmp_path, SMALL.replace("{fixed: 10ms}", name))).cameras["ward"].compute.name == name
    with pytest.raises(InputError, match="unknown profile 'h100'"):
        load(write(tmp_path), ["clouds.region.compute=h100"])


@pytest.mark.slow
def test_profile_measures_what_compute_reads(tmp_path):
    done = opticnerve("profile", "--repeats", 1, "--out", tmp_path / "here.json")
    assert done.returncode == 0, done.stderr
    measured = load(write(tmp_path), [f"clouds.region.compute={tmp_path}/here.json"]).clouds["region"].compute.measured
    assert abs(measured.date - datetime.date.today()).days <= 1
    assert measured.edge.keys() == {"raw", "shrink", "segment"}
    assert measured.cloud.keys() >= {"raw", "shrink", "segment", "alternet/raw", "capt-dr/shrink"}
    assert {1, 2, 4} <= measured.cloud["segment"].keys()


@pytest.mark.switches
def test_a_run_replays_a_profile_in_batches_and_serves_the_urgent_slice_first(tmp_path):
    public = "{count: 4, at: core, slice: public, arrivals: {every: 125ms}, compute: {fixed: 1ms}}"
    settings = [f"{node}.compute={profile(tmp_path)}" for node in ("clouds.region", "cameras.ward")]
    _, summary, rows = run(tmp_path, *settings, f"cameras.van={public}")
    assert summary["provenance"]["compute"]["clouds"]["region"]["hardware"] == "invented"
    assert summary["requests"]["unanswered"] == 0  # one at a time, the cloud would need 15 s
    cloud_times = [float(row["cloud_ms"]) for row in rows if row["slice"] == "public"]
    assert statistics.median(cloud_times) == pytest.approx(200, abs=10)
    queued = {name: row["mean_stage_ms"]["queue"] for name, row in summary["slices"].items()}
    assert queued["urgent"] < 200 < 400 < queued["public"]
    assert {row["risk"] for row in rows} == {""}


def test_cameras_send_each_photograph_with_its_own_patient(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    for side in (400, 500, 600):
        EYE.resize((side, side)).save(photos / f"{side}.ppm")
    table = write(tmp_path, "image,age\n400.ppm,40\n500.ppm,50\n600.ppm,60", "patients.csv")
    settings = [f"cameras.ward.{setting}" for setting in (f"images={photos}", f"patients={table}", "split=raw")]
    workload = Workload(load(write(tmp_path), settings))
    sent = [workload.capture(camera, request, "raw") for camera in ("ward1", "ward2") for request in range(3)]
    assert {(one.photograph[3:6], one.patient["age"]) for one in sent} == {(b"400", 40), (b"500", 50), (b"600", 60)}
    table.write_text("image,age\n400.ppm,40\n")
    with pytest.raises(InputError, match=r"no row for 500\.ppm"):
        load(write(tmp_path), settings)
